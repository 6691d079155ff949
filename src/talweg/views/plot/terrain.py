"""The function itself, with the paths on it: a curve, a contour map or a surface."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, LightSource, LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter

from talweg.objectives.callables import Array
from talweg.objectives.formula import is_formula
from talweg.views import scene
from talweg.views.landscape import Landscape
from talweg.views.plot import marks
from talweg.views.plot.marks import INK, PLAIN
from talweg.views.race import Race, Run

# One white path wants a dark ground. Several coloured ones want a pale one, without a hue of note.
_DARK = LinearSegmentedColormap.from_list("dark", colormaps["YlGnBu"](np.linspace(1, 0.2, 9)))
_PALE = LinearSegmentedColormap.from_list("pale", scene.PALE)
_UNDEFINED: dict[str, Any] = {
    "facecolor": "white",
    "edgecolor": "0.75",
    "hatch": "///",
    "linewidth": 0,
}


def curve(what: Any, *, ax: Axes | None = None, window: Any = None, legend: bool = True) -> Axes:
    """A function of one variable, with each method's steps on it. `window` is (low, high)."""
    race, view = _subject(what, "curve", window)
    ax = marks.new_axes(ax)
    draw_curve(ax, race, view, range(len(race)))
    return _finished(ax, race, legend)


def draw_curve(ax: Axes, race: Race, view: Array, places: Sequence[int]) -> None:
    """The curve with the steps of these runs, in a frame that also holds the race's sound ones."""
    xs, fs = scene.sample(race.landscape, view)
    held = [run for place, run in enumerate(race.runs) if place in places or not run.failure]
    low, high = _heights(held, view, fs)
    if held and not any(run.failure or run.sign < 0 for run in held):
        # Walls that tower over the steps would flatten the part where they are.
        top = max(run.result.history.fun.max() for run in held)
        high = min(high, 2 * top - low) if top - low > 0.07 * (high - low) else high
    ax.set(xlim=view[0], ylim=(low, high))
    heights = np.where(scene.poles(fs, low, high), np.nan, marks.within(fs, low, high))
    ax.plot(
        xs, heights, color="0.68" if race.runs else scene.style(0).colour, linewidth=2.2, zorder=2
    )
    if np.isnan(fs).mean() > 0.01:
        spans = ax.get_xaxis_transform()
        ax.fill_between(xs, 0, 1, where=np.isnan(fs).tolist(), transform=spans, **_UNDEFINED)
        ax.add_patch(Rectangle((xs[0], low), 0, 0, label="undefined", **_UNDEFINED))
    for order, place in enumerate(places):
        run = race[place]
        path = _in_sight(np.column_stack([run.path, run.result.history.fun]), [*view, (low, high)])
        look: dict[str, Any] = marks.look(place) | {
            "linewidth": 1.1,
            "dots": 4.5 * _girth(order, len(places)),
        }
        marks.trail(ax, path.T, label=run.caption, **look)
    _landmarks(ax, race, view, with_height=True)
    marks.label_axes(ax, race.variables[0], "f")


