"""minimize at a fixed rate, and what it does with each kind of input."""

import itertools
import math
import pickle
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import talweg as tw
from talweg.descent import stopping
from talweg.rules.methods import RULES


def bowl(x):
    return np.sum((x - 2) ** 2)


def slope(x):
    return 2 * (x - 2)


def run(x0=(4.0, -1.0), method=tw.GD(0.1), **options):  # noqa: B008
    return tw.minimize(options.pop("fun", bowl), x0, method, **{"jac": slope} | options)


def test_plain_descent_follows_its_closed_form():
    res = run(4, maxiter=30, tol=0, history=True)
    path = 2 + 2 * 0.8 ** np.arange(31)
    assert_allclose(res.history.x, path, rtol=1e-14)
    assert_allclose(res.history.fun, (path - 2) ** 2, rtol=1e-11)
    assert_allclose(res.history.grad, 2 * (path[:-1] - 2), rtol=1e-11)
    assert_array_equal(res.history.lr, [0.1] * 30)
    assert not res.history.restart.any()
    assert (res.x, res.fun, res.jac) == (res.history.x[-1], bowl(res.x), slope(res.x))
    assert (res.nit, res.njev, res.status, res.success) == (30, 31, stopping.OUT_OF_STEPS, False)
    assert isinstance(res, scipy.optimize.OptimizeResult)


@pytest.mark.parametrize("kind", RULES.values())
def test_a_rule_object_runs_as_optimizer_runs_it(kind):
    rule = kind(lr=tw.schedules.inverse(0.05, 0.1), weight_decay=0.1)
    res = run(method=rule, maxiter=25, tol=0, history=True, bounds=(-0.9, 5))
    opt = tw.Optimizer(x := np.array([4.0, -1.0]), rule, bounds=(-0.9, 5))
    for i in range(25):
        opt.step(g := slope(opt.point()))
        assert_array_equal(res.history.x[i + 1], x)
        assert_array_equal(res.history.grad[i], g)
        for name, state in opt.state.items():
            assert_array_equal(res.history.state[name][i], state)


def test_every_form_of_objective_gives_the_same_run():
    x, y = sympy.symbols("x y")
    expected = run().x
    for fun in ("(x-2)^2 + (y-2)^2", (x - 2) ** 2 + (y - 2) ** 2):
        assert_array_equal(run(fun=fun, jac=None).x, expected)
    assert_array_equal(run(fun=lambda x: (bowl(x), slope(x)), jac=True).x, expected)
    with_args = run(fun=lambda x, a: bowl(x - a), jac=lambda x, a: list(slope(x - a)), args=0)
    assert_array_equal(with_args.x, expected)
    assert_allclose(run(jac=None).x, expected, atol=1e-9)


@pytest.mark.parametrize("method", ["adamax", "nesterov", tw.Adam(0.1)])
@pytest.mark.parametrize("jac", ["given", "joint", "differences"])
def test_the_counts_are_the_calls(method, jac):
    calls = []

    def fun(x):
        calls.append("f")
        return (bowl(x), gradient(x)) if jac == "joint" else bowl(x)

    def gradient(x):
        calls.append("g")
        return slope(x)

    given = {"given": gradient, "joint": True, "differences": None}[jac]
    res = run(method=method, fun=fun, jac=given, maxiter=40)
    assert res.nit <= 40
    assert res.nfev == calls.count("f")
    assert res.njev == calls.count("g") or jac == "differences"


@pytest.mark.parametrize("method", ["adam", "nesterov", tw.Nesterov(0.01), tw.NAdam(0.1)])
def test_watching_a_run_does_not_change_it(method):
    seen = []
    plain = tw.minimize("himmelblau", None, method, maxiter=700)
    watched = tw.minimize(
        "himmelblau", None, method, maxiter=700, history=True, callback=seen.append
    )
    assert (plain.nit, plain.status, plain.fun) == (watched.nit, watched.status, watched.fun)
    assert_array_equal(watched.history.x[-1], plain.x)
    assert_array_equal(watched.history.x[1:-1], seen[:-1])
    assert len(seen) == plain.nit


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 3), (5, 1, 7)])
@pytest.mark.parametrize("method", ["adamax", tw.NAdam(0.1)])
def test_the_start_can_have_any_shape(shape, method):
    def fun(x):
        assert x.shape == shape
        return bowl(x)

    res = run(np.full(shape, 4), method, fun=fun, history=True)
    assert res.success
    assert res.x.shape == res.jac.shape == shape
    assert res.history.x.shape == (res.nit + 1, *shape)
    assert res.history.state["m"].shape == res.history.grad.shape == (res.nit, *shape)
    assert_allclose(res.x, 2, atol=1e-5)


