"""Python floats, NumPy and the kernel give the same bits, so a run can change between them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import talweg as tw
from talweg.descent.loop import walkers
from talweg.rules.methods import RULES


@dataclass(frozen=True)
class TwoGradients(tw.Rule):
    state = ("last",)

    def update(self, xp, t, x, g, last):
        return x - self.lr * (g + last), g


@dataclass(frozen=True)
class Squashed(tw.Rule):
    def update(self, xp, t, x, g):
        return x - self.lr * xp.tanh(g)


WEIGHTS = np.array([1, 30, 1e-160, 0, 2])  # One state entry turns subnormal, and one stays 0.


def trajectory(monkeypatch, rule, bounds, *, floats=0, work=np.inf):
    monkeypatch.setattr(walkers, "MOST_FLOATS", floats)
    monkeypatch.setattr(walkers, "COMPILER_WORK", work)
    monkeypatch.setattr(walkers, "KERNEL_WORK", work)
    monkeypatch.setattr(walkers, "_work_done", Counter())
    buffer = np.empty(5)
    history = tw.minimize(
        lambda x: WEIGHTS @ np.cosh(x - 1),
        [3, -1, 0.5, 2, 1.5],
        rule,
        jac=lambda x: np.multiply(WEIGHTS, np.sinh(x - 1), out=buffer),
        bounds=bounds,
        maxiter=120,
        tol=0,
        history=True,
        callback=lambda x: buffer.fill(np.nan),
    ).history
    return np.column_stack([history.x[1:], *history.state.values()])


@pytest.mark.parametrize(
    ("rule", "bounds"),
    [
        *((kind(lr=0.01), None) for kind in (*RULES.values(), TwoGradients)),
        (tw.AdaMax("auto"), (-1, 2.5)),
        (tw.NAdam("auto", weight_decay=0.1), None),
        (tw.Nesterov("auto"), [(2, 3), (-1, 0), (0, 1), (2, 2), (0, None)]),
    ],
)
def test_every_path_gives_the_same_bits(monkeypatch, rule, bounds):
    on_floats = trajectory(monkeypatch, rule, bounds, floats=5)
    for work in (np.inf, 50_000, 0):  # never, halfway, and from the start
        assert_array_equal(trajectory(monkeypatch, rule, bounds, work=work), on_floats)


def test_a_rule_that_the_kernel_would_round_otherwise_never_changes_path(monkeypatch):
    monkeypatch.setattr(walkers, "Compiled", None)
    assert np.isfinite(trajectory(monkeypatch, Squashed(), None, work=0)).all()


def test_floats_divide_by_zero_as_numpy_does():
    @dataclass(frozen=True)
    class Unguarded(tw.Rule):
        def update(self, xp, t, x, g):
            return x - self.lr * g / xp.abs(g)

    res = tw.minimize("x^2 + y^2", [0, 3], Unguarded(), maxiter=1)
    assert_array_equal(res.x, [np.nan, 2.99])
    assert not res.success
