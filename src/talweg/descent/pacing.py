"""What sets a run's rate and ends it: `stopping` and `policy`, applied to NumPy arrays."""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from talweg.descent import policy, scaling, stopping
from talweg.descent.walkers import Bounds, Walker
from talweg.objectives.callables import Array
from talweg.rules.rule import Rule


class Look(NamedTuple):
    """A flat point, with the user's f and gradient there."""

    x: Array
    f: float
    g: Array


class Move(NamedTuple):
    """A step that a pace has made itself."""

    known: Look | None = None  # what is known about the point that it has led to
    restart: bool = False


class Fixed:
    """A rule exactly as written. Between windows of steps, a review may end the run."""

    #: Whether a review moves the point, and so counts as a step.
    moves = False

    def __init__(self, rule: Rule, bounds: Bounds, tol: float, start: Look) -> None:
        self.rule, self.bounds, self.tol = rule, bounds, tol
        self.control = stopping.Control()
        #: The best point, which at a fixed rate means the last one reviewed.
        self.best = start
        self.reviews = 0

    def begin(self, walker: Walker) -> None:
        x, (f, g) = self.best.x, self._judged(self.best)
        stopping.begin(self.control, self.tol, f, _most(g * stopping.size(x)), _most(x))

    def window(self) -> int:
        """The number of steps before the next review."""
        return stopping.fixed_window(self.reviews)

    def rate(self) -> float | None:
        """The rate for that window, or None where the rule's schedule sets it."""
        return None if callable(self.rule.lr) else self.rule.rate(1)

    def review(self, walker: Walker, look: Look, blocked: bool) -> Move | None:
        """`blocked` says that the window ended early, on a gradient that isn't finite."""
        c, (f, g) = self.control, self._judged(look)
        slope, extent, moved, secant = _most(g), _most(look.x), math.inf, math.inf
        if slope <= self.tol * c.first_slope:  # Otherwise the verdict is the same without them.
            small = stopping.negligible(c, self.tol)
            terms = stopping.measure(look.x, g, self.best.x, self._judged(self.best)[1], small)
            slope, extent, moved, secant = (term.max() for term in terms)
        stopping.judge_fixed(c, self.tol, f, math.nan if blocked else slope, extent, moved, secant)
        self.best = look
        return None

    def conclude(self, walker: Walker, look: Look) -> Look:
        """The result of a run that ends here, perhaps in the middle of a window."""
        if self.control.status == stopping.RUNNING and not np.array_equal(look.x, self.best.x):
            self.review(walker, look, False)
        return look

    def memory(self) -> dict[str, Array]:
        x, f, g = self.best
        control = np.array([self.reviews, *dataclasses.astuple(self.control)], float)
        return {"control": control, "best.x": x, "best.fun": np.array(f), "best.jac": g}

    def restore(self, arrays: Mapping[str, Array]) -> bool:
        """Take up what `memory` gave, unless no run could have saved it."""
        reviews, *control = arrays["control"]
        if not 0 <= reviews < 2**53 or control[0] not in range(-1, stopping.STALLED + 1):
            return False
        self.reviews, self.control = int(reviews), stopping.Control(*control)
        self.best = Look(arrays["best.x"], arrays["best.fun"].item(), arrays["best.jac"])
        return True

    def _judged(self, look: Look) -> tuple[float, Array]:
        """The function that the rule really minimises, and its projected gradient."""
        x, f, g = look
        if self.rule.maximize:
            f, g = -f, -g
        if decay := scaling.penalty(self.rule):
            f, g = f + decay / 2 * (x * x).sum(), g + decay * x
        return f, stopping.project(x, g, *self.bounds) if self.bounds else g


class Automatic(Fixed):
    """The rate for exact gradients. The result is the best point reviewed."""

    moves = True

    def __init__(self, rule: Rule, bounds: Bounds, tol: float, start: Look) -> None:
        super().__init__(rule, bounds, tol, start)
        self.control.length = policy.FIRST
        self.scale = stopping.size(start.x)
        self._unit = scaling.unit_step(rule)

    def begin(self, walker: Walker) -> None:
        super().begin(walker)
        self._restart(walker)

    def window(self) -> int:
        return policy.window_length(self.reviews)

    def rate(self) -> float:
        return float(self.control.length / self._unit)

    def review(self, walker: Walker, look: Look, blocked: bool) -> Move:
        c, x, best_x = self.control, look.x, self.best.x
        (f, g), (_, best_g) = self._judged(look), self._judged(self.best)
        terms = stopping.measure(x, g, best_x, best_g, stopping.negligible(c, self.tol))
        *others, climb = policy.compare(x, g, best_x, best_g, self.scale)
        most = [term.max() for term in (*terms, *others)] + [climb.sum()]
        verdict = policy.judge(c, self.tol, self.window(), f, *most)
        if verdict == policy.CARRY_ON:
            return Move(look)
        if verdict == policy.KEEP:
            self.best = look
            if not c.leap or c.status != stopping.RUNNING:
                return Move(look)
            x = x + c.leap * (x - best_x)
            walker.move(np.clip(x, *self.bounds) if self.bounds else x)
            return Move()
        shift, swing = most[4:6]
        if verdict == policy.REFRESH:
            self.scale = stopping.size(best_x)
        elif 0 < shift < math.inf and 0 < swing < math.inf:
            self.scale = policy.rescale(x, g, best_x, best_g, self.scale, shift, swing)
        self._restart(walker)
        return Move(self.best, restart=True)

    def conclude(self, walker: Walker, look: Look) -> Look:
        is_better = self._judged(look)[0] <= self.control.best and np.isfinite(look.g).all()
        return look if is_better else self.best

    def memory(self) -> dict[str, Array]:
        return super().memory() | {"scale": self.scale}

    def restore(self, arrays: Mapping[str, Array]) -> bool:
        self.scale = arrays["scale"]
        return super().restore(arrays)

    def _restart(self, walker: Walker) -> None:
        norm = max(_most(self._judged(self.best)[1] * self.scale), policy.LEAST_NORM)
        walker.restart(self.best.x, {scaling.SCALE.value: self.scale, scaling.NORM.value: norm})


def _most(values: Array) -> float:
    return float(np.abs(values).max())
