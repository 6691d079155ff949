"""Tell which runs of a sweep ended at a minimum, and which of them at the same one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from talweg.descent import stopping
from talweg.descent.ends import Ends
from talweg.descent.sweeps.runs import Problem, one_by_one
from talweg.graph import evaluator
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula
from talweg.rules import GD

# Two ends are one minimum if no variable differs by more than about this share of the starts'
# spread (at most 1), or by more than this many times the runs' own accuracy.
_NEAR = 1e-3
_ACCURACY = 10
_MOST_VARIABLES = 20  # for which the curvature is worked out
_BLOCK = 2048  # points examined at a time, which bounds the memory

Mask = NDArray[np.bool_]


class Minimum(NamedTuple):
    """The best point found of one minimum, and the number of runs that reached it."""

    x: Array
    fun: float
    runs: int


def distinct(
    problem: Problem, ends: Ends, starts: Array, sign: float
) -> tuple[tuple[Minimum, ...], NDArray[np.int64]]:
    """The minima, best first, and for each run the index of the one that it reached, or -1."""
    x, f, status = ends.x.reshape(ends.fun.size, -1), ends.fun.ravel(), ends.status.ravel()
    calm = np.flatnonzero(np.isin(status, (stopping.CONVERGED, stopping.OUT_OF_STEPS)))
    calm = calm[np.argsort(sign * f[calm], kind="stable")]
    x, f, arrived = x[calm], f[calm], status[calm] == stopping.CONVERGED

    relative = _ACCURACY * stopping.TOL * min(max(1, problem.tol / stopping.TOL), 1e3)
    spread = np.ptp(starts.reshape(len(starts), -1), axis=0)
    unit = min(1, max(np.abs(starts).max(), np.abs(x).max(initial=0))) or 1
    absolute = np.maximum(relative * unit, _NEAR * np.where(spread > 0, np.minimum(spread, 1), 1))
    radius = np.hypot(absolute, relative * x)
    examine = partial(_examine, problem, starts.shape[1:], sign)
    is_small = x.shape[1] <= _MOST_VARIABLES
    if is_small and isinstance(problem.fun, Formula):
        # A run without a convergence test, or out of steps, may have arrived all the same.
        for block in _blocks(np.flatnonzero(~arrived)):
            arrived[block] = examine(x[block], radius[block]).is_settled

    # In these coordinates the radius is 1 everywhere.
    places = np.arcsinh(x * (relative / absolute)) / relative
    tree, group = KDTree(places), np.full(len(x), -1)
    leaders: list[int] = []
    for place in np.flatnonzero(arrived).tolist():
        if group[place] < 0:
            near = np.array(tree.query_ball_point(places[place], 1, p=np.inf))
            group[near := near[group[near] < 0]] = len(leaders)
            leaders.append(near.min())
    best = np.array(leaders, int)
    counts, is_minimum = np.bincount(group[group >= 0]), np.ones(len(best), bool)
    for block in _blocks(np.arange(len(best) * is_small)):
        shape = examine(x[best[block]], radius[best[block]])
        is_minimum[block] = ~shape.is_saddle & ~(shape.is_flat & (f[best[block]] != f[0]))

    kept = np.flatnonzero(is_minimum)[np.argsort(best[is_minimum])]
    rank, basin = np.full(len(best) + 1, -1), np.full(ends.fun.size, -1)
    rank[kept] = np.arange(len(kept))
    basin[calm] = rank[group]
    points = x[best[kept]].reshape(-1, *starts.shape[1:])
    minima = map(Minimum, points, f[best[kept]].tolist(), counts[kept].tolist())
    return tuple(minima), basin.reshape(ends.fun.shape)


def _blocks(indices: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return [indices[first : first + _BLOCK] for first in range(0, len(indices), _BLOCK)]


class _Shape(NamedTuple):
    is_settled: Mask  # in a bowl whose bottom, by Newton's step, is well within the radius
    is_saddle: Mask  # or a summit or a ledge: the gradient vanishes there too
    is_flat: Mask


@np.errstate(all="ignore")
def _examine(
    problem: Problem, shape: tuple[int, ...], sign: float, x: Array, radius: Array
) -> _Shape:
    """What f is like around each point, by differences of the gradient in units of the radius."""
    low, high = problem.bounds or (-np.inf, np.inf)
    evaluate = _evaluator(problem, shape)

    def at(move: Array) -> tuple[Array, Array]:
        f, g = evaluate(np.clip(x + move * radius, low, high))
        return sign * f, sign * g * radius

    axes = np.eye(x.shape[1])
    f, g = at(0 * x)
    free = (stopping.project(x, g, low, high) != 0) | (g == 0)
    curvature = np.stack([at(axis)[1] - at(-axis)[1] for axis in axes], axis=1) / 2
    is_flat = np.asarray(~curvature.any(axis=(1, 2)) & ~g.any(axis=1))
    is_known = np.asarray(np.isfinite(curvature).all(axis=(1, 2)))
    curvature = np.where(free[:, None] & free[..., None] & is_known[:, None, None], curvature, axes)
    bends, directions = np.linalg.eigh(curvature)
    newton = np.einsum("kij,ki->kj", directions, g * free) / bends
    is_settled = is_known & (bends[:, 0] > 0) & (np.linalg.norm(newton, axis=1) < 0.25)
    # A kink misleads differences, so f itself has to fall, along the way that bends down the most.
    falls = [at(way * directions[..., 0])[0] < f - 1e-14 * np.abs(f) for way in (1, -1)]
    is_saddle = np.where((g * free).any(axis=1), falls[0] & falls[1], falls[0] | falls[1])
    return _Shape(is_settled, is_saddle, is_flat)


def _evaluator(problem: Problem, shape: tuple[int, ...]) -> Callable[[Array], tuple[Array, Array]]:
    """f and the gradient at each row. NaN where a callable isn't defined."""
    formula = problem.fun

    def of_formula(x: Array) -> tuple[Array, Array]:
        f, *g, _ = np.broadcast_arrays(*on_arrays(*x.T), x[:, 0])
        return f, np.stack(g, axis=1)

    def of_callable(x: Array) -> tuple[Array, Array]:
        f, g = np.full(len(x), np.nan), np.full(x.shape, np.nan)
        for row, point in enumerate(x):
            try:
                ends = one_by_one(problem._replace(maxiter=0), GD(), point.reshape(1, *shape))
            except (ArithmeticError, ValueError):  # as from math.log(-1)
                continue
            f[row], g[row] = ends.fun[0], ends.jac[0]
        return f, g

    if not isinstance(formula, Formula):
        return of_callable
    on_arrays = evaluator(formula.inputs, [formula.value, *formula.gradient], arrays=True)
    return of_formula
