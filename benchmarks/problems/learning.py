"""Models fitted to the data sets that come with scikit-learn, on raw and on scaled features."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linprog, minimize
from scipy.special import expit
from sklearn import datasets

from .problem import Problem

RIDGE = 1e-3


def _load(name, form):
    """Features with a column of ones, and targets. Wine's regression target is its alcohol."""
    if name == "diabetes":
        a, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    elif name == "alcohol":
        y, a = np.hsplit(datasets.load_wine().data, [1])
    else:
        a, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    if form == "scaled":
        a = (a - a.mean(0)) / np.where(a.std(0) == 0, 1, a.std(0))
    return np.column_stack([a, np.ones(len(a))]), y.ravel()


def _smooth_minimum(fun, jac, x0, data):
    options = {"gtol": 1e-11, "maxiter": 20_000}
    if x0.size > 100:
        options["ftol"] = 0
    method = "L-BFGS-B" if x0.size > 100 else "BFGS"
    return minimize(fun, x0, data, method, jac, options=options).fun


def _linear(kind, name, form, loss, slope, ridge=0.0):
    """The mean of `loss(prediction, target)` for a linear model; `slope` is its derivative."""

    def fun(x, a, y):
        return loss(a @ x, y).mean() + ridge / 2 * (x @ x)

    def jac(x, a, y):
        return slope(a @ x, y) @ a / len(y) + ridge * x

    data = _load(name, form)
    x0 = np.zeros(data[0].shape[1])
    return Problem(f"{kind}_{name}_{form}", fun, jac, x0, _smooth_minimum(fun, jac, x0, data), data)


def _squares(name, form):
    return _linear("squares", name, form, lambda p, y: (p - y) ** 2 / 2, lambda p, y: p - y)


def _poisson(name, form):
    return _linear(
        "poisson", name, form, lambda p, y: np.exp(p) - y * p, lambda p, y: np.exp(p) - y
    )


def _logistic(name, form):
    def loss(p, y):
        return np.logaddexp(0, p) - y * p

    return _linear("logistic", name, form, loss, lambda p, y: expit(p) - y, RIDGE)


def _softmax(name, form):
    features, labels = _load(name, form)
    data = features, np.eye(labels.max() + 1)[labels]

    def logits(x, a):
        z = a @ x.reshape(a.shape[1], -1)
        return z - z.max(1, keepdims=True)

    def fun(x, a, y):
        z = logits(x, a)
        return np.mean(np.log(np.exp(z).sum(1)) - (z * y).sum(1)) + RIDGE / 2 * (x @ x)

    def jac(x, a, y):
        e = np.exp(logits(x, a))
        return (a.T @ (e / e.sum(1, keepdims=True) - y)).ravel() / len(y) + RIDGE * x

    x0 = np.zeros(features.shape[1] * data[1].shape[1])
    return Problem(
        f"softmax_{name}_{form}", fun, jac, x0, _smooth_minimum(fun, jac, x0, data), data
    )


def _piecewise(name, a, b, below, above):
    """The mean of max(-below·r, above·r) with r = a·x - b, which is a linear program."""

    def fun(x, a, b):
        r = a @ x - b
        return np.maximum(-below * r, above * r).mean()

    def jac(x, a, b):
        return np.where(a @ x > b, above, -below) @ a / len(b)

    dual = linprog(b, A_eq=a.T, b_eq=np.zeros(a.shape[1]), bounds=(-below, above))
    return Problem(name, fun, jac, np.zeros(a.shape[1]), -dual.fun / len(b), (a, b))


def _quantile(name, form, q):
    return _piecewise(f"quantile_{q}_{name}_{form}", *_load(name, form), q, 1 - q)


def _hinge(name, form):
    a, y = _load(name, form)
    signs = np.where(y == 1, 1, -1)
    return _piecewise(f"hinge_{name}_{form}", a * signs[:, None], np.ones(len(y)), 1, 0)


def _lasso(name, form, weight):
    a, y = _load(name, form)
    smooth = _squares(name, form)

    # Split into positive and negative parts, the lasso is smooth within bounds.
    def split(parts):
        x = np.subtract(*parts.reshape(2, -1))
        g = smooth.jac(x, a, y)
        return smooth.fun(x, a, y) + weight * parts.sum(), np.append(g, -g) + weight

    n, options = 2 * a.shape[1], {"ftol": 0, "gtol": 0}
    best = minimize(split, np.zeros(n), jac=True, bounds=[(0, None)] * n, options=options)
    return Problem(
        f"lasso_{name}_{form}",
        lambda x, a, y: smooth.fun(x, a, y) + weight * np.abs(x).sum(),
        lambda x, a, y: smooth.jac(x, a, y) + weight * np.sign(x),
        smooth.x0,
        best.fun,
        (a, y),
    )


def _low_rank(name, form, rank):
    """‖UV - A‖²/2 on 60 rows, whose minimum is the tail of A's singular values."""
    a = _load(name, form)[0][:60, :-1]
    cut = len(a) * rank

    def factors(x):
        return x[:cut].reshape(-1, rank), x[cut:].reshape(rank, -1)

    def fun(x):
        return ((np.matmul(*factors(x)) - a) ** 2).sum() / 2

    def jac(x):
        u, v = factors(x)
        r = u @ v - a
        return np.append(r @ v.T, u.T @ r)

    x0 = np.random.default_rng(0).normal(0, 0.1, sum(a.shape) * rank)
    tail = np.linalg.svd(a, compute_uv=False)[rank:]
    return Problem(f"rank_{rank}_{name}_{form}", fun, jac, x0, tail @ tail / 2)


def _whole(*problems):
    """The same problems with every row in every gradient."""

    def bind(p):
        return replace(p, fun=lambda x: p.fun(x, *p.data), jac=lambda x: p.jac(x, *p.data), data=())

    return [bind(problem) for problem in problems]


def regression():
    """Least squares and Poisson regression."""
    models = [(_squares, "diabetes"), (_squares, "alcohol"), (_poisson, "diabetes")]
    return _whole(*(model(name, form) for model, name in models for form in ("scaled", "raw")))


def classification():
    """Logistic and softmax regression with a small ridge."""
    models = [(_logistic, "breast_cancer"), (_softmax, "iris"), (_softmax, "wine")]
    return _whole(*(model(name, form) for model, name in models for form in ("scaled", "raw")))


def nonsmooth():
    """Losses whose minimum lies on kinks."""
    return _whole(
        _quantile("diabetes", "scaled", 0.5),
        _lasso("diabetes", "scaled", 1.0),
        _quantile("alcohol", "scaled", 0.9),
        _hinge("iris", "scaled"),
        _quantile("alcohol", "raw", 0.5),
        _lasso("alcohol", "scaled", 0.05),
    )


def factorisation():
    """Low-rank matrix factorisation from a small random start."""
    return [
        _low_rank("digits", "raw", 5),
        _low_rank("wine", "raw", 3),
        _low_rank("breast_cancer", "scaled", 4),
    ]


def minibatch():
    """Problems whose `fun` and `jac` take a batch of their `data`."""
    problems = [
        _squares("diabetes", "scaled"),
        _logistic("breast_cancer", "scaled"),
        _softmax("wine", "scaled"),
        _softmax("digits", "raw"),
        _squares("diabetes", "raw"),
        _logistic("breast_cancer", "raw"),
        _quantile("diabetes", "scaled", 0.5),
        _poisson("diabetes", "scaled"),
        _hinge("iris", "scaled"),
    ]
    return [replace(problem, name=f"minibatch_{problem.name}") for problem in problems]
