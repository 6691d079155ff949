"""The rules' numbers, on the NumPy path and the compiled one, against independent sources."""

import gc
import math
from dataclasses import dataclass, replace

import numpy as np
import pytest

import talweg as tw
from talweg.kernels.program import Variant, program
from talweg.rules.methods import RULES
from talweg.rules.trace import trace
from tests.catalogue import PEERS, Cautious, cautious_by_hand, label

rng = np.random.default_rng(0)
START = rng.normal(size=37)
GRADIENTS = rng.normal(size=(1000, 37)) * 10.0 ** rng.uniform(-3, 0, size=37)


def compiled(rule, start=START, gradients=GRADIENTS):
    x = np.array(start)
    optimizer = tw.Optimizer(x, rule)
    for g in gradients:
        optimizer.step(g)
    return x


def on_numpy(rule, start=START, gradients=GRADIENTS):
    traced = trace(rule)
    step, x = program(traced, Variant(start.dtype.name)), start
    starts = traced.starts(traced.values(rule))
    arrays = [np.full_like(x, starts[slot.name]) for slot in traced.arrays]
    scalars = [starts[slot.name] for slot in traced.scalars]
    for t, g in enumerate(gradients, 1):
        values = step.prologue(float(t), rule.rate(t), *traced.values(rule), *scalars)
        hoisted, scalars = values[: len(step.hoisted)], values[len(step.hoisted) :]
        x, *arrays = step.element(x, g, *arrays, *map(start.dtype.type, hoisted))
    return x


def through_minimize(rule, start=START, gradients=GRADIENTS):
    recorded = zip(gradients)
    options = {"jac": lambda x, g: g, "batches": recorded, "tol": 0}
    return tw.minimize(lambda x, g: 0.0, start, rule, **options).x


paths = pytest.mark.parametrize("run", [compiled, on_numpy, through_minimize])
every_rule = pytest.mark.parametrize("kind", RULES.values(), ids=RULES)


@paths
@pytest.mark.parametrize(("rule", "name", "arguments"), PEERS, ids=[label(*p[1:]) for p in PEERS])
def test_agrees_with_torch(run, rule, name, arguments):
    import torch

    torch.set_default_dtype(torch.float64)
    try:
        x = torch.tensor(START)
        peer = getattr(torch.optim, name)([x], foreach=False, **arguments)
        for g in GRADIENTS:
            x.grad = torch.tensor(g)
            peer.step()
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(run(rule), x.numpy(), rtol=0, atol=1e-12)


@paths
@pytest.mark.parametrize("decay", [0, 0.1])
def test_lion_agrees_with_optax(run, decay):
    import jax
    import optax

    with jax.enable_x64(True):
        peer = optax.lion(1e-3, weight_decay=decay)

        def step(carry, g):
            move, state = peer.update(g, carry[1], carry[0])
            return (carry[0] + move, state), None

        (x, _), _ = jax.lax.scan(step, (START, peer.init(START)), GRADIENTS)
    np.testing.assert_allclose(run(tw.Lion(1e-3, weight_decay=decay)), x, rtol=0, atol=1e-12)


@every_rule
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_numpy_and_the_kernel_give_the_same_bits(kind, dtype):
    inputs = kind(), START.astype(dtype), GRADIENTS[:50].astype(dtype)
    assert on_numpy(*inputs).dtype == dtype
    np.testing.assert_array_equal(compiled(*inputs), on_numpy(*inputs))


@paths
def test_classroom_rmsprop(run):
    x, cache = START, 0
    for g in GRADIENTS:
        cache = 0.9 * cache + g**2
        x = x - 0.01 * g / np.sqrt(cache)
    rule = tw.RMSProp(lr=0.01 * math.sqrt(0.1), eps=0)
    np.testing.assert_allclose(run(rule), x, rtol=0, atol=1e-12)


@paths
def test_adam_without_bias_correction(run):
    x, m, v = START, 0, 0
    for g in GRADIENTS:
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        x = x - 0.001 * m / np.sqrt(v)
    np.testing.assert_allclose(run(tw.Adam(bias_correction=False, eps=0)), x, rtol=0, atol=1e-12)


