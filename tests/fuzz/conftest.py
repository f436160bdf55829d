"""The fuzzer's options: which cases it runs, and on which routes."""

import torch


def pytest_addoption(parser):
    group = parser.getgroup("fuzzer")
    group.addoption("--seeds", default="0:40", metavar="FIRST:END", help="the cases to run")
    group.addoption(
        "--routes",
        default="fused,emulator" + ",cuda" * torch.cuda.is_available(),
        help="what to compare with the evaluator (default: %(default)s)",
    )


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, _, end = metafunc.config.getoption("seeds").partition(":")
        metafunc.parametrize("seed", range(int(first), int(end or int(first) + 1)))
