"""Nodes: values that record the arithmetic done with them, in the order written."""

from __future__ import annotations

import numbers
import threading
from collections.abc import Callable, Container, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from talweg.graph.operations import OPERATIONS


class TraceError(TypeError):
    """Code that was being traced needed a number that isn't known until it runs."""


def refuse_branch(node: Node) -> NoReturn:
    raise TraceError(
        "a Python `if`, `and`, `or`, `max` or `min` can't depend on a value that changes as the "
        "run goes; write xp.where(condition, a, b), &, |, xp.maximum or xp.minimum instead"
    )


#: Answers a Python `if` on a node. A tracer sets it, to let a rule branch on its settings.
decide: ContextVar[Callable[[Node], bool]] = ContextVar("decide", default=refuse_branch)


def _operator(op: str, *, swap: bool = False) -> Callable[[Node, Any], Node]:
    return (lambda a, b: apply(op, b, a)) if swap else (lambda a, b: apply(op, a, b))


class Node:
    """An operation on other nodes, a constant, or a named input.

    Equal nodes are one object. `==` records a comparison, so test identity with `is`, a set or a
    dict, never with `in` on a list.
    """

    __slots__ = ("__weakref__", "args", "op", "value")
    op: str  # a key of OPERATIONS, "constant", "integer", or the role of an input
    args: tuple[Node, ...]
    value: Any  # a constant's number, or an input's name

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swap=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swap=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swap=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swap=True)
    __and__, __rand__ = _operator("logical_and"), _operator("logical_and", swap=True)
    __or__, __ror__ = _operator("logical_or"), _operator("logical_or", swap=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Node:
        return apply("negative", self)

    def __pos__(self) -> Node:
        return self

    def __abs__(self) -> Node:
        return apply("abs", self)

    def __invert__(self) -> Node:
        return apply("equal", self, 0)

    def __floordiv__(self, other: Any) -> Node:
        return apply("floor", self / other)

    def __mod__(self, other: Any) -> Node:
        return self - apply("multiply", other, self // other)

    def __rfloordiv__(self, other: Any) -> Node:
        return as_node(other) // self

    def __rmod__(self, other: Any) -> Node:
        return as_node(other) % self

    def __bool__(self) -> bool:
        return decide.get()(self)

    def __float__(self) -> NoReturn:
        raise TraceError(
            "a traced value isn't a Python number yet; use xp.sqrt, xp.exp and the like "
            "in place of math's functions, float() and int()"
        )

    __index__ = __float__

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(
            "a traced value is one element, not an array; use xp.where, xp.clip and the like "
            "in place of NumPy's functions, and no sums or norms over the array"
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Node:
        aliases = {"absolute": "abs", "power": "pow"}
        op = aliases.get(ufunc.__name__, ufunc.__name__.replace("arc", "a"))
        if op == "square":
            op, args = "pow", (*args, 2)
        if method != "__call__" or kwargs or op not in OPERATIONS:
            self.__array__()
        return apply(op, *args)

    def __repr__(self) -> str:
        return f"<{self.op} {self.value}>" if self.value is not None else f"<{self.op}>"

    @property
    def kind(self) -> str:
        """Whether this is "real", "boolean" or "integer"."""
        if self.args:
            return OPERATIONS[self.op].kind
        return "integer" if self.op == "integer" else "real"

    @property
    def is_literal(self) -> bool:
        return not self.args and not isinstance(self.value, str)


_nodes: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()
_lock = threading.Lock()


def _shared(op: str, args: tuple[Node, ...], value: Any) -> Node:
    node = Node()
    node.op, node.args, node.value = op, args, value
    with _lock:
        return _nodes.setdefault((op, repr(value), *map(id, args)), node)


def leaf(value: str | int, role: str = "input") -> Node:
    """An input with this name, or an integer literal. The role keeps equal names apart."""
    return _shared(role, (), value)


def as_node(value: Any) -> Node:
    """The node itself, or a constant for a number."""
    if isinstance(value, Node):
        return value
    if not isinstance(value, numbers.Real):
        raise TraceError(f"only numbers and traced values can be computed with, got {value!r}")
    return _shared("constant", (), float(value))


def as_real(value: Any) -> Node:
    """A condition as 0 or 1, and any other node as it is."""
    node = as_node(value)
    return apply("where", node, 1, 0) if node.kind == "boolean" else node


def apply(op: str, *operands: Any) -> Node:
    """Record an operation. Conditions and numbers stand in for each other, as in NumPy."""
    if len(operands) != (wanted := OPERATIONS[op].arity):
        raise TraceError(f"xp.{op} takes {wanted} argument(s), got {len(operands)}")
    conditions = {"where": 1, "logical_and": 2, "logical_or": 2}.get(op, 0)
    tests = [as_node(a) for a in operands[:conditions]]
    args = [a if a.kind == "boolean" else a != 0 for a in tests]
    return _shared(op, (*args, *map(as_real, operands[conditions:])), None)


def walk(outputs: Iterable[Node], stop: Container[Node] = frozenset()) -> list[Node]:
    """Every node that the outputs need, operands first, without looking behind those in `stop`."""
    order: dict[Node, None] = {}
    pending = [(node, False) for node in reversed(list(outputs))]
    while pending:
        node, ready = pending.pop()
        if ready or node in stop:
            order[node] = None
        elif node not in order:
            pending.append((node, True))
            pending.extend((a, False) for a in reversed(node.args))
    return list(order)


def dependents(outputs: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The sources, and each node behind the outputs whose value depends on one of them."""
    found = set(sources)
    for node in walk(outputs):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def substitute(outputs: Iterable[Node], changes: Mapping[Node, Node]) -> list[Node]:
    """The outputs, rebuilt with each key of `changes` replaced by its value."""
    outputs = list(outputs)
    new = dict(changes)
    for node in walk(outputs, stop=changes):
        if node not in new:
            new[node] = apply(node.op, *(new[a] for a in node.args)) if node.args else node
    return [new[node] for node in outputs]
