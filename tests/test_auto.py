"""The automatic rate finds known minima, and the stop claims no more than is true."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der

import talweg as tw
from benchmarks.problems import held_out
from talweg.descent import stopping
from talweg.objectives.functions import BUILT_INS
from talweg.rules.methods import RULES


@pytest.mark.parametrize("name", RULES)
def test_an_easy_problem_finishes_early(name):
    res = tw.minimize(lambda x: (x - 2) ** 2, 4, name, jac=lambda x: 2 * (x - 2))
    assert res.success
    assert res.njev <= 200
    assert res.x == pytest.approx(2, abs=1e-6)


@pytest.mark.parametrize(
    "name", ["beale", "booth", "himmelblau", "matyas", "plateau", "rosenbrock"]
)
def test_a_built_in_function_reaches_a_known_minimum(name):
    res = tw.minimize(name)
    assert res.success
    assert np.abs(res.x - BUILT_INS[name].minima).max(axis=1).min() < 1e-5


@pytest.mark.parametrize("name", ["adamax", "adam", "momentum"])
def test_the_units_of_f_do_not_matter(name):
    def run(unit):
        return tw.minimize(
            lambda x: unit * rosen(x), [-1.2, 1], name, jac=lambda x: unit * rosen_der(x)
        )

    for unit in (2.0**-200, 2.0**200):
        assert_array_equal(run(unit).x, run(1).x)
    for unit in (1e-6, 1e6):
        assert_allclose(run(unit).x, 1, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "start", "minimum"),
    [
        ("(x - 1e6)^2", 0, 1e6),
        ("(x - 2)^2", 1e9, 2),
        ("1e6 + (x - 2)^2", 4, 2),
        ("cosh(x - 1)", 50, 1),
        ("x - log(x)", 30, 1),
        ("|x - 2| + 3|y + 1|", [5, 5], [2, -1]),
        ("1e8(x - 0.001)^2 + 1e-4(y - 300)^2", [1, 1], [0.001, 300]),
    ],
)
def test_awkward_functions_are_solved(formula, start, minimum):
    res = tw.minimize(formula, start)
    assert res.success
    assert_allclose(res.x, minimum, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-12, 1e-7, 1e9])
@pytest.mark.parametrize("bounded", [False, True])
def test_variables_in_any_unit_are_solved(unit, bounded):
    bounds = (0, 10 * unit) if bounded else None
    formula = f"(x/{unit} - 2)^2 + (y/{unit} - 2)^2"
    res = tw.minimize(formula, [9 * unit, unit], bounds=bounds)
    assert res.success
    assert_allclose(res.x, 2 * unit, rtol=1e-3)


@pytest.mark.parametrize("jac", [rosen_der, None])
def test_a_start_at_the_minimum_converges(jac):
    for start in ([1, 1], tw.minimize("rosenbrock").x):
        assert tw.minimize(rosen, start, jac=jac).success


def test_a_trial_step_may_overflow_or_leave_the_domain_in_users_code():
    for jac in (None, lambda x: 1 - math.exp(-math.log(x[0]))):
        assert tw.minimize(lambda x: x - math.log(x[0]), [30], jac=jac).x == pytest.approx(1)
    with pytest.raises(ValueError, match="could not convert"):
        tw.minimize(lambda x: float("a bug"), 1)
    res = tw.minimize(lambda x: math.exp(1e5 * x) + math.exp(-1e5 * x - 1), 1e-5)
    assert res.x == pytest.approx(-5e-6, rel=1e-4)


@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_pythons_own_arithmetic_may_fail_at_a_trial_step(bounds):
    def fun(x):
        return float(x) ** 0.5 + 1 / float(x)

    for jac in (None, lambda x: [0.5 * float(x) ** -0.5 - 1 / float(x) ** 2]):
        assert tw.minimize(fun, 50, jac=jac, bounds=bounds).x == pytest.approx(2 ** (2 / 3), 1e-5)
    with pytest.raises(ZeroDivisionError):
        tw.minimize(lambda x: x * (1 // len([])), 1)


def test_the_result_is_the_best_point_and_the_history_marks_each_return():
    res = tw.minimize("rosenbrock", history=True, maxiter=300)
    history, returns = res.history, np.flatnonzero(res.history.restart)
    assert len(returns) > 2
    assert set(history.state) == {"m", "u"}
    for step in returns:
        assert (history.x[: step + 1] == history.x[step + 1]).all(axis=1).any()
    assert (np.diff(history.fun[returns + 1]) <= 0).all()
    assert res.fun == history.fun[-1] == rosen(res.x) <= history.fun[returns + 1].min()


@pytest.mark.parametrize("method", ["adamax", "gd", tw.Adam(), tw.GD(1e-3)])
@pytest.mark.parametrize("formula", ["x", "-x^2", "log(|x|)", "-log(1 + x^2)", "x^3"])
def test_a_function_with_no_minimum_is_no_success(formula, method):
    assert not tw.minimize(formula, -0.7, method).success


@pytest.mark.parametrize(
    "rule", [tw.GD(0), tw.GD(1e-14), tw.GD(1.0), tw.GD(tw.schedules.exponential(0.01, 0.5))]
)
def test_a_rate_that_gets_nowhere_is_no_success(rule):
    assert tw.minimize("(x - 2)^2", 4, rule, maxiter=2000).status == stopping.OUT_OF_STEPS


def test_a_fixed_rate_that_rests_beside_the_minimum_has_converged():
    res = tw.minimize("(x^2 - 1)^2 + y^2", [-1.5, 1], tw.GD(0.05))
    assert res.success
    assert_allclose(res.x, [-1, 0], atol=1e-6)


def test_a_variable_that_a_fixed_rate_cannot_move_is_no_success():
    assert not tw.minimize("1e20(x - 1)^2 + (y - 2)^2", [0, 1], tw.GD(1e-21)).success


def test_a_plateau_above_the_start_is_no_success():
    res = tw.minimize("1 - exp(-x^2)", 0.5, tw.GD(100), maxiter=500)
    assert not res.success
    assert "worse than at the start" in res.message


@pytest.mark.parametrize("name", ["adamax", "adam", "lion"])
@pytest.mark.parametrize("steepness", [10, 100])
def test_a_narrow_kink_is_followed_and_not_taken_for_a_minimum(name, steepness):
    res = tw.minimize(f"{steepness}|x - 2y| + |x + y - 2|", [3, -1], name)
    assert_allclose(res.x, [4 / 3, 2 / 3], atol=1e-5 if res.success else 0.05)


@pytest.mark.parametrize("kind", [tw.AdaMax, tw.Nesterov, tw.GD])
@pytest.mark.parametrize("lr", ["auto", 0.05])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_infinite_slope_against_a_bound_is_a_minimum(kind, lr, sign):
    formula, rule = f"{sign}(sqrt(x) + (y - 1)^2 + sqrt(5 - z))", kind(lr, maximize=sign < 0)
    for start in ([0.5, 3, 4], [0, 3, 5]):
        res = tw.minimize(formula, start, rule, bounds=(0, 5))
        assert res.success
        assert_allclose(res.x, [0, 1, 5], atol=1e-5)


def test_an_infinite_slope_away_from_a_bound_is_no_minimum():
    assert tw.minimize("x - sqrt(x)", 0, bounds=(0, 5)).status == stopping.NOT_FINITE


def test_a_wrong_gradient_is_named():
    res = tw.minimize(rosen, [-1.2, 1], jac=lambda x: -rosen_der(x))
    assert (res.status, res.success) == (stopping.STALLED, False)
    assert "check jac" in res.message


def regression():
    dice = np.random.default_rng(0)
    X = dice.normal(size=(500, 8)) * np.geomspace(1, 30, 8)
    y = X @ dice.normal(size=8) + dice.normal(size=500)
    return X, y, np.linalg.lstsq(X, y)[0]


def squares(w, X, y):
    return np.mean((X @ w - y) ** 2)


def squares_jac(w, X, y):
    return 2 * (X @ w - y) @ X / len(y)


@pytest.mark.parametrize("kind", [tw.AdaMax, tw.Adam, tw.Nesterov])
def test_on_batches_it_beats_every_fixed_rate(kind):
    X, y, _ = regression()

    def loss(lr):
        batches = tw.minibatches(X, y, size=16, epochs=40, seed=0)
        res = tw.minimize(squares, np.zeros(8), kind(lr), jac=squares_jac, batches=batches)
        assert not res.success
        return squares(res.x, X, y)

    with np.errstate(all="ignore"):
        assert loss("auto") <= np.nanmin([loss(10.0**power) for power in range(-5, 1)])


def test_noise_is_noticed_without_batches():
    X, y, best = regression()
    dice = np.random.default_rng(1)

    def jac(w):
        rows = dice.integers(500, size=16)
        return squares_jac(w, X[rows], y[rows])

    res = tw.minimize(lambda w: squares(w, X, y), np.zeros(8), jac=jac, maxiter=3000)
    assert "noisy" in res.message
    assert not res.success
    assert res.fun < 1.01 * squares(best, X, y)


@pytest.mark.parametrize("method", ["adamax", tw.GD(0.01), tw.Adam(0.01)])
@pytest.mark.parametrize("start", [[0, 0, 0], [3, -1, 3]])
def test_a_sample_whose_gradient_is_zero_is_no_success(method, start):
    dice = np.random.default_rng(0)
    X = dice.normal(size=(300, 3))
    X *= np.sign(X @ [1, 2, 3] + dice.normal(size=300))[:, None]

    def hinge(w):
        row = X[dice.integers(300)]
        return max(1 - row @ w, 0), -row * (row @ w < 1)

    for _ in range(5):
        res = tw.minimize(hinge, start, method, jac=True, maxiter=600)
        assert (res.success, res.nit) == (False, 600)
        assert "noisy" in res.message


def test_a_batch_of_nan_ends_the_run_and_says_so():
    X, y, _ = regression()
    batches = [*tw.minibatches(X, y, size=16, epochs=1, seed=0), (X, y * np.nan), (X, y)]
    res = tw.minimize(squares, np.zeros(8), jac=squares_jac, batches=batches, history=True)
    assert (res.status, res.nit) == (stopping.NOT_FINITE, 32)
    assert squares(res.x, X, y) < squares(np.zeros(8), X, y)


@pytest.mark.parametrize("method", ["gd", "momentum"])
def test_a_variable_that_runs_off_does_not_freeze_the_others(method):
    biggs = next(problem for problem in held_out() if problem.name == "biggs_exp6")
    res = tw.minimize(biggs.fun, biggs.x0, method, jac=biggs.jac)
    # Moré, Garbow and Hillstrom give 5.65565e-3 for the stationary point that this start leads to.
    assert not res.success or res.fun < 5.65566e-3
