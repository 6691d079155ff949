"""The automatic rate for noisy gradients.

The rule runs at a rate that falls linearly to zero, and the answer is a running average of its
points. On the last few batches of each window, f at that average is compared with f at the best
average so far. Both see the same batch, so a lucky batch favours neither.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from talweg.descent import policy, stopping
from talweg.descent.loop.pacing import Automatic, Look, Move, most
from talweg.objectives.callables import Array

if TYPE_CHECKING:
    from talweg.descent.loop.run import Run

FIRST = 0.05  # the first step, as a share of each variable's size
BRIEF = 300  # a run of fewer steps has no time to search, so it starts higher in proportion
HIGHEST = 0.4  # but not above this
SEARCH = 2.2  # the rate's growth per window, until a window fails
GROW = 1.4  # and afterwards, when a window clearly gains
CUT = 0.35  # after a failed window
DEEPEST_CUT = 0.03  # while no window has gained
SLACK = 0.06  # a loss below this share of the recent gains is no failure
MEMORY = 0.67  # of those gains, per window
DOUBT = 0.8  # standard errors; below 1, or one huge loss would excuse itself
RECENCY = 7  # the average weighs step t by about t ** RECENCY
SAMPLES = 32  # the most batches on which a window is judged
SHORTEST, SHARE = 3, 1 / 8  # Windows lengthen as gains get harder to tell from noise.


class Noisy(Automatic):
    """Reviews each step, and keeps its own count of the steps left in a window."""

    moves = False

    def __init__(self, run: "Run", start: Look) -> None:
        super().__init__(run, start)
        self.control.length = min(FIRST * max(1, BRIEF / max(run.budget, 1)), HIGHEST)
        self.average, self.losses = start.x, np.zeros(SAMPLES)
        self.left, self.sampled, self.gains = SHORTEST, 0, 0.0

    def window(self) -> int:
        return 1

    def rate(self) -> float:
        return super().rate() * max(1 - self.run.nit / max(self.run.budget, 1), 0)

    def review(self) -> Move | None:
        run, c = self.run, self.control
        if run.blocked and not run.walker.t:  # Not the rate's fault, then.
            c.status = stopping.NOT_FINITE
            return None
        weight = (1 + RECENCY) / (run.walker.t + RECENCY)
        average = self._inside(self.average + weight * (run.walker.x - self.average))
        if run.blocked or not math.isfinite(most(average)):
            return self._judge(math.inf, 0.0)
        if self.left <= SAMPLES:
            f, loss = self._compare(average)
            self.losses[self.sampled] = loss
            self.sampled += 1
        self.average, self.left = average, self.left - 1
        if self.left:
            return None
        losses = self.losses[: self.sampled]
        error = DOUBT * losses.std() / math.sqrt(max(self.sampled - 1, 1))
        return self._judge(losses.mean(), error, f)

    def conclude(self) -> Look:
        # A stream can end in the middle of a window that would have failed.
        is_sound = self._compare(self.average)[1] <= SLACK * self.gains
        return self.run.evaluate(self.average if is_sound else self.best.x)

    def memory(self) -> dict[str, Array]:
        window = np.array([self.left, self.sampled, self.gains, *self.losses])
        return super().memory() | {"average": self.average, "window": window}

    def restore(self, arrays: Mapping[str, Array]) -> bool:
        left, sampled, self.gains = arrays["window"][:3]
        if not (1 <= left < 2**53 and 0 <= sampled <= SAMPLES - min(left, SAMPLES)):
            return False
        self.left, self.sampled = int(left), int(sampled)
        self.average, self.losses = arrays["average"], arrays["window"][3:].copy()
        return super().restore(arrays)

    def _compare(self, x: Array) -> tuple[float, float]:
        """f at x, and by how much it is worse than at the best point, on the current batch."""
        with (objective := self.run.objective).counted_together():
            f, best = objective.value(x), objective.value(self.best.x)
        return f, self._height(x, f) - self._height(self.best.x, best)

    def _judge(self, loss: float, error: float, f: float = math.nan) -> Move | None:
        """End a window whose average, where the value is f, was worse than the best by `loss`."""
        c = self.control
        self.left, self.sampled = int(SHORTEST + SHARE * (self.run.nit - 1)), 0
        if not loss <= SLACK * self.gains + error < math.inf:
            c.length *= CUT if self.gains > 0 else DEEPEST_CUT
            c.searching *= self.gains == 0
            self.average = self.best.x
            self._restart()
            return Move(restart=True)
        if loss > 0:
            c.searching = 0
            return None
        self.best, self.gains = self.best._replace(x=self.average, f=f), MEMORY * self.gains - loss
        growth = SEARCH if c.searching else GROW if loss < -error else 1.0
        c.length = min(c.length * growth, policy.LONGEST)
        if most(self.average) > stopping.FAR * c.first_size:
            c.status = stopping.DIVERGED
        return None

    def _norm(self) -> float:
        """`best.g` stays the first batch's gradient, which may be 0."""
        return most(self._judged(self.best)[1] * self.scale) or 1.0
