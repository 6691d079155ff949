"""The cells that a reader may edit, and the values for which a sheet's formulas stay true."""

import dataclasses
import itertools
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from talweg.graph import Node, apply, as_node, evaluator, expression, leaf, substitute, walk
from talweg.rules.rule import Rule
from talweg.rules.schedules import K, Schedule, trace_rate
from talweg.rules.settings import FINITE, Range, is_number
from talweg.rules.trace import Trace, trace

_MEANINGS = {
    "lr": "learning rate",
    "beta1": "weight of past gradients",
    "beta2": "weight of the past in the longer memory",
    "rho": "weight of the past in the moving means",
    "eps": "keeps a divisor from 0",
    "momentum": "share of the last move that is kept",
    "dampening": "share of each gradient that is dropped",
    "lookahead": "how far ahead the gradient is taken",
    "weight_decay": "pull towards 0",
    "momentum_decay": "how fast the momentum grows",
    "lr_decay": "how fast the rate falls",
    "decay": "how fast the rate falls",
    "factor": "what the rate is multiplied by",
    "every": "steps between changes of rate",
    "steps": "steps over which the rate changes",
    "outer_steps": "steps of the warm-up",
    "end": "final rate",
    "low": "lowest rate",
    "high": "highest rate",
    "period": "steps in a cycle",
}


class Input(NamedTuple):
    """A labelled cell that holds a number."""

    node: Node
    label: str
    value: float
    meaning: str
    span: Range = FINITE
    tests: tuple[Node, ...] = ()  # what must hold too, such as the test that chose a rule's form

    @property
    def conditions(self) -> list[Node]:
        node, (low, high, ends) = self.node, self.span
        above = [node >= low if ends[0] == "[" else node > low] if low > -math.inf else []
        below = [node <= high if ends[1] == "]" else node < high] if high < math.inf else []
        return [*above, *below, *self.tests]

    @property
    def demand(self) -> str:
        """The conditions in words."""
        span = "" if self.span == FINITE else f" {self.span}".replace("finite and ", "")
        tests = " and ".join(expression(test, "text") for test in self.tests).replace("==", "=")
        further = f", with {tests.replace('!=', '≠')}, for these formulas" if tests else ""
        return f"Must be a number{span}{further}"[:250]


def live_rate(rule: Rule, rates: Sequence[float]) -> tuple[Node | None, list[Input]]:
    """The rate as a graph of `K`, with its inputs, or None if no graph gives these rates."""
    try:
        node, values = trace_rate(rule.lr)
        rate = evaluator([K, *values], [node])
        traced = [rate(float(k), *values.values())[0] for k in range(len(rates))]
    except Exception:  # A user's schedule may do anything with what isn't a number.
        return None, []
    if not all(math.isclose(a, b, rel_tol=1e-13) for a, b in zip(traced, rates, strict=True)):
        return None, []
    inputs = []
    for each, value in values.items():
        label = "lr" if each.value == "rate" else each.value  # On a sheet, "rate" is the column.
        span = Schedule.range_of(label.replace("outer_", ""))
        meaning = _MEANINGS.get(label, "setting of the schedule")
        tests = () if callable(rule.lr) else _tied(rule, "lr", each)
        inputs.append(Input(each, label, value, meaning, _holding(span, value), tests))
    return node, inputs


def settings(rule: Rule, used: Container[Node]) -> list[Input]:
    """The rule's numeric settings that the formulas use."""
    traced = trace(rule)
    values = dict(zip(traced.settings.values(), traced.values(rule), strict=True))
    fixed = {node: as_node(value) for node, value in values.items() if node not in used}
    tests = substitute(_needed_tests(rule, traced), fixed)
    return [
        Input(
            node,
            node.value,
            value,
            _MEANINGS.get(node.value, "setting of the rule"),
            _holding(rule.range_of(node.value), value),
            (*(t for t in tests if node in set(walk([t]))), *_tied(rule, node.value, node)),
        )
        for node, value in values.items()
        if node in used
    ]


