"""A method's sheet: its inputs, its equations, and a row of live formulas for each step."""

import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from xlsxwriter.utility import xl_col_to_name

from talweg.graph import Node, expression
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula
from talweg.rules.equations import equations
from talweg.rules.methods import setting_text
from talweg.rules.rule import Rule
from talweg.rules.settings import is_number
from talweg.rules.trace import trace
from talweg.views.workbook import grammar, inputs
from talweg.views.workbook.page import CHART_ROWS, COLUMN_PIXELS, Page, stored
from talweg.views.workbook.table import (
    NEXT,
    POINT,
    RATE,
    STEP,
    VALUE,
    Table,
    above,
    compute,
    fading_powers,
    has_needless_errors,
    lay_out,
)

TOP = 4  # the row at which the inputs and the charts begin
PANEL = 5  # columns that the inputs and the equations take

_LONGEST_TEXT = 255  # Excel's limit on a validation's formula, and on text inside any formula


@dataclass(frozen=True, eq=False)
class Method:
    """One run as a table with its numbers, and the row of its sheet that has the first step."""

    label: str
    rule: Rule
    table: Table
    values: Array
    lines: list[tuple[str, str]]  # the equations, each after its words
    first: int

    @classmethod
    def of(
        cls, label: str, formula: Formula, rule: Rule, box: Array, rates: Sequence[float]
    ) -> "Method":
        """`box` has a row for each variable: its start, its lower bound and its upper bound."""
        places = [
            inputs.place(v, *row) for v, row in zip(formula.variables, box.tolist(), strict=True)
        ]
        rate = inputs.live_rate(rule, rates)
        table = lay_out(formula, rule, rate, places)
        if has_needless_errors(table, values := compute(table, rates)):
            table = lay_out(formula, rule, rate, places, cautious=True)
            values = compute(table, rates)
        said = _equations(rule, rate[0], bounded=bool(np.isfinite(box[:, 1:]).any()))
        lines = [
            (words if count == 0 else "", piece)
            for words, line in said
            for count, piece in enumerate(textwrap.wrap(line, 50, subsequent_indent=" " * 8))
        ]
        panel = max(len(table.inputs) + len(lines) + 3, CHART_ROWS)
        return cls(label, rule, table, values, lines, TOP + panel + 4)

    @property
    def steps(self) -> int:
        return len(self.values) - 2

    @property
    def rate(self) -> int:
        """The column of the learning rate."""
        return self.table.group(RATE)[0]


def write_method(page: Page, method: Method, formula: Formula) -> None:
    table = method.table
    page.sheet.set_column_pixels(0, 0, 2 * COLUMN_PIXELS)
    page.sheet.set_column_pixels(1, max(len(table.columns), 24) - 1, COLUMN_PIXELS)
    page.text(1, 0, _summary(method.rule), "note")
    page.text(2, 0, task(formula, method.rule.maximize), "equation")

    wishes = ("learning_rate" if each.label == "lr" else each.label for each in table.inputs)
    names = dict(zip((each.node for each in table.inputs), grammar.cell_names(wishes), strict=True))
    _write_label(page, method, names)
    _write_inputs(page, table, names)
    top = TOP + len(table.inputs) + 2
    page.text(top, 0, "One step (′ marks a value after it)", "section", PANEL)
    for row, (words, line) in enumerate(method.lines, top + 1):
        page.text(row, 0, words, "note")
        page.text(row, 1, line, "equation")
    _write_heads(page, method)
    _write_steps(page, method, names)


def task(formula: Formula, maximize: bool) -> str:
    text = textwrap.shorten(formula.text, 180, placeholder=" …")
    listed = formula.variables if len(formula.variables) < 7 else [formula.variables[0], "…"]
    heading = "" if "=" in text.lstrip("=") else f"f({', '.join(listed)}) = "
    return f"{'Maximise' if maximize else 'Minimise'}  {heading}{text.lstrip('=')}"


def _summary(rule: Rule) -> str:
    """The first sentence of the rule's docstring, and the switches that are not as usual."""
    kind = type(rule)
    # A dataclass without a docstring is given its signature as one.
    about = inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0]
    about = "" if about.startswith(f"{kind.__name__}(") else " ".join(about.split())
    switches = [
        f"{name}={value!r}"
        for name, value in rule.settings().items()
        if name not in ("lr", "maximize")
        and not is_number(value)
        and repr(value) != repr(kind.__dataclass_fields__[name].default)
    ]
    return f"{about} With {', '.join(switches)}.".strip() if switches else about


