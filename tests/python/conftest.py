"""The routes that a kernel can take, and the command line of the build under test."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

import attile


def pytest_configure(config):
    config.addinivalue_line("markers", "devices(*names): only these of cpu, emulator and cuda")
    torch.set_num_threads(1)
    # Workers inherit the cache of the process that starts them.
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="attile-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["ATTILE_CACHE_DIR"] = cache.name


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("devices")
        names = marker.args if marker else ("cpu", "emulator", "cuda")
        metafunc.parametrize("device", names, indirect=True)


@dataclass
class Device:
    name: str

    @property
    def memory(self):
        return "cuda" if self.name == "cuda" else "cpu"

    def randn(self, *shape, dtype=torch.bfloat16):
        return torch.randn(shape, device=self.memory).to(dtype)

    def ints(self, values):
        return torch.tensor(values, dtype=torch.int32, device=self.memory)

    def qkv(self, m, n, *, batch=1, heads=1, groups=None, d=64, e=None, dtype=torch.bfloat16):
        return (
            self.randn(batch, m, heads, d, dtype=dtype),
            self.randn(batch, n, groups or heads, d, dtype=dtype),
            self.randn(batch, n, groups or heads, e or d, dtype=dtype),
        )

    def run(self, kernel, /, *args, **kwargs):
        results = kernel.with_options(device=self.name)(*args, **kwargs)
        attile.synchronize(self.memory)
        return results


@pytest.fixture
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return Device(request.param)


@pytest.fixture
def routed(device, monkeypatch):
    """The device, which now also runs the kernels that stand-ins call."""
    if device.name == "emulator":
        call = attile.Kernel.__call__

        def emulated(kernel, *args, **kwargs):
            return call(kernel.with_options(device="emulator"), *args, **kwargs)

        monkeypatch.setattr(attile.Kernel, "__call__", emulated)
    yield device
    attile.synchronize(device.memory)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def variants():
    return attile.load(Path(__file__).with_name("variants.attile"))


class CommandLine:
    path = Path(attile.__file__).parents[2] / "bin" / "attile"

    def start(self, *arguments, **environment):
        """A variable set to None is removed from the environment."""
        return subprocess.Popen(
            [self.path, *map(str, arguments)],
            env={k: str(v) for k, v in {**os.environ, **environment}.items() if v is not None},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def finish(self, process, status=0):
        with process:
            try:
                output, _ = process.communicate(timeout=300)
            finally:
                process.kill()
        assert process.returncode == status, output
        return output

    def __call__(self, *arguments, status=0, **environment):
        return self.finish(self.start(*arguments, **environment), status)


@pytest.fixture
def cli():
    return CommandLine()