def contour(what: Any, *, ax: Axes | None = None, window: Any = None, legend: bool = True) -> Axes:
    """A filled contour map of a function of two variables, with the paths across it.

    `window` is (low, high) for both variables, or a pair for each.
    """
    race, view = _subject(what, "contour", window)
    ax = marks.new_axes(ax)
    xs, ys, fs = scene.sample(race.landscape, view)
    levels = scene.levels(fs)
    colours = _PALE if len(race) > 1 else _DARK
    if np.isnan(fs).any():
        label = "undefined" if np.isnan(fs).mean() > 0.01 else "_too small to list"
        ax.add_patch(
            Rectangle((xs[0], ys[0]), *np.ptp(view, axis=1), label=label, zorder=0, **_UNDEFINED)
        )
    edges = (0.3, 0.35, 0.4, 0.3) if len(race) > 1 else (1, 1, 1, 0.25)
    filled = ax.contourf(xs, ys, fs, levels, cmap=colours, norm=BoundaryNorm(levels, colours.N))
    if len(levels) > 2:
        ax.contour(xs, ys, fs, levels[1:-1], colors=[edges], linewidths=0.5, linestyles="solid")
    bar = ax.figure.colorbar(
        filled,
        cax=ax.inset_axes((1.025, 0, 0.035, 1)),
        ticks=levels[::2] if len(levels) > 9 else levels,
        format=FuncFormatter(lambda level, _: marks.number(level)),
    )
    bar.ax.set_title("f", fontsize=10)
    bar.ax.tick_params(labelsize=8.5)
    bar.ax.minorticks_off()
    bar.outline.set_visible(False)
    for place, run in enumerate(race.runs):
        marks.trail(
            ax, _in_sight(run.path, view).T, label=run.caption, **_on_ground(race, view, place)
        )
    _landmarks(ax, race, view)
    width, height = np.ptp(view, axis=1)
    ax.locator_params(nbins=7, steps=[1, 2, 5, 10])
    ax.set(xlim=view[0], ylim=view[1], aspect="equal" if 0.5 <= width / height <= 2 else "auto")
    marks.label_axes(ax, *race.variables, grid=False)
    return _finished(ax, race, legend)


def surface(what: Any, *, ax: Axes | None = None, window: Any = None, legend: bool = True) -> Axes:
    """A function of two variables in 3-D, with the paths on it. `ax` needs projection="3d"."""
    race, view = _subject(what, "surface", window)
    space: Any = marks.new_axes(ax, "3d")
    xs, ys, fs = scene.sample(race.landscape, view, 71)
    low, high = _heights(race.runs, view, fs)
    levels, colours = scene.levels(fs), _PALE if len(race) > 1 else _DARK
    tint = colours(np.interp(fs, levels, np.linspace(0, 1, len(levels))))
    tint[(fs < low) | (fs > high)] = 0
    space.computed_zorder = False  # Matplotlib would hide whole paths behind the surface.
    space.plot_surface(
        *np.meshgrid(xs, ys),
        np.clip(fs, low, high),
        facecolors=_lit(tint, np.clip((fs - low) / (high - low), 0, 1)),
        rstride=1,
        cstride=1,
        shade=False,
        linewidth=0.2,
        zorder=1,
    )
    limits = np.array([*view, (low, high)])
    for place, run in enumerate(race.runs):
        path = _in_sight(np.column_stack([run.path, run.result.history.fun]), limits, clip=True)
        marks.trail(space, path.T, label=run.caption, **_on_ground(race, view, place))
    _landmarks(space, race, view, with_height=True)
    space.set(xlim=view[0], ylim=view[1], zlim=(low, high))
    space.view_init(elev=40, azim=_facing(race, view, fs))
    space.set_box_aspect((4, 4, 2.2))
    space.locator_params(nbins=5)
    space.tick_params(labelsize=9)
    space.set_zlabel("f")
    for axis in (space.xaxis, space.yaxis, space.zaxis):
        axis.set_pane_color("none")
    marks.label_axes(space, *race.variables, grid=False)
    return _finished(space, race, legend)


def _subject(what: Any, kind: str, window: Any) -> tuple[Race, Array]:
    if is_formula(what) or callable(what):
        race = Race(Landscape.of(what, () if kind == "curve" else (2,)), (), 0)
    else:
        race = Race.of(what)
    scene.check_kind(kind, race.variables)
    return race, scene.window(race) if window is None else scene.read_window(window, race)


def _finished(ax: Axes, race: Race, legend: bool) -> Axes:
    ax.set_title(marks.title(race), **PLAIN)
    if legend:
        marks.add_legend(ax, [ax])
    return ax


def _on_ground(race: Race, view: Array, place: int) -> dict[str, Any]:
    if len(race) == 1:
        # Short steps get small dots, which would otherwise run together. Axes are 300 points wide.
        strides = np.hypot.reduce(np.diff(race[0].path[:10], axis=0) / np.ptp(view, axis=1), axis=1)
        size = float(np.clip(180 * np.nanmax(strides, initial=0), 2.4, 4.5))
        white = {"color": "white", "marker": "o", "linewidth": size / 4, "markersize": size + 1}
        return {**white, "dots": size, "casing": INK}
    girth = _girth(place, len(race))
    dots = 3.2 * girth**0.8 if len(race) <= 6 and race.steps <= marks.MOST_DOTS else 0
    return {**marks.look(place), "dots": dots, "linewidth": (1.2 if dots else 1.5) * girth}


