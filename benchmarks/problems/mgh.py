"""Sums of squares from Moré, Garbow and Hillstrom, ACM TOMS 7 (1981), in the paper's order.

Each function returns the residuals and their Jacobian. Where the paper lists a local minimum
that Levenberg-Marquardt reaches from the standard start, that one is the target.
"""

import numpy as np
from scipy.optimize import least_squares

from .problem import Problem

_TABLE = []


def _problem(x0, published):
    def register(model):
        _TABLE.append((model, np.array(x0, dtype=float), published))
        return model

    return register


def _numbers(text):
    return np.array(text.split(), dtype=float)


def _columns(*columns):
    return np.array(columns).T


@_problem([-1.2, 1], 0)
def rosenbrock(x):
    a, b = x
    return np.array([10 * (b - a * a), 1 - a]), np.array([[-20 * a, 10], [-1, 0]])


@_problem([0.5, -2], 48.9842)
def freudenstein_roth(x):
    a, b = x
    r = [a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b]
    return np.array(r), np.array([[1, (10 - 3 * b) * b - 2], [1, (3 * b + 2) * b - 14]])


@_problem([0, 1], 0)
def powell_badly_scaled(x):
    a, b = x
    e = np.exp(-x)
    return np.array([1e4 * a * b - 1, e.sum() - 1.0001]), np.array([[1e4 * b, 1e4 * a], -e])


@_problem([1, 1], 0)
def brown_badly_scaled(x):
    a, b = x
    return np.array([a - 1e6, b - 2e-6, a * b - 2]), np.array([[1, 0], [0, 1], [b, a]])


@_problem([1, 1], 0)
def beale(x):
    a, b = x
    p = np.array([1 - b, 1 - b * b, 1 - b**3])
    return a * p - [1.5, 2.25, 2.625], _columns(p, [-a, -2 * a * b, -3 * a * b * b])


@_problem([0.3, 0.4], 124.362)
def jennrich_sampson(x):
    i = np.arange(1.0, 11)[:, None]
    e = np.exp(i * x)
    return 2 + 2 * i[:, 0] - e.sum(1), -i * e


@_problem([-1, 0, 0], 0)
def helical_valley(x):
    a, b, c = x
    radius = np.sqrt(a * a + b * b)
    turn = np.arctan(b / a) / (2 * np.pi) + 0.5 * (a.real < 0)
    k = 50 / (np.pi * radius**2)
    jacobian = [[k * b, -k * a, 10], [10 * a / radius, 10 * b / radius, 0], [0, 0, 1]]
    return np.array([10 * (c - 10 * turn), 10 * (radius - 1), c]), np.array(jacobian)


_BARD = _numbers(".14 .18 .22 .25 .29 .32 .35 .39 .37 .58 .73 .96 1.34 2.10 4.39")


@_problem([1, 1, 1], 8.21487e-3)
def bard(x):
    u = np.arange(1.0, 16)
    v = 16 - u
    w = np.minimum(u, v)
    d = v * x[1] + w * x[2]
    return x[0] + u / d - _BARD, _columns(np.ones(15), -u * v / d**2, -u * w / d**2)


_GAUSSIAN = _numbers("9 44 175 540 1295 2420 3521 3989 3521 2420 1295 540 175 44 9") / 1e4


@_problem([0.4, 1, 0], 1.12793e-8)
def gaussian(x):
    a, b, c = x
    d = np.linspace(3.5, -3.5, 15) - c
    e = np.exp(-b * d * d / 2)
    return a * e - _GAUSSIAN, _columns(e, -a * e * d * d / 2, a * b * e * d)


_MEYER = _numbers(
    "34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872"
)


@_problem([0.02, 4000, 250], 87.9458)
def meyer(x):
    a, b, c = x
    d = np.arange(50.0, 130, 5) + c
    e = np.exp(b / d)
    return a * e - _MEYER, _columns(e, a * e / d, -a * b * e / d**2)


