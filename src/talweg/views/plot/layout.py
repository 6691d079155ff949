"""Whole figures: the overview of a race, and any figure by name, for a file."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpecBase, SubplotSpec

from talweg.views import scene
from talweg.views.plot import marks, series, terrain
from talweg.views.race import Race

_BY_NAME: dict[str, Callable[..., Axes]] = {
    draw.__name__: draw
    for draw in (
        *(terrain.curve, terrain.contour, terrain.surface),
        *(series.position, series.value, series.rate, series.state),
    )
}
_MOST_CURVES = 12
_PANELS = {1: ("curve", "position", "value"), 2: ("contour", "value")}


def overview(what: Any, *, axes: Sequence[Axes] | None = None) -> list[Axes]:
    """The figures that tell a race, side by side under one legend.

    They are `curve`, `position` and `value` for one variable, `contour` and `value` for two, and
    `value` alone for more. `axes` has one for each. Without `axes`, each of several methods gets
    a small curve of its own, since on one curve their steps would hide each other.
    """
    race = Race.of(what)
    if axes is None:
        from matplotlib import pyplot

        return _fill(pyplot.figure(), race)
    kinds = _kinds(race)
    if len(axes) != len(kinds):
        raise ValueError(
            f"this overview needs {len(kinds)} axes ({', '.join(kinds)}), got {len(axes)}"
        )
    return [
        _BY_NAME[k](race, ax=ax, legend=k == kinds[-1]) for k, ax in zip(kinds, axes, strict=True)
    ]


def figure(race: Race, kind: str | None = None) -> Figure:
    """The overview, or the figure of this kind, outside pyplot: it opens no window."""
    _fill(made := Figure(), race, kind)
    # Laid out once and for all, it isn't drawn a second time when it is saved.
    made.get_layout_engine().execute(made)  # type: ignore[union-attr]
    made.set_layout_engine(None)
    return made


def _kinds(race: Race) -> tuple[str, ...]:
    return _PANELS.get(len(race.variables), ("value",))


def _fill(figure: Figure, race: Race, kind: str | None = None) -> list[Axes]:
    kinds = (kind,) if kind else _kinds(race)
    figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.06)
    width, height = {1: (7.2, 5.6), 2: (11.5, 5.2), 3: (12.5, 4.4)}[len(kinds)]
    grid: GridSpecBase
    if len(kinds) == 3 and 1 < len(race) <= _MOST_CURVES:
        rows = -(-len(race) // 6)
        width, height, kinds = 11.5, 4.6 + 2 * rows, kinds[1:]
        tiers = figure.add_gridspec(2, 1, height_ratios=(0.3 + 1.5 * rows, 3))
        axes, grid = _small_curves(figure, tiers[0], race, rows), tiers[1].subgridspec(1, 2)
    else:
        ratios = (1.25, 1) if len(kinds) == 2 else None
        axes, grid = [], figure.add_gridspec(1, len(kinds), width_ratios=ratios)
    figure.set_size_inches(width, height + 0.4 * (len(race) > 6))
    for place, each in enumerate(kinds):
        ax = figure.add_subplot(grid[place], projection="3d" if each == "surface" else None)
        axes.append(_BY_NAME[each](race, ax=ax, legend=False))
        if len(kinds) > 1:
            ax.set_title("")
    if len(kinds) > 1:
        figure.suptitle(marks.title(race, 100), fontsize=13, **marks.PLAIN)
    marks.add_legend(figure, axes)
    return axes


def _small_curves(figure: Figure, area: SubplotSpec, race: Race, rows: int) -> list[Axes]:
    columns = -(-len(race) // rows)
    # A run that fails gets a window of its own, so that it doesn't shrink the others.
    sound = tuple(run for run in race.runs if not run.failure)
    shared = scene.window(race if len(sound) in (0, len(race)) else replace(race, runs=sound))
    grid = area.subgridspec(rows, columns)
    axes = [figure.add_subplot(grid[place]) for place in range(len(race))]
    for place, ax in enumerate(axes):
        view = scene.window(replace(race, runs=(race[place],))) if race[place].failure else shared
        terrain.draw_curve(ax, race, view, [place])
        ax.set_title(
            textwrap.fill(race[place].label, 120 // columns, max_lines=2), size=10, **marks.PLAIN
        )
        ax.locator_params(nbins=4)
        if len(sound) == len(race):
            ax.label_outer()
    return axes
