"""The functions and constants that a formula can name, in terms of the graph's operations."""

import functools
import math
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from talweg.graph import Node, as_node, leaf, xp

CONSTANTS = {"pi": math.pi, "e": math.e}

#: Each Greek letter, by its name. Unicode spells λ "lamda".
GREEK = {
    unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"): letter
    for letter in "αβγδεζηθικλμνξρστυφχψω"
}


class Function(NamedTuple):
    build: Callable[..., Any]
    fewest: int = 1  # arguments
    most: float = 1


def variable(name: str) -> Node:
    """A formula's input. Its role keeps it apart from a rule's own x or t."""
    return leaf(name, "variable")


def power(base: Node, exponent: Node) -> Node:
    return xp.exp(exponent) if base is as_node(math.e) else base**exponent


def negative(a: Node) -> Node:
    """A negative number is a literal, so that x^-2 is as simple a power as x^2."""
    return as_node(-a.value) if a.is_literal else -a


def logarithm(a: Node, base: Node | float = math.e) -> Node:
    return xp.log(a) if as_node(base) is as_node(math.e) else xp.log(a) / xp.log(base)


def _softplus(a: Node) -> Node:
    # log(1 + exp(a)) overflows long before its value does.
    return xp.maximum(a, 0) + xp.log(1 + xp.exp(-abs(a)))


def _of_many(op: Callable[..., Node]) -> Function:
    return Function(lambda *operands: functools.reduce(op, operands), 2, math.inf)


def _with_relatives(name: str, reciprocal: str) -> dict[str, Function]:
    """A function such as sin, with csc, asin and acsc."""
    forward, inverse = getattr(xp, name), getattr(xp, f"a{name}")
    family = {name: Function(forward), reciprocal: Function(lambda a: 1 / forward(a))}
    for prefix in ("a", "arc", "ar") if name.endswith("h") else ("a", "arc"):
        family[prefix + name] = Function(inverse)
        family[prefix + reciprocal] = Function(lambda a: inverse(1 / a))
    return family


FUNCTIONS: dict[str, Function] = {
    **_with_relatives("sin", "csc"),
    **_with_relatives("cos", "sec"),
    **_with_relatives("tan", "cot"),
    **_with_relatives("sinh", "csch"),
    **_with_relatives("cosh", "sech"),
    **_with_relatives("tanh", "coth"),
    "exp": Function(xp.exp),
    "ln": Function(xp.log),
    "log": Function(logarithm, 1, 2),
    "log2": Function(lambda a: logarithm(a, 2)),
    "log10": Function(lambda a: logarithm(a, 10)),
    "sqrt": Function(xp.sqrt),
    "cbrt": Function(lambda a: xp.sign(a) * abs(a) ** (as_node(1) / 3)),
    "square": Function(xp.square),
    "hypot": Function(lambda a, b: xp.sqrt(a**2 + b**2), 2, 2),
    "floor": Function(xp.floor),
    "relu": Function(lambda a: xp.maximum(a, 0)),
    "softplus": Function(_softplus),
    "sigmoid": Function(lambda a: xp.exp(-_softplus(-a))),
    **dict.fromkeys(("ceil", "ceiling"), Function(lambda a: -xp.floor(-a))),
    **dict.fromkeys(("pow", "power"), Function(power, 2, 2)),
    **dict.fromkeys(("abs", "fabs", "absolute"), Function(xp.abs)),
    **dict.fromkeys(("sign", "sgn"), Function(xp.sign)),
    **dict.fromkeys(("min", "minimum"), _of_many(xp.minimum)),
    **dict.fromkeys(("max", "maximum"), _of_many(xp.maximum)),
}
