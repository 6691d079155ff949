"""What torch's optimizers lack: clipping, bounds, skipping and 16-bit floats that learn."""

import math
from dataclasses import dataclass

import pytest
import torch

import talweg as tw
import talweg.torch as optim
from talweg.torch import batches
from tests.pytorch.pairs import Pair, fused_places

halves = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


def test_clipping_equals_clip_grad_norm(backend, float64):
    params = [torch.randn(5000), torch.randn(8)[::2], torch.randn(3, dtype=torch.complex128)]
    twins = [p.clone() for p in params]

    def groups(tensors):
        return [{"params": tensors[:1]}, {"params": tensors[1:], "lr": 0.1}]

    ours = optim.Adamax(groups(params), weight_decay=0.1, max_grad_norm=2.0)
    theirs = torch.optim.Adamax(groups(twins), weight_decay=0.1, foreach=False)
    for scale in (1, 1e-3, 10):
        gradients = [scale * torch.randn_like(p) for p in params]
        for param, twin, g in zip(params, twins, gradients, strict=True):
            param.grad, twin.grad = g.clone(), g.clone()
        ours.step()
        norm = torch.nn.utils.clip_grad_norm_(twins, 2.0)
        theirs.step()
        assert ours.grad_norm.item() == pytest.approx(norm.item(), rel=1e-13)
        torch.testing.assert_close([p.grad for p in params], gradients, rtol=0, atol=0)
    torch.testing.assert_close(params, twins, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("dtype", "size"), [(torch.float32, 1e30), (torch.float64, 1e200)])
def test_huge_gradients_are_still_finite(backend, dtype, size):
    optimizer = optim.SGD(
        [p := torch.zeros(4, dtype=dtype)], 1.0, max_grad_norm=1, skip_nonfinite=True
    )
    p.grad = torch.full((4,), size, dtype=dtype)
    optimizer.step()
    assert p.tolist() == pytest.approx([-0.5] * 4)


def test_bounds_by_group(backend):
    a, b, c = (torch.zeros(2) for _ in range(3))
    groups = [{"params": a}, {"params": b, "bounds": (0, None)}, {"params": c, "bounds": None}]
    optimizer = optim.SGD(groups, lr=1.0, bounds=(-1, 2))
    for p in (a, b, c):
        p.grad = torch.tensor([5.0, -5.0])
    optimizer.step()
    assert [a.tolist(), b.tolist(), c.tolist()] == [[-1, 2], [0, 5], [-5, 5]]


@halves
def test_rounding_never_crosses_a_bound(backend, dtype):
    optimizer = optim.SGD([p := torch.zeros(200, dtype=dtype)], lr=1.0, bounds=(-0.3, 0.3))
    p.grad = torch.ones_like(p)
    optimizer.step()
    assert len(set(p.tolist())) == 1 and -0.3 <= p[0].item() < -0.298


@pytest.mark.parametrize("bad", [math.nan, -math.inf])
def test_a_skipped_step_changes_nothing(backend, bad):
    pair = Pair("NAdam", [torch.randn(3), torch.randn(6)[::2]], ours={"skip_nonfinite": True})
    for place in (0, 1):
        pair.give()
        pair.params[place].grad[1] = bad
        pair.ours.step()
        pair.step().check()
    assert pair.ours.skipped == 2
    assert [state["step"].item() for state in pair.ours.state.values()] == [2, 2]


