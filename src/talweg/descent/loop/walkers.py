"""One point and its rule's state, stepped on Python floats, by NumPy or by the compiled kernel.

All three give the same bits, so a run can change from one to another as it goes.
"""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from math import isfinite
from types import SimpleNamespace
from typing import Any

import numpy as np

from talweg.descent.bounds import Bounds, bounded_variant
from talweg.descent.loop.unrolling import unrolled
from talweg.graph import Node
from talweg.graph.code import define
from talweg.kernels.program import Program, program
from talweg.objectives.callables import Array, Vector
from talweg.rules.trace import G, Trace

MOST_FLOATS = 32
# Work is counted in elements stepped by NumPy. Its calls add this much to each step,
_STEP_WORK = 1_000
# and starting the compiler takes about as long as this much. Later kernels come sooner.
COMPILER_WORK = 20_000_000
KERNEL_WORK = 2_000_000
_LARGE = 500_000

_work_done: Counter[Program] = Counter()


class Walker:
    """What the loop needs of a point that moves. `memory` is x, then each entry of the state."""

    def __init__(self, trace: Trace, settings: list[float], bounds: Bounds, size: int) -> None:
        self.trace, self.settings, self.bounds, self.size = trace, settings, bounds, size
        self.slots = (*trace.arrays, *trace.scalars)
        #: The number of steps since the state was cleared.
        self.t = 0.0
        variant, extras = bounded_variant(bounds)
        self._own_bounds: tuple[Array, ...] = bounds if bounds and variant.bounds == "each" else ()
        self.program = program(trace, variant)
        self._uniforms = self.program.uniform_values(0.0, settings, extras)[1:]

    @property
    def x(self) -> Vector:
        """The point itself, which the next step may overwrite."""
        raise NotImplementedError

    def ahead(self, lr: float) -> Vector:
        """Where a rule that looks ahead wants its gradient."""
        raise NotImplementedError

    def step(self, g: Vector, lr: float) -> bool:
        """Take a step, unless the gradient isn't finite."""
        raise NotImplementedError

    def memory(self) -> Vector:
        raise NotImplementedError

    def move(self, x: Array) -> None:
        """Go to x, and keep the state."""
        raise NotImplementedError

    def _fill(self, arrays: Sequence[Any], scalars: Sequence[float]) -> None:
        """Set x and the state. A number in place of an array stands for all its elements."""
        raise NotImplementedError

    def restore(self, memory: Array, t: float) -> None:
        end = len(memory) - len(self.trace.scalars)
        self.t = t
        self._fill(list(memory[:end].reshape(-1, self.size)), memory[end:].tolist())

    def restart(self, x: Array, given: Mapping[str, Any] | None = None) -> None:
        """Go to x, with the state as `given` or else as it is before the first step."""
        trace, self.t = self.trace, 0.0
        starts = {**trace.starts(self.settings), **(given or {})}
        arrays, scalars = ([starts[s.name] for s in each] for each in (trace.arrays, trace.scalars))
        self._fill([x, *arrays], scalars)

    def after(self, steps: int) -> "Walker":
        """The walker to go on with, now that this one has taken so many more steps."""
        return self


class Floats(Walker):
    """A step unrolled over a handful of elements, where NumPy's calls would cost the most."""

    def __init__(self, trace: Trace, settings: list[float], bounds: Bounds, size: int) -> None:
        super().__init__(trace, settings, bounds, size)
        self._quick_step, self._step, self._ahead = unrolled(self.program, size)
        self._fixed = (*self._uniforms, *(b for side in self._own_bounds for b in side.tolist()))
        self._values: tuple[float, ...] = ()

    @property
    def x(self) -> Vector:
        return self._values[: self.size]

    def ahead(self, lr: float) -> Vector:
        return self._ahead(self.t + 1, lr, *self._fixed, *self._values)

    def step(self, g: Vector, lr: float) -> bool:
        slopes: Any = g if type(g) is tuple else g.tolist()  # type: ignore[union-attr]
        if not isfinite(sum(slopes)) and not all(map(isfinite, slopes)):
            return False
        self.t = t = self.t + 1
        try:
            self._values = self._quick_step(t, lr, self._fixed, self._values, slopes)
        except (ArithmeticError, ValueError):  # Python raises where IEEE 754 has an answer.
            self._values = self._step(t, lr, *self._fixed, *self._values, *slopes)
        return True

    def memory(self) -> Vector:
        return self._values

    def move(self, x: Array) -> None:
        self._values = (*x.tolist(), *self._values[self.size :])

    def _fill(self, arrays: Sequence[Any], scalars: Sequence[float]) -> None:
        self._values = (
            *(v for each in arrays for v in np.full(self.size, each).tolist()),
            *scalars,
        )


