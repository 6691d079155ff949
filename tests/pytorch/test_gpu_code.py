"""What can be known of the GPU kernel without a GPU, and what only a GPU can show."""

import json
import os
import subprocess
import sys

import pytest
import torch

import talweg.torch as optim
from talweg.torch import batches
from tests.pytorch.pairs import Pair

COMPILE = """
import json, sys, triton, talweg as tw
from triton.backends.compiler import GPUTarget
from talweg.kernels import gpu
from talweg.kernels.program import Variant, program
from talweg.rules.methods import RULES
from talweg.rules.trace import trace
from tests.catalogue import Cautious

SIGNATURES = {
    "begin": {"table": "*i64"},
    "update": {"table": "*i64"},
    "norm_parts": {"table": "*i64", "parts": "*fp64", "blocks": "i32"},
    "norm_whole": {"parts": "*fp64", "norm": "*fp64"},
}
target, found = GPUTarget("cuda", int(sys.argv[1]), 32), []
cases = [(kind(), Variant("float32"), 2) for kind in (*RULES.values(), Cautious)]
for dtype in ("float32", "float64", "bfloat16", "float16"):
    cases.append((tw.NAdam(weight_decay=0.1), Variant(dtype, "same", True, True), 4))
for rule, variant, count in cases:
    step = program(trace(rule), variant)
    ptx = {}
    for name, signature in list(SIGNATURES.items())[:count]:
        kernel = triton.compiler.ASTSource(getattr(gpu.module(step), name), signature)
        ptx[name] = triton.compile(kernel, target, gpu.OPTIONS).asm["ptx"]
    found.append((step.dtypes, step.written, ptx))
json.dump(found, sys.stdout)
"""


def sixteen_byte(kind, ptx):
    return ptx.count(f"{kind}.global.v4.b32") + ptx.count(f"{kind}.global.v2.b64")


@pytest.mark.parametrize("architecture", [80, 90])
def test_the_kernels_compile_to_wide_loads(architecture, pytestconfig):
    pytest.importorskip("triton")
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    command = [sys.executable, "-c", COMPILE, str(architecture)]
    output = subprocess.check_output(command, env=environment, cwd=pytestconfig.rootpath)
    for dtypes, written, ptx in json.loads(output):
        # Each thread has 8 elements of each column.
        accesses = [getattr(torch, dtype).itemsize // 2 for dtype in dtypes]
        assert f".target sm_{architecture}" in ptx["update"]
        assert sixteen_byte("ld", ptx["update"]) == sum(accesses)
        assert sixteen_byte("st", ptx["update"]) == sum(accesses[column] for column in written)
        assert (".f64" in ptx["update"]) == (dtypes[0] == "float64")
        if "norm_parts" in ptx:
            assert sixteen_byte("ld", ptx["norm_parts"]) == accesses[1]


@pytest.mark.only("triton")
def test_a_step_is_one_update_launch_for_any_number_of_tensors(backend, monkeypatch):
    from talweg.kernels import gpu

    pair = Pair("Adamax", [torch.randn(size) for size in range(1, 131)]).step()
    launches, step = [], gpu.Kernels.step
    monkeypatch.setattr(gpu.Kernels, "step", lambda *args: launches.append(step(*args)))
    pair.step().check()
    assert len(launches) == 1


@pytest.mark.only("triton")
def test_a_captured_table_outlives_later_steps(backend, monkeypatch):
    pair = Pair("Adam", [torch.randn(3)]).step()
    (part,) = pair.ours._engine._plan.parts
    with monkeypatch.context() as capture:
        capture.setattr(batches, "is_capturing", lambda device: True)
        pair.step()
        fresh = Pair("Adam", [torch.randn(3)])
        with pytest.raises(RuntimeError, match="take an ordinary step before capturing"):
            fresh.step()
        assert not any(fresh.ours.state.values())
    (source,) = part.batch._held
    captured = source.clone()
    pair.step()
    pair.ours.load_state_dict(pair.ours.state_dict())
    pair.step().check()
    assert torch.equal(source, captured) and part in pair.ours._engine._captured


@pytest.fixture
def cuda(request):
    if not request.config.getoption("--gpu"):
        pytest.skip("needs --gpu")
    return torch.device("cuda", torch.cuda.device_count() - 1)


def test_a_step_never_waits_for_the_device_or_allocates(cuda):
    params = [torch.randn(1 << 20, device=cuda), torch.randn(8, device=cuda)[::2]]
    lr = torch.tensor(0.1, device=cuda)
    optimizer = optim.AdamW(params, lr, max_grad_norm=1, skip_nonfinite=True, fused=True)
    for param in params:
        param.grad = torch.randn_like(param)
    optimizer.step()
    optimizer.grad_scale, optimizer.found_inf = torch.tensor([2.0, 0.0], device=cuda)
    optimizer.step()
    torch.cuda.reset_peak_memory_stats(cuda)
    torch.cuda.set_sync_debug_mode("error")
    try:
        optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.cuda.max_memory_allocated(cuda) - torch.cuda.memory_allocated(cuda) < 1 << 16
    assert optimizer.state[params[0]]["step"].item() == 3


def test_the_current_stream_is_used(cuda):
    optimizer = optim.SGD([p := torch.zeros(1 << 20, device=cuda)], lr=1.0)
    p.grad = torch.zeros_like(p)
    optimizer.step()
    torch.cuda.synchronize(cuda)
    with torch.cuda.stream(torch.cuda.Stream(cuda)):
        torch.cuda._sleep(10**8)
        p.grad.fill_(1)
        optimizer.step()
    torch.cuda.synchronize(cuda)
    assert p.eq(-1).all()


def test_a_cuda_graph_replays_with_a_tensor_rate(cuda):
    pair = Pair("Adam", [torch.randn(5000, device=cuda)], ours={"capturable": True}, lr=0.1)
    pair.ours.param_groups[0]["lr"] = lr = torch.tensor(0.1, device=cuda)
    pair.step()
    with torch.cuda.device(cuda), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        pair.ours.step()
    for rate in (0.5, 0.25):
        lr.fill_(rate)
        pair.theirs.param_groups[0]["lr"] = rate
        graph.replay()
        pair.theirs.step()
    pair.check()
