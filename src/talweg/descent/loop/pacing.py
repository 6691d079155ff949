"""What sets a run's rate and ends it: `stopping` and `policy`, applied to NumPy arrays."""

import dataclasses
import math
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from talweg.descent import policy, scaling, stopping
from talweg.objectives.callables import Array

if TYPE_CHECKING:
    from talweg.descent.loop.run import Run

_BLOCK = 8192  # elements


class Look(NamedTuple):
    """A flat point, with the user's f and gradient there."""

    x: Array
    f: float
    g: Array


class Move(NamedTuple):
    """What a review has done with the point."""

    known: Look | None = None  # where it now is, if that has been evaluated
    restart: bool = False


class Fixed:
    """A rule exactly as written. Between windows of steps, a review may end the run."""

    #: Whether each review counts as a step.
    moves = False

    def __init__(self, run: "Run", start: Look) -> None:
        self.run: Run = weakref.proxy(run)  # A cycle would keep a finished run's arrays.
        self.control, self.reviews = stopping.Control(), 0
        #: The best point, which at a fixed rate means the last one reviewed.
        self.best = start
        self._decay = scaling.penalty(run.rule)

    def begin(self) -> None:
        x, (f, g) = self.best.x, self._judged(self.best)
        if self.run.tol and not self.moves and not g.any():
            self.run.listen()
        stopping.begin(self.control, self.run.tol, f, most(g * stopping.size(x)), most(x))
        if self.control.status == stopping.CONVERGED and self.run.objective.is_flat:
            self.control.status = stopping.STALLED

    def window(self) -> int:
        """The number of steps before the next review."""
        return stopping.fixed_window(self.reviews, self.run.tol)

    def rate(self) -> float | None:
        """The rate for that window, or None where the rule's schedule sets it."""
        return None if callable(self.run.rule.lr) else self.run.rule.rate(1)

    def review(self) -> Move | None:
        c, look = self.control, self.run.look()
        f, g = self._judged(look)
        if self.run.tol and f <= c.first_f and not g.any():
            self.run.listen()
        tol = self.run.tol
        terms = [math.nan if self.run.blocked else most(g), most(look.x), math.inf, math.inf]
        if terms[0] <= tol * c.first_slope:  # Otherwise the verdict is the same without the rest.
            small, last_g = stopping.negligible(c, tol), self._judged(self.best)[1]
            terms = _maxima(stopping.measure(look.x, g, self.best.x, last_g, small))
        stopping.judge_fixed(c, tol, f, *terms)
        self.best = look
        return None

    def conclude(self) -> Look:
        """The result of a run that ends here, perhaps in the middle of a window."""
        if self.control.status == stopping.RUNNING and (self.run.look().x != self.best.x).any():
            self.review()
        return self.run.look()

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

    def _height(self, x: Array, f: float) -> float:
        """The function that the rule really minimises."""
        f = -f if self.run.rule.maximize else f
        return f + self._decay / 2 * (x * x).sum() if self._decay else f

    def _judged(self, look: Look) -> tuple[float, Array]:
        """The height, and its projected gradient."""
        (x, f, g), bounds = look, self.run.bounds
        g = -g if self.run.rule.maximize else g
        g = g + self._decay * x if self._decay else g
        return self._height(x, f), stopping.project(x, g, *bounds) if bounds else g


class Automatic(Fixed):
    """The rate for exact gradients. The result is the best point reviewed."""

    moves = True

    def __init__(self, run: "Run", start: Look) -> None:
        super().__init__(run, start)
        self.control.length = policy.FIRST
        self.scale = stopping.size(start.x)
        self._unit = scaling.unit_step(run.rule)

    def begin(self) -> None:
        super().begin()
        self._restart()

    def window(self) -> int:
        return policy.window_length(self.reviews)

    def rate(self) -> float:
        return float(self.control.length / self._unit)

    def review(self) -> Move | None:
        c, tol, look = self.control, self.run.tol, self._look()
        (f, g), (_, best_g) = self._judged(look), self._judged(self.best)
        x, best_x = look.x, self.best.x
        small, rows, climb = stopping.negligible(c, tol), [], 0.0
        parts = _blocks(x, g, best_x, best_g, self.scale)
        for part in parts:
            *others, climbs = policy.compare(*part)
            rows.append(_maxima([*stopping.measure(*part[:4], small), *others]))
            climb += climbs.sum()
        terms = [*(rows[0] if len(rows) == 1 else np.max(rows, axis=0)), climb]
        verdict = policy.judge(c, tol, self.window(), f, *terms)
        shift, swing = terms[4:6]
        if verdict == policy.CARRY_ON:
            return self._slide(x, *policy.sides(g, best_g, self.scale, swing)) or Move(look)
        if verdict == policy.KEEP:
            self.best = look
            if not c.leap or c.status != stopping.RUNNING:
                return Move(look)
            self.run.walker.move(self._inside(x + c.leap * (x - best_x)))
            return Move()
        if verdict == policy.REFRESH:
            self.scale = stopping.size(best_x)
        elif 0 < shift < math.inf and 0 < swing < math.inf:
            self.scale = np.concatenate([policy.rescale(*part, shift, swing) for part in parts])
        self._restart()
        return Move(self.best, restart=True)

    def conclude(self) -> Look:
        look = self._look()
        is_better = self._height(look.x, look.f) <= self.control.best
        return look if is_better and np.isfinite(look.g).all() else self.best

    def memory(self) -> dict[str, Array]:
        return super().memory() | {"scale": self.scale}

    def restore(self, arrays: Mapping[str, Array]) -> bool:
        self.scale = arrays["scale"]
        return super().restore(arrays)

    def _slide(self, x: Array, side: Array, jump: Array) -> Move | None:
        sums = (side * side).sum(), (side * jump).sum(), (jump * jump).sum()
        a, b = policy.along_kink(self.control, *sums)
        if not a:
            return None
        self.run.walker.move(self._inside(x - (a * side + b * jump) * self.scale))
        return Move()

    def _look(self) -> Look:
        """A user's function is spared a point where the gradient has already failed."""
        if not self.run.blocked:
            return self.run.look()
        x = np.array(self.run.walker.x)
        return Look(x, math.nan, np.full_like(x, math.nan))

    def _inside(self, x: Array) -> Array:
        return np.clip(x, *self.run.bounds) if self.run.bounds else x

    def _norm(self) -> float:
        return max(most(self._judged(self.best)[1] * self.scale), policy.LEAST_NORM)

    def _restart(self) -> None:
        given = {scaling.SCALE.value: self.scale, scaling.NORM.value: self._norm()}
        self.run.walker.restart(self.best.x, given)


def differ(a: Look, b: Look) -> bool:
    """Whether two looks at one point disagree by more than the order of a float32 sum explains."""
    return most(a.g - b.g) > 1e-5 * most(a.g) or abs(a.f - b.f) > 1e-5 * abs(a.f)


def most(values: Array) -> float:
    """max |values|, or NaN if there is one. On a few, argmax costs a fifth of what max does."""
    return float(max(values[values.argmax()], -values[values.argmin()]))


def _maxima(terms: Iterable[Array]) -> list[float]:
    return [term[term.argmax()] for term in terms]


def _blocks(*arrays: Array) -> list[tuple[Array, Array, Array, Array, Array]]:
    """Matching parts of five arrays, so small that arithmetic on them stays in the cache."""
    cuts = (slice(start, start + _BLOCK) for start in range(0, len(arrays[0]), _BLOCK))
    a, b, c, d, e = arrays
    return [(a[cut], b[cut], c[cut], d[cut], e[cut]) for cut in cuts]
