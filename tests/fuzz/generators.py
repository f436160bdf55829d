"""Which generator makes the case of each seed."""

from attention import Attention
from cached import Cached
from choices import Choices
from freeform import Freeform
from masked import Masked

GENERATORS = (Attention, Freeform, Masked, Cached)


def generate(seed, choices=None):
    return GENERATORS[seed % len(GENERATORS)](choices or Choices(seed)).case()
