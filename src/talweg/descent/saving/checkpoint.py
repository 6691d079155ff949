"""Save a run as it goes and when it is interrupted, and continue it from the file."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.descent import stopping
from talweg.descent.files import PathLike, check_writable, remove_drafts
from talweg.descent.loop.pacing import differ, most
from talweg.descent.loop.run import Run
from talweg.descent.saving import archive
from talweg.descent.saving.archive import Archive, CheckpointError
from talweg.objectives.formula import Formula

# The wait between saves is a tenth of the run's age, within these limits in seconds,
_SHORTEST, _LONGEST = 0.1, 30.0
# but long enough that saving takes no more than this share of the time.
_SHARE = 0.05


class Signals:
    """Holds Ctrl-C, and any signal that Python handles, until the run's state is whole.

    It is whole between steps, and during each call of a user's function.
    """

    def __init__(self) -> None:
        self._held: list[Callable[[], Any]] = []
        self._passing = False

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        handlers: dict[int, Any] = {}

        def hold(number: int, frame: Any) -> None:
            self._held.append(lambda: handlers[number](number, frame))
            if self._passing:
                self.release()

        try:
            if threading.current_thread() is threading.main_thread():
                for each in signal.valid_signals():
                    if callable(signal.getsignal(each)):
                        handlers[each] = signal.signal(each, hold)
            yield
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) is hold:
                    signal.signal(number, handler)
        self.release()

    def release(self) -> None:
        while self._held:
            self._held.pop(0)()

    def passing(self, function: Any) -> Any:
        """The function, made so that signals pass during its calls."""

        def call(*args: Any, **keywords: Any) -> Any:
            try:
                self._passing = True
                self.release()
                return function(*args, **keywords)
            finally:
                self._passing = False

        return call if callable(function) else function


class Checkpoint:
    """One run's file."""

    def __init__(self, path: PathLike, run: Run, formula: Formula | None, signals: Signals) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be a path such as 'run.npz', got {path!r:.60}")
        check_writable(path)
        # A user's function may change the working directory.
        self._path = os.path.abspath(os.path.expanduser(path))
        self._run, self._signals = run, signals
        self._identity = {
            "writer": "minimize",
            "rule": archive.describe_rule(run.rule),
            "shape": str(run.shape),
            "bounds": archive.describe_bounds(run.bounds),
            "formula": archive.fingerprint([formula.value, *formula.inputs]) if formula else "none",
            "batches": str(run.feed or "none"),
        }
        self._began = self._next_save = time.monotonic()

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Continue from the file if there is one, and save however the block ends."""
        if os.path.exists(self._path):
            self._resume()
        remove_drafts(self._path)
        with self._signals.held():
            try:
                yield
            except MemoryError:  # It can strike halfway through a step.
                raise
            except BaseException:
                with contextlib.suppress(OSError):
                    self.save()
                raise
            self.save()

    def tick(self) -> None:
        self._signals.release()
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        run = self._run
        # Until the start has proved sound there is nothing to keep, and a file would override x0.
        if run.shown < 0 or (run.nit == 0 and run.pace.control.status > stopping.CONVERGED):
            return
        before = time.monotonic()
        archive.write(self._path, Archive(self._identity, *run.memory()))
        now = time.monotonic()
        wait = min(max((now - self._began) / 10, _SHORTEST), _LONGEST)
        self._next_save = now + max(wait, (now - before) / _SHARE)

    def _resume(self) -> None:
        run, path = self._run, self._path
        saved = archive.read(path, self._identity)
        if run.recorder and "history.fun" not in saved.arrays:
            raise CheckpointError(path, "was saved without a history, so history=True can't be met")
        run.prepare(saved.counters.get("pace", -1), history="history.fun" in saved.arrays)
        growing = [name for name in saved.arrays if name.startswith(("history.", "look"))]
        archive.check_layout(path, saved, Archive(self._identity, *run.memory()), growing)
        if run.feed and not run.feed.adopt(saved.counters["shuffle"]):
            raise CheckpointError(path, "was saved with minibatches of another seed")
        if not run.restore(saved.counters, saved.arrays):
            raise CheckpointError(path)
        if callable(run.rule.lr) and run.nit and run.rule.rate(run.nit) != run.lr:
            raise CheckpointError(path, "was saved with another schedule")
        if run.feed and not run.feed.load(max(run.nit - 1, 0)):
            raise CheckpointError(path, f"was saved after {run.nit} batches, more than are given")
        if not run.noisy and not self._is_same_function():
            raise CheckpointError(path, "was saved with another function, jac or args")

    def _is_same_function(self) -> bool:
        """Code can't be compared, but its answers at the last point reviewed can, if not noisy."""
        objective, pace = self._run.objective, self._run.pace
        saved, c, counts = pace.best, pace.control, (objective.nfev, objective.njev)
        now = self._run.evaluate(saved.x)
        margin = 1e-5 * abs(saved.f) + 1e-12 * abs(c.first_f)
        same = not math.isfinite(saved.f) or abs(now.f - saved.f) <= margin
        if c.status in (stopping.NOT_FINITE, stopping.STALLED):
            # The verdict on a faulty jac mustn't be passed on to its mended successor.
            margin = 1e-5 * most(np.nan_to_num(now.g))
            same &= np.allclose(now.g, saved.g, 0, margin, equal_nan=True)
        same = same or differ(now, self._run.evaluate(saved.x))
        objective.nfev, objective.njev = counts
        return bool(same)
