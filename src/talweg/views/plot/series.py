"""One quantity against the step: x, f, the rate or a rule's state."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from talweg.objectives.callables import Array
from talweg.views import scene
from talweg.views.plot import marks
from talweg.views.race import Race

MOST_ELEMENTS = 4
_DASHES = ("-", (0, (3, 1.2)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_MOST_DIVES = 10  # out of the view and back
_DECADES = 12  # More would flatten every run but the quickest.


class _Line(NamedTuple):
    place: int  # of its run
    part: str  # which of its run's lines it is, if that has several
    values: Array


def position(what: Any, *, ax: Axes | None = None, legend: bool = True) -> Axes:
    """Each variable against the step, with a line at each minimum. At most the first four."""
    race, ax = Race.of(what), marks.new_axes(ax)
    names = race.variables[:MOST_ELEMENTS]
    lines = [
        _Line(place, name if len(names) > 1 else "", run.path[:, column])
        for place, run in enumerate(race.runs)
        for column, name in enumerate(names)
    ]
    goals = scene.minima(race)[:, : len(names)]
    for goal in np.unique(goals) if len(goals) == 1 or len(names) == 1 else ():
        ax.axhline(goal, color="0.45", linewidth=0.9, linestyle=":", zorder=3)
    ax.set_ylim(_linear(race, lines, goals.ravel()))
    return _draw(ax, race, lines, ", ".join(names), legend)


def value(what: Any, *, ax: Axes | None = None, legend: bool = True) -> Axes:
    """f against the step, on a log scale if it is positive and spans decades."""
    race, ax = Race.of(what), marks.new_axes(ax)
    lines = [_Line(place, "", run.result.history.fun) for place, run in enumerate(race.runs)]
    _scale(ax, race, lines)
    return _draw(ax, race, lines, "f", legend)


def rate(what: Any, *, ax: Axes | None = None, legend: bool = True) -> Axes:
    """The learning rate against the step that used it."""
    race, ax = Race.of(what), marks.new_axes(ax)
    lines = [_Line(i, "", _from_one(run.result.history.lr)) for i, run in enumerate(race.runs)]
    peaks = [line.values[1:].max(initial=0) for line in lines]
    if max(peaks) > 30 * min(peaks) or any(run.rule.lr == "auto" for run in race.runs):
        _scale(ax, race, lines, spread=10)
    else:  # A schedule is known by its shape on a plain scale.
        ax.set_ylim(0, 1.08 * max(peaks) or 1)
    return _draw(ax, race, lines, "learning rate", legend)


def state(
    what: Any, name: str | None = None, *, ax: Axes | None = None, legend: bool = True
) -> Axes:
    """A rule's state after each step: every entry, or the one named, such as "m".

    An entry with more than four elements is shown by its root mean square.
    """
    race = Race.of(what)
    entries = scene.check_state([run.rule for run in race.runs], name)
    ax = marks.new_axes(ax)
    lines = [
        _Line(place, part, _from_one(column))
        for place, run in enumerate(race.runs)
        for entry, values in run.result.history.state.items()
        if name in (None, entry)
        for part, column in _parts(entry, values, race.variables).items()
    ]
    ax.set_ylim(_linear(race, lines))
    return _draw(ax, race, lines, name or ("state" if len(entries) > 1 else entries[0]), legend)


def _parts(entry: str, values: Array, variables: Sequence[str]) -> dict[str, Array]:
    flat = values.reshape(len(values), math.prod(values.shape[1:]))
    if flat.shape[1] > MOST_ELEMENTS:
        return {f"{entry} (root mean square)": np.hypot.reduce(flat, 1) / flat.shape[1] ** 0.5}
    names = [f"{entry} for {name}" for name in variables] if flat.shape[1] > 1 else [entry]
    return dict(zip(names, flat.T, strict=True))


def _from_one(values: Array) -> Array:
    """Values that belong to steps 1, 2 and so on, with a gap for step 0."""
    return np.concatenate([[math.nan], values])


def _draw(ax: Axes, race: Race, lines: Sequence[_Line], quantity: str, legend: bool) -> Axes:
    parts = list({line.part: None for line in lines})
    low, high = ax.get_ylim()
    steps, counts = max(1, *(len(line.values) - 1 for line in lines)), scene.steps_in_view(race)
    dots = 3.5 if steps <= 60 and len(lines) <= 6 else 0
    for place, part, values in lines:
        look, label = marks.look(place), race[place].caption
        if len(parts) > 1 and len(race) == 1:
            look, label = marks.look(parts.index(part)), part
        elif len(parts) > 1:
            look["linestyle"], label = _DASHES[parts.index(part) % 4], f"{label}: {part}"
        if ax.get_yscale() == "log":
            shown = np.clip(values, low / 1e3, high * 1e3)
        else:
            shown = marks.within(values, low, high)
        # A run that has flown off would cross the whole view at every swing.
        if len(gone := np.flatnonzero(((shown < low) | (shown > high))[counts[place] :])):
            shown = shown[: counts[place] + gone[0] + 1]
        # One that lands on the minimum at every other step would hide the rest behind bars.
        if np.count_nonzero(np.diff(shown < low)) > _MOST_DIVES:
            look |= {"linewidth": 0.6, "alpha": 0.45}
        marks.trail(ax, np.stack([np.arange(len(shown)), shown]), label=label, dots=dots, **look)
    ax.set_xlim(-0.02 * steps, 1.03 * steps)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    marks.label_axes(ax, "step", quantity)
    name = race[0].caption if len(parts) > 1 and len(race) == 1 else marks.title(race)
    ax.set_title(name, **marks.PLAIN)
    if legend:
        marks.add_legend(ax, [ax])
    return ax


def _worth_showing(race: Race, lines: Sequence[_Line]) -> Array:
    """All values of the runs that behave, and the first few of those that run away."""
    counts = scene.steps_in_view(race)
    ends = [max(counts[line.place], 1 + np.isnan(line.values[0])) for line in lines]
    values: Array = np.concatenate(
        [line.values[:end] for line, end in zip(lines, ends, strict=True)]
    )
    return values[np.abs(values) < 1e290]


def _linear(race: Race, lines: Sequence[_Line], more: Any = ()) -> tuple[float, float]:
    values = np.concatenate([_worth_showing(race, lines), more])
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    margin = 0.06 * (high - low) if high - low > 1e-12 * abs(high) else max(1.0, abs(high)) / 2
    return low - margin, high + margin


def _scale(ax: Axes, race: Race, lines: Sequence[_Line], spread: float = 50) -> None:
    values = _worth_showing(race, lines)
    whole = np.concatenate([line.values for line in lines])
    positive = values[values > 0]
    soars = any(run.diverged for run in race.runs)
    # Rounding can leave f a hair below a minimum of zero.
    if not len(positive) or np.nanmin(whole) < -1e-12 * positive.max():
        ax.set_ylim(_linear(race, lines))
        return
    top = min(np.nanmax(whole), 1e3 * positive.max()) if soars else positive.max()
    # A run that swings through the minimum dips far for a step, and that needn't be in view.
    dips = (np.fmin(np.nanquantile(line.values, 0.02), line.values[-1]) for line in lines)
    bottom = max(np.nanmin([*dips]), positive.max() / 10**_DECADES)
    if top < spread * bottom:
        ax.set_ylim(_linear(race, lines))
        return
    margin = (top / bottom) ** 0.04
    ax.set_yscale("log")
    ax.set_ylim(bottom / margin, top * margin)
    wide = top > 1e3 * bottom
    ax.yaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 2, 5), numticks=9))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda tick, _: marks.number(tick, as_power=wide)))
    ax.yaxis.set_minor_locator(NullLocator())
