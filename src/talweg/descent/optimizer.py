"""A rule with its state, for those who write their own loop over NumPy arrays."""

import dataclasses
import math
import threading
from typing import Any

import numpy as np

from talweg.descent import trees
from talweg.descent.bounds import read_bounds
from talweg.descent.files import PathLike, check_writable
from talweg.descent.saving import archive
from talweg.descent.stepper import Stepper, check_parameter
from talweg.rules.methods import as_rule
from talweg.rules.rule import Rate, Rule
from talweg.rules.settings import NORM_LIMIT
from talweg.rules.trace import trace


class Optimizer:
    """Updates `params`, an array or nested lists and dicts of arrays, in place.

    Args:
        params: float32 or float64 arrays.
        rule: A rule, or its name for its default settings.
        max_grad_norm: Gradients whose joint 2-norm is larger are shrunk to this size.
        bounds: Two numbers, or SciPy's forms over all elements in order. Parameters are clipped to
            them at the start and after each step.
        skip_nonfinite: A step whose gradients hold NaN or inf changes nothing.

    Attributes:
        t: The number of steps taken.
        skipped: The number of steps skipped.
        grad_norm: The last gradients' norm, if `max_grad_norm` or `skip_nonfinite` is on.
    """

    def __init__(
        self,
        params: Any,
        rule: Rule | str,
        *,
        max_grad_norm: float | None = None,
        bounds: Any = None,
        skip_nonfinite: bool = False,
    ) -> None:
        named = {f"params{path}": leaf for path, leaf in trees.leaves(params)}
        if not named:
            raise ValueError("params is empty; give an array, or lists and dicts of arrays")
        for name, param in named.items():
            check_parameter(param, name)
        arrays = list(named.values())
        self.params = params
        self.skip_nonfinite = skip_nonfinite
        self.skipped = 0
        self.grad_norm: float | None = None
        if max_grad_norm is not None:
            max_grad_norm = NORM_LIMIT.check("max_grad_norm", max_grad_norm)
        self._max_grad_norm = max_grad_norm
        self._bounds = None if bounds is None else read_bounds(bounds, sum(a.size for a in arrays))
        self._trace = trace(rule := as_rule(rule))
        self._read = trees.reader(params)
        self._lock = threading.Lock()
        self._stepper = Stepper(
            self._trace, self._trace.values(rule), arrays, list(named), self._bounds, max_grad_norm
        )
        self.rule = rule
        self._stepper.clip(arrays)

    @property
    def rule(self) -> Rule:
        """The rule. Between steps it can be replaced by one that differs only in its numbers."""
        return self._rule

    @rule.setter
    def rule(self, rule: Rule) -> None:
        if trace(rule) is not self._trace:
            raise ValueError(f"{rule} has other state or switches; make a new Optimizer for it")
        with self._lock:
            self._lr = None if callable(rule.lr) else rule.rate(1)
            self._rule = rule
            self._stepper.configure(self._trace.values(rule))

    @property
    def lr(self) -> Rate:
        """The rule's rate or schedule, which can be set between steps."""
        return self._rule.lr

    @lr.setter
    def lr(self, lr: Rate) -> None:
        self.rule = dataclasses.replace(self._rule, lr=lr)

    @property
    def t(self) -> int:
        return int(self._stepper.counts[0])

    @property
    def state(self) -> dict[str, Any]:
        """The rule's live state by name, each entry in the form of `params`."""
        entries = {name: [each.view() for each in a] for name, a in self._stepper.arrays.items()}
        for name, values in self._stepper.scalars.items():
            entries[name] = [values[place, ...] for place in range(len(values))]
        return {name: trees.rebuild(self.params, iter(each)) for name, each in entries.items()}

    def step(self, grads: Any) -> None:
        """Take one step. `grads` has the form of `params`, and is left unchanged."""
        with self._lock:
            lr = self._rule.rate(self.t + 1) if self._lr is None else self._lr
            arrays = self._read(self.params) + self._read(grads)
            norm = self.grad_norm = self._stepper.step(arrays, lr, self.skip_nonfinite)
            if self.skip_nonfinite and norm is not None and not math.isfinite(norm):
                self.skipped += 1

    def point(self) -> Any:
        """Where to take the next gradient: `params` itself, unless the rule looks ahead."""
        if self._trace.point is None:
            return self.params
        with self._lock:
            ahead = self._stepper.look_ahead(self._read(self.params), self._rule.rate(self.t + 1))
        return trees.rebuild(self.params, iter(ahead))

    def save(self, path: PathLike) -> None:
        """Write the parameters, the state and the step count. A failure keeps the old file."""
        check_writable(path)
        with self._lock:
            archive.write(path, self._archive())

    def load(self, path: PathLike) -> None:
        """Take up what `save` wrote, in place.

        A file with another rule, other shapes or other bounds is refused, and nothing changes.
        """
        with self._lock:
            live = self._archive()
            saved = archive.read(path, live.identity)
            archive.check_layout(path, saved, live)
            counts = saved.arrays["counts"]
            if not ((counts >= 0) & (counts < 2**53)).all():
                raise archive.CheckpointError(path)
            for name, array in live.arrays.items():
                array[...] = saved.arrays[name]
            self.skipped = saved.counters["skipped"]

    def _archive(self) -> archive.Archive:
        params = dict(zip(self._stepper.names, self._read(self.params), strict=True))
        for name, param in params.items():
            check_parameter(param, name)
        identity = {
            "writer": "Optimizer",
            "rule": archive.describe_rule(self._rule),
            "shape": ", ".join(f"{n} {p.dtype.name}{p.shape}" for n, p in params.items()),
            "bounds": archive.describe_bounds(self._bounds),
        }
        arrays = {f"params.{i}": param for i, param in enumerate(params.values())}
        return archive.Archive(identity, {"skipped": self.skipped}, arrays | self._stepper.memory())

    def __getstate__(self) -> dict[str, Any]:
        bounds = self._bounds and np.stack(self._bounds, axis=1)
        options = {"max_grad_norm": self._max_grad_norm, "skip_nonfinite": self.skip_nonfinite}
        return {
            "arguments": {"params": self.params, "rule": self._rule, "bounds": bounds, **options},
            "memory": self._stepper.memory(),
            "skipped": self.skipped,
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        Optimizer.__init__(self, **saved["arguments"])
        self.skipped = saved["skipped"]
        for name, array in self._stepper.memory().items():
            array[...] = saved["memory"][name]

    def __repr__(self) -> str:
        return f"<Optimizer of {len(self._stepper.names)} arrays at step {self.t}: {self._rule}>"
