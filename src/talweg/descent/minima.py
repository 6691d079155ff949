"""Tell which runs of a sweep ended at the same minimum."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from talweg.descent import stopping
from talweg.descent.ends import Ends
from talweg.objectives.callables import Array

# Two ends are one minimum if no variable differs by more than about this share of the starts'
# spread (at most 1), or by more than the runs' own accuracy.
_NEAR = 1e-3
_ACCURACY = 10


class Minimum(NamedTuple):
    """The best point found of one minimum, and the number of runs that reached it."""

    x: Array
    fun: float
    runs: int


def distinct(
    ends: Ends, starts: Array, tol: float, sign: float
) -> tuple[tuple[Minimum, ...], NDArray[np.int64]]:
    """The minima, best first, and for each run the index of the one that it reached, or -1."""
    x, f, status = ends.x.reshape(ends.fun.size, -1), ends.fun.ravel(), ends.status.ravel()
    basin = np.full(len(f), -1)
    calm = np.flatnonzero(np.isin(status, (stopping.CONVERGED, stopping.OUT_OF_STEPS)))
    calm = calm[np.argsort(sign * f[calm], kind="stable")]

    relative = _ACCURACY * max(tol, stopping.TOL)
    spread = np.ptp(starts.reshape(len(starts), -1), axis=0)
    absolute = np.maximum(relative, _NEAR * np.where(spread > 0, np.minimum(spread, 1), 1))
    # In these coordinates "near" is a distance of 1: absolute around zero, and relative far out.
    places = np.arcsinh(x[calm] * (relative / absolute)) / relative
    tree, found = KDTree(places), []
    for place in np.flatnonzero(status[calm] == stopping.CONVERGED).tolist():
        if basin[calm[place]] < 0:
            near = calm[tree.query_ball_point(places[place], 1, p=np.inf, return_sorted=True)]
            basin[near := near[basin[near] < 0]] = len(found)
            found.append(
                Minimum(x[near[0]].reshape(starts.shape[1:]), float(f[near[0]]), len(near))
            )
    return tuple(found), basin.reshape(ends.fun.shape)
