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
    STILL,
    Control,
    matters,
    stationary,
    unspent,
)

# What the loop does after a window.
KEEP = 0  # this is the best point; then x += leap·(x − the previous best)
CARRY_ON = 1  # keep the state, and x too unless it can slide along a kink
RETURN = 2  # rescale, go back to the best point and clear the state
REFRESH = 3  # go back to the best point, clear the state and take its sizes as the scale

FIRST = 0.03  # the first step, as a share of each variable's size
SEARCH = 3.0  # the rate's growth per window, until a window fails
GROW = 1.15  # and afterwards
CUT = 0.6  # the rate's cut after a failed window, at least
DEEPEST_CUT = 0.07  # and at most
EASE = 0.77  # the cut after a failed window that is let stand
PATIENCE = 30  # how many of those in a row, once the run has stalled
NARROW = 0.25  # a kink is narrow if the slope along it is below this share of the gradient
LEVEL = 1e-6  # and has no direction if it is below this one, where rounding takes over
SLIDE = 10  # how many first steps x slides along a narrow kink, after a window that is let stand
UNSTABLE = 100  # a window that goes this much farther than its first step implies is blowing up
FLAT = 4  # windows without a change that matters make a stall
AGAIN = 10  # a stall is repeated if the gain between the two is within this many tolerances
POWER = 0.3  # how much of one window's evidence goes into a variable's scale
FLOOR = 0.004  # so that a variable's scale changes at most fourfold at a time
RUNAWAY = 10  # a variable has run off if a failed window moves it this many times its size
LEAST_NORM = 1e-300  # of the gradient that the others are divided by
ROUNDING = 1e-10  # a smaller rise in f, relative to f, is no evidence against the gradient
LONGEST, SHORTEST = (
    FAR * FAR,
    1 / (FAR * FAR),
)  # limits that keep the rate finite and above 0


def window_length(index: int) -> int:
    """Short windows find the rate and finish easy problems; long ones let momentum work."""
    return 3 + index * index // 500


def compare(x: Any, g: Any, best_x: Any, best_g: Any, scale: Any) -> tuple[Any, Any, Any, Any]:
    """The shift, swing and best slope, whose maxima are judged, and the climb, whose sum is."""
    dx = x - best_x
    return np.abs(dx) / scale, np.abs(g - best_g) * scale, np.abs(best_g) * scale, g * dx


def rescale(
    x: Any, g: Any, best_x: Any, best_g: Any, scale: Any, shift: float, swing: float
) -> Any:
    """A new scale after a failed window: up where x moved freely, down where g swung.

    A variable that ran off along a plateau looks free too. Its scale goes down, or it would grow
    without end, and the falling rate would freeze the others into a false stall.
    """
    dx = np.abs(x - best_x)
    freedom = (dx / scale / shift + FLOOR) / (np.abs(g - best_g) * scale / swing + FLOOR)
    ran_off = dx > RUNAWAY * np.maximum(1.0, np.abs(best_x))
    return scale * np.exp2(np.rint(POWER * np.log2(freedom)) * (1 - ran_off) - 2 * ran_off)


def sides(g: Any, best_g: Any, scale: Any, swing: float) -> tuple[Any, Any]:
    """The gradient on the best point's side of a kink, and its jump to this side."""
    return best_g * scale / swing, (g - best_g) * scale / swing


def along_kink(c: Control, square: float, cross: float, jump: float) -> tuple[float, float]:
    """The weights of the two `sides` in a move down a narrow kink, from their three dot products.

    The shortest mix of the gradients on both sides points along it. No rule finds that way by
    itself, so a search without this move would take any point on the kink for a minimum.
    """
    share = -cross / jump
    rest = square + share * cross
    if c.status == RUNNING and 0 < share < 1 and LEVEL**2 * square < rest < NARROW**2 * square:
        weight = SLIDE * c.length / math.sqrt(rest)
        return weight, weight * share
    return 0.0, 0.0


def stuck(c: Control, slope: float, tol: float) -> bool:
    """Whether a repeated stall has another cause than a minimum."""
    idle, far = c.best == c.first_f, c.distance > NEAR
    # A gradient that has collapsed is at no kink, so some variable was left behind.
    if far and slope <= 1e2 * tol * c.first_slope and unspent(c, slope, tol):
        return True
    # The gradient is wrong, or a wall of NaN is in the way.
    return (idle or far) if c.doubt > 0 else (c.doubt == 0 and idle and far)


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
    # Where f is too coarse to tell two points apart, the gradient decides.
    better = finite and (f < c.best or (f == c.best and (climb < 0 or slope == 0)))
    # Long steps can end where they began, or level with it, by bouncing between bounds.
    bounced = slope > 0 and moved == 0 and c.length > STILL
    change = max(abs(f - c.best), abs(climb))
    flat = finite and not bounced and not matters(c, c.best + change, moved, tol)

    if better and matters(c, f, moved, tol):
        c.flat = 0
    elif flat and not (better and c.searching):
        c.flat += 1
    if better:
        c.best, c.first_slope = f, max(c.first_slope, slope)
        c.distance += moved
        c.travelled += moved
    elif not finite or (moved <= NEAR and not flat and f - c.best > ROUNDING * abs(f)):
        c.doubt += -1 if finite and climb > 0 else 1
    if finite and moved <= NEAR:
        c.distance = min(c.distance, secant)
    if tol > 0 and ((better and slope == 0) or (flat and stationary(c, slope, tol))):
        c.status = CONVERGED

    if better:
        c.misses = 0
        c.leap = 0.0 if c.searching else 1.0
        c.length = min(c.length * (SEARCH if c.searching or flat else GROW), LONGEST)
        return KEEP

    c.searching = 0
    stalled = c.stalled_at < math.inf
    if c.flat >= FLAT and c.status == RUNNING:
        # A kink or a poor scale stalls a run too, so only a stall that recurs is believed.
        if tol > 0 and stalled and not matters(c, c.stalled_at, c.travelled, AGAIN * tol):
            c.status = STALLED if stuck(c, slope, tol) else CONVERGED
        c.stalled_at, c.length, c.searching = c.best, FIRST, 1
        c.flat = c.misses = c.travelled = c.doubt = 0
        return REFRESH

    if stalled and finite and c.misses < PATIENCE and 0 < shift < UNSTABLE * steps * c.length:
        # The way along a kink is to zigzag across it, above the best value.
        c.misses += 1
        c.length *= EASE
        return CARRY_ON

    cut = DEEPEST_CUT if bounced else CUT
    if finite and swing > 0:
        reach = best_slope * shift / swing  # the distance to the minimum, by the secant
        cut = min(CUT, max(DEEPEST_CUT, reach / steps / c.length))
    c.length, c.misses = max(c.length * cut, SHORTEST), 0
    return RETURN
