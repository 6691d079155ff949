"""Save a race as the kind of file that a suffix names. A failure leaves the old file whole."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from talweg.descent.files import PathLike, check_writable, replacing
from talweg.objectives.formula import as_formula, is_formula
from talweg.rules.rule import Rule
from talweg.views.race import Race, read_methods
from talweg.views.scene import check_kind, check_state
from talweg.views.tables import step_columns, step_rows

PICTURES = (".png", ".svg", ".pdf")
SUFFIXES = (*PICTURES, ".gif", ".xlsx", ".csv")


def check_file(path: PathLike, suffixes: Sequence[str] = SUFFIXES) -> str:
    """Refuse a file of another type, or one that can't be written. Return its suffix."""
    if (suffix := Path(path).suffix.lower()) not in suffixes:
        choices = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
        raise ValueError(f"can't write {path}: its name must end in {choices}")
    check_writable(path)
    return suffix


def check_target(
    path: PathLike, fun: Any, methods: Any, steps: int, kind: str | None = None
) -> None:
    """Refuse now, before any method has run, what `save` would refuse afterwards."""
    fun, rules = as_formula(fun) if is_formula(fun) else fun, read_methods(methods)
    if _check_file_and_kind(path, fun, rules, kind) == ".xlsx":
        from talweg.views.workbook import check_workbook

        check_workbook(fun, rules, steps)


def _check_file_and_kind(path: PathLike, fun: Any, rules: list[Rule], kind: str | None) -> str:
    suffix = check_file(path)
    if kind is not None and suffix in (".xlsx", ".csv"):
        raise ValueError(f"{path} holds numbers, not a {kind} figure; save that as .png or .gif")
    if kind is not None:
        check_kind(kind, getattr(fun, "variables", None))
    if kind == "state":
        check_state(rules)
    return suffix


def save(race: Race, path: PathLike, kind: str | None = None) -> None:
    """Write a figure (png, svg, pdf), an animation (gif), a workbook (xlsx) or every step (csv).

    `kind` names a figure of `tw.plot`, in place of the overview.
    """
    suffix = _check_file_and_kind(path, race.objective, [run.rule for run in race.runs], kind)
    with replacing(path) as draft:
        if suffix == ".csv":
            _write_csv(race, draft)
        elif suffix == ".xlsx":
            from talweg.views.workbook import write_workbook

            write_workbook(race, draft)
        elif suffix == ".gif":
            from talweg.views.animation import write_gif

            write_gif(race, draft, kind)
        else:
            from talweg.views.plot.layout import figure

            figure(race, kind).savefig(draft, format=suffix[1:], dpi=150)


def _write_csv(race: Race, path: Path) -> None:
    """A row for each step. Several methods follow one another, told apart by a first column."""
    tables = [step_columns(run, race.variables) for run in race.runs]
    names = list({name: None for columns in tables for name in columns})
    several = len(tables) > 1
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["method"] * several + ["step", *map(inert, names)])
        for run, columns in zip(race.runs, tables, strict=True):
            label = [inert(run.label)] * several
            writer.writerows(label + row for row in step_rows(list(map(columns.get, names))))


def inert(text: str) -> str:
    """Text that a spreadsheet won't take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
