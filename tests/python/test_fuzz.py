"""The fuzzer's first cases. `./dev fuzz --seeds N` gives a small reproducer of a failure."""

import pytest
from case import DoesNotFit
from choices import Choices, shrink
from generators import generate

import backward


@pytest.mark.parametrize("seed", range(90))
def test_generated_kernel(device, seed):
    try:
        generate(seed).check(*(["model", "fused"] if device.name == "cpu" else [device.name]))
    except DoesNotFit:
        pytest.skip("the generated schedule does not fit")


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_shrinking_keeps_what_fails_and_drops_the_rest(seed):
    choices = Choices(seed)
    case = generate(seed, choices)
    assert generate(seed, Choices(made=choices.made)) == case

    def has_its_schedule(made):
        return generate(seed, Choices(made=made)).schedule == case.schedule

    smaller = generate(seed, Choices(made=shrink(choices.made, has_its_schedule)))
    assert smaller.schedule == case.schedule
    assert len(smaller.source) < len(case.source)
    smaller.check()


@pytest.mark.parametrize("seed", [2, 3, 4, 6, 8, 10, 11, 12, 13, 14, 367, 2937, 9237, 20048])
@pytest.mark.devices("cpu", "emulator")
def test_gradients_of_a_generated_kernel(device, seed):
    backward.check(generate(seed), f"grad-{device.name}")


@pytest.mark.parametrize("seed", [2, 4017, 6161])
def test_deterministic_gradients_of_a_generated_kernel(seed):
    backward.check(generate(seed), "grad-deterministic")
