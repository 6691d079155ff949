"""Rewrite a gradient as one would write it by hand, for people to read."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from talweg.graph.node import Node, apply, as_node, substitute, walk


class _Product(NamedTuple):
    number: Fraction
    powers: Counter[Node]
    decimal: bool = False  # whether to write the number as 2.25, like those that it came from


def readable(gradient: Sequence[Node]) -> list[Node]:
    """x/5 for (1/10)·(2x). Show it and never run it: it rounds otherwise, and has no NaN guards."""
    nodes = list(gradient)
    while guards := {node: node.args[2] for node in walk(nodes) if _is_guard(node)}:
        nodes = substitute(nodes, guards)
    products: dict[Node, _Product] = {}
    for node in walk(nodes):
        products[node] = _as_product(node, [products[each] for each in node.args])
    return [_written(products[node]) for node in nodes]


def _is_guard(node: Node) -> bool:
    """Whether this is a case that only keeps 0·∞ from giving NaN."""
    if node.op != "where":
        return False
    test, instead, _ = node.args
    return test.op == "equal" and test.args[1] is as_node(0) and instead.is_literal


def _as_product(node: Node, parts: list[_Product]) -> _Product:
    if node.is_literal and _is_short(node.value):
        number = Fraction(str(node.value))
        # A half is more likely from a square root than from the user.
        return _Product(number, Counter(), number.denominator > 1 and node.value != 0.5)
    if node.op == "negative":
        return parts[0]._replace(number=-parts[0].number)
    if node.op == "pow" and node.args[1] is as_node(2):
        return _Product(Fraction(1), Counter({_written(parts[0]): 2}))
    if node.op in ("multiply", "divide") and parts[1].number:
        sign = 1 if node.op == "multiply" else -1
        powers = parts[0].powers.copy()
        powers.update({factor: sign * power for factor, power in parts[1].powers.items()})
        if _is_short(number := parts[0].number * parts[1].number ** sign):
            return _Product(number, powers, parts[0].decimal or parts[1].decimal)
    op = node.op
    if op in ("add", "subtract") and parts[1].number < 0:
        op = "subtract" if op == "add" else "add"
        parts = [parts[0], parts[1]._replace(number=-parts[1].number)]
    return _Product(Fraction(1), Counter([apply(op, *map(_written, parts)) if parts else node]))


def _is_short(number: float | Fraction) -> bool:
    return math.isfinite(number) and max(map(abs, Fraction(str(number)).as_integer_ratio())) < 1e7


def _written(product: _Product) -> Node:
    size = abs(product.number)
    decimal = product.decimal and 10**7 % size.denominator == 0
    sides = []
    for sign, number in zip(
        (1, -1), (size, 1) if decimal else size.as_integer_ratio(), strict=True
    ):
        powers = [(node, sign * n) for node, n in product.powers.items() if sign * n > 0]
        powers.sort(key=lambda pair: (not pair[0].is_literal, bool(pair[0].args)))
        factors = [as_node(number)] * (number != 1 or not powers)
        factors += [node if power == 1 else node**power for node, power in powers]
        sides.append(functools.reduce(operator.mul, factors))
    whole: Node = sides[0] if sides[1] is as_node(1) else sides[0] / sides[1]
    return -whole if product.number < 0 else whole
