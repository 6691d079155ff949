"""One method's table: its columns as graphs of other cells, and the numbers that they give."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from talweg.graph import Node, as_node, evaluator, leaf, substitute, walk, xp
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula
from talweg.rules.rule import Rule
from talweg.rules.schedules import K
from talweg.rules.trace import LR, G, T, X, trace
from talweg.views.workbook import grammar, inputs
from talweg.views.workbook.inputs import Input


@dataclass(eq=False)
class Column:
    """A quantity with a cell in each step's row."""

    group: str
    title: str
    node: Node  # how the formulas of the same row refer to it
    formula: Node | None  # None for rates that are typed in
    start: Node | None = None  # its formula in the row before the first step


@dataclass(eq=False)
class Table:
    """The columns and the inputs of one rule on one function."""

    columns: list[Column] = field(default_factory=list)  # each after those that it needs
    inputs: list[Input] = field(default_factory=list)

    def add(self, group: str, title: str, formula: Node | None, start: Node | None = None) -> Node:
        node = leaf(str(len(self.columns)), "cell")
        self.columns.append(Column(group, title, node, formula, start))
        return node

    def group(self, name: str) -> list[int]:
        """Where the columns of one group are."""
        return [i for i, column in enumerate(self.columns) if column.group == name]

    def last_row(self) -> list[int]:
        """The columns that follow the last step: k, the point, its value, and that one's parts."""
        wanted = [*self.group(POINT), *self.group(VALUE)]
        used = set(walk(f for i in wanted if (f := self.columns[i].formula) is not None))
        return [0, *wanted, *(i for i in self.group(PARTS) if self.columns[i].node in used)]


STEP, POINT, VALUE, RATE = "Step", "Point", "Value", "Rate"
AHEAD, GRADIENT, STATE, WORKING = "Look-ahead", "Gradient", "State", "Working"
NEXT, PARTS = "Next point", "Parts of long formulas"


def above(cell: Node) -> Node:
    """The same column's cell in the row before."""
    return leaf(cell.value, "above")


def lay_out(
    formula: Formula,
    rule: Rule,
    rate: tuple[Node | None, list[Input]],
    places: Sequence[dict[str, Input]],
    *,
    cautious: bool = False,
) -> Table:
    """Spread the rule's trace over the variables, with a column for each value that it names.

    With `cautious`, a value that is only needed in a branch of an IF gets none.
    """
    traced, table, names = trace(rule), Table(), formula.variables
    # The loop closes on columns that come later, so what a step inherits is put in at the end.
    inherited: dict[Node, Node] = {}

    def before(name: str, variable: int) -> Node:
        return leaf(f"{name} {variable}", "inherited")

    def inside(x: Node, i: int) -> Node:
        x = xp.maximum(x, places[i]["low"].node) if "low" in places[i] else x
        return xp.minimum(x, places[i]["high"].node) if "high" in places[i] else x

    results = [*(slot.next for slot in traced.slots), traced.x]
    k = t = table.add(STEP, "k", before("k", 0) + 1, as_node(-1))
    inherited[before("k", 0)] = above(k)
    if T in set(walk([*results, X if traced.point is None else traced.point])):
        t = table.add(STEP, "t", k + 1)
    point = [table.add(POINT, name, before("x", i)) for i, name in enumerate(names)]
    (value,) = substitute([formula.value], dict(zip(formula.inputs, point, strict=True)))
    table.add(VALUE, "f", value)
    # For each variable, the cells that stand for the trace's nodes.
    cells = [{T: t, X: x} for x in point]
    for i, known in enumerate(cells):
        known |= {s.now: before(f"state {s.name}", 0 if s.scalar else i) for s in traced.slots}

    def add_rate() -> None:
        lr = table.add(RATE, "rate", None if rate[0] is None else substitute([rate[0]], {K: k})[0])
        for known in cells:
            known[LR] = lr

    def add_each(group: str, name: str, node: Node, start: Node | None = None) -> list[Node]:
        """One column for each variable, or one for all if the value is the same for all."""
        formulas = [substitute([node], known)[0] for known in cells]
        is_shared = start is None or any(slot.name == name for slot in traced.scalars)
        if len(cells) == 1 or (is_shared and len(set(formulas)) == 1):
            made = [table.add(group, name, formulas[0], start)] * len(cells)
        else:
            pairs = zip(names, formulas, strict=True)
            made = [table.add(group, f"{name} ({v})", f, start) for v, f in pairs]
        for known, cell in zip(cells, made, strict=True):
            known |= {node: cell} if node.args else {}
        return made

    if traced.point is not None:
        add_rate()
        ahead = [inside(substitute([traced.point], known)[0], i) for i, known in enumerate(cells)]
        point = [table.add(AHEAD, f"{v} ahead", x) for v, x in zip(names, ahead, strict=True)]
    slopes = substitute(formula.gradient, dict(zip(formula.inputs, point, strict=True)))
    for name, slope, known in zip(names, slopes, cells, strict=True):
        known[G] = table.add(GRADIENT, f"g ({name})" if len(names) > 1 else "g", slope)
    if traced.point is None:
        add_rate()

    shown = grammar.always_computed(results) if cautious else set(walk(results))
    for node in walk(results):
        slots = [slot for slot in traced.slots if slot.next is node]
        for slot in slots:
            for i, cell in enumerate(add_each(STATE, slot.name, node, slot.start)):
                inherited[before(f"state {slot.name}", i)] = above(cell)
        is_named = node in traced.names and node.kind == "real"
        if is_named and node in shown and not slots and node is not traced.x:
            add_each(WORKING, traced.names[node], node)
    for i, (name, known) in enumerate(zip(names, cells, strict=True)):
        after = inside(substitute([traced.x], known)[0], i)
        cell = table.add(NEXT, f"next {name}", after, inside(places[i]["start"].node, i))
        inherited[before("x", i)] = above(cell)

    computed = [column for column in table.columns if column.formula is not None]
    formulas = substitute((as_node(column.formula) for column in computed), inherited)
    formulas = grammar.without_traps(formulas)
    for column, final in zip(computed, formulas, strict=True):
        column.formula = final
    for count, part in enumerate(grammar.parts(formulas, cautious=cautious), 1):
        table.columns.append(Column(PARTS, f"part {count}", part, part))

    used = set(walk([*formulas, *(slot.start for slot in traced.slots)]))
    located = [p[key] for key in ("start", "low", "high") for p in places if key in p]
    table.inputs = [*located[: len(names)], *rate[1], *inputs.settings(rule, used)]
    table.inputs += located[len(names) :]
    return table


