"""The Python loop: windows of steps, with a review between them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.descent import scaling, stopping
from talweg.descent.bounds import Bounds
from talweg.descent.loop.feed import Feed
from talweg.descent.loop.history import Recorder
from talweg.descent.loop.noisy import Noisy
from talweg.descent.loop.pacing import Automatic, Fixed, Look, differ
from talweg.descent.loop.walkers import walker
from talweg.descent.result import Result, outcome
from talweg.objectives.callables import Array, Objective, Vector
from talweg.rules.rule import Rule
from talweg.rules.trace import trace

_PACES = (Fixed, Automatic, Noisy)
_COUNTERS = ("nit", "shown", "due", "blocked")


class Callback(NamedTuple):
    function: Callable[..., Any]
    wants_result: bool


class Run:
    """One descent.

    Nothing changes between the start of a call to a user's code and its return, and `memory` holds
    all that has changed before. So a run can be saved in any such call, and go on to the same bits.
    """

    def __init__(
        self,
        objective: Objective,
        rule: Rule,
        start: Array,
        bounds: Bounds,
        tol: float,
        feed: Feed | None,
    ) -> None:
        self.objective, self.rule, self.bounds, self.feed = objective, rule, bounds, feed
        self.shape, self.tol = start.shape, 0.0 if feed else tol
        #: Whether the gradients are known to be noisy. Then `tol` is 0.
        self.noisy = bool(feed)
        traced = scaling.scaled(rule) if rule.lr == "auto" else trace(rule)
        self.walker = walker(traced, traced.values(rule), bounds, start.ravel())
        self.recorder: Recorder | None = None
        self.pace: Fixed
        self.nit = 0
        #: The number of steps that the run can count on.
        self.budget = 0
        #: The last step that the history and the callback have been shown; -1 before the start.
        self.shown = -1
        #: The step after which the next review comes.
        self.due = 0
        #: Whether the window has ended early, on a gradient that isn't finite.
        self.blocked = False
        #: The last rate that the rule's schedule gave.
        self.lr = math.nan
        self._look: Look | None = None  # at the point where the walker stands
        self._stopped = False
        # Otherwise the next step wants its gradient elsewhere, or from another batch.
        self._reuses_looks = traced.point is None and not feed

    def keep_history(self) -> None:
        self.recorder = Recorder(self.shape, self.walker.slots)

    def descend(
        self, maxiter: int, callback: Callback | None, ticks: Sequence[Callable[[], Any]]
    ) -> None:
        """Go on until there is a reason to stop. Each of `ticks` is called before each step."""
        self.budget = min(maxiter, self.feed.length or maxiter) if self.feed else maxiter
        if self.shown < 0:
            self._begin()
        pace, watched = self.pace, bool(callback or self.recorder)
        while True:
            if self.shown < self.nit:
                self._show(callback)
            if self._stopped or pace.control.status != stopping.RUNNING:
                return
            stop = min(self.nit + 1 if watched else self.due, maxiter)
            if self.nit >= self.due and (self.nit < maxiter or not pace.moves):
                self._review()
            elif self.nit >= maxiter or not self._advance(stop, ticks):
                return

    def result(self, history: bool) -> Result:
        """End the run. It can't go on, or be saved, after this."""
        self.pace.best = self.pace.conclude()
        c, (x, f, g) = self.pace.control, self.pace.best
        result = Result(x=x.reshape(self.shape).copy(), fun=f, jac=g.reshape(self.shape).copy())
        result.update(nit=self.nit, nfev=self.objective.nfev, njev=self.objective.njev)
        status = stopping.OUT_OF_STEPS if c.status == stopping.RUNNING else int(c.status)
        rose = (-f if self.rule.maximize else f) > c.first_f
        status = stopping.STOPPED if self._stopped else status
        result.update(outcome(status, self.tol, noisy=self.noisy, rose=rose))
        if history and self.recorder:
            if not np.array_equal(x, self.walker.x, equal_nan=True):
                self.recorder.go_back(x, f)
            result.history = self.recorder.history()
        return result

    def look(self) -> Look:
        """f and the gradient where the walker stands."""
        if self._look is None:
            self._look = self.evaluate(self.walker.x)
        return self._look

    def evaluate(self, x: Vector) -> Look:
        f, g = self.objective.both(x)
        return Look(np.array(x), f, self._pinned(x, g))

    def _pinned(self, x: Vector, g: Vector) -> Array:
        """A copy of g, with 0 for each infinite slope that pushes against a bound, as √x's can."""
        g = np.array(g)
        if self.bounds and (steep := np.isinf(g)).any():
            g[steep & (x == np.where((g > 0) != self.rule.maximize, *self.bounds))] = 0
        return g

    def listen(self) -> None:
        """Look again where the walker stands: noise shows as two answers at one point."""
        look, objective = self.look(), self.objective
        repeats = min(objective.repeats, 1) if look.g.any() else objective.repeats
        again = (self.evaluate(look.x) for _ in range(repeats))
        with objective.counted_together():
            if not self.noisy and any(differ(look, each) for each in again):
                self.noisy, self.tol = True, 0.0

    def _begin(self) -> None:
        if self.feed and not self.feed.load(0):
            raise ValueError("batches is empty; if it is a generator that has run, make a new one")
        start, kind = self.look(), Fixed
        if self.rule.lr == "auto":
            self.listen()
            kind = Noisy if self.noisy else Automatic
        self.pace = kind(self, start)
        self.pace.begin()
        self.due, self.shown = self.pace.window(), 0
        if self.recorder:
            self.recorder.arrive(self.walker.memory(), start.f)

    def _advance(self, stop: int, ticks: Sequence[Callable[[], Any]]) -> bool:
        """Take the rule's steps up to this one. Return False if the batches run out."""
        walker, gradient, feed, first = self.walker, self.objective.gradient, self.feed, self.nit
        rate, looks_ahead, step = self.pace.rate(), walker.trace.point is not None, walker.step
        for t in range(first + 1, stop + 1):
            if ticks:
                for tick in ticks:
                    tick()
            if feed and not feed.load(t - 1):
                return False
            lr = self.rule.rate(t) if rate is None else rate
            x = walker.ahead(lr) if looks_ahead else walker.x
            if self._look is not None and self._reuses_looks:
                g: Vector = self._look.g
            else:
                g = gradient(x)
            if not (step(g, lr) or step(g := self._pinned(x, g), lr)):
                self.blocked, self.due = True, self.nit
                break
            self.nit, self.lr, self._look = t, lr, None
            if self.recorder:
                self.recorder.step(g, lr)
        self.walker = walker.after(self.nit - first)
        return True

    def _review(self) -> None:
        pace, recorder = self.pace, self.recorder
        move = pace.review()
        pace.reviews += 1
        if recorder and move and pace.moves:
            used = self._look.g if self._look else np.full(self.walker.size, math.nan)
            recorder.step(used, pace.rate() or 0.0, move.restart)
        elif recorder and move:
            recorder.go_back(pace.best.x, pace.best.f)
        if move:
            self.nit, self._look = self.nit + pace.moves, move.known
        self.blocked, self.due = False, self.nit + pace.window()

    def _show(self, callback: Callback | None) -> None:
        f = math.nan
        if self.recorder or (callback and callback.wants_result):
            reusable = self._look or self._reuses_looks
            f = self.look().f if reusable else self.objective.value(self.walker.x)
        if self.recorder:
            self.recorder.arrive(self.walker.memory(), f)
        self.shown = self.nit
        if callback:
            x = np.array(self.walker.x).reshape(self.shape)
            try:
                if callback.wants_result:
                    callback.function(intermediate_result=Result(x=x, fun=f, nit=self.nit))
                else:
                    callback.function(x)
            except StopIteration:
                self._stopped = True

    def memory(self) -> tuple[dict[str, int], dict[str, Array]]:
        """The counters and the arrays from which `restore` continues the run."""
        counters = {name: int(getattr(self, name)) for name in _COUNTERS}
        counters |= {"nfev": self.objective.nfev, "njev": self.objective.njev}
        counters |= {"t": int(self.walker.t), "pace": _PACES.index(type(self.pace))}
        counters["shuffle"] = self.feed.seed if self.feed else -1
        x, state = np.split(np.asarray(self.walker.memory()), [self.walker.size])
        arrays = {"x": x.reshape(self.shape), "state": state, **self.pace.memory()}
        arrays["numbers"] = np.array([self.tol, self.lr, self.objective.step])
        arrays["look"] = np.append(self._look.f, self._look.g) if self._look else np.empty(0)
        if self.recorder:
            arrays |= {f"history.{n}": np.array(b) for n, b in self.recorder.buffers.items()}
        return counters, arrays

    def prepare(self, pace: int, history: bool) -> None:
        """Take the form of a saved run, so that `memory` shows what its file must hold."""
        x = np.array(self.walker.x)
        kind = _PACES[min(max(pace, 1), len(_PACES) - 1) if self.rule.lr == "auto" else 0]
        self.pace = kind(self, Look(x, 0.0, x))
        if kind is Noisy:
            self.noisy, self.tol = True, 0.0
        if history:
            self.keep_history()

    def restore(self, counters: Mapping[str, int], arrays: Mapping[str, Array]) -> bool:
        """Continue from what `memory` gave. Return False if its parts don't fit together."""
        for name in _COUNTERS:
            setattr(self, name, counters[name])
        objective, x, look = self.objective, arrays["x"].ravel(), arrays["look"]
        objective.nfev, objective.njev = counters["nfev"], counters["njev"]
        tol, self.lr, objective.step = arrays["numbers"].tolist()
        self.walker.restore(np.concatenate([x, arrays["state"]]), float(counters["t"]))
        self._look = Look(x, float(look[0]), look[1:]) if look.size else None
        if not (0 <= self.shown <= self.nit <= self.due and look.size in (0, x.size + 1)):
            return False
        if objective.step and not 1e-9 < objective.step < 1:
            return False
        if self.recorder and not self.recorder.restore(arrays, self.nit, self.shown + 1):
            return False
        if not self.pace.restore(arrays):
            return False
        if tol != self.tol and self.pace.control.status == stopping.CONVERGED:
            self.pace.control.status = stopping.RUNNING
        return True
