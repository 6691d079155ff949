"""The comparison of a race's methods, and a run's numbers step by step."""

import html
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from talweg.objectives.callables import Array
from talweg.rules.methods import setting_text

if TYPE_CHECKING:
    from talweg.views.race import Race, Run


@dataclass(frozen=True, repr=False)
class Table:
    """Numbers and text, with None for an empty cell. It shows itself as text, or in a notebook."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def __repr__(self) -> str:
        return self.blocks(math.inf)[0]

    def blocks(self, width: float) -> list[str]:
        """The table as text, cut between columns to fit. Each block repeats the first column."""
        texts = zip(self.header, *(map(cell, row) for row in self.rows), strict=True)
        first, *rest = map(_aligned, texts, self._sides())
        blocks = [[first]]
        for column in rest:
            taken = sum(len(each[0]) + 2 for each in blocks[-1])
            if taken + len(column[0]) > width and len(blocks[-1]) > 1:
                blocks.append([first])
            blocks[-1].append(column)
        return ["\n".join("  ".join(row).rstrip() for row in zip(*b, strict=True)) for b in blocks]

    def _repr_html_(self) -> str:
        sides = ["left" if side == "<" else "right" for side in self._sides()]

        def row(tag: str, values: Sequence[Any]) -> str:
            cells = (
                f'<{tag} style="text-align: {side}">{html.escape(cell(value))}</{tag}>'
                for side, value in zip(sides, values, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(row("td", values) for values in self.rows)
        # These classes keep a notebook from typesetting what lies between dollar signs.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table>"
        )

    def _sides(self) -> list[str]:
        columns = zip(self.header, *self.rows, strict=True)
        return ["<" if any(isinstance(v, str) for v in each[1:]) else ">" for each in columns]


def _aligned(texts: Sequence[str], side: str) -> list[str]:
    width = max(map(len, texts))
    return [f"{text:{side}{width}}" for text in texts]


def cell(value: Any) -> str:
    """A value as a table shows it."""
    if isinstance(value, float):
        return f"{value + 0.0:.5g}"
    return "" if value is None else str(value)


class Verdict(NamedTuple):
    """How a run did, measured against the minimum that it was heading for."""

    arrival: int | None  # the step from which it stays within the tolerance
    overshoot: float | None  # how far it went past, as a share of its first distance
    status: str


def verdicts(race: "Race") -> list[Verdict]:
    return [_verdict(race, run, goal) for run, goal in zip(race.runs, race.goals, strict=True)]


def _verdict(race: "Race", run: "Run", goal: Array | None) -> Verdict:
    if run.failure:
        return Verdict(None, None, run.failure)
    path = run.path
    resting = len(path) > 1 and (path[-1] == path[-2]).all()
    if goal is None and run.result.success:
        return Verdict(None, None, "arrived")
    if goal is None:
        return Verdict(None, None, "stuck" if resting else "out of steps")
    offsets = path - goal
    distance = np.linalg.norm(offsets, axis=1)
    past = max(0.0, (offsets @ -offsets[0]).max() / distance[0] ** 2) if distance[0] else 0.0
    # The goal is itself found by a search, so a start on the minimum is a hair away from it.
    within = max(race.tol * distance[0], 1e-9 * np.abs(goal).max())
    outside = np.flatnonzero(distance > within)
    arrival = int(outside[-1]) + 1 if len(outside) else 0
    # A run that swings to and fro through the minimum may chance to end on it.
    if arrival == len(path) or (arrival == len(path) - 1 and len(outside) < arrival):
        return Verdict(None, past, "stuck" if resting else "out of steps")
    known = race.landscape.known_minima
    local = run.sign > 0 and len(known) and np.abs(known - goal).max(axis=1).min() > 1e-3
    return Verdict(arrival, past if arrival else 0.0, "local minimum" if local else "arrived")


def comparison_table(race: "Race") -> Table:
    """A row for each run."""
    shown = race.variables if len(race.variables) <= 4 else ()
    header = [
        "method",
        "rate",
        *shown,
        "f",
        f"steps to {100 * race.tol:g}%",
        "overshoot %",
        "status",
    ]
    rows = [
        [
            run.label,
            run.rule.lr if isinstance(run.rule.lr, float) else setting_text(run.rule.lr),
            *run.path[-1, : len(shown)].tolist(),
            float(run.result.history.fun[-1]),
            arrival,
            None if overshoot is None else round(100 * float(overshoot), 1),
            status,
        ]
        for run, (arrival, overshoot, status) in zip(race.runs, verdicts(race), strict=True)
    ]
    return Table(header, rows)


def step_table(run: "Run", variables: Sequence[str], steps: Iterable[int] | None = None) -> Table:
    """Row k has x and f after k steps, then the gradient, rate and new state of the next step.

    `steps` picks the rows.
    """
    columns = step_columns(run, variables)
    return Table(["step", *columns], list(step_rows(list(columns.values()), steps)))


def step_columns(run: "Run", variables: Sequence[str]) -> dict[str, Array]:
    """A run's history by column name. The columns of x and f are one longer than the rest."""
    history = run.result.history
    groups = {"": history.x, "f": history.fun, "gradient": history.grad, "rate": history.lr}
    columns: dict[str, Array] = {}
    for stem, values in [*groups.items(), *history.state.items()]:
        flat = values.reshape(len(values), math.prod(values.shape[1:]))
        alone = stem and flat.shape[1] == 1
        names = [stem] if alone else [f"{stem} {name}".strip() for name in variables]
        for name, column in zip(names, flat.T, strict=True):
            while name in columns or name == "step":  # A variable may be called f, or v.
                name += "'"
            columns[name] = column
    return columns


def step_rows(
    columns: Sequence[Array | None], steps: Iterable[int] | None = None
) -> Iterator[list[Any]]:
    """Each step's number, and its value in each column that has one."""
    present = [np.empty(0) if column is None else column for column in columns]
    for k in range(max(map(len, present))) if steps is None else steps:
        yield [int(k), *(column.item(k) if k < len(column) else None for column in present)]