def place(variable: str, start: float, low: float, high: float) -> dict[str, Input]:
    """The inputs "start", "low" and "high" of one variable; a missing bound has none."""
    given = {
        "start": (start, f"where {variable} starts"),
        "low": (low, f"lower bound of {variable}"),
        "high": (high, f"upper bound of {variable}"),
    }
    found = {
        key: Input(leaf(f"{key} {variable}", "place"), f"{key} {variable}", value, meaning)
        for key, (value, meaning) in given.items()
        if math.isfinite(value)
    }
    if len(found) == len(given):
        ordered = (found["low"].node <= found["high"].node,)
        found |= {side: found[side]._replace(tests=ordered) for side in ("low", "high")}
    return found


def _holding(span: Range, value: float) -> Range:
    """The range, unless it is that of another setting with the same name."""
    return span if span.low <= value <= span.high else FINITE


def _tied(rule: Rule, name: str, node: Node) -> tuple[Node, ...]:
    """Hold a setting still if `__post_init__` derives others from it: no cell would follow."""
    value = getattr(rule, name)
    if name not in rule.settings():
        return ()
    try:
        nudged = vars(_changed(rule, {name: value * 0.75 or 0.25}))
    except (TypeError, ValueError):
        return (node == value,) if len(vars(rule)) > len(rule.settings()) else ()
    others = (key for key, each in vars(rule).items() if key != name and is_number(each))
    return (node == value,) if any(nudged[key] != vars(rule)[key] for key in others) else ()


def _needed_tests(rule: Rule, traced: Trace) -> Iterator[Node]:
    """The tests that chose this form of the rule, less those that make no difference.

    `if self.momentum:` only saves work if the formulas with 0 for it are those of the other form.
    """
    harmless: list[str] = []
    for test, outcome in traced.branches.items():
        if outcome and test.op == "setting":
            sizes = range(len(harmless) + 1)
            groups = (group for n in sizes for group in itertools.combinations(harmless, n))
            if all(_serves_zeros(rule, traced, [*group, test.value]) for group in groups):
                harmless.append(test.value)
                continue
        condition = test if test.kind == "boolean" else test != 0
        yield condition if outcome else ~condition if test.kind == "boolean" else test == 0


def _serves_zeros(rule: Rule, traced: Trace, names: Sequence[str]) -> bool:
    try:
        other = trace(_changed(rule, dict.fromkeys(names, 0.0)))
    except (TypeError, ValueError):
        return False
    zeros = {traced.settings[name]: as_node(0) for name in names}

    def reduced(form: Trace) -> dict[str, Node]:
        steps = {f"next {slot.name}": slot.next for slot in form.slots}
        starts = {f"first {slot.name}": slot.start for slot in form.slots}
        nodes = {"x": form.x, **steps, **starts}
        nodes |= {} if form.point is None else {"point": form.point}
        return dict(zip(nodes, _simplified(substitute(nodes.values(), zeros)), strict=True))

    ours = reduced(traced)
    return all(ours.get(key) is node for key, node in reduced(other).items())


def _changed(rule: Rule, changes: Mapping[str, Any]) -> Rule:
    return dataclasses.replace(rule, **changes)


def _simplified(nodes: Sequence[Node]) -> list[Node]:
    """The nodes without their sums with 0, their products with 0 or 1, and choices of equals."""
    zero, one = as_node(0), as_node(1)
    new: dict[Node, Node] = {}
    for node in walk(nodes):
        args = [new[a] for a in node.args]
        neutral = {"add": zero, "subtract": zero, "multiply": one, "divide": one}.get(node.op)
        if node.op == "multiply" and zero in set(args):
            new[node] = zero
        elif neutral is not None and args[1] is neutral:
            new[node] = args[0]
        elif (node.op in ("add", "multiply") and args[0] is neutral) or (
            node.op == "where" and args[1] is args[2]
        ):
            new[node] = args[1]
        else:
            new[node] = apply(node.op, *args) if args else node
    return [new[node] for node in nodes]
