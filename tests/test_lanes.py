"""The compiled loop gives what the Python loop gives, bit for bit."""

import _thread
import math
import subprocess
import sys
import threading
import tracemalloc
from functools import partial

import numpy as np
import pytest

import talweg as tw
from talweg.descent import stopping
from talweg.descent.bounds import read_bounds
from talweg.descent.compiled import batch
from talweg.graph import OPERATIONS, walk
from talweg.kernels.slopes import MOST_STRAIGHT, operations
from talweg.objectives.formula import as_formula
from talweg.rules.methods import RULES
from tests.catalogue import Cautious

STARTS = np.random.default_rng(0).uniform(-4, 4, (9, 2))


def agree(text, rule, starts=STARTS, *, bounds=None, maxiter=300, tol=1e-6, threads=None):
    """Run both loops, compare every field, and return the compiled one's ends."""
    formula, box = as_formula(text), bounds and read_bounds(bounds)
    starts = np.clip(starts, *box) if box else np.array(starts, float)
    ends = batch.descend(formula, rule, starts, box, maxiter, tol, threads)
    for index, start in enumerate(starts):
        expected = tw.minimize(formula, start, rule, bounds=bounds, maxiter=maxiter, tol=tol)
        np.testing.assert_equal(dict(ends.result(index, start.shape)), dict(expected))
    return ends


@pytest.mark.parametrize("lr", [0.003, "auto"])
@pytest.mark.parametrize("name", RULES)
def test_every_rule(name, lr):
    agree("himmelblau", RULES[name](lr))


@pytest.mark.parametrize("lr", [0.003, "auto"])
@pytest.mark.parametrize("maxiter", [0, 1, 3, 4, 10, 11, 21, 47, 48, 49])
def test_a_run_may_end_anywhere_in_a_window(lr, maxiter):
    agree("himmelblau", tw.AdaMax(lr), maxiter=maxiter)
    agree("himmelblau", tw.Nesterov(lr), maxiter=maxiter, tol=0)


@pytest.mark.parametrize(
    "lr",
    [
        tw.schedules.warmup(tw.schedules.cosine(0.3, 100, 0.01), 7),
        tw.schedules.step(0.3, 0.5, 20),
        lambda k: 0.3 if k % 3 else 1 / math.sqrt(k + 1),
    ],
)
def test_schedules(lr):
    agree("himmelblau", tw.AdaMax(lr), maxiter=2100, tol=0)


@pytest.mark.parametrize("bounds", [None, (-4, 1)])
@pytest.mark.parametrize("kind", [tw.AdaMax, tw.Lion])
def test_sliding_along_a_kink(kind, bounds):
    agree("30|x - 2y| + |x + y - 2|", kind("auto"), STARTS[:3], bounds=bounds, maxiter=5000)


@pytest.mark.parametrize("rule", [tw.AdaMax("auto"), tw.Nesterov(0.05, maximize=True)])
def test_infinite_slopes_at_bounds(rule):
    agree("sqrt(x) - sqrt(3 - y)", rule, bounds=(0, 3))


def test_a_users_schedule_sees_whole_numbers_below_maxiter():
    rates = np.linspace(0.1, 0, 50).tolist()
    agree("himmelblau", tw.AdaMax(rates.__getitem__), maxiter=50, tol=0)


@pytest.mark.parametrize("lr", [0.003, "auto"])
@pytest.mark.parametrize("bounds", [(-1, 2.5), [(-1, 2.5), (None, 1)]])
def test_bounds_with_look_ahead_decay_and_maximize(lr, bounds):
    rule = tw.Nesterov(lr, weight_decay=0.3, maximize=True)
    ends = agree("-(x^2 + y - 11)^2 - (x + y^2 - 7)^2", rule, bounds=bounds)
    assert (ends.x[:, 0] == 2.5).any()


@pytest.mark.parametrize("lr", [0.05, "auto"])
def test_a_users_rule(lr):
    agree("himmelblau", Cautious(lr))


@pytest.mark.parametrize("lr", [0.1, "auto"])
def test_runs_that_fail_leave_the_others_alone(lr):
    starts = np.random.default_rng(1).uniform([-1, -4], [9, 4], (60, 2))
    ends = agree("x - 2 sqrt(x) + y^2 + y^4 + 3 x^2", tw.GD(lr), starts, threads=2)
    assert {stopping.CONVERGED, stopping.NOT_FINITE} <= set(ends.status)


def test_runs_that_diverge_leave_the_others_alone():
    ends = agree("himmelblau", tw.GD(0.014), 2.5 * STARTS)
    assert {stopping.CONVERGED, stopping.DIVERGED} <= set(ends.status)


