"""Split a traced step into a prologue, run once a tensor in float64, and the work per element."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from talweg.graph import Node, dependents, evaluator, function_source, leaf, substitute, walk, xp
from talweg.graph.code import define, is_exact
from talweg.graph.node import as_real
from talweg.kernels import rounding
from talweg.rules.trace import LR, G, T, Trace, X

LOW, HIGH = leaf("low"), leaf("high")
GRAD_NORM, MAX_GRAD_NORM = leaf("grad_norm"), leaf("max_grad_norm")
GRAD_SCALE = leaf("grad_scale")


class Variant(NamedTuple):
    """What a kernel does around the rule, and to which type."""

    dtype: str = "float64"  # of x and g: float64, float32, bfloat16 or float16
    bounds: Literal["same", "each"] | None = None  # the same for all elements, or each its own
    clip: bool = False  # shrink g by MAX_GRAD_NORM / GRAD_NORM
    unscale: bool = False  # divide g by GRAD_SCALE

    @property
    def real(self) -> str:
        """The type that the arithmetic is done in."""
        return "float64" if self.dtype == "float64" else "float32"

    @property
    def state_dtype(self) -> str:
        """float16 has too little range for squared gradients."""
        return "float32" if self.dtype == "float16" else self.dtype


@dataclass(frozen=True, eq=False)
class Program:
    """One step as two functions, which every back end prints.

    prologue(t, *uniforms, *scalar state) -> *hoisted, *next scalar state
    element(x, g, *array state, *bounds if "each", *dice if 16-bit, *hoisted) -> x, *array state
    """

    trace: Trace
    variant: Variant
    uniforms: list[Node]  # LR, the trace's settings, then those of the variant
    columns: list[Node]  # X, G, the array state, then any bounds of each element's own
    dice: list[Node]  # integers that seed the stochastic rounding
    hoisted: list[Node]
    next_scalars: list[Node]
    results: list[Node]
    point: Node | None
    names: dict[Node, str]

    @property
    def written(self) -> list[int]:
        """The column that each result is stored in."""
        return [0, *range(2, len(self.results) + 1)]

    @property
    def dtypes(self) -> list[str]:
        """The type that each column is stored as."""
        state = self.written[1:]
        variant = self.variant
        return [
            variant.state_dtype if i in state else variant.dtype for i in range(len(self.columns))
        ]

    def source(self, target: str) -> tuple[str, str]:
        """The source of `prologue` and of `element`."""
        inputs = [*self.columns, *self.dice, *self.hoisted]
        return (
            function_source("prologue", *self._prologue, target, self.names),
            function_source("element", inputs, self.results, target, self.names),
        )

    def uniform_values(
        self, lr: Any, settings: Sequence[Any], extras: Mapping[Node, Any] | None = None
    ) -> list[Any]:
        """Values for `uniforms`. `extras` holds those of LOW, HIGH, GRAD_NORM and so on."""
        return [lr, *settings, *((extras or {})[n] for n in self.uniforms[1 + len(settings) :])]

    @cached_property
    def prologue(self) -> Callable[..., tuple[float, ...]]:
        """The prologue on Python floats."""
        return evaluator(*self._prologue)

    @cached_property
    def element(self) -> Callable[..., tuple[Any, ...]]:
        """The element function on whole NumPy arrays. Give it hoisted values of their type."""
        return define(self.source("array")[1], xp=np, real=np.dtype(self.variant.real).type)

    @cached_property
    def look_ahead(self) -> Callable[..., tuple[Any, ...]]:
        """(t, *uniforms, *scalar state, x, *array state, *bounds if "each") -> (point,)"""
        inputs = [*self._prologue[0], *(node for node in self.columns if node is not G)]
        return evaluator(inputs, [X if self.point is None else self.point], arrays=True)

    @cached_property
    def exact(self) -> bool:
        """Whether NumPy and the compiled kernel give the same bits."""
        return is_exact(dependents(self.results, self.columns))

    @property
    def _prologue(self) -> tuple[list[Node], list[Node]]:
        scalars = [slot.now for slot in self.trace.scalars]
        return [T, *self.uniforms, *scalars], [*self.hoisted, *self.next_scalars]


@cache
def program(trace: Trace, variant: Variant) -> Program:
    """Wrap the trace in the variant's clipping, bounds and rounding, then hoist."""
    uniforms = [LR, *trace.settings.values()]
    columns = [X, G, *(slot.now for slot in trace.arrays)]
    g = G
    if variant.unscale:
        uniforms.append(GRAD_SCALE)
        g = g * (1 / GRAD_SCALE)
    if variant.clip:
        uniforms += [GRAD_NORM, MAX_GRAD_NORM]
        g = g * xp.minimum(MAX_GRAD_NORM / (GRAD_NORM + 1e-6), 1)
    if variant.bounds:
        (uniforms if variant.bounds == "same" else columns).extend([LOW, HIGH])

    def inside(x: Node) -> Node:
        return xp.clip(x, LOW, HIGH) if variant.bounds else x

    results = [inside(trace.x), *(_flushed(slot.next, variant.real) for slot in trace.arrays)]
    dice = [] if variant.dtype == variant.real else rounding.DICE
    if dice:
        dtypes = [variant.dtype] + [variant.state_dtype] * len(trace.arrays)
        results = rounding.stochastic(results, dtypes)

    # A hoisted condition travels as a number.
    tests = [node for node in _frontier(results, [*columns, *dice]) if node.kind == "boolean"]
    changes = {G: g} | {test: as_real(test) != 0 for test in tests}
    named = substitute(trace.names, changes)
    results = substitute(results, changes)
    hoisted = _frontier(results, [*columns, *dice, *(changes[test] for test in tests)])
    return Program(
        trace,
        variant,
        uniforms,
        columns,
        dice,
        hoisted,
        [slot.next for slot in trace.scalars],
        results,
        None if trace.point is None else inside(trace.point),
        dict.fromkeys((node for node in hoisted if node.args), "h")
        | dict(zip(named, trace.names.values(), strict=True)),
    )


def _frontier(results: list[Node], sources: list[Node]) -> list[Node]:
    """The values that the element loop uses but that are the same for every element."""
    # The rounding reads float32 bits, which the prologue doesn't have.
    varying = dependents(results, [*sources, *(n for n in walk(results) if n.op == "to_bits")])
    used = [*(a for node in walk(results) if node in varying for a in node.args), *results]
    return list({node: None for node in used if node not in varying and not node.is_literal})


def _flushed(state: Node, real: str) -> Node:
    """State that decays would turn subnormal and stay so, which many CPUs handle very slowly."""
    return xp.where(abs(state) < float(np.finfo(real).tiny), 0, state)