def test_starts_as_users_type_them():
    expected = run([3.0, 4.0]).x
    for x0 in ([3, 4], (3, 4.0), np.float32([3, 4]), range(3, 5), [Fraction(3), 4]):
        assert_array_equal(run(x0).x, expected)
    grid = np.arange(6.0).reshape(2, 3)
    assert_array_equal(run(np.asfortranarray(grid), maxiter=3).x, run(grid, maxiter=3).x)


@pytest.mark.parametrize("size", [2, 40])
@pytest.mark.parametrize("method", ["adamax", tw.Nesterov(0.05), tw.Adam(0.1)])
def test_users_code_cannot_reach_the_run(size, method):
    x0, buffer = np.linspace(3, 4, size), np.empty(size)

    def fun(x):
        f = bowl(x)
        x[:] = buffer[:] = np.nan
        return f

    def jac(x):
        buffer[:] = slope(x)
        x[:] = np.nan
        return buffer

    clean = run(x0, method, history=True, maxiter=90)
    res = run(x0, method, fun=fun, jac=jac, callback=fun, history=True, maxiter=90)
    fun(x0.copy())
    assert_array_equal(x0, np.linspace(3, 4, size))
    for name in ("x", "fun", "grad"):
        assert_array_equal(getattr(res.history, name), getattr(clean.history, name))
    assert_array_equal([res.x, res.jac], [clean.x, clean.jac])


@pytest.mark.parametrize("method", ["adamax", "nesterov", tw.Nesterov(0.1)])
@pytest.mark.parametrize("jac", [slope, None])
def test_no_point_outside_the_bounds_is_evaluated(method, jac):
    low, high = np.array([2.5, -np.inf, 0, 7]), np.array([5, 1, 3, 7])

    def inside(function):
        def checked(x):
            assert ((low <= x) & (x <= high)).all()
            return function(x)

        return function and checked

    bounds = [(2.5, 5), (None, 1), (0, 3), (7, 7)]
    res = run([9, -3, 0, 0], method, fun=inside(bowl), jac=inside(jac), bounds=bounds)
    assert res.success
    assert_allclose(res.x, [2.5, 1, 2, 7], atol=1e-5)


def test_a_missing_start_is_drawn_or_is_the_usual_one():
    drawn = tw.minimize("x^2 + y^2", bounds=(-1, 1), seed=0, maxiter=0).x
    assert_array_equal(drawn, np.random.default_rng(0).uniform([-1, -1], [1, 1]))
    drawn = run(None, bounds=[(0, 1), (5, 9)], seed=3, maxiter=0).x
    assert_array_equal(drawn, np.random.default_rng(3).uniform([0, 5], [1, 9]))
    assert_array_equal(tw.minimize("rosenbrock", maxiter=0).x, [-1.2, 1])


@pytest.mark.parametrize("lr", [0.1, "auto"])
def test_maximize_and_weight_decay_move_the_goal(lr):
    top = tw.minimize("3 - (x - 2)^2", 5, tw.GD(lr, maximize=True))
    assert top.success
    assert_allclose([top.x, top.fun], [2, 3], atol=1e-6)
    ridge = tw.minimize("(x - 2)^2", 5, tw.GD(lr, weight_decay=2))
    assert ridge.success
    assert_allclose([ridge.x, ridge.fun], [1, 1], atol=1e-4)


def test_a_diverged_run_says_so_and_keeps_its_history():
    res = run(4, tw.GD(1.5), history=True)
    assert (res.status, res.success) == (stopping.DIVERGED, False)
    assert "lower the rate" in res.message
    assert_allclose(res.history.x[:4], [4, -2, 10, -14])
    assert len(res.history.x) == res.nit + 1 < 200
    assert "worse than at the start" in run(4, tw.GD(1.5), maxiter=5).message


@pytest.mark.parametrize("size", [1, 40])
def test_a_nan_gradient_ends_the_run_where_it_is(size):
    res = run([4] * size, jac=lambda x: np.where(x < 3, np.nan, slope(x)), bounds=(0, 5))
    assert (res.status, res.nit) == (stopping.NOT_FINITE, 4)
    assert_allclose(res.x, 2 + 2 * 0.8**4)
    assert tw.minimize("log(x)", -1).status == stopping.NOT_FINITE


def test_a_callback_can_stop_the_run():
    def callback(intermediate_result):
        assert intermediate_result.fun == bowl(intermediate_result.x)
        if intermediate_result.nit == 3:
            raise StopIteration

    res = run(4, callback=callback)
    assert (res.nit, res.status, res.success) == (3, stopping.STOPPED, False)
    assert_allclose(res.x, 2 + 2 * 0.8**3)


def test_zero_over_zero_and_a_kink_stay_put():
    res = tw.minimize("x^2 + y^2", [0, 3], tw.AdaMax(0.1, eps=0), maxiter=50)
    assert res.x[0] == 0
    assert tw.minimize("ackley", [0, 0]).success


