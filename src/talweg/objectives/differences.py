"""Gradients by finite differences, for a function that brings none."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.objectives.callables import Array, Function, Vector

# The cube root of the precision balances a central difference's truncation against its rounding.
_FINE, _COARSE = math.cbrt(2.0**-52), math.cbrt(2.0**-23)
_NOISY = 0.03  # the step where f has noise, which a short one would magnify
_WIDEN = 16.0  # a step's growth while rounding hides the change in f


class Differences(Function):
    """Central differences, which turn one-sided at a bound or at the edge of f's domain."""

    repeats = 1  # Each gradient is many samples already.

    def __init__(
        self, fun: Callable[..., Any], shape: tuple[int, ...], bounds: tuple[Array, Array] | None
    ) -> None:
        super().__init__(fun, shape)
        sides = bounds or (-math.inf, math.inf)
        self._low, self._high = (np.broadcast_to(side, self._flat) for side in sides)

    def gradient(self, x: Vector) -> Vector:
        return self.both(x)[1]

    def both(self, x: Vector) -> tuple[float, Vector]:
        point = np.array(x)
        with self.counted_together():
            f = self.value(point)
            step = self.step or self._probe(point, f)
            g, changes = np.full((2, point.size), math.nan)
            for i in range(point.size if math.isfinite(f) else 0):
                g[i], changes[i] = self._slope(point, i, f, step)
        self.step, self.is_flat = step, not changes.any()
        self.njev += 1
        return f, g

    def _probe(self, x: Array, f: float) -> float:
        """Choose the step. A function that uses float32 anywhere doesn't notice a tiny move."""
        if abs(self.value(x) - f) > 1e-12 * abs(f):
            return _NOISY
        inward = np.where(self._high - x > x - self._low, 1, -1) * np.maximum(abs(x), 1)
        inward *= np.linspace(1, 0.6, x.size)
        a, b = (
            self.value(np.clip(x + share * inward, self._low, self._high))
            for share in (1e-3, 1e-3 + 1e-11)
        )
        is_single = a == b or all(each == float(np.float32(each)) for each in (a, b))
        return _COARSE if is_single else _FINE

    def _slope(self, x: Array, i: int, f: float, step: float) -> tuple[float, float]:
        """Start from a step in proportion to x[i], and widen it while rounding hides the change."""
        size = abs(float(x[i]))
        usual = step * max(size, 1)
        h = max(step * size, 1e-6 * usual) if size and step != _NOISY else usual
        rounding = step**3 * abs(f)
        while True:
            slope, change = self._difference(x, i, f, h)
            is_hidden = change <= (step**-1.5 if h < usual else 4) * rounding
            if not (is_hidden and h * _WIDEN < max(size, 1)):
                return slope, change
            h *= _WIDEN

    def _difference(self, x: Array, i: int, f: float, h: float) -> tuple[float, float]:
        """The slope at x[i] of a parabola through three points, and the change of f among them."""
        here, low, high = float(x[i]), float(self._low[i]), float(self._high[i])

        def sample(offset: float) -> tuple[float, float]:
            x[i] = there = min(max(here + offset, low), high)
            change = self.value(x) - f
            x[i] = here
            return there - here, change

        found = [sample(offset) for offset in (h, -h) if low <= here + offset <= high]
        found = [each for each in found if math.isfinite(each[1])] or found
        if not found:
            found = [sample(high - here if high - here > here - low else low - here)]
        (a, fa), (b, fb) = found if len(found) == 2 else (found[0], sample(found[0][0] / 2))
        if a == 0 or b == 0 or a == b:  # The bounds leave no room.
            return fa / a if a else 0.0, math.inf
        return (fa / a * b - fb / b * a) / (b - a), max(abs(fa), abs(fb))
