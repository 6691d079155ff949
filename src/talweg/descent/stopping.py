"""When a run ends, and why. Plain functions of numbers, which the compiled loop calls too."""

import math

RUNNING = -1
CONVERGED, OUT_OF_STEPS, DIVERGED, NOT_FINITE = range(4)
STOPPED = 99  # SciPy's status for a callback that raises StopIteration

DEFAULT_TOL = 1e-10


def verdict(f: float, slope: float, reach: float, f0: float, slope0: float, tol: float) -> int:
    """Judge a point by f, its largest projected gradient and its largest element."""
    if abs(f) == math.inf or reach > 1e150:
        return DIVERGED
    if not (math.isfinite(f) and math.isfinite(slope)):
        return NOT_FINITE
    return CONVERGED if tol > 0 and slope <= tol * slope0 and f <= f0 else RUNNING
