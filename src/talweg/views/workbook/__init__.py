"""A race as a workbook, in which every computed cell is a live formula derived from the rule."""

from collections.abc import Sequence
from os import PathLike
from typing import IO, Any

import numpy as np
import xlsxwriter

from talweg.objectives.formula import Formula
from talweg.rules.rule import Rule
from talweg.views.race import Race, Run
from talweg.views.workbook.comparison import Comparison
from talweg.views.workbook.grammar import sheet_names
from talweg.views.workbook.inputs import place
from talweg.views.workbook.method import Method, write_method
from talweg.views.workbook.page import Page, formats
from talweg.views.workbook.table import lay_out

__all__ = ["check_workbook", "write_workbook"]

MOST_STEPS = 1_000_000  # A sheet has 1,048,576 rows, and the inputs take some.
MOST_COLUMNS = 16_384
MOST_METHODS = 255  # lines in a chart
MOST_CELLS = 3_000_000  # Writing takes about 500 bytes of memory for each.


def check_workbook(formula: Any, rules: Sequence[Rule], steps: int) -> None:
    """Refuse what a workbook can't hold, or can't keep live, without running anything."""
    if not isinstance(formula, Formula):
        raise TypeError(
            "a workbook's cells can't call a Python function; "
            "give a formula such as '(x - 2)^2', or save the numbers as .csv"
        )
    if any(isinstance(rule.lr, str) for rule in rules):
        raise ValueError(
            "a workbook's cells can't follow an automatic rate; "
            "give lr a number or a schedule, or save the numbers as .csv"
        )
    _check_count("steps", steps, MOST_STEPS)
    _check_count("methods", len(rules), MOST_METHODS)
    places = [place(name, 0.0, -1.0, 1.0) for name in formula.variables]
    cells_a_step = 1
    for rule in rules:
        width = len(lay_out(formula, rule, (None, []), places).columns)
        if width > MOST_COLUMNS:
            raise ValueError(
                f"a sheet has {MOST_COLUMNS:,} columns, and {type(rule).__name__} needs {width:,} "
                "for this formula; use fewer variables, or save the numbers as .csv"
            )
        cells_a_step += width + 3
    if cells_a_step * steps > MOST_CELLS:
        raise ValueError(
            f"a workbook can have {MOST_CELLS:,} cells, which here is "
            f"{MOST_CELLS // cells_a_step:,} steps, got {steps:,}; "
            "take fewer steps or methods, or save the numbers as .csv"
        )


def write_workbook(race: Race, path: str | PathLike[str] | IO[bytes]) -> None:
    """Write a sheet that compares the runs, then one for each. `race.save` does this safely."""
    steps = max(race.steps, 1)
    check_workbook(race.formula, [run.rule for run in race.runs], steps)
    assert race.formula is not None
    methods = [_method(race.formula, run, steps) for run in race.runs]
    book = xlsxwriter.Workbook(path, {"in_memory": True})
    looks = formats(book)
    names = sheet_names(["Comparison", *(run.label for run in race.runs)])
    first, *pages = (Page(book, looks, name) for name in names)
    for page, method in zip(pages, methods, strict=True):
        write_method(page, method, race.formula)
    Comparison(first, race.formula, methods, pages).write()
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError that it wraps


def _method(formula: Formula, run: Run, steps: int) -> Method:
    low, high = run.result.bounds or (-np.inf, np.inf)
    box = np.column_stack(np.broadcast_arrays(run.path[0], low, high))
    # A user's schedule may not give the same rates twice, so those of the run come first.
    rates = run.result.history.lr.tolist()
    rates += [run.rule.rate(t) for t in range(len(rates) + 1, steps + 1)]
    return Method.of(run.label, formula, run.rule, box, rates)


def _check_count(what: str, count: int, most: int) -> None:
    if count > most:
        raise ValueError(
            f"a workbook can hold {most:,} {what}, got {count:,}; "
            "take fewer, or save the numbers as .csv"
        )
