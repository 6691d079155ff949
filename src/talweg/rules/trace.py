"""Turn a rule into a graph, by calling its `update` with nodes in place of numbers."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import FrameType
from typing import Any, NamedTuple

from talweg.graph import Node, TraceError, dependents, evaluator, leaf, walk, xp
from talweg.graph.node import as_real, decide, refuse_branch
from talweg.rules.rule import Rule, State
from talweg.rules.settings import is_number

T, X, G, LR = leaf("t"), leaf("x"), leaf("g"), leaf("lr")


class Slot(NamedTuple):
    """One entry of a rule's state."""

    name: str
    now: Node  # the input that holds it before a step
    next: Node
    start: Node  # depends on settings alone
    scalar: bool


@dataclass(frozen=True, eq=False)
class Trace:
    """One step of a rule, with its weight decay and `maximize`, as a graph.

    Its inputs are T, X, G, LR, the settings and each slot's `now`. It serves every rule of the same
    class and switches whose settings take the same branches.
    """

    name: str
    settings: dict[str, Node]  # the numeric ones, apart from lr
    x: Node  # the next x
    slots: tuple[Slot, ...]
    point: Node | None  # where the gradient is wanted, if not at x
    names: dict[Node, str]  # the rule's own names for its intermediate values
    branches: dict[Node, bool]  # the tests on settings that the rule made, and their outcomes

    @property
    def arrays(self) -> tuple[Slot, ...]:
        """The state that has a value for each element."""
        return tuple(slot for slot in self.slots if not slot.scalar)

    @property
    def scalars(self) -> tuple[Slot, ...]:
        return tuple(slot for slot in self.slots if slot.scalar)

    def values(self, rule: Rule) -> list[float]:
        """This rule's numbers for `settings`."""
        return list(_sorted_out(rule)[0].values())

    def starts(self, values: Sequence[float]) -> dict[str, float]:
        """The starting value of each slot."""
        return dict(zip((slot.name for slot in self.slots), self._starts(*values), strict=True))

    def serves(self, values: Sequence[float]) -> bool:
        """Whether a rule with these numbers would take the same branches."""
        return list(map(bool, self._tests(*values))) == list(self.branches.values())

    @cached_property
    def _starts(self) -> Callable[..., tuple[float, ...]]:
        return evaluator(list(self.settings.values()), [slot.start for slot in self.slots])

    @cached_property
    def _tests(self) -> Callable[..., tuple[float, ...]]:
        return evaluator(list(self.settings.values()), list(self.branches))


# The switches are kept with their traces, so that no later object can take the id of one.
_traces: dict[tuple[Any, ...], tuple[dict[str, Any], list[Trace]]] = {}


def trace(rule: Rule) -> Trace:
    """The graph of this rule's step. Rules that differ only in their numbers share one."""
    numbers, switches = _sorted_out(rule)
    key = (type(rule), *numbers, *switches, *map(_identity, switches.values()))
    _, known = _traces.setdefault(key, (switches, []))
    for each in known:
        if each.serves(list(numbers.values())):
            return each
    try:
        known.append(traced := _record(rule, numbers, switches))
    except (TypeError, AttributeError) as error:
        hint = "" if isinstance(error, TraceError) else "; a rule sees one element at a time"
        raise TraceError(f"{type(rule).__name__} can't be traced: {error}{hint}") from error
    return traced


def _sorted_out(rule: Rule) -> tuple[dict[str, float], dict[str, Any]]:
    """A rule's numbers, which become inputs, and its switches, which select a trace.

    Values derived in a __post_init__ count too. A pair such as `betas` is two numbers, and its
    switch is their names.
    """
    numbers, switches = {}, {}
    whole = [field.name for field in rule.fields() if field.type in (int, "int")]
    for name, value in {**rule.settings(), **vars(rule)}.items():
        if name == "lr":
            continue
        if is_number(value) and name not in whole:
            numbers[name] = float(value)
        elif isinstance(value, tuple | list) and value and all(type(v) is float for v in value):
            switches[name] = _Names(f"{name}_{place + 1}" for place in range(len(value)))
            numbers |= zip(switches[name], value, strict=True)
        else:
            switches[name] = value
    return numbers, switches


class _Names(tuple[str, ...]):
    pass


def _identity(switch: Any) -> Any:
    try:
        hash(switch)
    except TypeError:
        return id(switch), repr(switch)
    return switch