def test_chunks_slices_batches_and_threads_change_nothing(monkeypatch):
    starts = np.random.default_rng(2).uniform(-6, 6, (700, 2))
    for rule in (tw.GD(0.012), tw.AdaMax("auto"), tw.AdaMax(lambda k: 1 / (k + 1))):
        whole = batch.descend(as_formula("himmelblau"), rule, starts, None, 200, 1e-6, 1)
        with monkeypatch.context() as patch:
            patch.setattr(batch, "_FIRST_SLICE", 100_000)
            patch.setattr(batch, "_SLICE", 0)
            patch.setattr(batch, "_MOST_FLOATS", 1)
            cut = batch.descend(as_formula("himmelblau"), rule, starts[::-1], None, 200, 1e-6, 2)
        np.testing.assert_equal([field[::-1] for field in cut], list(whole))


def test_a_large_formula_runs_from_a_tape_with_every_operation():
    chain = " + ".join(f"(x{i + 1} - x{i}^2)^2 + |x{i}|^3" for i in range(1, 200))
    rest = (
        "sin(x1) cos(x2) + tan(x3/9) + asin(x4/9) + acos(x5/9) + atan(x6) + sinh(x7) + cosh(x8)"
        " + tanh(x9) + asinh(x10) + acosh(9 + x11) + atanh(x12/9) + exp(-x13) + log(9 + x14)"
        " + sqrt(9 + x15) + max(x16, x17) + min(x18, 1) + (9 + x19)^(x20/9) + (9 + x21)^-2"
    )
    formula = as_formula(f"{chain} + {rest}")
    assert operations(formula) > MOST_STRAIGHT
    used = {node.op for node in walk([formula.value, *formula.gradient])}
    assert used >= {name for name, row in OPERATIONS.items() if row.partials}
    agree(formula, tw.Adam(0.01), np.random.default_rng(3).uniform(-1, 1, (5, 200)), maxiter=30)


def test_numbers_are_inputs_so_a_grid_is_one_kernel():
    rules = tw.grid("adam", lr=[0.1, 1], beta1=[0.5, 0.9], eps=[1e-8, 1e-3])
    assert len({batch.kernel(as_formula("beale"), rule, False) for rule in rules}) == 1


@pytest.mark.parametrize(("lr", "tol"), [(1e-6, 0), (1e-6, 1e-6), (0.1, 1e-6), ("auto", 0)])
def test_minimize_hands_a_long_run_over_and_ends_the_same(lr, tol, monkeypatch):
    handed, descend = [], batch.descend
    monkeypatch.setattr(batch, "_loaded", {})
    monkeypatch.setattr(batch, "descend", lambda *a, **k: handed.append(1) or descend(*a, **k))
    options = {"x0": [[1], [1]], "method": tw.AdaMax(lr), "maxiter": 100_000, "tol": tol}
    result = tw.minimize("himmelblau", **options)
    assert bool(handed) == (result.nit == 100_000) == (lr != 0.1)
    np.testing.assert_equal(dict(result), dict(tw.minimize("himmelblau", **options, callback=id)))
    assert (result.rule, result.formula) == (options["method"], as_formula("himmelblau"))


def test_short_runs_and_small_sweeps_never_load_the_compiler():
    code = (
        "import sys, talweg as tw;"
        "tw.minimize('rosenbrock', method=tw.Adam(), tol=0);"
        "tw.minimize('rosenbrock', maxiter=10**9);"
        "str(tw.sweep('himmelblau', 20, ['adam', 'gd']));"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_memory_does_not_grow_with_the_steps():
    run = partial(tw.minimize, "himmelblau", method=tw.AdaMax(0.1), tol=0)
    run(maxiter=10**6)
    tracemalloc.start()
    steps = run(maxiter=10**7).nit
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert steps == 10**7 and peak < steps / 20


@pytest.mark.parametrize("starts", [1, 1000])
def test_ctrl_c_ends_a_sweep_that_would_never_end(starts):
    rule = tw.AdaMax(0.1)
    tw.sweep("himmelblau", 1, rule, maxiter=10**6, tol=0)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        tw.sweep("himmelblau", starts, rule, maxiter=10**15, tol=0)


def test_the_automatic_rate_on_more_variables_than_the_loop_unrolls():
    chain = " + ".join(f"100(x{i + 1} - x{i}^2)^2 + |1 - x{i}|" for i in range(1, 5))
    agree(chain, tw.AdaMax("auto"), np.random.default_rng(4).uniform(-2, 2, (5, 5)), maxiter=2000)
