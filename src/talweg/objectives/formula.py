"""A function given as a formula, with its exact gradient."""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from talweg import graph
from talweg.graph import Node
from talweg.objectives.errors import FormulaError
from talweg.objectives.functions import BUILT_INS, NAMES, Box, Point, bare_name
from talweg.objectives.vocabulary import variable

__all__ = ["LONGEST_FORMULA", "Formula", "FormulaError", "as_formula", "is_formula", "listed"]

LONGEST_FORMULA = 20_000


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Formula:
    """A function made from text, a built-in function's name or a SymPy expression.

    >>> f = Formula("(x - 2)^2 + 3y")
    >>> f.variables, f([4, 1]), f.jac([4, 1])
    (('x', 'y'), 7.0, array([4., 3.]))

    Outside its domain it gives NaN or infinity, and never raises.
    """

    text: str
    name: str  # a built-in's name, else the text
    variables: tuple[str, ...]
    value: Node
    domain: Box | None = None  # a built-in's usual window: (low, high) for each variable
    start: Point | None = None
    minima: tuple[Point, ...] = ()

    def __init__(self, source: Any) -> None:
        if isinstance(source, Formula):
            fields = vars(source)
        elif isinstance(source, str):
            fields = _from_text(source)
        elif is_formula(source):
            fields = _from_sympy(source)
        else:
            raise TypeError(
                "a formula is text such as '(x - 2)^2', a built-in's name or a SymPy expression, "
                f"got {type(source).__name__}"
            )
        if not fields["variables"]:
            problem = "there is no variable to change; type a formula such as (x - 2)^2"
            raise FormulaError(problem, fields["text"])
        vars(self).update(fields)

    @functools.cached_property
    def inputs(self) -> tuple[Node, ...]:
        """The node of each variable."""
        return tuple(map(variable, self.variables))

    @functools.cached_property
    def gradient(self) -> tuple[Node, ...]:
        """The node of each partial derivative."""
        return tuple(graph.gradient(self.value, self.inputs))

    def __call__(self, x: ArrayLike) -> float:
        """The value at a point, which has a number for each variable."""
        return float(self._value(*self._numbers(x))[0])

    def jac(self, x: ArrayLike) -> NDArray[np.float64]:
        """The gradient at a point, as a 1-D array."""
        return np.array(self._gradient(*self._numbers(x)))

    def on_grid(self, *coordinates: ArrayLike) -> NDArray[np.float64]:
        """The values at many points, given as an array for each variable. The arrays broadcast."""
        arrays = [np.asarray(each, np.float64) for each in coordinates]
        self._check_count(len(arrays), "array")
        values = np.empty(np.broadcast_shapes(*{each.shape for each in arrays}))
        (values[...],) = self._values(*arrays)
        return values

    def latex(self) -> str:
        """The formula in LaTeX, without dollar signs."""
        return graph.expression(self.value, "latex")

    def __repr__(self) -> str:
        return f"Formula({self.name!r})"

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Formula)
            and other.value is self.value
            and other.variables == self.variables
        )

    def __hash__(self) -> int:
        return hash((self.value, self.variables))

    def __getstate__(self) -> dict[str, Any]:
        # The graph goes as a flat list, because pickle would recurse through a long sum.
        index = {node: i for i, node in enumerate(graph.walk([self.value]))}
        rows = [(node.op, node.value, [index[a] for a in node.args]) for node in index]
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {"value": rows}

    def __setstate__(self, state: dict[str, Any]) -> None:
        nodes: list[Node] = []
        for op, value, operands in state["value"]:
            args = [nodes[i] for i in operands]
            nodes.append(graph.apply(op, *args) if args else graph.leaf(value, op))
        vars(self).update(state, value=nodes[-1])

    @functools.cached_property
    def _value(self) -> Callable[..., tuple[float, ...]]:
        return graph.evaluator(self.inputs, [self.value])

    @functools.cached_property
    def _gradient(self) -> Callable[..., tuple[float, ...]]:
        return graph.evaluator(self.inputs, self.gradient)

    @functools.cached_property
    def _values(self) -> Callable[..., tuple[Any, ...]]:
        return graph.evaluator(self.inputs, [self.value], arrays=True)

    def _numbers(self, x: ArrayLike) -> list[float]:
        numbers: list[float] = np.asarray(x, np.float64).ravel().tolist()
        if len(numbers) != len(self.variables):
            self._check_count(len(numbers), "number")
        return numbers

    def _check_count(self, count: int, what: str) -> None:
        if count != len(self.variables):
            names = listed(self.variables)
            raise ValueError(f"the formula needs one {what} for each of {names}, got {count}")


def listed(names: Sequence[str]) -> str:
    """Names for a message, without the middle ones when there are many."""
    return ", ".join(names if len(names) < 7 else [*names[:3], "...", names[-1]])


def is_formula(source: Any) -> bool:
    """Whether `as_formula` is the way to read this: a Formula, any text, or a SymPy object."""
    # Nothing can be a SymPy object unless its owner has imported SymPy.
    return isinstance(source, (Formula, str, getattr(sys.modules.get("sympy"), "Basic", ())))


def as_formula(source: Any) -> Formula:
    """A Formula as it is, or one made from text, a built-in's name or a SymPy expression."""
    if isinstance(source, str):
        return _recent(source)
    return source if isinstance(source, Formula) else Formula(source)


_recent = functools.lru_cache(maxsize=64)(Formula)


def _from_text(text: str) -> dict[str, Any]:
    if len(text) > LONGEST_FORMULA:
        problem = f"a formula can have {LONGEST_FORMULA:,} characters, and this has {len(text):,}"
        raise FormulaError(f"{problem}; pass a Python function instead", text, LONGEST_FORMULA)
    from talweg.objectives.parser import parse  # Lark loads only when there is text to read.

    name = NAMES.get(bare_name(text))
    fields = {"name": name, **BUILT_INS[name]._asdict()} if name else {"name": text, "text": text}
    variables, value = parse(fields["text"])
    return {**fields, "variables": variables, "value": value}


def _from_sympy(expression: Any) -> dict[str, Any]:
    from talweg.objectives.symbolic import read

    variables, value = read(expression)
    text = str(getattr(expression, "expr", expression))
    return {"name": text, "text": text, "variables": variables, "value": value}
