"""Read a SymPy expression into the graph, by walking its tree. SymPy itself is never imported."""

import functools
import math
import operator
import sys
from typing import Any

from talweg.graph import Node, as_node, xp
from talweg.objectives.errors import FormulaError, quoted
from talweg.objectives.names import natural_order
from talweg.objectives.tokens import DEEPEST_NESTING
from talweg.objectives.vocabulary import FUNCTIONS, power, variable

_CONDITIONS = {
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "And": operator.and_,
    "Or": operator.or_,
}


def read(expression: Any) -> tuple[tuple[str, ...], Node]:
    """The names of the symbols in order, and the value. A `Lambda` keeps its own order."""
    sympy = sys.modules["sympy"]
    names: set[str] = set()

    @functools.cache
    def convert(term: Any, depth: int) -> Node:
        if depth > DEEPEST_NESTING:
            raise FormulaError(f"the expression nests more than {DEEPEST_NESTING} deep; flatten it")

        def each(terms: Any) -> list[Node]:
            return [convert(inner, depth + 1) for inner in terms]

        kind = type(term).__name__
        if isinstance(term, sympy.Symbol | sympy.Indexed):
            names.add(str(term))
            return variable(str(term))
        if term.is_Number or term.is_NumberSymbol:
            return _number(term)
        if term.is_Add:
            return functools.reduce(operator.add, each(term.args))
        if term.is_Mul:
            below = [f for f in term.args if f.is_Pow and f.exp == -1]
            above = each(f for f in term.args if f not in below) or [as_node(1)]
            product = functools.reduce(operator.mul, above)
            return functools.reduce(operator.truediv, each(f.base for f in below), product)
        if term.is_Pow:
            return power(*each(term.args))
        if kind == "Piecewise":
            value = as_node(math.nan)
            for branch, test in reversed(term.args):
                (taken,) = each([branch])
                value = taken if test is sympy.true else xp.where(*each([test]), taken, value)
            return value
        if kind in _CONDITIONS and depth:
            return functools.reduce(_CONDITIONS[kind], each(term.args))
        if kind.lower() in FUNCTIONS and not isinstance(term, sympy.core.function.AppliedUndef):
            return as_node(FUNCTIONS[kind.lower()].build(*each(term.args)))
        raise FormulaError(
            f"SymPy's {quoted(kind)} can't be part of a formula; call .doit() on it, write it with "
            "real arithmetic, sin, exp and the like, or pass a Python function"
        )

    if not isinstance(expression, sympy.Lambda):
        value = convert(expression, 0)
        return natural_order(names), value
    value, listed = convert(expression.expr, 0), tuple(map(str, expression.variables))
    if others := names.difference(listed):
        raise FormulaError(f"{min(others)} isn't among the Lambda's variables; give it a value")
    return listed, value


def _number(term: Any) -> Node:
    if not math.isfinite(number := float(term)):
        raise FormulaError(f"the expression holds {number}; use finite numbers only")
    return as_node(number)
