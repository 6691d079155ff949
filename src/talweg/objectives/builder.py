"""Turn a formula's parse tree into nodes, refusing what two readers would read differently."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import lark

from talweg.graph import Node, apply, as_node, evaluator, leaf, walk
from talweg.objectives.errors import FormulaError, quoted
from talweg.objectives.tokens import Token
from talweg.objectives.vocabulary import (
    CONSTANTS,
    FUNCTIONS,
    Function,
    logarithm,
    negative,
    power,
    variable,
)


class Part(NamedTuple):
    """A piece of the formula, and the places of its first and last tokens."""

    node: Node
    first: int
    last: int
    # The operand that ends this piece, if a factor written after it could belong to that operand.
    # It is the 2 of 1/2 in 1/2x.
    tail: "Part | None" = None
    is_bare: bool = False  # whether the tail is the argument of a function without brackets


@lark.v_args(inline=True)
class Builder(lark.visitors.Transformer_NonRecursive[lark.Token, Part]):
    """Has a method for each rule of the grammar. A token arrives as its index in `body`."""

    def __init__(self, text: str, body: list[Token]) -> None:
        super().__init__()
        self.text, self.body = text, body
        self.numbers: dict[Node, float | None] = {}  # None where a variable is involved
        # By their last tokens, the exponents that a following /2 may belong to, as in x^1/2.
        self.open_exponents: dict[int, Part] = {}
        self.powers: set[tuple[int, int]] = set()  # the first and last tokens of each
        self.is_cell = text.lstrip().startswith("=")  # A spreadsheet has a grammar of its own.

    def __default_token__(self, token: lark.Token) -> Any:
        return token.start_pos

    def number(self, at: int) -> Part:
        if at and self.body[at - 1].ends_operand:
            self._refuse(at, "nothing joins this number to what is before it; type * or ^ there")
        digits = self.body[at].value
        if float(digits) == 0 and re.match(r"[0.]*[1-9]", digits):
            self._refuse(at, "this number is too small for floating point; type 0, or 1e-308 up")
        return self._part(as_node(float(digits)), at, at)

    def constant(self, at: int) -> Part:
        return self._part(as_node(CONSTANTS[self.body[at].value]), at, at)

    def variable(self, at: int) -> Part:
        return self._part(variable(self.body[at].value), at, at)

    def group(self, first: int, inner: Part, last: int) -> Part:
        return Part(inner.node, first, last)

    def absolute(self, first: int, inner: Part, last: int) -> Part:
        return self._part(abs(inner.node), first, last)

    def fraction(self, first: int, *rest: Any) -> Part:
        _, above, _, over, below, last = rest
        return Part(self.divide(above._replace(tail=None), over, below).node, first, last)

    def add(self, a: Part, _: int, b: Part) -> Part:
        return self._part(a.node + b.node, a.first, b.last)

    def subtract(self, a: Part, _: int, b: Part) -> Part:
        return self._part(a.node - b.node, a.first, b.last)

    def multiply(self, a: Part, _: int, b: Part) -> Part:
        return self._part(a.node * b.node, a.first, b.last, b.tail, b.is_bare)

    def divide(self, a: Part, over: int, b: Part) -> Part:
        if self.numbers[b.node] == 0:
            self._refuse(over, "this divides by zero; type another denominator")
        # sin x/cos x and √x/2 are clear, but sin x/2 is not.
        if a.is_bare and a.tail and not (self._is_applied(b) or self._is_under_root(a.tail)):
            self._two_readings(a, b)
        exponent = self.open_exponents.get(a.last)
        if exponent and self.body[over].kind == "OVER" and self.numbers[b.node] is not None:
            self._two_readings(a._replace(tail=exponent), b)
        return self._part(a.node / b.node, a.first, b.last, b)

    def beside(self, a: Part, b: Part) -> Part:
        gap = self.text[self.body[a.last].end : self.body[b.first].start]
        if "\n" in gap:  # This is how a fraction comes out of a PDF.
            self._refuse(b.first, "nothing joins this line to the one above; type *, / or + there")
        if gap.isspace() and re.fullmatch(r"\([\d.]+\)\W*", self.text[self.body[b.first].start :]):
            self._refuse(b.first, "this may be an equation's number; remove it, or type * before")
        if a.tail and not (a.is_bare and self._is_applied(b)):
            self._two_readings(a, b)
        return self.multiply(a, 0, b)

    def lengthen(self, a: Part, b: Part) -> Part:
        """sin 2x is sin(2x) to every reader, but not so sin x y, ln 2 (x + 1) or √2x."""
        is_coefficient = self.numbers[a.node] is not None and self.body[b.first].kind != "OPEN"
        if not is_coefficient or self._is_under_root(a):
            self._two_readings(a._replace(first=a.first - 1, tail=a), b)
        return self.beside(a, b)

    def sign(self, at: int, a: Part) -> Part:
        is_minus = self.body[at].kind == "MINUS"
        if is_minus and self._is_power_in_cell(a):
            self._refuse(at, "a spreadsheet reads -a^b as (-a)^b; type that, or -(a^b)")
        node = negative(a.node) if is_minus else a.node
        return self._part(node, at, a.last, a.tail, a.is_bare)

    def power(self, base: Part, _: int, exponent: Part) -> Part:
        number = self.numbers[exponent.node]
        if base.node is variable("E") and number is None:
            self._refuse(base.first, "E may be a variable or 2.718...; type e, or another name")
        if self._is_power_in_cell(exponent):
            self._refuse(base.first, "a spreadsheet reads a^b^c as (a^b)^c; type that, or a^(b^c)")
        # Halves and quarters read as well in decimals, and a literal exponent is the faster.
        node = as_node(number) if number is not None and number % 0.25 == 0 else exponent.node
        # By the rules e^2x is e^2·x, but whoever types it means e^(2x). 10^3 x is clear enough.
        end = self.body[exponent.last]
        is_ended = end.kind == "CLOSE" or (
            self.text[end.end : end.end + 1].isspace() and base.node is not as_node(math.e)
        )
        is_loose = self.numbers[base.node] is not None and number is not None and not is_ended
        tail = exponent if is_loose or exponent.tail else None
        # Nobody halves x^1, and e^-x^2/2 is meant for the bell curve.
        is_decay = base.node is as_node(math.e) and self.body[exponent.first].kind == "MINUS"
        if is_decay or (number in (1, -1) and end.kind == "NUMBER"):
            self.open_exponents[exponent.last] = exponent
        self.powers.add((base.first, exponent.last))
        return self._part(power(base.node, node), base.first, exponent.last, tail)

    def call(self, at: int, _: int, *rest: Any) -> Part:
        name, arguments, closer = self.body[at].value, rest[::2], rest[-1]
        after = "".join(token.value for token in self.body[closer : closer + 2])
        if name == "sqrt" and after == "]{":
            self._refuse(at, "type a root as a power, such as x^(1/3)")
        if name == "log" and len(arguments) == 1 and self.is_cell:
            self._refuse(at, "a spreadsheet's LOG has base 10; type LOG10, or LN for base e")
        if name == "log" and len(arguments) == 2:
            comma = self.body[rest[1]]
            if re.fullmatch(r"\d,\d", self.text[comma.start - 1 : comma.end + 1]):
                self._refuse(rest[1], "type a point for decimals, or a space before the base")
        return self._part(self._apply(at, [a.node for a in arguments]), at, closer)

    def bare(self, at: int, argument: Part) -> Part:
        return self._part(self._apply(at, [argument.node]), at, argument.last, argument, True)

    def _function(self, at: int) -> Function:
        name = self.body[at].value
        if name in FUNCTIONS:
            return FUNCTIONS[name]
        base = float(name.removeprefix("log"))
        if not 1 < base < math.inf:
            self._refuse(at, "a logarithm's base must be above 1; type log(x, 2) or the like")
        return Function(lambda a: logarithm(a, base))

    def _apply(self, at: int, arguments: list[Node]) -> Node:
        name, exponent, function = self.body[at].value, self.body[at].exponent, self._function(at)
        if not function.fewest <= len(arguments) <= function.most:
            example = f"{name}({'x, y' if function.fewest == 2 else 'x'})"
            count = f"{len(arguments)} argument{'s' * (len(arguments) > 1)}"
            self._refuse(at, f"{name} can't take {count}; type it as {example}")
        if exponent.startswith("-"):
            inverse = f"a{name}(x)" if f"a{name}" in FUNCTIONS else "the inverse by name"
            self._refuse(at, f"this may be an inverse or a power; type {inverse}, or {name}(x)^-1")
        if len(arguments) == 2 and name == "log":
            base = self.numbers[arguments[1]]
            if base is not None and (base <= 0 or base == 1):
                self._refuse(at, "a logarithm's base must be positive and not 1; type another")
        node: Node = function.build(*arguments)
        return node ** float(exponent) if exponent else node

    def _is_applied(self, part: Part) -> bool:
        return self.body[part.first].kind in ("CALL", "BARE")

    def _is_power_in_cell(self, part: Part) -> bool:
        return self.is_cell and (part.first, part.last) in self.powers

    def _is_under_root(self, argument: Part) -> bool:
        return self.body[argument.first - 1].value in ("sqrt", "cbrt")

    def _part(
        self, node: Node, first: int, last: int, tail: Part | None = None, is_bare: bool = False
    ) -> Part:
        """Work out whatever is constant, so that 9^9^9 is refused where it stands."""
        numbers = self.numbers
        for each in walk([node], stop=numbers):
            if each not in numbers:
                operands = [numbers[a] for a in each.args]
                if not operands or None in operands:
                    numbers[each] = each.value if each.is_literal else None
                else:
                    (numbers[each],) = _operation(each.op, len(operands))(*operands)
        if (number := numbers[node]) is not None and not math.isfinite(number):
            fault = (
                "isn't a real number" if math.isnan(number) else "isn't finite in floating point"
            )
            self._refuse(first, f"{quoted(self._typed(first, last))} {fault}; type a value that is")
        return Part(node, first, last, tail, is_bare)

    def _two_readings(self, a: Part, b: Part) -> NoReturn:
        assert a.tail is not None
        head = self._typed(a.first, a.tail.first - 1)
        tail, after = self._typed(a.tail.first, a.last), self._typed(a.last + 1, b.last)
        sign = "" if after.startswith("/") else "*"
        is_argument = self.body[a.tail.first - 1].kind == "BARE"
        early = f"{head}({tail})" if is_argument else f"({head}{tail})"
        readings = quoted(f"{early}{sign}{after}"), quoted(f"{head}({tail}{sign}{after})")
        self._refuse(a.last + 1, "this can be read in two ways; type {} or {}".format(*readings))

    def _typed(self, first: int, last: int) -> str:
        typed = self.text[self.body[first].start : self.body[last].end]
        return typed if len(typed) < 30 else f"{typed[:12]}...{typed[-12:]}"

    def _refuse(self, at: int, problem: str) -> NoReturn:
        raise FormulaError(problem, self.text, self.body[at].start)


@functools.cache
def _operation(op: str, count: int) -> Callable[..., tuple[float, ...]]:
    operands = [leaf(name) for name in "ab"[:count]]
    return evaluator(operands, [apply(op, *operands)])
