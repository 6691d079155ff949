"""Each rule as a careful person writes it in NumPy: in place, with scalars worked out first."""

import numpy as np

LR, B1, B2, EPS = 0.001, 0.9, 0.999, 1e-8


def gd(t, x, g, m, v):
    x -= LR * g


def momentum(t, x, g, m, v):
    m *= B1
    m += g
    x -= LR * m


def adagrad(t, x, g, m, v):
    v += g * g
    x -= LR * g / (np.sqrt(v) + EPS)


def adadelta(t, x, g, m, v):
    _mean(v, B1, g * g)
    delta = np.sqrt((m + EPS) / (v + EPS)) * g
    _mean(m, B1, delta * delta)
    x -= delta


def rmsprop(t, x, g, m, v):
    _mean(v, B1, g * g)
    x -= LR * g / (np.sqrt(v) + EPS)


def adam(t, x, g, m, v):
    _mean(m, B1, g)
    _mean(v, B2, g * g)
    x -= LR / (1 - B1**t) * m / (np.sqrt(v / (1 - B2**t)) + EPS)


def adamw(t, x, g, m, v):
    x *= 1 - LR * 0.01
    adam(t, x, g, m, v)


def adamax(t, x, g, m, v):
    _mean(m, B1, g)
    np.maximum(B2 * v, np.abs(g) + EPS, out=v)
    x -= LR / (1 - B1**t) * m / v


def nadam(t, x, g, m, v):
    _mean(m, B1, g)
    _mean(v, B2, g * g)
    ahead = LR * B1 / (1 - B1 ** (t + 1)) * m + LR * (1 - B1) / (1 - B1**t) * g
    x -= ahead / (np.sqrt(v / (1 - B2**t)) + EPS)


def radam(t, x, g, m, v):
    _mean(m, B1, g)
    _mean(v, B2, g * g)
    far = 2 / (1 - B2) - 1
    rho = far - 2 * t * B2**t / (1 - B2**t)
    if rho > 5:
        r = ((rho - 4) * (rho - 2) * far / ((far - 4) * (far - 2) * rho) * (1 - B2**t)) ** 0.5
        x -= LR * r / (1 - B1**t) * m / (np.sqrt(v) + EPS)
    else:
        x -= LR / (1 - B1**t) * m


def lion(t, x, g, m, v):
    x -= LR * np.sign(B1 * m + (1 - B1) * g)
    _mean(m, 0.99, g)


def _mean(mean, beta, value):
    mean *= beta
    mean += (1 - beta) * value


UPDATES = {
    each.__name__: each
    for each in (gd, momentum, adagrad, adadelta, rmsprop, adam, adamw, adamax, nadam, radam, lion)
} | {"nesterov": momentum}