@pytest.mark.parametrize("name", ["Adamax", "Lion"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_nan_shows(backend, name, dtype):
    optimizer = getattr(optim, name)([p := torch.ones(2, dtype=dtype)])
    p.grad = torch.tensor([math.nan, 1], dtype=dtype)
    optimizer.step()
    assert p.isnan().tolist() == [True, False]


@pytest.mark.parametrize("fused", [None, True])
@pytest.mark.parametrize("unscale_first", [False, True])
def test_grad_scaler(backend, fused, unscale_first):
    p, twin = torch.ones(3, requires_grad=True), torch.ones(3, requires_grad=True)
    ours = optim.SGD([p], 0.1, momentum=0.9, dampening=0.5, fused=fused, max_grad_norm=2.0)
    theirs = torch.optim.SGD([twin], 0.1, momentum=0.9, dampening=0.5)
    scaler = torch.amp.GradScaler(p.device.type, init_scale=1024)
    for weight in (math.inf, 1, 0.1):
        ours.zero_grad()
        scaler.scale(weight * p.square().sum()).backward()
        if unscale_first:
            scaler.unscale_(ours)
        scaler.step(ours)
        scaler.update()
        if weight != math.inf:
            twin.grad = 2 * weight * twin.detach()
            torch.nn.utils.clip_grad_norm_(twin, 2.0)
            theirs.step()
        torch.testing.assert_close(p, twin)
    assert ours.state[p]["step"].item() == 2


@halves
def test_small_steps_add_up(backend, dtype):
    optimizer = optim.Adam([p := torch.ones(1000, dtype=dtype)], lr=1e-3)
    p.grad = torch.ones_like(p)
    for _ in range(100):
        optimizer.step()
    assert p.double().mean().item() == pytest.approx(0.9, abs=0.003)
    state = optimizer.state[p]
    assert state["exp_avg"].dtype == (torch.float32 if dtype == torch.float16 else dtype)
    assert state["exp_avg_sq"].double().mean().item() == pytest.approx(1 - 0.999**100, rel=0.01)


@pytest.mark.only("numba", "calls")
def test_slow_decay_does_not_round_away(backend):
    optimizer = optim.AdamW([p := torch.ones(4000, dtype=torch.bfloat16)], 1e-3, weight_decay=0.5)
    p.grad = torch.zeros_like(p)
    optimizer.step()
    optimizer.state[p]["exp_avg_sq"].fill_(1)
    for _ in range(199):
        optimizer.step()
    assert p.double().mean().item() == pytest.approx(0.9995**200, abs=0.002)
    assert optimizer.state[p]["exp_avg_sq"].double().mean().item() == pytest.approx(
        0.999**199, abs=0.002
    )


@halves
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_16_bit_value_survives_a_zero_gradient(backend, dtype):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int32).to(torch.int16).view(dtype)
    optimizer = optim.Adam([p := values.clone()])
    p.grad = torch.zeros_like(p)
    optimizer.step()
    torch.testing.assert_close(p, values, rtol=0, atol=0, equal_nan=True)


def test_16_bit_state_that_is_the_same_for_every_element(backend):
    @dataclass(frozen=True)
    class Twice(tw.Rule):
        state = ("last",)

        def update(self, xp, t, x, g, last):
            return x - (self.lr + last) * g, self.lr

    optimizer = optim.Optimizer([p := torch.zeros(3, dtype=torch.bfloat16)], Twice(0.5))
    p.grad = torch.ones_like(p)
    optimizer.step()
    optimizer.step()
    assert p.tolist() == [-1.5] * 3


def test_float16_subnormals_round_without_bias(backend):
    optimizer = optim.SGD([p := torch.zeros(8000, dtype=torch.float16)], lr=2.0**-26)
    p.grad = torch.ones_like(p)
    optimizer.step()
    assert set(p.tolist()) == {0, -(2.0**-24)}
    assert (p != 0).double().mean().item() == pytest.approx(0.25, abs=0.02)


@halves
@pytest.mark.only("numba", "triton")
def test_kernels_round_as_torch_calls_do_and_leave_the_generator(backend, dtype, monkeypatch):
    start, gradients = torch.randn(2, 50, 60).to(dtype), torch.randn(3, 2, 50, 60).to(dtype)

    def run():
        params = [each.t().clone() for each in start]
        optimizer = optim.Optimizer(params, tw.Momentum(0.01))
        for both in gradients:
            params[0].grad, params[1].grad = both.mT
            optimizer.step()
        return params, fused_places(optimizer)

    generator = torch.get_rng_state()
    fused, places = run()
    monkeypatch.setattr(batches, "KINDS", {})
    torch.testing.assert_close(run()[0], fused, rtol=0, atol=0)
    assert places == [0, 1]
    assert torch.equal(generator, torch.get_rng_state())
