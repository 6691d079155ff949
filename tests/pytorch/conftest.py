import importlib.util

import pytest
import torch

from talweg.torch import batches


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        on_gpu = metafunc.config.getoption("--gpu")
        names = ["triton", "calls"] if on_gpu else ["numba", "triton", "calls"]
        if marker := metafunc.definition.get_closest_marker("only"):
            names = [name for name in names if name in marker.args]
        metafunc.parametrize("backend", names, indirect=True)


@pytest.fixture
def backend(request, monkeypatch):
    """Send every tensor that the test makes to one back end.

    Without --gpu, the Triton kernel runs on CPU tensors under Triton's interpreter.
    """
    device = "cuda" if request.config.getoption("--gpu") else "cpu"
    if request.param == "triton":
        if not importlib.util.find_spec("triton"):
            pytest.skip("Triton isn't installed")
        monkeypatch.setitem(batches.KINDS, device, batches.GpuBatch)
    elif request.param == "calls":
        monkeypatch.delitem(batches.KINDS, device, raising=False)
    torch.manual_seed(0)
    torch.set_default_device(device if device == "cuda" else None)
    yield request.param
    torch.set_default_device(None)


@pytest.fixture
def float64():
    """torch keeps some of its own counts in the default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)