def test_each_step_gets_the_next_batch_after_args():
    seen = []

    def jac(x, a, b):
        seen.append((a, b))
        return x - b

    options = {"fun": lambda x, a, b: (x - b) ** 2 / 2, "jac": jac, "args": ("a",)}
    res = run(0, tw.GD(0.5), batches=((b,) for b in (8, 0, 4)), **options)
    assert (res.nit, res.x, res.success) == (3, 3, False)
    assert [each for each, _ in itertools.groupby(seen)] == [("a", 8), ("a", 0), ("a", 4)]
    endless = itertools.count()
    assert run(0, batches=endless, maxiter=7, **options).nit == next(endless) == 7
    assert run(0, batches=[(0,)] * 10_050, **options).nit == 10_050


def test_minibatches_cover_each_epoch_and_start_anywhere():
    rows = np.arange(10)
    batches = tw.minibatches(rows, scipy.sparse.coo_array(rows[:, None]), size=4, epochs=3)
    first = [a.tolist() for a, _ in batches]
    assert list(map(len, first)) == [4, 4, 2] * 3
    assert len(batches) == 9
    epochs = [list(itertools.chain(*first[i : i + 3])) for i in (0, 3, 6)]
    assert [sorted(epoch) for epoch in epochs] == [list(rows)] * 3
    assert epochs[0] != epochs[1]
    assert [b.toarray().ravel().tolist() for _, b in batches.starting_at(4)] == first[4:]
    with pytest.raises(ValueError, match=r"same number of rows.*\[10, 9\]"):
        tw.minibatches(rows, rows[1:], size=4, epochs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x0": None}, "give x0, or bounds"),
        ({"x0": None, "bounds": (0, None)}, "finite bounds"),
        ({"x0": []}, "at least one number"),
        ({"x0": [1, math.nan]}, "finite"),
        ({"x0": "1,2"}, "x0 must be a real number"),
        ({"x0": [1j]}, "x0 must be a real number"),
        ({"x0": [[1], [2, 3]]}, "x0 must be a real number"),
        ({"fun": 3}, "fun must be a function"),
        ({"fun": "x + y + z", "jac": None}, "one number for each of x, y, z, got 2"),
        ({"fun": "x + y"}, "a formula takes no jac"),
        ({"fun": slope}, "must return one number"),
        ({"fun": lambda x: None}, "what fun returns must be a real number"),
        ({"fun": lambda x: (1, x)}, "pass jac=True"),
        ({"jac": True}, r"must return \(f, gradient\)"),
        ({"jac": bowl}, r"shape of x0, \(2,\), got \(\)"),
        ({"x0": np.ones((2, 3)), "jac": np.transpose}, r"shape of x0, \(2, 3\)"),
        ({"jac": np.ones(2)}, "jac must be a function"),
        ({"method": "adamx"}, "did you mean adam"),
        ({"maxiter": -1}, "maxiter must be a whole number, at least 0"),
        ({"maxiter": 2.5}, "maxiter must be a whole number"),
        ({"tol": -1}, "tol must be finite and at least 0"),
        ({"bounds": (1, 0)}, "low <= high"),
        ({"callback": 1}, "callback must be a function"),
        ({"batches": iter(())}, "batches is empty"),
        ({"batches": 32}, "batches must be an iterable"),
        ({"checkpoint": True}, "checkpoint must be a path"),
        ({"checkpoint": "no/such/folder/run.npz"}, "folder doesn't exist"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(**options)


def test_a_result_pickles_and_shows_users_text_as_text():
    class Schedule:
        def __call__(self, k):
            return 0.1

        def __repr__(self):
            return "<script>"

    res = run(method=tw.GD(Schedule()), fun=lambda x: bowl(x), history=True)
    assert "&lt;script&gt;" in res._repr_html_()
    assert_array_equal(pickle.loads(pickle.dumps(res)).history.x, res.history.x)
    copy = pickle.loads(pickle.dumps(tw.minimize("booth", method=tw.Adam(0.1))))
    assert (copy.rule, copy.formula.name) == (tw.Adam(0.1), "booth")


def test_the_bar_shows_only_when_asked_for_or_watched(capsys, monkeypatch):
    monkeypatch.setattr("talweg.descent.progress._PATIENCE", 0)
    run(maxiter=20)
    assert capsys.readouterr() == ("", "")
    run(maxiter=20, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "step 20 of at most 20" in err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    run(maxiter=20, progress=False)
    assert not capsys.readouterr().err
    run(maxiter=20)
    assert capsys.readouterr().err


def test_memory_does_not_grow_with_the_steps():
    def peak(steps):
        tracemalloc.start()
        run(method="adam", maxiter=steps, tol=0)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(100)
    assert peak(10_000) < peak(500) + 8_000


def test_a_short_run_loads_no_compiler():
    code = """if True:
        import sys, numpy as np, talweg as tw
        tw.minimize("rosenbrock")
        tw.minimize(lambda x: x @ x, np.ones(1000), jac=lambda x: 2 * x, maxiter=2000, tol=0)
        assert "numba" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)
