"""The built-in functions, beside their published definitions and minima."""

import numpy as np
import pytest
from numpy import cos, e, exp, pi, sqrt
from scipy.optimize import rosen

from talweg.objectives.formula import as_formula
from talweg.objectives.functions import BUILT_INS


def goldstein_price(x, y):
    a = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x * x - 14 * y + 6 * x * y + 3 * y * y)
    b = 30 + (2 * x - 3 * y) ** 2 * (18 - 32 * x + 12 * x * x + 48 * y - 36 * x * y + 27 * y * y)
    return a * b


def ackley(x, y):
    waves = exp(0.5 * (cos(2 * pi * x) + cos(2 * pi * y)))
    return -20 * exp(-0.2 * sqrt(0.5 * (x * x + y * y))) - waves + e + 20


# The definition, its least value, and where that is, to the digits usually printed.
PUBLISHED = {
    "sphere": (lambda x, y: x * x + y * y, 0, [(0, 0)]),
    "rosenbrock": (lambda x, y: rosen(np.array([x, y])), 0, [(1, 1)]),
    "beale": (
        lambda x, y: sum((c - x * (1 - y**i)) ** 2 for i, c in enumerate((1.5, 2.25, 2.625), 1)),
        0,
        [(3, 0.5)],
    ),
    "himmelblau": (
        lambda x, y: (x * x + y - 11) ** 2 + (x + y * y - 7) ** 2,
        0,
        [(3, 2), (-2.805118, 3.131312), (-3.779310, -3.283186), (3.584428, -1.848126)],
    ),
    "booth": (lambda x, y: (x + 2 * y - 7) ** 2 + (2 * x + y - 5) ** 2, 0, [(1, 3)]),
    "matyas": (lambda x, y: 0.26 * (x * x + y * y) - 0.48 * x * y, 0, [(0, 0)]),
    "rastrigin": (lambda *xs: sum(10 + x * x - 10 * cos(2 * pi * x) for x in xs), 0, [(0, 0)]),
    "ackley": (ackley, 0, [(0, 0)]),
    "goldstein-price": (goldstein_price, 3, [(0, -1)]),
    "six-hump-camel": (
        lambda x, y: 4 * x**2 - 2.1 * x**4 + x**6 / 3 + x * y - 4 * y**2 + 4 * y**4,
        -1.0316285,
        [(0.089842, -0.712656), (-0.089842, 0.712656)],
    ),
    "saddle": (lambda x, y: x * x - y * y, None, []),
    "plateau": (lambda x, y: 1 - exp(-x * x - y * y), 0, [(0, 0)]),
}


@pytest.mark.parametrize("name", BUILT_INS)
def test_values_and_gradients_follow_the_definition(name):
    f, (definition, _, _) = as_formula(name), PUBLISHED[name]
    low, high = np.transpose(f.domain)
    for point in np.random.default_rng(0).uniform(low, high, (20, 2)):
        assert f(point) == pytest.approx(definition(*point), rel=1e-12)
        complex_step = [definition(*(point + 1e-30j * axis)).imag * 1e30 for axis in np.eye(2)]
        np.testing.assert_allclose(f.jac(point), complex_step, rtol=1e-10)


@pytest.mark.parametrize("name", [name for name in BUILT_INS if name != "saddle"])
def test_minima_are_the_published_ones_and_nothing_in_the_domain_is_lower(name):
    f, (_, least, places) = as_formula(name), PUBLISHED[name]
    np.testing.assert_allclose(f.minima, places, atol=1e-6, rtol=0)
    for point in f.minima:
        assert f(point) == pytest.approx(least, abs=1e-7)
        np.testing.assert_allclose(f.jac(point), 0, atol=1e-12)
    grid = np.meshgrid(*(np.linspace(low, high, 301) for low, high in f.domain))
    assert f.on_grid(*grid).min() >= f(f.minima[0]) - 1e-12


@pytest.mark.parametrize("name", BUILT_INS)
def test_the_start_is_inside_the_domain_and_on_a_slope(name):
    f = as_formula(name)
    assert all(low < x < high for x, (low, high) in zip(f.start, f.domain, strict=True))
    assert np.abs(f.jac(f.start)).max() > 1e-3


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" Rosenbrock ", "rosenbrock"),
        ("Goldstein–Price", "goldstein-price"),
        ("GOLDSTEIN PRICE", "goldstein-price"),
        ("six_hump_camel", "six-hump-camel"),
        ("Six-hump camel", "six-hump-camel"),
        ("Himmelblau’s function", "himmelblau"),
    ],
)
def test_a_name_in_any_case_or_spacing(typed, name):
    f = as_formula(typed)
    assert (f.name, f.text) == (name, BUILT_INS[name].text)


def test_a_typed_formula_has_no_domain_start_or_minima():
    f = as_formula("x^2 + y^2")
    assert (f.domain, f.start, f.minima) == (None, None, ())