def _equations(rule: Rule, rate: Node | None, *, bounded: bool) -> Iterator[tuple[str, str]]:
    def typeset(line: str) -> str:
        for plain, sign in {"*": "·", "-": "−", "'": "′", "sqrt(": "√(", "grad f": "∇f"}.items():
            line = line.replace(plain, sign)
        return re.sub(r"(?<=\de)−", "-", line)

    lines = equations(rule)
    uses_t = re.search(r"\bt\b", " ".join(lines))
    yield "Count the steps taken", f"k = 0, 1, 2, …{', and t = k + 1' if uses_t else ''}"
    if rate is None:
        yield "Take this step's rate", "lr = the number typed in its row"
    elif callable(rule.lr):
        line = re.sub(r"\brate\b", "lr", expression(rate, "text"))
        yield "Find this step's rate", typeset(f"rate = {line}")
    if trace(rule).point is None:
        yield "Take the gradient", "g = ∇f(x)"
    for line in lines:
        name = line.partition(" ")[0]
        words = f"Update {name[:-1]}" if name.endswith("'") else f"Work out {name}"
        words = {"g": "Take the gradient ahead", "x'": "Move to the next point"}.get(name, words)
        if callable(rule.lr) and rate is not None:
            line = re.sub(r"\blr\b", "rate", line)  # Here lr is the schedule's own setting.
        yield words, typeset(line)
    if bounded:
        yield "Stay inside the bounds", "x′ = min(max(x′, low), high)"


def _write_label(page: Page, method: Method, names: dict[Node, str]) -> None:
    """The title, in which a setting such as lr=0.1 follows its cell."""
    label = method.label
    text = plain = '"{}"'.format(label.replace('"', '""'))
    for each in method.table.inputs:
        setting = rf"\b({re.escape(each.label)}=){re.escape(setting_text(each.value))}(?=[,) \"])"
        text = re.sub(setting, rf'\1"&{names[each.node]}&"', text, count=1)
    if text == plain or len(label) > _LONGEST_TEXT or not label.isprintable():
        page.text(0, 0, label, "title")
    else:
        page.formula(0, 0, text.removesuffix('&""'), label, "title")
        page.has_live_title = True


def _write_inputs(page: Page, table: Table, names: dict[Node, str]) -> None:
    page.text(TOP, 0, "Inputs (edit the yellow cells)", "section", PANEL)
    for row, each in enumerate(table.inputs, TOP + 1):
        name = names[each.node]
        page.text(row, 0, each.label)
        page.number(row, 1, each.value, "input")
        page.book.define_name(f"'{page.name}'!{name}", f"={page.address(row, 1)}")
        tests = [f"ISNUMBER({name})", *(expression(c, "cell", names) for c in each.conditions)]
        valid = f"AND({','.join(tests)})" if each.conditions else tests[0]
        if len(valid) < _LONGEST_TEXT:
            rule = {"validate": "custom", "value": f"={valid}", "ignore_blank": False}
            page.sheet.data_validation(row, 1, row, 1, rule | {"error_message": f"{each.demand}."})
        # Pasting gets past a validation, so the note beside the cell watches too.
        meaning, demand = (s[:250].replace('"', '""') for s in (each.meaning, each.demand))
        page.formula(row, 2, f'IF({valid},"{meaning}","{demand}")', each.meaning, "aside")
    page.when((TOP + 1, 2, TOP + len(table.inputs), 2), 'LEFT(#,5)="Must "', "warning")


def _write_heads(page: Page, method: Method) -> None:
    row, column = method.first - 3, 0
    for group, members in itertools.groupby(each.group for each in method.table.columns):
        span = len(list(members))
        page.text(row, column, group, "group")
        for further in range(column + 1, column + span):
            page.sheet.write_blank(row, further, None, page.looks["band"])
        column += span
    for column, each in enumerate(method.table.columns):
        page.text(row + 1, column, each.title, "head")
    page.sheet.repeat_rows(row, row + 1)


def _write_steps(page: Page, method: Method, inputs: dict[Node, str]) -> None:
    table, first, steps = method.table, method.first, method.steps
    # Each column's formula is spelled once, with {0} for its row and {1} for the row above.
    names = dict(inputs)
    for place, column in enumerate(table.columns):
        names[column.node] = xl_col_to_name(place) + "{0}"
        if column.start is not None:
            names[above(column.node)] = xl_col_to_name(place) + "{1}"
    fading, last_row = fading_powers(table, steps), set(table.last_row())
    write = page.sheet.write_formula
    for place, column in enumerate(table.columns):
        start, *values = method.values[:, place].tolist()
        look = "key number" if column.group in (POINT, VALUE, NEXT) else "number"
        look = "count" if column.group == STEP else look
        if column.start is not None and column.start.is_literal:
            page.number(first - 1, place, start, look)
        elif column.start is not None:
            page.formula(first - 1, place, grammar.spell(column.start, names, {}), start, look)
        if column.formula is None:
            for row, rate in enumerate(values[:steps], first):
                page.number(row, place, rate, "input")
            continue
        pattern, cell_format = f"={grammar.spell(column.formula, names, fading)}", page.looks[look]
        for row, value in enumerate(values[: steps + (place in last_row)], first):
            write(row, place, pattern.format(row + 1, row), cell_format, stored(value))
    # The count has no step before its first to go on from.
    page.text(first - 1, 0, "before the first step", "right note")
    page.number(first, 0, 0, "count")
    page.numbers(first - 1, 1, first + steps, len(table.columns) - 1)
