"""Many runs of one rule on one formula, in the compiled loop."""

import dataclasses
import math
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from talweg.descent import policy, scaling, stopping
from talweg.descent.bounds import Bounds
from talweg.descent.ends import Ends
from talweg.descent.result import outcome
from talweg.graph import Node, as_node, leaf, substitute, walk
from talweg.graph.code import is_exact
from talweg.kernels import cache as kernel_cache
from talweg.kernels import lanes
from talweg.kernels.program import Program, Variant, program
from talweg.kernels.slopes import operations
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula
from talweg.rules.rule import Rule
from talweg.rules.schedules import is_builtin, trace_rate
from talweg.rules.trace import LR, Slot, Trace, trace

RATE = leaf("<rate>", "state")

#: Where a chunk has got to: `done` steps into its `window`, after `before` steps in earlier ones.
#: The first `moving` of its `active` lanes haven't reached that window's end.
_PROGRESS = ["active", "moving", "window", "done", "before"]
# Padded, so that no two threads write to one cache line.
CHUNK = np.dtype({"names": _PROGRESS, "formats": [np.int64] * len(_PROGRESS), "itemsize": 128})
#: A run's counters. `known` says whether the Python loop would have f and g at x without a call.
TALLY = np.dtype([(name, np.int64) for name in ("nit", "nfev", "njev", "known")])

_CALLS = str(Path(lanes.__file__).with_name("calls.py"))
_MOST_UNROLLED = 2  # variables for which the loop is compiled apart, which halves a review's cost
_MOST_FLOATS = 1 << 20  # in one batch's chunks
# Between slices of steps the loop is back in Python, which hears Ctrl-C. They affect no result.
_FIRST_SLICE = 100_000_000  # operations
_SLICE = 0.2  # seconds
_LONGEST_TABLE = 1024  # rates that a user's schedule is asked for ahead of need


class Plan(NamedTuple):
    """What the runs of a batch share."""

    size: int = 1
    slots: int = 0
    maxiter: int = 0
    tol: float = 0.0
    sign: float = 1.0  # −1 to maximise
    decay: float = 0.0
    unit: float = 1.0
    bounded: bool = False
    reuses_looks: bool = True
    # Addresses: the kernel's two functions and its inputs, and where a table's first rate would be.
    advance: int = 0
    look: int = 0
    inputs: int = 0
    rates: int = 0


class Batch(NamedTuple):
    """The memory that the compiled loop works on."""

    box: Array  # the lows, and the highs
    cleared: Array  # each slot's starting value
    memos: Array  # for each thread
    # For each chunk:
    chunks: NDArray[np.void]
    lanes: Array
    # For each run, where `x`, `fun` and `jac` are the best point's:
    controls: NDArray[np.void]
    tallies: NDArray[np.void]
    x: Array
    fun: Array
    jac: Array


class Kernel(NamedTuple):
    """What shapes the compiled steps. Rules that differ only in their numbers share one."""

    program: Program
    formula: Formula
    rate: Node | None
    knobs: tuple[Node, ...]
    in_step: bool

    def source(self) -> str:
        return lanes.source(*self)

    @property
    def is_ready(self) -> bool:
        """Whether it is loaded, and so sure to give the Python loop's bits that either may run."""
        formula = self.formula
        # NumPy adds up eight or more terms in another order.
        return (
            self in _loaded
            and len(formula.inputs) < 8
            and self.program.exact
            and is_exact(walk([formula.value, *formula.gradient]))
        )


_loaded: dict[Kernel, ModuleType] = {}


def kernel(formula: Formula, rule: Rule, bounded: bool) -> Kernel:
    automatic = rule.lr == "auto"
    traced = _per_lane(scaling.scaled(rule) if automatic else trace(rule), automatic)
    rate, knobs = _rate(rule)
    variant = Variant(bounds="each" if bounded else None)
    return Kernel(program(traced, variant), formula, rate, tuple(knobs), not automatic)


def step_operations(formula: Formula) -> int:
    """The operations in one step: the formula's, and a typical rule's on each variable."""
    return operations(formula) + 30 * len(formula.inputs)