def _record(rule: Rule, numbers: dict[str, float], switches: dict[str, Any]) -> Trace:
    settings = {name: leaf(name, "setting") for name in numbers}
    branches: dict[Node, bool] = {}
    frames: dict[FrameType, None] = {}

    def branch(test: Node) -> bool:
        if not _needs_only(test, settings):
            refuse_branch(test)
        (outcome,) = evaluator(list(settings.values()), [test])(*numbers.values())
        return branches.setdefault(test, bool(outcome))

    inputs = {**switches, **settings, "lr": LR}
    for name, value in switches.items():
        if isinstance(value, _Names):
            inputs[name] = tuple(settings[each] for each in value)

    class StandIn(type(rule)):  # type: ignore[misc]
        """The rule with nodes for numbers. It notes who asks, to learn their names for things."""

        def __getattribute__(self, name: str) -> Any:
            frames[asker := sys._getframe(1)] = None
            if name in ("weight_decay", "maximize") and asker.f_globals is not globals():
                raise TraceError(f"{name} is applied for you, so leave it out, or rename your own")
            return inputs[name] if name in inputs else super().__getattribute__(name)

        def __setattr__(self, name: str, value: Any) -> None:
            raise TraceError(
                f"self.{name} can't be set in a step; list it in `state` and return it"
            )

    stand_in = object.__new__(StandIn)
    token = decide.set(branch)
    try:
        traced = _step(type(rule).__name__, stand_in, settings)
    finally:
        decide.reset(token)
    # The rule may have reused an input's name, as in x = x - step.
    reused = {"t", "x", "g", "lr", *settings}
    names = {
        value: name
        for frame in list(frames)
        if frame.f_locals.get("self") is stand_in
        for name, value in frame.f_locals.items()
        if isinstance(value, Node) and value.args
    }
    names = {node: name for node, name in names.items() if name not in reused}
    names |= {slot.next: slot.name for slot in traced.slots if slot.next.args}
    return replace(traced, names=names, branches=branches)


def _step(name: str, rule: Rule, settings: dict[str, Node]) -> Trace:
    """Wrap the rule's update in the parts that all rules share, in torch's order."""
    if not hasattr(rule, "update"):
        raise TraceError("it needs a method update(self, xp, t, x, g, *state)")
    listed = [rule.state] if isinstance(rule.state, str | State) else rule.state
    entries = [State(entry) if isinstance(entry, str) else State(*entry) for entry in listed]
    state = {entry.name: leaf(entry.name, "state") for entry in entries}
    if len(state) < len(entries) or not all(map(str.isidentifier, state)):
        raise TraceError(f"state needs distinct names such as 'm' and 'v', got {tuple(listed)}")

    x, g = X, -G if rule.maximize else G
    if rule.weight_decay and rule.decoupled:
        x = (1 - LR * rule.weight_decay) * x
    elif rule.weight_decay:
        g = g + rule.weight_decay * x
    returned = _call(rule.update, (T, x, g), state)
    results = returned if isinstance(returned, tuple | list) else [returned]
    results = [as_real(result) for result in results if result is not None]
    if len(results) != 1 + len(state):
        wanted = ", ".join(["x", *state])
        raise TraceError(f"update must return {wanted}, but returned {len(results)} value(s)")

    slots = tuple(
        Slot(entry.name, state[entry.name], after, as_real(entry.start), entry.scalar)
        for entry, after in zip(entries, results[1:], strict=True)
    )
    varying = dependents(results, [X, G, *(slot.now for slot in slots if not slot.scalar)])
    for slot in slots:
        if slot.scalar and slot.next in varying:
            raise TraceError(f"{slot.name} depends on single elements, so drop its scalar=True")
        if not _needs_only(slot.start, settings):
            raise TraceError(f"the start of {slot.name} can depend on settings other than lr only")
    point = as_real(_call(rule.point, (T, X), state)) if hasattr(rule, "point") else None
    return Trace(name, settings, results[0], slots, point, {}, {})


def _call(method: Callable[..., Any], leading: Sequence[Node], state: Mapping[str, Node]) -> Any:
    """Pass the state by name where the method has those names, so that any entry can be off."""
    signature = inspect.signature(method)
    by_name = set(state) <= set(signature.parameters)
    args, keywords = (leading, state) if by_name else ((*leading, *state.values()), {})
    try:
        signature.bind(xp, *args, **keywords)
        # The results are read in the order of the state, so another order would swap them.
        if by_name and [name for name in signature.parameters if name in state] != list(state):
            raise TypeError
    except TypeError:
        wanted = ", ".join(["self", "xp", "t", "x", "g"][: 2 + len(leading)] + list(state))
        raise TraceError(f"to match its state, {method.__name__} must take ({wanted})") from None
    return method(xp, *args, **keywords)


def _needs_only(node: Node, settings: Mapping[str, Node]) -> bool:
    allowed = set(settings.values())
    return all(each.args or each.is_literal or each in allowed for each in walk([node]))
