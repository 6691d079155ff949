"""The expression graph that rules, schedules and formulas become, and that every target prints."""

from talweg.graph import xp
from talweg.graph.calculus import gradient
from talweg.graph.code import evaluator, function_source
from talweg.graph.node import (
    Node,
    TraceError,
    apply,
    as_node,
    dependents,
    leaf,
    substitute,
    walk,
)
from talweg.graph.notation import expression, symbol
from talweg.graph.operations import OPERATIONS
from talweg.graph.tidying import readable

__all__ = [
    "OPERATIONS",
    "Node",
    "TraceError",
    "apply",
    "as_node",
    "dependents",
    "evaluator",
    "expression",
    "function_source",
    "gradient",
    "leaf",
    "readable",
    "substitute",
    "symbol",
    "walk",
    "xp",
]
