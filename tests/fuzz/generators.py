"""Which generator makes the case of each seed."""

from attention import Attention
from choices import Choices
from freeform import Freeform
from masked import Masked

GENERATORS = (Attention, Freeform, Masked)


def generate(seed, choices=None):
    return GENERATORS[seed % len(GENERATORS)](choices or Choices(seed)).case()