_GULF_T = np.arange(1, 100) / 100
_GULF_Y = 25 + (-50 * np.log(_GULF_T)) ** (2 / 3)


@_problem([5, 2.5, 0.15], 0)
def gulf(x):
    a, b, c = x
    d = _GULF_Y - b
    log = np.log(d * d) / 2
    p = np.exp(c * log) / a
    e = np.exp(-p)
    return e - _GULF_T, _columns(e * p / a, e * p * c / d, -e * p * log)


@_problem([0, 10, 20], 0)
def box(x):
    t = np.arange(1, 11) / 10
    p, q, d = np.exp(-t * x[0]), np.exp(-t * x[1]), np.exp(-t) - np.exp(-10 * t)
    return p - q - x[2] * d, _columns(-t * p, t * q, -d)


@_problem([3, -1, 0, 1], 0)
def powell_singular(x):
    a, b, c, d = x
    p, q, s, t = b - 2 * c, a - d, 5**0.5, 10**0.5
    jacobian = [[1, 10, 0, 0], [0, 0, s, -s], [0, 2 * p, -4 * p, 0], [2 * t * q, 0, 0, -2 * t * q]]
    return np.array([a + 10 * b, s * (c - d), p * p, t * q * q]), np.array(jacobian)


@_problem([-3, -1, -3, -1], 0)
def wood(x):
    a, b, c, d = x
    s, t = 90**0.5, 10**0.5
    r = [10 * (b - a * a), 1 - a, s * (d - c * c), 1 - c, t * (b + d - 2), (b - d) / t]
    return np.array(r), _columns(
        [-20 * a, -1, 0, 0, 0, 0],
        [10, 0, 0, 0, t, 1 / t],
        [0, 0, -2 * s * c, -1, 0, 0],
        [0, 0, s, 0, t, -1 / t],
    )


_KOWALIK_Y = _numbers(".1957 .1947 .1735 .16 .0844 .0627 .0456 .0342 .0323 .0235 .0246")
_KOWALIK_U = _numbers("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625")


@_problem([0.25, 0.39, 0.415, 0.39], 3.07505e-4)
def kowalik_osborne(x):
    a, b, c, d = x
    u = _KOWALIK_U
    below = u * (u + c) + d
    q = u * (u + b) / below
    return a * q - _KOWALIK_Y, _columns(q, a * u / below, -a * q * u / below, -a * q / below)


@_problem([25, 5, -5, -1], 85822.2)
def brown_dennis(x):
    t = np.arange(1, 21) / 5
    p, q = x[0] + t * x[1] - np.exp(t), x[2] + np.sin(t) * x[3] - np.cos(t)
    return p * p + q * q, 2 * _columns(p, p * t, q, q * np.sin(t))


_OSBORNE = 1e-3 * _numbers(
    "844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538 522 506 490 478 "
    "467 457 448 438 431 424 420 414 411 406"
)


