"""Compares every route with the evaluator, on the kernel that each seed generates."""

from pathlib import Path

import case as harness
import pytest
from attention import Attention
from freeform import Freeform

import attile

# The limits that a schedule of the user's may run into. The compiler's own must always fit.
LIMITS = ("bytes of shared memory", "fit no schedule")


def test_case(seed, request, tmp_path):
    routes = request.config.getoption("routes").split(",")
    case = (Freeform if seed % 2 else Attention)(seed).case()
    script = tmp_path / f"seed_{seed}.py"
    script.write_text(f"{Path(harness.__file__).read_text()}\n\n{case}.check(*{routes})\n")
    try:
        case.check(*routes)
    except (AssertionError, attile.Error) as error:
        if case.schedule and any(limit in str(error) for limit in LIMITS):
            pytest.skip("the generated schedule does not fit")
        report = f"seed {seed}: {error}\n\n{case}\n\nThis script reproduces it: {script}"
        raise pytest.fail.Exception(report, pytrace=False) from None
