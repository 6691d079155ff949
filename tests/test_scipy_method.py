"""talweg as a method of SciPy's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.optimize import rosen, rosen_der

import talweg as tw

METHOD = tw.scipy_method("adamax")


def solve(method=METHOD, **options):
    return optimize.minimize(rosen, [-1.2, 1], method=method, **{"jac": rosen_der} | options)


def test_it_is_minimize():
    res = solve(pickle.loads(pickle.dumps(METHOD)))
    assert res.success
    assert_allclose(res.x, 1, atol=1e-5)
    assert_array_equal(res.x, tw.minimize(rosen, [-1.2, 1], jac=rosen_der).x)
    joint = optimize.minimize(
        lambda x, a: (a * rosen(x), a * rosen_der(x)), [-1.2, 1], args=1, jac=True, method=METHOD
    )
    assert_array_equal(joint.x, res.x)
    formula = tw.Formula("rosenbrock")
    assert optimize.minimize(formula, [-1.2, 1], jac=formula.jac, method=METHOD).success
    assert_allclose(solve(jac=None).x, 1, atol=1e-4)


@pytest.mark.parametrize(
    "bounds",
    [
        [(None, 0.5), (0, None)],
        [(np.array([-2]), np.array([0.5])), (np.array([0]), None)],
        np.array([[-2, 0.5], [0, 2]]),
        optimize.Bounds(-2, 0.5),
    ],
)
def test_bounds_mean_what_they_mean_to_scipy(bounds):
    res = solve(bounds=bounds)
    assert res.success
    assert_allclose(res.x, solve("L-BFGS-B", bounds=bounds).x, atol=1e-5)


def test_both_kinds_of_callback_and_stopping():
    points, results = [], []

    def callback(intermediate_result):
        results.append(intermediate_result)
        if len(results) == 5:
            raise StopIteration

    assert solve(callback=points.append, options={"maxiter": 5}).nit == 5
    ours = solve(callback=callback)
    assert_array_equal([each.x for each in results], points)
    assert [each.fun for each in results] == list(map(rosen, points))
    results.clear()
    theirs = solve("BFGS", callback=callback)
    assert (ours.nit, ours.status, ours.success) == (theirs.nit, theirs.status, theirs.success)


def test_tol_and_options():
    assert solve(tol=1e-2).nit < solve().nit
    assert solve(tol=0, options={"maxiter": 3000}).nit == 3000
    with pytest.warns(optimize.OptimizeWarning, match="Unknown solver options: gtol"):
        solve(options={"gtol": 1, "maxiter": 1})
    with pytest.warns(RuntimeWarning, match="Hessian"):
        solve(hess=optimize.rosen_hess, options={"maxiter": 1})


@pytest.mark.parametrize(
    "constraints", [{"type": "eq", "fun": sum}, [optimize.LinearConstraint([1, 1], 0, 1)]]
)
def test_constraints_are_refused(constraints):
    with pytest.raises(ValueError, match="no constraints"):
        solve(constraints=constraints)


def test_basinhopping_finds_the_global_minimum():
    def wavy(x):
        return np.cos(14.5 * x[0] - 0.3) + (x[0] + 0.2) * x[0]

    np.random.seed(0)
    res = optimize.basinhopping(wavy, [1.0], niter=40, minimizer_kwargs={"method": METHOD})
    grid = np.linspace(-3, 3, 600_001)
    assert_allclose(res.x, grid[wavy([grid]).argmin()], atol=1e-5)
    assert res.minimization_failures == 0