def descend(
    formula: Formula,
    rule: Rule,
    starts: Array,
    bounds: Bounds,
    maxiter: int,
    tol: float,
    threads: int | None = None,
    tick: Callable[[Batch], Any] | None = None,
) -> Ends:
    """Run from each row of `starts`, as `minimize` would. `tick` is called every so often."""
    from talweg.kernels.machine import THREADS
    from talweg.kernels.threads import in_parts

    size, shape = starts.shape[1], kernel(formula, rule, bounds is not None)
    steps, traced, rows = _steps(shape), shape.program.trace, lanes.rows(shape.program, formula)
    settings = traced.values(rule)
    box = np.stack([np.full(size, side) for side in bounds or (-math.inf, math.inf)])
    sign = -1.0 if rule.maximize else 1.0
    inputs = np.concatenate([settings, list(_rate(rule)[1].values()), box.ravel(), [sign]])
    cleared = np.array(list(traced.starts(settings).values()), float)
    plan = Plan(
        size=size,
        slots=len(cleared),
        maxiter=min(maxiter, 2**53),
        tol=float(tol),
        sign=sign,
        decay=float(scaling.penalty(rule)),
        unit=1.0 if shape.in_step else float(scaling.unit_step(rule)),
        bounded=bounds is not None,
        reuses_looks=traced.point is None,
        advance=steps.advance.address,
        look=steps.look.address,
        inputs=inputs.ctypes.data,
    )
    loop = _loop(not shape.in_step, size if size <= _MOST_UNROLLED else 0)
    team = min(threads or THREADS, THREADS, -(-len(starts) // 16))
    memos = np.zeros((team, lanes.MEMO * (len(shape.program.hoisted) + 1)))

    def finish(batch: Batch) -> Ends:
        taken, now = 0, plan
        span = max(1, _FIRST_SLICE // (max(len(batch.x), 32) * step_operations(formula)))
        while batch.chunks["active"].any():
            began = time.perf_counter()
            if shape.rate is None:
                span = min(span, _LONGEST_TABLE)
                rates = np.array(
                    [rule.rate(t + 1) for t in range(taken, min(taken + span, maxiter))]
                )
                now = plan._replace(rates=rates.ctypes.data - 8 * taken)
            in_parts(partial(loop, batch, now, span, team), team, team)
            taken += span
            if shape.rate is not None:  # What a user's schedule is asked mustn't depend on timing.
                span = max(1, int(span * min(16, _SLICE / (time.perf_counter() - began + 1e-6))))
            if tick:
                tick(batch)
        return _ends(batch, plan)

    most = max(team, _MOST_FLOATS // (rows * lanes.ROW)) * lanes.LANES
    parts = np.array_split(starts, -(-len(starts) // most))
    return Ends.join([finish(_batch(box, cleared, memos, rows, part)) for part in parts])


def _batch(box: Array, cleared: Array, memos: Array, rows: int, starts: Array) -> Batch:
    """Share the runs out evenly among chunks, of which each thread gets the same number."""
    runs, team = len(starts), len(memos)
    count = -(-runs // (lanes.LANES * team)) * team
    width = -(-runs // (8 * count)) * 8  # whole vectors
    chunks = np.zeros(count, CHUNK)
    chunks["active"], chunks["window"] = np.clip(runs - width * np.arange(count), 0, width), -1
    floats = np.empty(count * rows * lanes.ROW + 8)
    aligned = floats[-floats.ctypes.data % 64 // 8 :][: len(floats) - 8]
    memory = aligned.reshape(count, rows, lanes.ROW)
    memory[:, lanes.RUN, :width] = np.arange(count * width).reshape(count, width)
    blank = np.array(dataclasses.astuple(stopping.Control()), float)
    controls = np.tile(blank, runs).view(stopping.CONTROL)
    best = np.array(starts, float, order="C"), np.empty(runs), np.empty(starts.shape)
    return Batch(box, cleared, memos, chunks, memory, controls, np.zeros(runs, TALLY), *best)


def _ends(batch: Batch, plan: Plan) -> Ends:
    status = batch.controls["status"].astype(int)
    rose = plan.sign * batch.fun > batch.controls["first_f"]
    messages = [
        [outcome(each, plan.tol, rose=worse)["message"] for each in range(status.max() + 1)]
        for worse in (False, True)
    ]
    nit, nfev, njev = (batch.tallies[name] for name in ("nit", "nfev", "njev"))
    message = np.array(messages, object)[rose.astype(int), status]
    return Ends(batch.x, batch.fun, batch.jac, nit, nfev, njev, status, message)


def example() -> Batch:
    """A batch to take the types from."""
    cell = np.zeros((1, 1))
    return _batch(cell, cell[0], cell, 1, cell)


def _rate(rule: Rule) -> tuple[Node | None, dict[Node, float]]:
    """A user's schedule is never traced: Python calls it, for a table of the coming rates."""
    if rule.lr == "auto":
        return as_node(0), {}
    return trace_rate(rule.lr) if is_builtin(rule.lr) else (None, {})


@cache
def _per_lane(traced: Trace, automatic: bool) -> Trace:
    """The trace with all that differs between runs as array state: an automatic rate comes last."""
    changes = {LR: RATE} if automatic else {}
    x, *nexts = substitute([traced.x, *(slot.next for slot in traced.slots)], changes)
    slots = [s._replace(next=n, scalar=False) for s, n in zip(traced.slots, nexts, strict=True)]
    slots += [Slot(RATE.value, RATE, RATE, as_node(0), False)] * automatic
    point = None if traced.point is None else substitute([traced.point], changes)[0]
    return dataclasses.replace(traced, x=x, slots=tuple(slots), point=point)


def _steps(shape: Kernel) -> ModuleType:
    if shape not in _loaded:
        _loaded[shape] = kernel_cache.load(shape.source(), _CALLS)
    return _loaded[shape]


@cache
def _loop(automatic: bool, size: int) -> Any:
    source = Path(__file__).with_name("loop.py").read_text("utf-8")
    source = source.replace("SIZE = False, 0", f"SIZE = {automatic}, {size}")
    callees = [str(module.__file__) for module in (policy, stopping, lanes)]
    return kernel_cache.load(source, *callees, __file__, _CALLS).proceed