@paths
def test_adamax_with_another_correction(run):
    x, m, u = START, 0, 0
    for t, g in enumerate(GRADIENTS, 1):
        m, u = 0.9 * m + 0.1 * g, np.maximum(0.999 * u, abs(g))
        x = x - 0.002 / (1 - 0.9 / t) * m / u
    rule = tw.AdaMax(lambda k: 0.002 / (1 - 0.9 / (k + 1)), eps=0, bias_correction=False)
    np.testing.assert_allclose(run(rule), x, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("lookahead", "c"), [(None, 0.05 * 0.9), (0.9, 0.9)])
def test_nesterov_takes_its_gradient_ahead(lookahead, c):
    expected, v = 4.0, 0.0
    rule = tw.Nesterov(0.05, lookahead=lookahead)
    optimizer = tw.Optimizer(x := np.array([4.0]), rule)
    for _ in range(30):
        v = 0.9 * v + 2 * (expected - c * v - 2)
        expected -= 0.05 * v
        optimizer.step(2 * (optimizer.point() - 2))
    assert x[0] == pytest.approx(expected, abs=1e-12)
    assert tw.minimize("(x-2)^2", 4, rule, maxiter=30, tol=0).x == pytest.approx(
        expected, abs=1e-12
    )


def test_the_classroom_look_ahead_oscillates_and_then_diverges():
    def last_errors(lr):
        run = tw.minimize(
            "(x-2)^2", 4, tw.Nesterov(lr, lookahead=0.9), maxiter=400, tol=0, history=True
        )
        return abs(run.history.x[-2:] - 2)

    assert (last_errors(0.1) > 0.01).all() and (last_errors(0.1) < 2).all()
    assert (last_errors(0.2) > 1e3).all()


@paths
@every_rule
def test_zero_over_zero_is_no_step(run, kind):
    rule = replace(kind(weight_decay=0), **({"eps": 0} if hasattr(kind, "eps") else {}))
    assert run(rule, np.array([0.0, 3.0]), np.zeros((8, 2))).tolist() == [0, 3]


@pytest.mark.parametrize("run", [compiled, on_numpy])
@every_rule
def test_a_nan_gradient_shows(run, kind):
    x = run(kind(), np.ones(2), np.array([[1, 1], [np.nan, 1], [1, 1]]))
    assert np.isnan(x).tolist() == [True, False]


def test_centered_rmsprop_survives_a_constant_gradient():
    x = compiled(tw.RMSProp(centered=True), START, np.tile(GRADIENTS[0], (600, 1)))
    assert np.isfinite(x).all()


def test_radam_in_float32_matches_float64():
    inputs = START, GRADIENTS[:10]
    narrow = compiled(tw.RAdam(0.1), *(each.astype("float32") for each in inputs))
    np.testing.assert_allclose(narrow, compiled(tw.RAdam(0.1), *inputs), rtol=0, atol=1e-6)


@paths
def test_a_users_rule(run):
    expected = cautious_by_hand(START, GRADIENTS)
    np.testing.assert_allclose(run(Cautious()), expected, rtol=0, atol=1e-12)


def test_a_users_rule_can_branch_on_settings_and_derive_them():
    @dataclass(frozen=True)
    class Scaled(tw.Rule):
        gain: float = 1.0

        def __post_init__(self):
            object.__setattr__(self, "double", 2 * self.gain)

        def update(self, xp, t, x, g):
            return x - self.lr * (self.double * g if self.gain > 2 else np.abs(g))

    for gain, expected in [(1, -1), (3, 6), (4, 8), (2, -1)]:
        assert compiled(Scaled(1.0, gain), np.zeros(1), [[-1.0]]) == expected


