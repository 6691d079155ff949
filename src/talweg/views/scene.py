"""What a picture of a race shows, whichever library draws it: window, levels and colours."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.descent.bounds import read_bounds
from talweg.objectives.callables import Array
from talweg.objectives.formula import listed
from talweg.rules.rule import Rule
from talweg.rules.trace import trace
from talweg.views.landscape import Landscape, is_same_minimum
from talweg.views.race import Race, Run

#: Each figure, with the number of variables that it needs, if any.
KINDS = {
    "curve": 1,
    "contour": 2,
    "surface": 2,
    **dict.fromkeys(("position", "value", "rate", "state")),
}

# After the palettes of Okabe and Ito and of Paul Tol. The second six are dashed.
_COLOURS = (
    *("#005FAF", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#222222"),
    *("#332288", "#CC3311", "#33BBEE", "#999933", "#AA4499", "#661100"),
)
_MARKERS = "os^Dv<>pPXhd"
_LARGEST = 1e300  # Past this, sums of coordinates overflow.
_ASPECT = 1.25  # of a window, where the function allows it

#: A ground for several coloured paths, from low f to high.
PALE = ("#fffffc", "#e6ebef", "#a9b6c4")


class Style(NamedTuple):
    colour: str
    dashed: bool
    marker: str  # in Matplotlib's letters


def style(place: int) -> Style:
    """The look of a race's run. No colour alone has to tell two runs apart."""
    return Style(_COLOURS[place % 12], place // 6 % 2 == 1, _MARKERS[(place + place // 12) % 12])


def check_kind(kind: str, variables: Sequence[str] | None) -> None:
    """Refuse a figure that doesn't exist, or that can't show these variables."""
    if kind not in KINDS:
        raise ValueError(f"there is no figure {kind!r}; choose from {', '.join(KINDS)}")
    if variables and KINDS[kind] not in (None, len(variables)):
        needs = "one variable" if KINDS[kind] == 1 else "two variables"
        way = {1: "draw a curve", 2: "draw a contour or a surface"}.get(
            len(variables), "put numbers in place of some, or draw f against step"
        )
        raise ValueError(
            f"a {kind} needs {needs}, and this function has {len(variables)} "
            f"({listed(variables)}); {way}"
        )


def check_state(rules: Sequence[Rule], name: str | None = None) -> list[str]:
    """The names of these rules' state. Refuse to draw one that isn't among them, or none."""
    entries = list({slot.name: None for rule in rules for slot in trace(rule).slots})
    if not entries or name not in (None, *entries):
        way = f"choose from {', '.join(entries)}" if entries else "try momentum or adam"
        raise ValueError(f"these methods keep no state{f' {name!r}' if name else ''}; {way}")
    return entries


def minima(race: Race) -> Array:
    """The points to mark: a built-in's lowest ones, else those that the runs are heading for."""
    if len(known := race.landscape.known_minima) and all(run.sign > 0 for run in race.runs):
        return known
    found: list[Array] = []
    for goal in race.goals:
        if goal is not None and not any(is_same_minimum(goal, x) for x in found):
            found.append(goal)
    return np.reshape(found, (-1, len(race.variables)))


@np.errstate(over="ignore", invalid="ignore")  # `sample` refuses a window that overflows.
def window(race: Race) -> Array:
    """(low, high) for each variable: the bounds, or a box round the paths and the minima."""
    landscape = race.landscape
    if not race.runs:
        view = _inside(_without_paths(landscape), landscape.box)
        return view if np.isfinite(landscape.box).all() else _trimmed(landscape, view)
    held = (run.path[:count] for run, count in zip(race.runs, steps_in_view(race), strict=True))
    points = np.concatenate([minima(race), *held])
    low, high = points.min(axis=0), points.max(axis=0)
    widths = np.diff(landscape.box)[:, 0]
    if (widths > 0).all() and (high - low > widths / 50).any() and np.isfinite(widths).all():
        return landscape.box
    centre, half = (low + high) / 2, (high - low) / 2
    if not (half > 1e-9 * np.abs(centre)).any():
        half = np.maximum(1.0, np.abs(centre) / 2)
    if len(half) == 2:
        half = _squared_up(landscape, centre, half * 1.4)
        return _inside(np.stack([centre - half, centre + half], axis=1), landscape.box)
    # Show both sides of a minimum, even if no run crosses it.
    goals = minima(race)
    beyond = 0.6 * np.minimum(np.abs(centre - goals) + half, 2 * half)
    ends = np.concatenate([[centre - half, centre + half], goals - beyond, goals + beyond])
    view = np.stack([ends.min(axis=0), ends.max(axis=0)], axis=1)
    view = _inside(view + 0.08 * np.diff(view) * [-1, 1], landscape.box)
    return _trimmed(landscape, view, points)


def read_window(given: Any, race: Race) -> Array:
    """A window that a user chose, in any form that bounds can take."""
    size = len(race.variables)
    view = np.broadcast_to(np.stack(read_bounds(given, size), axis=1), (size, 2))
    if not (np.isfinite(view).all() and (view[:, 0] < view[:, 1]).all()):
        raise ValueError(f"a window needs finite sides with low < high, got {given!r:.60}")
    return view


def steps_in_view(race: Race) -> list[int]:
    """How many of each run's points a picture should hold: all, unless the run flies off."""
    if not any(run.failure or _speeds_up(run) for run in race.runs):
        return [len(run.path) for run in race.runs]
    pairs = list(zip(race.runs, race.goals, strict=True))
    wild = [run.diverged or (goal is None and _speeds_up(run)) for run, goal in pairs]
    cut = [w or (any(wild) and goal is None) for w, goal in zip(wild, race.goals, strict=True)]
    paths = [_while_defined(run) for run in race.runs]
    held = [path[:1] if short else path for path, short in zip(paths, cut, strict=True)]
    points = np.concatenate([minima(race), *held])
    reach = np.ptp(points, axis=0).max() or max(1.0, np.abs(points).max())

    def near(path: Array) -> int:
        return int(
            np.logical_and.accumulate(np.abs(path - path[0]).max(axis=1) <= 2.5 * reach).sum()
        )

    return [near(path) if short else len(path) for path, short in zip(paths, cut, strict=True)]


def _while_defined(run: Run) -> Array:
    """The path as far as its first step to where f is undefined, if it failed there."""
    gaps = np.flatnonzero(np.isnan(run.result.history.fun))
    path = run.path[: gaps[0] + 1] if run.failure and len(gaps) else run.path
    return path[: np.logical_and.accumulate(np.isfinite(path).all(axis=1)).sum()]


def _speeds_up(run: Run) -> bool:
    strides = np.abs(np.diff(run.path, axis=0)).max(axis=1)
    return len(strides) > 0 and not strides[-1] <= 3 * strides[len(strides) // 2]


def _squared_up(landscape: Landscape, centre: Array, half: Array) -> Array:
    """Widen the narrow side, so that angles are true, unless the variables differ in scale."""
    ideal: Array = np.array([_ASPECT, 1.0]) * (half / [_ASPECT, 1.0]).max()
    narrow = int((half / ideal).argmin())

    def relief(axis: int) -> float:
        ends = [np.clip(centre + s * ideal * np.eye(2)[axis], *landscape.box.T) for s in (-1, 0, 1)]
        return float(np.ptp([landscape.at(end) for end in ends]))

    while ideal[narrow] > 10 * half[narrow] and relief(narrow) > 300 * relief(1 - narrow) > 0:
        ideal[narrow] /= 3
    return ideal


def _without_paths(landscape: Landscape) -> Array:
    """The bounds, else a built-in's domain, else five each way from a minimum near the origin."""
    box, formula = landscape.box, landscape.formula
    if formula and formula.domain:
        usual = np.array(formula.domain)
    else:
        near = np.clip(np.full(len(box), 0.5), *box.T)
        goal = None if np.isfinite(box).all() else landscape.minimum_near(near)
        centre = goal if goal is not None and np.abs(goal).max() > 3 else 0 * near
        usual = centre[:, None] + np.array([-5.0, 5.0])
    width = np.diff(usual)[:, 0]
    low = np.where(
        np.isfinite(box[:, 0]), box[:, 0], np.minimum(usual[:, 0], box[:, 1] - width / 2)
    )
    high = np.where(np.isfinite(box[:, 1]), box[:, 1], np.maximum(usual[:, 1], low + width / 2))
    return np.stack([low, high], axis=1)


def _trimmed(landscape: Landscape, view: Array, held: Array | None = None) -> Array:
    """Leave out most of a side on which f is undefined."""
    *ticks, values = sample(landscape, view, 41)
    points = np.stack(np.meshgrid(*ticks), axis=-1)[np.isfinite(values)]
    points = points if held is None else np.concatenate([points, held])
    if not len(points) or not (spans := np.ptp(points, axis=0)).all():
        return view
    defined = np.stack([points.min(axis=0) - spans / 8, points.max(axis=0) + spans / 8], axis=1)
    return _inside(defined, view)


def _inside(view: Array, box: Array) -> Array:
    """Within the bounds, except across a variable that they hold fixed."""
    clipped = np.clip(view, box[:, :1], box[:, 1:])
    return np.where(np.diff(clipped) > 0, clipped, clipped + np.array([-0.5, 0.5]))


def sample(landscape: Landscape, box: Array, points: int = 241) -> tuple[Array, ...]:
    """The ticks along each variable, then f there (a row for each y), NaN where undefined."""
    if not (np.abs(box) < _LARGEST).all():
        raise ValueError(f"a picture can reach to {_LARGEST:g}; give a smaller start or bounds")
    if len(box) == 1:
        points = 4 * points - 3
    elif not landscape.formula:  # A Python function is called once for each point.
        points = min(points, 101)
    ticks = [np.linspace(low, high, points) for low, high in box]
    inside = [np.clip(each, *limits) for each, limits in zip(ticks, landscape.box, strict=True)]
    return *ticks, np.clip(landscape.on_grid(*np.meshgrid(*inside)), -_LARGEST, _LARGEST)


def levels(values: Array, count: int = 18) -> Array:
    """Round contour levels from below the lowest value to above the highest.

    They are spaced by the area beneath them, as a bowl's evenly spaced circles are. So a narrow
    valley gets as many as the walls round it, however steep those are.
    """
    finite: Array = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    if high - low <= 1e-12 * abs(high):
        return np.array([low - max(1.0, abs(low)) / 2, low + max(1.0, abs(low)) / 2])
    exact, inner = [low], np.quantile(finite, np.linspace(0, 1, count + 1)[1:-1] ** 1.7)
    for level in [*inner, high]:
        # On a plateau, the quantiles crowd together and would draw a slope that isn't there. Height
        # counts from the first of them, as the lowest value may be far down a pole.
        if level - exact[-1] > 0.015 * (level - inner[0]):
            exact.append(level)
    exact[-1] = high
    if len(exact) < count / 3:  # A narrow well in a plain has too little area to go by.
        exact = [*np.linspace(low, high, 11)]
    gaps = np.diff(exact)
    units = 10.0 ** np.floor(np.log10(np.minimum([gaps[0], *gaps], [*gaps, gaps[-1]]) * 0.7))
    scaled = np.divide(exact, units)
    whole = [math.floor(scaled[0]), *np.round(scaled[1:-1]), math.ceil(scaled[-1])]
    return np.unique(np.array(whole, float) * units)


def heights(fs: Array) -> tuple[float, float]:
    """The range of f to show: all of it, short of a pole."""
    if not (finite := fs[np.isfinite(fs)]).size:
        return -1.0, 1.0
    lowest, low, high, highest = np.quantile(finite, [0, 0.05, 0.95, 1])
    spread = high - low
    return (
        low - spread / 2 if low - lowest > 5 * spread > 0 else lowest,
        high + spread / 2 if highest - high > 5 * spread > 0 else highest,
    )


def padded(low: float, high: float, margin: float = 0.05) -> tuple[float, float]:
    """A range with room on both sides, even if it is a single value."""
    margin *= high - low if high - low > 1e-12 * abs(high) else 10 * max(1.0, abs(high))
    return float(low - margin), float(high + margin)


def poles(fs: Array, low: float, high: float) -> Any:
    """Where a curve leaps across the whole range. That is no steep stretch, so its line breaks."""
    leaps = (np.maximum(fs[1:], fs[:-1]) > high) & (np.minimum(fs[1:], fs[:-1]) < low)
    return np.append(leaps, False)