@_problem([0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5)
def osborne_1(x):
    a, b, c, d, e = x
    t = np.arange(0.0, 330, 10)
    p, q = np.exp(-t * d), np.exp(-t * e)
    return a + b * p + c * q - _OSBORNE, _columns(np.ones(33), p, q, -t * b * p, -t * c * q)


_BIGGS_T = np.arange(1, 14) / 10
_BIGGS_Y = np.exp(-_BIGGS_T) - 5 * np.exp(-10 * _BIGGS_T) + 3 * np.exp(-4 * _BIGGS_T)


@_problem([1, 2, 1, 1, 1, 1], 0)
def biggs_exp6(x):
    a, b, c, d, e, f = x
    t = _BIGGS_T
    p, q, s = np.exp(-t * a), np.exp(-t * b), np.exp(-t * e)
    return c * p - d * q + f * s - _BIGGS_Y, _columns(-t * c * p, t * d * q, p, -q, -t * f * s, s)


_POWERS = np.vander(np.arange(1, 30) / 29, 6, increasing=True)
_SLOPES = np.roll(_POWERS, 1, axis=1) * np.arange(6)


@_problem(np.zeros(6), 2.28767e-3)
def watson(x):
    p = _POWERS @ x
    r = np.append(_SLOPES @ x - p * p - 1, [x[0], x[1] - x[0] ** 2 - 1])
    last = [[1, 0, 0, 0, 0, 0], [-2 * x[0], 1, 0, 0, 0, 0]]
    return r, np.vstack([_SLOPES - 2 * p[:, None] * _POWERS, last])


@_problem(np.arange(1, 11), 7.08765e-5)
def penalty_1(x):
    return np.append(1e-5**0.5 * (x - 1), x @ x - 0.25), np.vstack([1e-5**0.5 * np.eye(10), 2 * x])


@_problem(1 - np.arange(1, 11) / 10, 0)
def variably_dimensioned(x):
    j = np.arange(1.0, 11)
    s = j @ (x - 1)
    return np.append(x - 1, [s, s * s]), np.vstack([np.eye(10), j, 2 * s * j])


@_problem(np.full(10, 0.1), 2.79506e-5)
def trigonometric(x):
    i, cos, sin = np.arange(1.0, 11), np.cos(x), np.sin(x)
    return 10 - cos.sum() + i * (1 - cos) - sin, sin + np.diag(i * sin - cos)


@_problem(np.full(10, 0.5), 0)
def brown_almost_linear(x):
    r = np.append(x[:-1] + x.sum() - 11, x.prod() - 1)
    return r, np.vstack([np.eye(9, 10) + 1, x.prod() / x])


_GRID = np.arange(1, 11) / 11
_BELOW, _ABOVE = np.eye(10, k=-1), np.eye(10, k=1)
_LAPLACIAN = 2 * np.eye(10) - _BELOW - _ABOVE
_GREEN = np.minimum.outer(_GRID, _GRID) * (1 - np.maximum.outer(_GRID, _GRID)) / 22
_BAND = np.tri(10, k=1) - np.tri(10, k=-6) - np.eye(10)


@_problem(_GRID * (_GRID - 1), 0)
def boundary_value(x):
    u = x + _GRID + 1
    return _LAPLACIAN @ x + u**3 / 242, _LAPLACIAN + np.diag(3 * u * u / 242)


@_problem(_GRID * (_GRID - 1), 0)
def integral_equation(x):
    u = x + _GRID + 1
    return x + _GREEN @ u**3, np.eye(10) + _GREEN * (3 * u * u)


@_problem(np.full(10, -1), 0)
def broyden_tridiagonal(x):
    neighbours = _BELOW + 2 * _ABOVE
    return (3 - 2 * x) * x - neighbours @ x + 1, np.diag(3 - 4 * x) - neighbours


@_problem(np.full(10, -1), 0)
def broyden_banded(x):
    r = x * (2 + 5 * x * x) + 1 - _BAND @ (x * (1 + x))
    return r, np.diag(2 + 15 * x * x) - _BAND * (1 + 2 * x)


def _sum_of_squares(model, x0, published):
    def fun(x):
        r = model(x)[0]
        return r @ r

    def jac(x):
        r, jacobian = model(x)
        return 2 * (r @ jacobian)

    minimum = 0.0
    if published:
        # The paper gives six digits, too few to judge a millionth of the descent.
        exact = dict.fromkeys(["ftol", "xtol", "gtol"], 1e-15)
        fit = least_squares(lambda x: model(x)[0], x0, lambda x: model(x)[1], method="lm", **exact)
        minimum = 2 * fit.cost
        np.testing.assert_allclose(minimum, published, rtol=1e-5, err_msg=model.__name__)
    return Problem(model.__name__, fun, jac, x0, minimum)


def sums_of_squares():
    """The problems, from their standard starts."""
    return [_sum_of_squares(*row) for row in _TABLE]
