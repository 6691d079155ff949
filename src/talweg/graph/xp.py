"""The functions that a rule can call, under their array-API names."""

import math
from collections.abc import Callable
from typing import Any

from talweg.graph.node import Node, TraceError, apply
from talweg.graph.operations import OPERATIONS

pi, e, inf = math.pi, math.e, math.inf


def square(a: Any) -> Node:
    return apply("pow", a, 2)


def clip(a: Any, min: Any = None, max: Any = None) -> Any:
    a = a if min is None else apply("maximum", a, min)
    return a if max is None else apply("minimum", a, max)


def __getattr__(name: str) -> Callable[..., Node]:
    """Every operation in the table is a function here."""
    if name in OPERATIONS:
        return lambda *operands: apply(name, *operands)
    if name.startswith("_"):
        raise AttributeError(name)
    known = [op for op, row in OPERATIONS.items() if row.array.startswith("xp.")]
    raise TraceError(
        f"xp has no {name}; a rule sees one element at a time, and can use arithmetic, "
        f"comparisons and {', '.join(sorted([*known, 'clip', 'square']))}"
    )
