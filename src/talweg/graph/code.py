"""Print a graph as a Python function, for floats, NumPy, torch, Numba or Triton."""

import builtins
import keyword
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from talweg.graph.node import Node, walk
from talweg.graph.operations import OPERATIONS, Rank
from talweg.graph.spelling import Spelled, fill

# Each target's column of the table, and how it writes a constant. A bare literal would turn
# float32 into float64 in Numba, and float64 into float32 in Triton.
_TARGETS = {
    "python": ("scalar", "{}"),
    "numba": ("scalar", "real({})"),
    "array": ("array", "real({})"),
    "triton": ("triton", "tl.full((), {}, real)"),
}
_RESERVED = {*keyword.kwlist, *dir(builtins)} | {
    *("xp", "math", "tl", "libdevice", "real", "floor", "power"),
    *("bits_as_int32", "bits_as_float32", *(op for op in OPERATIONS if op.startswith("int_"))),
}
_LONGEST_OPERAND = 60


def function_source(
    name: str,
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    target: str,
    names: Mapping[Node, str] | None = None,
) -> str:
    """Source of a function from the inputs to a tuple of the outputs.

    Any node can be an input. `names` suggests names for the function's variables; only plain
    identifiers are taken, so no text of a user's becomes code. A Triton function takes its float
    type, `real`, as a last argument; the other targets find `real` among their globals.
    """
    column, constant = _TARGETS[target]
    names = names or {}
    taken: Counter[str] = Counter()

    def identifier(node: Node) -> str:
        wish = names.get(node, node.value if isinstance(node.value, str) else "")
        plain = wish.isascii() and wish.isidentifier() and not wish.startswith("_")
        stem = wish if plain and wish not in _RESERVED else "z"
        while (unique := f"{stem}_{taken[stem]}" if taken[stem] else stem) in taken:
            taken[stem] += 1
        taken[unique] += 1
        return unique

    parameters = [identifier(node) for node in inputs]
    spelled = {node: Spelled(text) for node, text in zip(inputs, parameters, strict=True)}
    order = [node for node in walk(outputs, stop=spelled) if node not in spelled]
    spellings = {node: _spelling(node, column) for node in order if node.args}
    uses = Counter(outputs)
    for node, (spelling, _) in spellings.items():
        for index, operand in enumerate(node.args):
            # `#0.view(...)` takes a name, not an expression.
            uses[operand] += spelling.count(f"#{index}") + spelling.count(f"#{index}.")

    lines = []
    for node in order:
        if not node.args:
            spelled[node] = _literal(node, constant)
            continue
        spelled[node] = fill(*spellings[node], [spelled[a] for a in node.args])
        if uses[node] > 1 or node in names or len(spelled[node].text) > _LONGEST_OPERAND:
            lines.append(f"{(variable := identifier(node))} = {spelled[node].text}")
            spelled[node] = Spelled(variable)
    results = ", ".join(spelled[node].text for node in outputs)
    lines.append(f"return ({results},)" if len(outputs) == 1 else f"return {results or '()'}")
    if target == "triton":
        parameters.append("real: tl.constexpr")
    return "\n    ".join([f"def {name}({', '.join(parameters)}):", *lines]) + "\n"


def _literal(node: Node, constant: str) -> Spelled:
    if not node.is_literal:
        raise ValueError(f"the graph needs {node.value!r}, which is not among the inputs")
    text = repr(node.value) if math.isfinite(node.value) else f'float("{node.value}")'
    text = text if node.kind == "integer" else constant.format(text)
    return Spelled(text, Rank.SIGN if text.startswith("-") else Rank.ATOM)


def _simple_power(node: Node) -> float | None:
    """The exponent of a power that products or a root can replace, which is faster and exact."""
    if node.op != "pow" or not node.args[1].is_literal:
        return None
    exponent: float = node.args[1].value
    return exponent if exponent == 0.5 or (exponent in range(-8, 9) and exponent) else None


def _spelling(node: Node, column: str) -> tuple[str, Rank]:
    exponent = _simple_power(node)
    if exponent is None or exponent == 0.5:
        row = OPERATIONS["sqrt" if exponent else node.op]
        return getattr(row, column), row.rank
    product = f"({' * '.join(['#0'] * int(abs(exponent)))})"
    one = "1.0" if column == "triton" else "real(1)"
    return product if exponent > 0 else f"({one} / {product})", Rank.ATOM


def is_exact(nodes: Iterable[Node]) -> bool:
    """Whether NumPy and Numba compute all these nodes to the same bits."""
    return all(not n.args or OPERATIONS[n.op].exact or _simple_power(n) for n in nodes)


def define(source: str, **scope: Any) -> Callable[..., tuple[Any, ...]]:
    """The function that `function_source` printed, with these globals."""
    defined: dict[str, Callable[..., tuple[Any, ...]]] = {}
    exec(source, scope, defined)
    return defined.popitem()[1]


def evaluator(
    inputs: Sequence[Node], outputs: Sequence[Node], *, arrays: bool = False
) -> Callable[..., tuple[Any, ...]]:
    """A function of Python floats, or of float64 arrays, that gives inf or NaN and never raises.

    With arrays, an output that depends on no array is a scalar.
    """

    def on_arrays() -> Callable[..., tuple[Any, ...]]:
        source = function_source("graph", inputs, outputs, "array")
        return np.errstate(all="ignore")(define(source, xp=np, real=np.float64))

    if arrays:
        return on_arrays()
    source = function_source("graph", inputs, outputs, "python")
    on_floats = define(source, math=math, real=float, floor=lambda a: float(math.floor(a)))
    lenient = cache(on_arrays)

    def evaluate(*values: float) -> tuple[Any, ...]:
        try:
            return on_floats(*values)
        except (ArithmeticError, ValueError):  # Python raises where IEEE 754 has an answer.
            return tuple(map(float, lenient()(*map(np.float64, values))))

    return evaluate
