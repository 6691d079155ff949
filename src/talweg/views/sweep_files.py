"""Save a sweep as a figure or a CSV file. A failure leaves the old file whole."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from talweg.descent.files import PathLike, replacing
from talweg.rules.rule import Rule
from talweg.rules.settings import is_number
from talweg.views.export import PICTURES, check_file, inert
from talweg.views.sweep import Sweep

MOST_PANELS = 12


def check_figure(kind: str, rules: Sequence[Rule], variables: int) -> None:
    """Refuse a figure that doesn't exist, or that can't show such a sweep."""
    if kind not in ("basins", "sensitivity"):
        raise ValueError(f"a sweep has no figure {kind!r}; choose basins or sensitivity")
    if kind == "basins" and variables > 2:
        raise ValueError(
            f"basins need one or two variables, got {variables}; put numbers in place of some"
        )
    if kind == "sensitivity" and not _varies_rate(rules):
        raise ValueError(
            "sensitivity needs a method at two or more rates above 0; sweep a grid of lr"
        )


def check_target(
    path: PathLike, kind: str | None, rules: Sequence[Rule], variables: int
) -> str | None:
    """Refuse now what `save` would refuse afterwards. Return the kind of figure, if it is one."""
    if check_file(path, (*PICTURES, ".csv")) == ".csv":
        if kind is not None:
            raise ValueError(f"{path} holds numbers, not a {kind} figure; save that as .png")
        return None
    kind = kind or ("sensitivity" if _varies_rate(rules) else "basins")
    check_figure(kind, rules, variables)
    if kind == "basins" and len(rules) > MOST_PANELS:
        raise ValueError(f"a figure can show the basins of {MOST_PANELS} methods, got {len(rules)}")
    return kind


def _varies_rate(rules: Sequence[Rule]) -> bool:
    rates = {(type(rule), rule.lr) for rule in rules if is_number(rule.lr) and rule.lr}
    return any(count > 1 for count in Counter(kind for kind, _ in rates).values())


def save(sweep: Sweep, path: PathLike, kind: str | None) -> None:
    kind = check_target(path, kind, sweep.rules, len(sweep.variables))
    with replacing(path) as draft:
        if kind is None:
            _write_csv(sweep, draft)
        else:
            from talweg.views.plot.sweeps import figure

            figure(sweep, kind).savefig(draft, format=draft.suffix[1:].lower(), dpi=150)


def _write_csv(sweep: Sweep, path: Path) -> None:
    names, starts = sweep.variables, sweep.starts.reshape(len(sweep.starts), -1).tolist()
    header = ["method", *(f"start {n}" for n in names), *(f"end {n}" for n in names)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*header, "f", "steps", "status", "minimum"])
        for place, label in enumerate(map(inert, sweep.labels)):
            columns = (sweep.ends.x, sweep.fun, sweep.nit, sweep.status, sweep.basin)
            rows = zip(starts, *(each[place].tolist() for each in columns), strict=True)
            writer.writerows([label, *start, *x, *rest] for start, x, *rest in rows)
