"""Exact gradients, by reverse accumulation over the graph."""

from collections.abc import Sequence

from talweg.graph import xp
from talweg.graph.node import Node, as_node, dependents, substitute, walk
from talweg.graph.operations import OPERATIONS

_ZERO, _ONE, _MINUS_ONE = as_node(0), as_node(1), as_node(-1)


def gradient(output: Node, variables: Sequence[Node]) -> list[Node]:
    """The partial derivatives of `output`.

    At a kink the slopes of both sides are averaged, and an infinite slope times a zero one is zero,
    so |x| and √(x² + y²) have gradient 0 at 0.
    """
    varying = dependents([output], variables)
    slope = {output: _ONE}
    steep: set[Node] = set()  # nodes whose slope can be infinite where the output is finite
    spare: set[Node] = set()  # nodes in a branch that may go unused, where NaN must not leak out
    for node in reversed(walk([output])):
        if node not in slope or not node.args or not (rule := OPERATIONS[node.op].partials):
            continue
        upright = _has_upright_tangent(node)
        for operand, partial in zip(node.args, rule(xp, node, *node.args), strict=True):
            if operand not in varying or (local := _tidy(node, as_node(partial))) is _ZERO:
                continue
            term = _times(slope[node], local)
            if node in steep and not local.is_literal:
                term = xp.where(local == 0, 0, term)
            if (upright or (node in spare and not local.is_literal)) and not slope[node].is_literal:
                term = xp.where(slope[node] == 0, 0, term)
            if upright or node in steep:
                steep.add(operand)
            if node.op == "where" or node in spare:
                spare.add(operand)
            slope[operand] = _plus(slope[operand], term) if operand in slope else term
    return [slope.get(variable, _ZERO) for variable in variables]


def _has_upright_tangent(node: Node) -> bool:
    if node.op == "pow":
        base, exponent = node.args
        return 0 < exponent.value < 1 if exponent.is_literal else not base.is_literal
    return node.op in ("sqrt", "asin", "acos", "acosh")


def _tidy(node: Node, partial: Node) -> Node:
    """Work out a constant exponent less one, so that (x^2)' reads 2*x."""
    if node.op != "pow" or not node.args[1].is_literal:
        return partial
    base, exponent = node.args
    if exponent.value in (0, 1):
        return exponent
    lower = base if exponent.value == 2 else base ** (exponent.value - 1)
    return substitute([partial], {base ** (exponent - 1): lower, base: base})[0]


def _times(a: Node, b: Node) -> Node:
    if a is _ONE or b is _ONE:
        return b if a is _ONE else a
    if a.is_literal and b.is_literal:
        return as_node(a.value * b.value)
    for signed, other in ((a, b), (b, a)):
        if signed is _MINUS_ONE or signed.op == "negative":
            product = _times(signed.args[0], other) if signed.args else other
            return product.args[0] if product.op == "negative" else -product
    if a.is_literal and b.op == "multiply" and b.args[0].is_literal:
        return _times(_times(a, b.args[0]), b.args[1])
    if b.op == "divide" and b.args[0] is _ONE:
        return a / b.args[1]
    return b * a if b.is_literal else a * b


def _plus(a: Node, b: Node) -> Node:
    return a - b.args[0] if b.op == "negative" else a + b
