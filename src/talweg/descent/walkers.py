"""One point and its rule's state, stepped on Python floats, by NumPy or by the compiled kernel.

All three give the same bits, so a run can change from one to another as it goes.
"""

import math
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from itertools import islice
from math import isfinite
from types import SimpleNamespace
from typing import Any

import numpy as np

from talweg.graph import Node, evaluator, function_source, leaf, substitute
from talweg.graph.code import define
from talweg.kernels.program import HIGH, LOW, Program, Variant, program
from talweg.objectives.callables import Array, Vector
from talweg.rules.trace import LR, G, T, Trace, X

Bounds = tuple[Array, Array] | None

MOST_FLOATS = 16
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
        variant, extras = Variant(), {}
        self._own_bounds: tuple[Array, ...] = ()
        if bounds and len(bounds[0]) == 1:
            variant, extras = (
                Variant(bounds="same"),
                {LOW: bounds[0].item(), HIGH: bounds[1].item()},
            )
        elif bounds:
            variant, self._own_bounds = Variant(bounds="each"), bounds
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

    def restore(self, memory: Array, t: float) -> None:
        raise NotImplementedError

    def move(self, x: Array) -> None:
        """Go to x, and keep the state."""
        self.restore(np.concatenate([x, self.memory()[self.size :]]), self.t)

    def restart(self, x: Array, given: Mapping[str, Any] | None = None) -> None:
        """Go to x, with the state as `given` or else as it is before the first step."""
        starts = {**self.trace.starts(self.settings), **(given or {})}
        state = [np.full(1 if s.scalar else self.size, starts[s.name]) for s in self.slots]
        self.restore(np.concatenate([x, *state]), 0.0)

    def after(self, steps: int) -> "Walker":
        """The walker to go on with, now that this one has taken so many more steps."""
        return self


class Floats(Walker):
    """A step unrolled over a handful of elements, where NumPy's calls would cost the most."""

    def __init__(self, trace: Trace, settings: list[float], bounds: Bounds, size: int) -> None:
        super().__init__(trace, settings, bounds, size)
        self._quick_step, self._step, self._ahead = _unrolled(self.program, size)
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

    def restore(self, memory: Array, t: float) -> None:
        self._values, self.t = tuple(memory.tolist()), t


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

    def restore(self, memory: Array, t: float) -> None:
        end = len(memory) - len(self.trace.scalars)
        self._arrays = tuple(memory[:end].reshape(-1, self.size))
        self._scalars, self.t = tuple(memory[end:].tolist()), t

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

    def restore(self, memory: Array, t: float) -> None:
        start = 0
        for live in (*self._arrays, *self._live_scalars):
            live[:] = memory[start : (start := start + len(live))]
        self._stepper.counts[0] = self.t = t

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
    """`program.element` with 0-d arrays for numbers, which NumPy takes twice as fast as floats."""
    xp = SimpleNamespace(**{**vars(np), "where": _where})
    return define(program.source("array")[1], xp=xp, real=cache(partial(np.array, dtype=float)))


@lru_cache(256)
def _unrolled(program: Program, size: int) -> tuple[Callable[..., tuple[float, ...]], ...]:
    """The step from (t, lr, fixed, memory, g), the same with those spread out, and the look-ahead.

    The second and third never raise. `fixed` is the other uniforms, then any bounds.
    """
    own = {
        node: [leaf(f"column{place}_{i}") for i in range(size)]
        for place, node in enumerate(program.columns)
    }
    outputs = [*program.results, X if program.point is None else program.point]
    rows = [substitute(outputs, {node: own[node][i] for node in own}) for i in range(size)]
    *results, point = zip(*rows, strict=True)
    after = [*(node for result in results for node in result), *program.next_scalars]

    def spread(*nodes: Node) -> list[Node]:
        return [each for node in nodes for each in own.get(node, [node])]

    trace = program.trace
    fixed = spread(*program.uniforms[1:], *(node for node in (LOW, HIGH) if node in own))
    memory = spread(X, *(slot.now for slot in (*trace.arrays, *trace.scalars)))
    inputs = [T, LR, *fixed, *memory, *own[G]]

    # Passing three tuples costs less than passing their numbers one by one.
    head, body = function_source("step", inputs, after, "python").split("\n", 1)
    names = iter(head.removeprefix("def step(").removesuffix("):").split(", "))
    groups = [
        "".join(f"{name}, " for name in islice(names, len(g)))
        for g in ([T], [LR], fixed, memory, own[G])
    ]
    source = "def step({}{}_fixed, _memory, _g):\n    ({}), ({}), ({}) = _fixed, _memory, _g\n"
    quick = define(source.format(*groups) + body, math=math, real=float, floor=np.floor)
    lenient = cache(lambda: evaluator(inputs, after))
    return quick, lambda *values: lenient()(*values), evaluator(inputs[:-size], point)