@pytest.mark.parametrize(
    ("update", "advice"),
    [
        (lambda self, xp, t, x, g: x - g if g > 0 else x, "xp.where"),
        (lambda self, xp, t, x, g: x - g if t == 1 else x, "xp.where"),
        (lambda self, xp, t, x, g: x - max(g, 0), "xp.maximum"),
        (lambda self, xp, t, x, g: x - math.sqrt(g), "xp.sqrt"),
        (lambda self, xp, t, x, g: x - np.where(g > 0, g, 0), "xp.where"),
        (lambda self, xp, t, x, g: x - g / xp.sum(g), "one element at a time"),
        (lambda self, xp, t, x, g: x - g / g.mean(), "one element at a time"),
        (lambda self, xp, t, x, g: xp.maximum(g, 0, x), "takes 2 argument"),
        (lambda self, xp, t, x, g: setattr(self, "m", g), "list it in `state`"),
        (lambda self, xp, t, x, g: x - self.weight_decay * x, "is applied for you"),
        (lambda self, xp, t, x, g: (x, g), "must return x"),
        (lambda self, xp, t, x, g, m: x, r"must take \(self, xp, t, x, g\)"),
    ],
)
def test_a_rule_that_cannot_be_traced_is_told_what_to_write(update, advice):
    mine = type("Mine", (tw.Rule,), {"update": update})
    with pytest.raises(tw.TraceError, match=f"Mine can't be traced.*{advice}"):
        tw.Optimizer(np.ones(1), mine())


def test_no_default_is_passed_over_in_silence():
    class Undecorated(tw.GD):
        lr: float = 0.5

    @dataclass(frozen=True)
    class Untyped(tw.GD):
        lr = 0.5

    class HandMade(tw.GD):
        def __init__(self):
            super().__init__()

    for kind in (Undecorated, Untyped, HandMade):
        with pytest.raises(TypeError, match="@dataclass"):
            kind()


def test_state_in_another_order_is_refused():
    members = {"state": ("m", "v"), "update": lambda self, xp, t, x, g, v, m: (x, v, m)}
    with pytest.raises(tw.TraceError, match=r"must take \(self, xp, t, x, g, m, v\)"):
        trace(type("Mine", (tw.Rule,), members)())


def test_fields_that_are_functions_pairs_and_whole_numbers():
    @dataclass(frozen=True)
    class Mixed(tw.Rule):
        gain: object = None
        betas: tuple = (0.5, 0.25)
        mode: int = 1

        def update(self, xp, t, x, g):
            first, second = self.betas
            return x - self.gain(t) * {1: first, 2: second}[self.mode] * xp.clip(g, max=7 % (t + 2))

    for c in range(12):
        assert on_numpy(Mixed(gain=lambda t, c=c: c), np.zeros(1), [np.array([9.0])]) == -c / 2
        gc.collect(0)
    assert compiled(Mixed(gain=abs, betas=(0.0, 4.0), mode=2), np.zeros(1), [[9.0]]) == -4
    assert trace(Mixed(gain=abs)) is trace(Mixed(gain=abs, betas=(0.1, 0.2)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"beta1": 1.2}, r"beta1 must be in \[0, 1\), got 1.2"),
        ({"lr": -1}, "lr must be finite and at least 0, got -1"),
        ({"lr": math.nan}, "lr must be finite"),
        ({"lr": "0.1"}, "lr must be a number, a schedule or"),
        ({"eps": None}, "eps must be a number"),
        ({"amsgrad": "yes"}, "amsgrad must be True or False"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tw.Adam(**settings)


def test_numbers_share_a_kernel_and_switches_do_not():
    assert trace(tw.Adam(0.1, 0.5, weight_decay=1)) is trace(tw.Adam(weight_decay=np.float32(2)))
    assert trace(tw.Adam()) is not trace(tw.Adam(weight_decay=1))
    assert trace(tw.Adam()) is not trace(tw.Adam(amsgrad=True))


def test_equations_read_as_in_the_paper():
    assert tw.equations(tw.AdaMax()) == [
        "m' = beta1*m + (1 - beta1)*g",
        "u' = max(beta2*u, |g| + eps)",
        "step = lr/(1 - beta1^t)",
        "x' = x - step*m'/u'",
    ]
    assert tw.equations(tw.AdaDelta())[1:3] == [
        "delta = sqrt((u + eps)/(v' + eps))*g",
        "u' = rho*u + (1 - rho)*delta^2",
    ]
    assert tw.equations(tw.GD(), "latex") == [r"{x}_{t} = {x}_{t-1} - \mathrm{lr} \cdot g_t"]