class Arrays(Walker):
    """NumPy's calls, until a process has spent on them what the compiler would cost."""

    _arrays: tuple[Array, ...]
    _scalars: tuple[float, ...]

    def __init__(self, trace: Trace, settings: list[float], bounds: Bounds, size: int) -> None:
        super().__init__(trace, settings, bounds, size)
        self._prologue, self._element = self.program.prologue, _on_arrays(self.program)
        # A rule that keeps g as its state mustn't keep the user's buffer.
        self._keeps_g = any(map(_can_be_g, self.program.results))
        self._hoisted = np.empty(len(self.program.hoisted))
        self._last = (
            *self._own_bounds,
            *(self._hoisted[i, ...] for i in range(len(self._hoisted))),
        )

    @property
    def x(self) -> Vector:
        return self._arrays[0]

    def ahead(self, lr: float) -> Vector:
        inputs = (*self._uniforms, *self._scalars, *self._arrays, *self._own_bounds)
        return np.broadcast_to(self.program.look_ahead(self.t + 1, lr, *inputs)[0], self.size)

    def step(self, g: Vector, lr: float) -> bool:
        g = np.array(g) if self._keeps_g else np.asarray(g)
        if not all_finite(g):
            return False
        self.t += 1
        values = self._prologue(self.t, lr, *self._uniforms, *self._scalars)
        arrays, count = self._arrays, len(self._hoisted)
        self._hoisted[...], self._scalars = values[:count], values[count:]
        self._arrays = self._element(arrays[0], g, *arrays[1:], *self._last)
        return True

    def memory(self) -> Vector:
        arrays = (np.broadcast_to(each, self.size) for each in self._arrays)
        return np.concatenate([*arrays, self._scalars])

    def move(self, x: Array) -> None:
        self._arrays = (x, *self._arrays[1:])

    def _fill(self, arrays: Sequence[Any], scalars: Sequence[float]) -> None:
        self._arrays = tuple(np.full(self.size, each) for each in arrays)
        self._scalars = tuple(scalars)

    def after(self, steps: int) -> Walker:
        _work_done[self.program] += steps * (self.size + _STEP_WORK)
        price = KERNEL_WORK if "talweg.kernels.machine" in sys.modules else COMPILER_WORK
        if _work_done[self.program] < price or not self.program.exact:
            return self
        compiled = Compiled(self.trace, self.settings, self.bounds, self.size)
        compiled.restore(np.asarray(self.memory()), self.t)
        return compiled


class Compiled(Arrays):
    """The kernel, which makes one pass over memory."""

    def __init__(self, trace: Trace, settings: list[float], bounds: Bounds, size: int) -> None:
        from talweg.descent.stepper import Stepper

        super().__init__(trace, settings, bounds, size)
        x = np.empty(size)
        self._stepper = Stepper(trace, settings, [x], ["x"], bounds)
        self._arrays = (x, *(each[0] for each in self._stepper.arrays.values()))
        self._live_scalars = list(self._stepper.scalars.values())

    @property
    def _scalars(self) -> tuple[float, ...]:  # type: ignore[override]
        return tuple(each.item() for each in self._live_scalars)

    def step(self, g: Vector, lr: float) -> bool:
        g = np.asarray(g)
        if not all_finite(g):
            return False
        self.t += 1
        self._stepper.step([self._arrays[0], g], lr)
        return True

    def move(self, x: Array) -> None:
        self._arrays[0][:] = x

    def _fill(self, arrays: Sequence[Any], scalars: Sequence[float]) -> None:
        for live, value in zip(
            (*self._arrays, *self._live_scalars), (*arrays, *scalars), strict=True
        ):
            live[:] = value
        self._stepper.counts[0] = self.t

    def after(self, steps: int) -> Walker:
        return self


def walker(trace: Trace, settings: list[float], bounds: Bounds, x: Array) -> Walker:
    """The walker that suits a point of this size, standing at it."""
    kind = Floats if x.size <= MOST_FLOATS else Arrays if x.size < _LARGE else Compiled
    made = kind(trace, settings, bounds, x.size)
    made.restart(x)
    return made.after(0)


def all_finite(values: Array) -> bool:
    return isfinite(values.dot(values)) or bool(np.isfinite(values).all())


def _can_be_g(node: Node) -> bool:
    return _can_be_g(node.args[2]) if node.op == "where" else node is G


def _where(condition: Any, a: Any, b: Any) -> Any:
    """A step's conditions are guards that seldom hold, and asking is cheaper than choosing."""
    if condition.ndim and b.ndim and not condition[condition.argmax()]:
        return b
    return np.where(condition, a, b)


@cache
def _on_arrays(program: Program) -> Callable[..., tuple[Array, ...]]:
    """`program.element` with 0-d arrays for numbers, which NumPy takes faster than floats."""
    xp = SimpleNamespace(**{**vars(np), "where": _where})
    return define(program.source("array")[1], xp=xp, real=cache(partial(np.array, dtype=float)))