def _girth(order: int, count: int) -> float:
    """Earlier runs are drawn a little wider, and so show from under later ones on the same line."""
    return 1 + (count - 1 - order) * min(0.35, 1.1 / max(1, count - 1))


def _landmarks(ax: Axes, race: Race, view: Array, *, with_height: bool = False) -> None:
    starts = np.reshape([run.path[0] for run in race.runs], (-1, len(view)))
    kinds = {
        "start": (np.unique(starts, axis=0), "o", 9, "white"),
        "minimum": (scene.minima(race), "*", 15, "#F0E442"),
    }
    for label, (points, marker, size, colour) in kinds.items():
        points = points[((view[:, 0] <= points) & (points <= view[:, 1])).all(axis=1)]
        if not len(points):
            continue
        if label == "minimum" and race.runs and race[0].sign < 0:
            label = "maximum"
        heights = [[race.landscape.at(point) for point in points]] if with_height else []
        look: dict[str, Any] = {
            "markerfacecolor": colour,
            "markeredgecolor": INK,
            "markeredgewidth": 14 / size,
        }
        look |= {"clip_on": False, "in_layout": False}  # A mark on a bound is drawn whole.
        ax.plot(*points.T, *heights, marker, label=label, markersize=size, zorder=6, **look)


def _in_sight(path: Array, view: Any, *, clip: bool = False) -> Array:
    """The path until it is lost far outside the view, its last step shortened but not turned.

    With `clip`, for axes that don't clip, until it first reaches the view's edge.
    """
    low, high = np.transpose(view)
    spare = (1e-9 if clip else 20) * (high - low)
    near = ((low - spare <= path) & (path <= high + spare)).all(axis=1)
    if near.all() or not near[0]:
        return np.where(near[:, None], path, np.nan)
    end = int(near.argmin())
    with np.errstate(all="ignore"):
        step = path[end] - path[end - 1]
        room = (np.where(step > 0, high + spare, low - spare) - path[end - 1]) / step
        edge = path[end - 1] + step * np.abs(room[step != 0]).min()
    rest = np.where(near[:, None], path, np.nan)[end + 1 : len(path) - near[::-1].argmax()]
    return np.vstack([path[:end], edge, rest]) if np.isfinite(edge).all() else path[:end]


def _heights(runs: Sequence[Run], view: Array, fs: Array) -> tuple[float, float]:
    """The range of f to show: all of it, short of a pole, and with room for the paths."""
    held = list(scene.heights(fs))
    for run in runs:
        seen = ((view[:, 0] <= run.path) & (run.path <= view[:, 1])).all(axis=1)
        held += [*run.result.history.fun[seen & np.isfinite(run.result.history.fun)]]
    return scene.padded(min(held), max(held))


def _lit(tint: Array, heights: Array) -> Array:
    """The colours, lit from one side, since they alone don't show the relief."""
    sun = LightSource(azdeg=300, altdeg=55)
    light = sun.hillshade(np.nan_to_num(heights), vert_exag=0.6 * len(heights))
    tint[..., :3] *= 0.72 + 0.28 * light[..., None]
    return tint


def _facing(race: Race, view: Array, fs: Array) -> float:
    """An azimuth with a low corner in front, so that no wall hides the paths, and the start far."""
    half, heights = len(fs) // 2, np.nan_to_num(fs)
    start = race.start - view.mean(axis=1) if race.runs else np.zeros(2)

    def hindrance(azimuth: int) -> tuple[int, float]:
        x, y = np.sign([math.cos(math.radians(azimuth)), math.sin(math.radians(azimuth))])
        corner = heights[:: -int(y), :: -int(x)][:half, :half]
        return round(5 * corner.mean() / (np.ptp(heights) or 1)), x * start[0] + y * start[1]

    return min((-60, -120, 60, 120), key=hindrance)
