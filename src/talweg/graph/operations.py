"""The table of operations: how each is spelled in every target, and its derivative."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple


class Rank(IntEnum):
    """How tightly an operation holds its operands."""

    COMPARISON = 1
    SUM = 2
    PRODUCT = 3
    SIGN = 4
    POWER = 5
    ATOM = 6


class Operation(NamedTuple):
    """One row of the table. In a spelling, `#0`, `#1` and `#2` stand for the operands."""

    array: str  # NumPy and torch, each as `xp`
    scalar: str  # Python floats and Numba
    triton: str
    cell: str  # spreadsheets
    latex: str
    text: str
    rank: Rank = Rank.ATOM
    partials: Callable[..., tuple[Any, ...]] | None = None  # of (xp, result, *operands)
    kind: str = "real"  # of the result: "real", "boolean" or "integer"
    exact: bool = True  # whether every target rounds it to the same bits

    @property
    def arity(self) -> int:
        return 3 if "#2" in self.array else 2 if "#1" in self.array else 1


def _infix(sign: str, rank: Rank, partials: Any = None, **other: Any) -> Operation:
    spaced, tight = f"#0 {sign} #1", f"#0{sign}#1"
    text = tight if rank >= Rank.PRODUCT else spaced
    return Operation(spaced, spaced, spaced, tight, spaced, text, rank, partials)._replace(**other)


def _comparison(sign: str, latex: str, cell: str | None = None) -> Operation:
    row = _infix(sign, Rank.COMPARISON, latex=f"#0 {latex} #1", kind="boolean")
    return row._replace(cell=f"#0{cell or sign}#1")


def _logic(name: str, sign: str, triton: str) -> Operation:
    # Triton's interpreter can't take & or | between a scalar and a block.
    code, words = f"((#0) {sign} (#1))", f"(#0 {name} #1)"
    latex = rf"\left(#0 \text{{ {name} }} #1\right)"
    return Operation(code, code, triton, f"{name.upper()}(#0,#1)", latex, words, kind="boolean")


def _function(name: str, partial: Any = None, **other: Any) -> Operation:
    return Operation(
        array=f"xp.{name}(#0)",
        scalar=f"math.{name}(#0)",
        triton=f"tl.{name}(#0)",
        cell=f"{name.upper()}(#0)",
        latex=rf"\operatorname{{{name}}}\left(#0\right)",
        text=f"{name}(#0)",
        partials=partial and (lambda xp, y, a: (partial(xp, y, a),)),
        exact=False,
    )._replace(**other)


def _rare(name: str, partial: Any) -> Operation:
    return _function(name, partial, triton=f"libdevice.{name}(#0)")


def _extreme(name: str, beats: str, side: int) -> Operation:
    # A NaN in either operand must show, which the built-in max and min don't promise.
    return Operation(
        array=f"xp.{name}imum(#0, #1)",
        scalar=f"(#0 if (#0 {beats} #1) | (#0 != #0) else #1)",
        triton=f"tl.{name}imum(#0, #1, propagate_nan=tl.PropagateNan.ALL)",
        cell=f"{name.upper()}(#0,#1)",
        latex=rf"\{name}\left(#0, #1\right)",
        text=f"{name}(#0, #1)",
        partials=lambda xp, y, a, b: (
            (1 + xp.sign(a - b)) / 2,
            (1 - xp.sign(a - b)) / 2,
        )[::side],
    )


def _integer(name: str, sign: str) -> Operation:
    code = f"(#0 {sign} #1)"
    return Operation(code, f"int_{name}(#0, #1)", code, "", "", code, kind="integer")


def _bits(to: str, kind: str) -> Operation:
    array, triton = f"#0.view(xp.{to})", f"#0.to(tl.{to}, bitcast=True)"
    return Operation(array, f"bits_as_{to}(#0)", triton, "", "", f"{to}(#0)", kind=kind)


OPERATIONS: dict[str, Operation] = {
    "add": _infix("+", Rank.SUM, lambda xp, y, a, b: (1, 1)),
    "subtract": _infix("-", Rank.SUM, lambda xp, y, a, b: (1, -1)),
    "multiply": _infix("*", Rank.PRODUCT, lambda xp, y, a, b: (b, a), latex=r"#0 \, #1"),
    "divide": _infix(
        "/", Rank.PRODUCT, lambda xp, y, a, b: (1 / b, -y / b), latex=r"\frac{#0}{#1}"
    ),
    "negative": Operation("-#0", "-#0", "-#0", "-#0", "-#0", "-#0", Rank.SIGN, lambda *_: (-1,)),
    "pow": _infix(
        "^",
        Rank.POWER,
        lambda xp, y, a, b: (
            b * a ** (b - 1),
            y * xp.log(a if a.is_literal else xp.where(y == 0, 1, a)),
        ),
        array="xp.pow(#0, #1)",
        scalar="math.pow(#0, #1)",
        triton="power(#0, #1)",
        latex="#0^{#1}",
        exact=False,
    ),
    "less": _comparison("<", "<"),
    "less_equal": _comparison("<=", r"\le"),
    "greater": _comparison(">", ">"),
    "greater_equal": _comparison(">=", r"\ge"),
    "equal": _comparison("==", "=", cell="="),
    "not_equal": _comparison("!=", r"\ne", cell="<>"),
    "logical_and": _logic("and", "&", "tl.where(#0, #1, #0)"),
    "logical_or": _logic("or", "|", "tl.where(#0, #0, #1)"),
    "where": Operation(
        array="xp.where(#0, #1, #2)",
        scalar="(#1 if #0 else #2)",
        triton="tl.where(#0, #1, #2)",
        cell="IF(#0,#1,#2)",
        latex=r"\begin{cases} #1 & \text{if } #0 \\ #2 & \text{otherwise} \end{cases}",
        text="(#1 if #0 else #2)",
        partials=lambda xp, y, c, a, b: (0, xp.where(c, 1, 0), xp.where(c, 0, 1)),
    ),
    "maximum": _extreme("max", ">", 1),
    "minimum": _extreme("min", "<", -1),
    "abs": _function(
        "abs",
        lambda xp, y, a: xp.sign(a),
        scalar="abs(#0)",
        latex=r"\left|#0\right|",
        text="|#0|",
        exact=True,
    ),
    "sign": _function(
        "sign",
        scalar="(real(1) if #0 > 0 else real(-1) if #0 < 0 else #0)",
        triton="tl.where(#0 > 0, 1.0, tl.where(#0 < 0, -1.0, #0))",
        exact=True,
    ),
    "floor": _function(
        "floor",
        scalar="floor(#0)",
        cell="INT(#0)",
        latex=r"\left\lfloor #0 \right\rfloor",
        exact=True,
    ),
    "sqrt": _function("sqrt", lambda xp, y, a: 0.5 / y, latex=r"\sqrt{#0}", exact=True),
    "exp": _function("exp", lambda xp, y, a: y),
    "log": _function("log", lambda xp, y, a: 1 / a, cell="LN(#0)"),
    "sin": _function("sin", lambda xp, y, a: xp.cos(a)),
    "cos": _function("cos", lambda xp, y, a: -xp.sin(a)),
    "tan": _rare("tan", lambda xp, y, a: 1 + y**2),
    "asin": _rare("asin", lambda xp, y, a: 1 / xp.sqrt(1 - a**2)),
    "acos": _rare("acos", lambda xp, y, a: -1 / xp.sqrt(1 - a**2)),
    "atan": _rare("atan", lambda xp, y, a: 1 / (1 + a**2)),
    "sinh": _rare("sinh", lambda xp, y, a: xp.cosh(a)),
    "cosh": _rare("cosh", lambda xp, y, a: xp.sinh(a)),
    "tanh": _rare("tanh", lambda xp, y, a: 1 / xp.cosh(a) ** 2),
    "asinh": _rare("asinh", lambda xp, y, a: 1 / xp.sqrt(a**2 + 1)),
    "acosh": _rare("acosh", lambda xp, y, a: 1 / xp.sqrt(a**2 - 1)),
    "atanh": _rare("atanh", lambda xp, y, a: 1 / (1 - a**2)),
    # 32-bit integers that wrap round, for stochastic rounding.
    "int_add": _integer("add", "+"),
    "int_multiply": _integer("multiply", "*"),
    "int_and": _integer("and", "&"),
    "int_xor": _integer("xor", "^"),
    "int_shift": _integer("shift", ">>"),
    "to_bits": _bits("int32", "integer"),
    "from_bits": _bits("float32", "real"),
}
