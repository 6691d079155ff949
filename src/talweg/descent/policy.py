"""The automatic rate for exact gradients.

A run is a series of windows: some steps of the rule at one rate, then a look at f and the gradient.
The rule works on x/scale. Each scale is a power of two, so that change of variables is exact.
"""

import math
from typing import Any

import numpy as np

from talweg.descent.stopping import (
    CONVERGED,
    DIVERGED,
    FAR,
    NEAR,
    RUNNING,
    STALLED,
    Control,
    matters,
    stationary,
)

# What the loop does after a window.
KEEP = 0  # this is the best point; then x += leap·(x − the previous best)
CARRY_ON = 1  # leave x and the state as they are
RETURN = 2  # rescale, go back to the best point and clear the state
REFRESH = 3  # go back to the best point, clear the state and take its sizes as the scale

LEAST_NORM = 1e-300
FIRST = 0.03  # the first step, as a share of each variable's size
SEARCH = 4.0  # the rate's growth per window, until a window fails
GROW = 1.15  # and afterwards
CUT = 0.4
DEEPEST_CUT = 0.01
EASE = 0.8
PATIENCE = 5
FLAT = 4  # windows without a change that matters make a stall
AGAIN = 10
LAG = 2
REACH = 1.0
SL = 1
THETA = 0
FAST = 2
KZ = 1
CLIP = 9
LEAP = 1
POWER = 0.3
FLOOR = 1e-3
SHORTEST = 3
WIDEN = 200


def window_length(index: int) -> int:
    """Short windows find the rate and finish easy problems; long ones let momentum work."""
    return SHORTEST + index * index // WIDEN


def compare(x: Any, g: Any, best_x: Any, best_g: Any, scale: Any) -> tuple[Any, Any, Any, Any]:
    """The shift, swing and best slope, whose maxima are judged, and the climb, whose sum is."""
    dx = x - best_x
    return np.abs(dx) / scale, np.abs(g - best_g) * scale, np.abs(best_g) * scale, g * dx


def rescale(
    x: Any, g: Any, best_x: Any, best_g: Any, scale: Any, shift: float, swing: float
) -> Any:
    """A new scale after a failed window: up where x moved freely, down where g swung."""
    freedom = (np.abs(x - best_x) / scale / shift + FLOOR) / (
        np.abs(g - best_g) * scale / swing + FLOOR
    )
    return scale * np.exp2(np.rint(np.minimum(CLIP, np.maximum(-CLIP, POWER * np.log2(freedom)))))


def judge(
    c: Control,
    tol: float,
    steps: float,
    f: float,
    slope: float,
    extent: float,
    moved: float,
    secant: float,
    shift: float,
    swing: float,
    best_slope: float,
    climb: float,
) -> int:
    """Set the status and the next rate after a window of `steps`, and say where to go on from.

    The arguments after f are the terms of `measure` and `compare`.
    """
    if f == -math.inf or (f < c.best and extent > FAR * c.first_size):
        c.status = DIVERGED
        return CARRY_ON
    finite = math.isfinite(f) and math.isfinite(swing) and math.isfinite(shift)
    better = finite and f <= c.best
    changed = not finite or matters(c, f, moved, tol)
    if better:
        c.best = f
        c.distance += moved
        c.travelled += moved
    else:
        c.searching = 0
        if not finite or (moved <= NEAR and changed and f - c.best > 1e-10 * abs(f)):
            c.doubt += -1 if finite and climb > 0 else 1
    if finite and moved <= NEAR:
        c.distance = min(c.distance, secant)
    if better and changed:
        c.flat = 0
    elif not changed and not c.searching:
        c.flat += 1
    if tol > 0 and ((better and slope == 0) or (not changed and stationary(c, slope, tol))):
        c.status = CONVERGED

    if better:
        c.streak += 1
        c.misses = 0
        c.leap = 0.0 if c.searching else LEAP * max(0, c.streak - KZ) / (c.streak + LAG)
        c.length = min(
            c.length
            * (
                SEARCH
                if c.searching or not changed
                else FAST
                if swing < THETA * best_slope
                else GROW
            ),
            FAR * FAR,
        )
        return KEEP

    if c.flat >= FLAT and c.status == RUNNING:
        # A kink or a poor scale stalls a run too, so believe only a stall that comes again.
        if (
            tol > 0
            and c.stalled_at < math.inf
            and not matters(c, c.stalled_at, c.travelled, AGAIN * tol)
        ):
            c.status = STALLED if c.doubt >= 0 and c.distance > NEAR else CONVERGED
        c.stalled_at, c.length, c.searching = c.best, FIRST, 1
        c.flat = c.streak = c.misses = c.travelled = c.doubt = 0
        return REFRESH

    if finite and c.stalled_at < math.inf and c.misses < PATIENCE:
        # The way along a kink is to zigzag across it, above the best value.
        c.misses += 1
        c.length *= EASE
        return CARRY_ON

    c.streak = c.misses = 0
    cut = CUT
    if finite and swing > 0:
        reach = best_slope * shift / swing  # the distance to the minimum, by the secant
        cut = min(CUT, max(DEEPEST_CUT, REACH * reach / steps**SL / c.length))
    c.length = max(c.length * cut, 1 / (FAR * FAR))
    return RETURN
