"""The `attile` command of a wheel. It stands outside the package, whose import loads PyTorch."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path


def main() -> None:
    # The wheels that come with PyTorch hold an assembler.
    if (torch := find_spec("torch")) and torch.origin:
        os.environ["ATTILE_PYTHON_PACKAGES"] = str(Path(torch.origin).parents[1])
    os.execv(Path(__file__).with_name("attile") / "attile", sys.argv)
