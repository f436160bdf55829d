"""The random choices behind a case. With any of them left out, they make a simpler valid case."""

import random
import traceback
from collections import Counter


class Choices:
    """Draws from `seed`, or replays those that are `made` and gives 0 for the rest.

    A choice is known by the calls that led to it, so leaving one out does not shift the others.
    """

    def __init__(self, seed=None, made=()):
        self.random = None if seed is None else random.Random(seed)
        self.made, self.visits = dict(made), Counter()

    def below(self, end):
        place = tuple(
            (frame.f_code.co_name, frame.f_lasti)
            for frame, _ in traceback.walk_stack(None)
            if isinstance(frame.f_locals.get("self"), Chooser)
        )
        self.visits[place] += 1
        key = place, self.visits[place]
        if self.random:
            self.made[key] = self.random.randrange(end)
        return min(self.made.get(key, 0), end - 1)


class Chooser:
    """The first alternative of each choice should be the simplest."""

    def __init__(self, choices):
        self.choices = choices

    def between(self, least, most):
        return least + self.choices.below(most - least + 1)

    def chance(self, probability):
        return self.between(0, 999) >= 1000 * (1 - probability)

    def pick(self, *alternatives):
        return alternatives[self.between(0, len(alternatives) - 1)]

    def some(self, items, probability=0.5):
        return [item for item in items if self.chance(probability)]

    def shuffled(self, items):
        items = list(items)
        return [items.pop(self.between(0, left - 1)) for left in range(len(items), 0, -1)]


def shrink(made, still_fails):
    """Leaves out ever shorter runs of choices, for as long as the case fails without them."""
    made = [choice for choice in made.items() if choice[1]]
    run = len(made)
    while run := run // 2:
        for start in reversed(range(0, len(made), run)):
            fewer = made[:start] + made[start + run :]
            made = fewer if still_fails(fewer) else made
    return made
