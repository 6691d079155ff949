"""The Python loop: steps, and between windows of them a review."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.descent import stopping
from talweg.descent.history import Recorder
from talweg.descent.result import Result, outcome
from talweg.descent.walkers import Bounds, walker
from talweg.objectives.callables import Array, Objective
from talweg.rules.rule import Rule
from talweg.rules.trace import trace


class Run:
    def __init__(
        self,
        objective: Objective,
        rule: Rule,
        x0: Array,
        bounds: Bounds,
        tol: float,
        history: bool,
        batches: Iterator[tuple[Any, ...]] | None,
    ) -> None:
        self.objective, self.rule, self.bounds, self.tol = objective, rule, bounds, tol
        self.shape, self.batches, self.args = x0.shape, batches, objective.args
        traced = trace(rule)
        self.walker = walker(traced, traced.values(rule), bounds, x0.ravel())
        self.recorder = Recorder(self.shape, self.walker.slots) if history else None
        self.nit, self.status = 0, stopping.RUNNING

    def descend(self, maxiter: int, callback: Callable[[Array, float], Any] | None) -> Result:
        w, objective, sign = self.walker, self.objective, -1 if self.rule.maximize else 1
        if self.batches:
            objective.args = self.args + next(self.batches)
        f0 = slope0 = math.nan
        ended = False
        while True:
            f, g = objective.both(w.x)
            x, g = np.array(w.x), np.array(g)
            if self.recorder:
                self.recorder.arrive(w.memory(), f)
            held = self.bounds and np.where(sign * g > 0, x <= self.bounds[0], x >= self.bounds[1])
            slope = abs(g if held is None else np.where(held, 0, g)).max()
            if not self.nit:
                f0, slope0 = f, slope
            tol = 0 if self.batches else self.tol
            self.status = stopping.verdict(sign * f, slope, abs(x).max(), sign * f0, slope0, tol)
            if callback and self.nit:
                try:
                    callback(x.reshape(self.shape).copy(), f)
                except StopIteration:
                    self.status = stopping.STOPPED
            if self.status != stopping.RUNNING or self.nit == maxiter:
                break
            lr, used = self.rule.rate(self.nit + 1), g
            if self.batches and self.nit:
                if ended := (batch := next(self.batches, None)) is None:
                    break
                objective.args = self.args + batch
            if self.batches or w.trace.point is not None:
                used = np.array(objective.gradient(w.ahead(lr)))
            if not w.step(used, lr):
                self.status = stopping.NOT_FINITE
                break
            self.nit += 1
            if self.recorder:
                self.recorder.step(used, lr)
        status = stopping.OUT_OF_STEPS if self.status == stopping.RUNNING else self.status
        result = Result(x=x.reshape(self.shape), fun=f, jac=g.reshape(self.shape), nit=self.nit)
        result.update(nfev=objective.nfev, njev=objective.njev)
        result.update(outcome(status, self.tol, batches_ended=ended))
        if self.recorder:
            result.history = self.recorder.history()
        return result
