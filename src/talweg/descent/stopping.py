"""When a run ends, and why.

Numba can compile each function here and in `policy` as it stands, so both loops share them. Those
that take x work element by element, on arrays or on one number. They expect NumPy's errors off.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

RUNNING = -1
CONVERGED, OUT_OF_STEPS, DIVERGED, NOT_FINITE, STALLED = range(5)
STOPPED = 99  # SciPy's status for a callback that raises StopIteration

TOL = 1e-6  # the accuracy wanted in x, relative to max(1, |x|), unless the user sets one
NEAR = 1e-3  # a move this short, relative to x, probes the neighbourhood of a point
STILL = 1e-20  # and one this short is no move
FAR = 1e30  # a run whose x grows this many times larger has diverged


@dataclass(slots=True)
class Control:
    """One run's scalars. Compiled code uses a record of dtype `CONTROL` in its place."""

    status: float = RUNNING
    first_f: float = 0.0
    first_slope: float = 0.0  # or a steeper one since, at a best point
    first_size: float = 0.0
    best: float = 0.0
    distance: float = math.inf  # to where the gradient vanishes or flips, relative to x
    # The rest serve the automatic rate.
    length: float = 0.0  # the rate, as the length of the rule's first step
    leap: float = 0.0  # how far to go on past a new best point, as a share of the way to it
    stalled_at: float = math.inf  # f at the latest stall
    travelled: float = 0.0  # by the best point since the latest stall, relative to x
    doubt: float = 0.0  # failed windows that the gradient can't explain, less those that it can
    searching: float = 1.0  # 1 until a window fails
    misses: float = 0.0  # failed windows in a row that were let stand
    flat: float = 0.0  # windows without a change that matters


CONTROL = np.dtype([(field.name, np.float64) for field in fields(Control)])


def fixed_window(index: int, tol: float) -> int:
    """The steps between two looks at a run with a fixed rate or a schedule.

    Without a convergence test only divergence is looked for, and that can wait.
    """
    return 10 + (index if tol else 10 * index * index)


def size(x: Any) -> Any:
    """max(1, |x|), rounded down to a power of two."""
    return np.spacing(np.maximum(1.0, np.abs(x))) * 2.0**52


def project(x: Any, g: Any, low: Any, high: Any) -> Any:
    """The gradient without the parts that push against a bound. All below take this one."""
    return g * (((x > low) | (g < 0)) & ((x < high) | (g > 0)))


def begin(c: Control, tol: float, f: float, slope: float, extent: float) -> None:
    """Start a run from f, max |g·size(x)| and max |x|."""
    c.first_f = c.best = f
    c.first_slope, c.first_size = slope, max(1.0, extent)
    if not (math.isfinite(f) and math.isfinite(slope)):
        c.status = NOT_FINITE
    elif slope == 0 and tol > 0:
        c.status = CONVERGED


def negligible(c: Control, tol: float) -> float:
    """A change in f that is small beside both f and the descent so far."""
    return 1e-4 * tol * min(abs(c.best), abs(c.first_f - c.best))


def measure(x: Any, g: Any, best_x: Any, best_g: Any, small: float) -> tuple[Any, Any, Any, Any]:
    """The slope, extent, move and secant, whose maxima are judged. `small` is `negligible`."""
    extent = np.abs(x)
    unit = np.maximum(1.0, extent)
    dx, dg, slope = np.abs(x - best_x), np.abs(g - best_g), np.abs(g)
    # How far each variable is from a zero of its own slope, by the secant; 1 when it is unknown.
    secant = np.fmin(1.0, slope / dg * (dx + 1e-16 * unit) / unit) * (slope * unit > small)
    return slope * unit, extent, dx / unit, secant


def matters(c: Control, f: float, moved: float, tol: float) -> bool:
    """Whether f differs from the best value by enough to go on.

    Beside the whole descent alone, any change looks small after a start as high as cosh(50).
    """
    change, descent = abs(f - c.best), abs(c.first_f - c.best)
    if change <= 1e-15 * abs(c.best):
        return False
    if change > 1e-4 * tol * descent > 0:
        return True
    # A minimum of zero is approached by ever the same factor, so there x has to tell.
    # Until there is a descent or a stall, nothing says that x's own unit is not tiny.
    short = 1e-2 * tol if descent > 0 or c.stalled_at < math.inf else STILL
    vanishing = change > NEAR * abs(c.best) and moved <= short
    return change > 1e-4 * tol * abs(c.best) and not vanishing


def unspent(c: Control, slope: float, tol: float) -> bool:
    """The slope is neither negligible beside f, nor a mere last step from taking f to zero."""
    return 1e-2 * tol * slope < abs(c.best) < 1e2 * slope


def stationary(c: Control, slope: float, tol: float) -> bool:
    """The gradient has collapsed, and no variable is far from a zero of its own slope.

    Both can hold on the floor of a narrow valley, but there the slope is unspent.
    """
    return slope <= tol * c.first_slope and c.distance <= tol and not unspent(c, slope, tol)


def judge_fixed(
    c: Control, tol: float, f: float, slope: float, extent: float, moved: float, secant: float
) -> None:
    """Set the status of a run at a fixed rate. Here "best" is the end of the previous window."""
    if math.isinf(f) or extent > FAR * c.first_size:
        c.status = DIVERGED
    elif not (math.isfinite(f) and math.isfinite(slope)):
        c.status = NOT_FINITE
    elif tol == 0 or slope > tol * c.first_slope:  # Then `moved` and `secant` aren't needed.
        c.distance = math.inf
    else:
        c.distance += moved
        if moved <= NEAR:
            c.distance = min(c.distance, secant)
        # At rest no secant can be taken, but the slope shows how near a minimum of zero is.
        if moved <= 1e-15 and abs(f) < 1e-4 * tol * slope:
            c.distance = min(c.distance, abs(f) / slope)
        # Too high a rate can throw x onto a plateau above the start.
        settled = f <= c.first_f and not matters(c, f, moved, tol)
        if settled and (slope == 0 or stationary(c, slope, tol)):
            c.status = CONVERGED
    c.best = f
