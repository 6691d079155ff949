"""Finite differences, against gradients worked out by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import talweg as tw


def gradient(fun, x, **options):
    return tw.minimize(fun, x, tw.GD(), maxiter=0, **options).jac


@pytest.mark.parametrize("x", [0, 1e-30, 1e-9, 1e-3, 1, -7.3])
def test_the_step_suits_any_size_of_x(x):
    assert_allclose(gradient(np.exp, x), np.exp(x), rtol=1e-7)


def test_a_variable_in_small_units_gets_a_small_step():
    assert_allclose(gradient(lambda x: np.sin(1e6 * x), 1e-6), 1e6 * np.cos(1), rtol=1e-8)


@pytest.mark.parametrize("bounds", [(1, 2), (0, 1), (1, 1 + 1e-7), (1 - 1e-9, 5)])
def test_a_difference_at_a_bound_is_still_accurate(bounds):
    assert_allclose(gradient(np.exp, 1, bounds=bounds), np.e, rtol=1e-6)


def test_the_edge_of_the_domain_acts_as_a_bound():
    assert_allclose(gradient(lambda x: np.exp(x) if x >= 1 else np.nan, 1), np.e, rtol=1e-8)


def single(x):
    return np.sum((x.astype(np.float32) - np.float32([2, -1])) ** 2)


@pytest.mark.parametrize("method", ["adamax", tw.GD(0.1)])
@pytest.mark.parametrize(
    "fun",
    [
        single,
        lambda x: float(single(x)) / 3,
        lambda x: single(x) + np.float32(10),
        lambda x: single(x) + np.float32(1e4),
        lambda x: single(x) + np.float32(1e12),
        lambda x: np.sum((x.astype(np.float32) - np.array([2.0, -1.0])) ** 2) + 0.1,
    ],
)
def test_float32_gives_the_minimum_or_an_honest_failure(fun, method):
    res = tw.minimize(fun, [4, 3], method)
    # Rounding makes f flat near the minimum; where it does so at the start, there is no way on.
    can_see = fun(np.array([4.0, 3.0])) > fun(np.array([2.0, -1.0]))
    assert np.abs(res.x - [2, -1]).max() < 0.05 if can_see else not res.success


def test_a_noisy_function_gets_a_wide_step():
    dice = np.random.default_rng(0)
    res = tw.minimize(lambda x: x @ x + 1e-3 * dice.normal(), [1, 1], maxiter=1000)
    assert res.x @ res.x < 1e-4
    assert not res.success