def compute(table: Table, rates: Sequence[float]) -> Array:
    """The number in every cell: a row before the first step, one a step, and one after the last."""
    given = [each.node for each in table.inputs]
    numbers = [each.value for each in table.inputs]
    whole: dict[Node, Node] = {}
    for column in table.columns:
        whole[column.node] = (
            LR if column.formula is None else substitute([column.formula], whole)[0]
        )
    carried = [i for i, column in enumerate(table.columns) if column.start is not None]
    previous = [above(table.columns[i].node) for i in carried]
    step = evaluator([LR, *given, *previous], list(whole.values()))
    starts = [as_node(0) if column.start is None else column.start for column in table.columns]
    values = np.empty((len(rates) + 2, len(table.columns)))
    values[0] = row = evaluator(given, starts)(*numbers)
    for t, rate in enumerate([*rates, 0.0], 1):
        # A sheet has no infinity to come back from: an error stays one.
        kept = (row[i] if math.isfinite(row[i]) else math.nan for i in carried)
        values[t] = row = step(rate, *numbers, *kept)
    return values


def has_needless_errors(table: Table, values: Array) -> bool:
    """Whether some cell is undefined in a step that goes well."""
    finite = np.isfinite(values[1:-1])
    well = finite[:, [*table.group(VALUE), *table.group(NEXT)]].all(axis=1)
    return not finite[well].all()


def fading_powers(table: Table, steps: int) -> dict[Node, bool]:
    """The powers such as β₁ᵗ that may underflow, and whether their base is sure to be at most 1."""
    positive = {each.node: each for each in table.inputs if each.span.low >= 0}
    counts = {table.columns[i].node for i in table.group(STEP)}

    def is_positive(node: Node) -> bool:
        if node.is_literal:
            return bool(node.value >= 0)
        keeps_sign = node.op in ("add", "multiply", "divide", "floor")
        return keeps_sign or node in positive or node in counts

    found = {}
    for node in walk(c.formula for c in table.columns if c.formula is not None):
        if node.op != "pow" or node.args[0].args or not all(map(is_positive, walk(node.args))):
            continue
        base = node.args[0]
        if base in counts or counts.isdisjoint(walk([node])):
            continue
        value = base.value if base.is_literal else positive[base].value
        highest = value if base.is_literal else positive[base].span.high
        # A short table keeps the plain formula, which holds there for any base from 0.01 up.
        is_at_risk = steps > 150 or 0 < value < 0.01
        if is_at_risk and not (base.is_literal and value >= 1):
            found[node] = highest <= 1
    return found
