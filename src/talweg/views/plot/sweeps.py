"""Figures of a sweep: the basins of attraction, and the result against the learning rate."""

from __future__ import annotations

import dataclasses
import math
import re
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter

from talweg.objectives.callables import Array
from talweg.rules.methods import setting_text
from talweg.rules.settings import is_number
from talweg.views import scene
from talweg.views.landscape import Landscape
from talweg.views.plot import marks
from talweg.views.plot.marks import INK, PLAIN
from talweg.views.race import Race, labels

if TYPE_CHECKING:  # A sweep loads SciPy, which the other figures do without.
    from talweg.views.sweep import Sweep

# Paul Tol's light palette, which leaves dark lines and marks legible.
_FILLS = ("#77AADD", "#EE8866", "#EEDD88", "#44BB99", "#FFAABB", "#99DDFF", "#BBCC33", "#AAAA00")
_NOWHERE = "#E4E4E4"
_PIXELS = 500
_FEWEST_FOR_A_MAP = 900  # With fewer starts, dots claim less than filled areas would.


def basins(
    sweep: Sweep, method: int | str = 0, *, ax: Axes | None = None, legend: bool = True
) -> Axes:
    """Each start, in the colour of the minimum that this method reached from it.

    It takes a sweep over one or two variables. `method` is a place or a label.
    """
    _check(sweep, "basins")
    place, ax = sweep.place(method), marks.new_axes(ax)
    colours, scale = _colours(sweep)
    starts = sweep.starts.reshape(len(sweep.starts), -1)
    minima = np.reshape([each.x for each in sweep.minima], (-1, starts.shape[1]))
    reached, view = colours[sweep.basin[place]], _view(starts, minima, _landscape(sweep).box)
    if starts.shape[1] == 1:
        minima = np.column_stack([minima, [each.fun for each in sweep.minima]])
        _along_curve(ax, _landscape(sweep), view, starts[:, 0], reached)
    else:
        _on_plane(ax, _landscape(sweep), view, starts, reached)
    marks.label_axes(ax, *(*sweep.variables, "f")[:2], grid=starts.shape[1] == 1)

    star: dict[str, Any] = {"marker": "*", "linestyle": "", "markeredgecolor": INK, "zorder": 5}
    if scale:
        ax.plot(*minima[1:].T, ".", color=INK, markersize=3, scalex=False, scaley=False)
        ax.plot(*minima[0], color="white", markersize=14, label="best minimum", **star)
        bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.025, 0, 0.035, 1)))
        bar.set_label("f at the minimum reached")
    digits = 4 - math.floor(math.log10(np.ptp(view, axis=1).min()))
    for index, (x, fun, _) in enumerate(() if scale else sweep.minima):
        where = ", ".join(f"{value + 0.0:.4g}" for value in x.ravel().round(digits))
        label = f"f({where}) = {fun + 0.0:.4g}".replace("-", "−")
        ax.plot(*minima[index], color=colours[index], markersize=14, label=label, **star)
    if (sweep.basin[place] < 0).any():
        ax.add_patch(
            Rectangle((view[0, 0], ax.get_ylim()[0]), 0, 0, color=_NOWHERE, label="no minimum")
        )
    ax.set_title(f"{_title(sweep)}\n{_caption(sweep, place)}".strip(), **PLAIN)
    if legend:
        marks.add_legend(ax, [ax], below=True)
    return ax


def _caption(sweep: Sweep, place: int) -> str:
    label = sweep.labels[place]
    return label if "lr=" in label else f"{label}, lr={setting_text(sweep.rules[place].lr)}"


def _colours(sweep: Sweep) -> tuple[Array, ScalarMappable | None]:
    """One for each minimum, then one for none. Too many to tell apart are coloured by their f."""
    heights = np.array([each.fun for each in sweep.minima])
    if len(heights) <= len(_FILLS):
        return to_rgba_array([*_FILLS[: len(heights)], _NOWHERE]), None
    least = max(1e-6 * np.abs(heights).max(), 1e-9)  # A ring of equal minima gets one colour.
    span = Normalize(heights.min(), max(heights.max(), heights.min() + least))
    scale = ScalarMappable(span, colormaps["viridis"])
    return np.vstack([scale.to_rgba(heights), to_rgba_array(_NOWHERE)]), scale


def _view(starts: Array, minima: Array, box: Array) -> Array:
    """The starts' extent, widened for minima nearby."""
    low, high = starts.min(axis=0), starts.max(axis=0)
    width = np.where(high > low, high - low, np.maximum(1, np.abs(low)))
    near = minima[((low - width <= minima) & (minima <= high + width)).all(axis=1)]
    margin = 0.04 * width
    spare = margin * ((len(starts) < _FEWEST_FOR_A_MAP) | (high == low))
    held = np.vstack([low - spare, high + spare, near - margin, near + margin])
    view = np.column_stack([held.min(axis=0), held.max(axis=0)])
    inside = np.clip(view, box[:, :1], box[:, 1:])
    return np.where(inside[:, :1] < inside[:, 1:], inside, view)


def _along_curve(
    ax: Axes, landscape: Landscape, view: Array, starts: Array, reached: Array
) -> None:
    ax.plot(*scene.sample(landscape, view), color="0.68", linewidth=1.2, zorder=2)
    ax.scatter(starts, landscape.on_grid(starts), 22, reached, linewidths=0, zorder=3)
    ax.set_xlim(*view[0])


def _on_plane(ax: Axes, landscape: Landscape, view: Array, starts: Array, reached: Array) -> None:
    from scipy.spatial import KDTree

    width = np.ptp(view, axis=1)
    if len(starts) < _FEWEST_FOR_A_MAP:
        ax.scatter(
            starts[:, 0], starts[:, 1], 30, reached, edgecolors="0.35", linewidths=0.4, zorder=3
        )
    else:
        pixels = np.stack(np.meshgrid(*np.linspace(view[:, 0], view[:, 1], _PIXELS).T), axis=-1)
        # A pixel takes its nearest start's colour, unless none is anywhere near.
        tree, reach = KDTree(starts / width), 3 / math.sqrt(len(starts))
        nearest = tree.query(pixels / width, distance_upper_bound=reach)[1]
        image = np.vstack([reached, np.zeros(4)])[nearest]
        ax.imshow(image, origin="lower", extent=(*view[0], *view[1]))
    xs, ys, fs = scene.sample(landscape, view, 241 if landscape.formula else 61)
    if len(levels := scene.levels(fs, 12)) > 2:
        lines: dict[str, Any] = {"linewidths": 0.5, "linestyles": "solid"}
        ax.contour(xs, ys, fs, levels[1:-1], colors=[(0.1, 0.1, 0.1, 0.3)], **lines)
    ax.set(
        xlim=view[0], ylim=view[1], aspect="equal" if 0.5 <= width[0] / width[1] <= 2 else "auto"
    )


def sensitivity(sweep: Sweep, *, ax: Axes | None = None, legend: bool = True) -> Axes:
    """The final f against the learning rate: the median of the starts, and their middle half.

    Methods that differ only in a fixed rate make one line. An automatic rate or a schedule is a
    level line.
    """
    _check(sweep, "sensitivity")
    ax = marks.new_axes(ax)
    families = defaultdict(list)
    for place, rule in enumerate(sweep.rules):
        families[repr(dataclasses.replace(rule, lr=1) if is_number(rule.lr) else place)].append(
            place
        )
    heights, name = _heights(sweep)
    # A run on its way to infinity would squeeze all the others into a strip.
    tame = [min(places, key=lambda place: _rate(sweep, place)) for places in families.values()]
    heights[heights > 1e3 * np.quantile(heights[tame], 0.75, axis=1, method="lower").max()] = np.inf
    low, middle, high = np.quantile(heights, [0.25, 0.5, 0.75], axis=1, method="lower")
    sound = np.concatenate([low, middle, high])
    sound = sound[np.isfinite(sound)] if np.isfinite(sound).any() else np.ones(1)
    bottom, top = sound.min() / 3, sound.max() * 3
    top *= (top / bottom) ** 0.06

    heads = [sweep.rules[places[0]] for places in families.values()]
    plain = [dataclasses.replace(r, lr=1) if is_number(r.lr) else r for r in heads]
    for order, (places, label) in enumerate(zip(families.values(), labels(plain), strict=True)):
        look, rate = marks.look(order), plain[order].lr
        if rate != 1:
            label += "" if "lr=" in label else ", lr=auto" if rate == "auto" else ", scheduled"
            level = min(middle[places[0]], top)
            ax.axhline(level, color=look["color"], linestyle=":", linewidth=1.6, label=label)
            continue
        places = sorted(places, key=lambda place: _rate(sweep, place))
        rates = np.array([_rate(sweep, place) for place in places])
        label, every = re.sub(r", lr=1(?=,|$)", "", label), -(-len(places) // 25)
        ax.plot(rates, middle[places], label=label, markersize=5, markevery=every, **look)
        lower, upper = np.minimum([low[places], high[places]], top)
        where = np.isfinite(middle[places]).tolist()
        ax.fill_between(rates, lower, upper, where, color=look["color"], alpha=0.15, linewidth=0)
        if (failed := rates[~np.isfinite(middle[places])]).size:
            edge = np.full(len(failed), 0.985 - 0.022 * (order % 4))
            ax.plot(failed, edge, "x", color=look["color"], transform=ax.get_xaxis_transform())
    if not np.isfinite(middle).all():
        ax.plot([], [], "x", color=INK, label="failed or blew up")
    ax.set(xscale="log", yscale="log", ylim=(bottom, top))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: marks.number(value)))
    marks.label_axes(ax, "learning rate", f"{name}, median of {len(sweep.starts):,} starts")
    if len(sweep.starts) == 1:
        ax.set_ylabel(name)
    ax.set_title(_title(sweep), **PLAIN)
    if legend:
        marks.add_legend(ax, [ax])
    return ax


def _rate(sweep: Sweep, place: int) -> float:
    rule = sweep.rules[place]
    return rule.rate(1) if is_number(rule.lr) else math.nan


def _heights(sweep: Sweep) -> tuple[Array, str]:
    """Each run's result as a positive number for a log scale, or inf if it failed, and its name."""
    f = np.where(sweep.failed | ~np.isfinite(sweep.fun), np.inf, sweep.sign * sweep.fun)
    if not (sound := f[np.isfinite(f)]).size:
        return f, "final f"
    best, usual = sound.min(), np.median(sound)
    floor = max(1e-16 * (usual - best), 1e-15 * abs(best), 1e-32)
    if sweep.sign > 0 and 0 <= best <= 1e-6 * max(usual, 1e-6):
        return np.maximum(f, floor), "final f"
    return np.maximum(f - best, floor), f"distance of final f from {sweep.sign * best:.6g}"


def figure(sweep: Sweep, kind: str) -> Figure:
    """A figure to save: the sensitivity, or a panel of basins for each method."""
    count = len(sweep.rules) if kind == "basins" else 1
    columns = math.ceil(math.sqrt(count)) if count != 3 else 3
    rows, side = -(-count // columns), 5.6 if count == 1 else 3.8
    made = Figure((side * columns + 0.6, side * rows + 0.6), layout="constrained")
    axes = [made.add_subplot(rows, columns, place + 1) for place in range(count)]
    for place, ax in enumerate(axes):
        if kind == "basins":
            basins(sweep, place, ax=ax, legend=False).set_title(_caption(sweep, place), **PLAIN)
        else:
            sensitivity(sweep, ax=ax, legend=False).set_title("")
    made.suptitle(_title(sweep), **PLAIN)
    marks.add_legend(made, axes)
    return made


def _check(sweep: Any, kind: str) -> None:
    from talweg.views.sweep import Sweep
    from talweg.views.sweep_files import check_figure

    if not isinstance(sweep, Sweep):
        raise TypeError(f"{kind} draws the result of tw.sweep, got {type(sweep).__name__}")
    check_figure(kind, sweep.rules, len(sweep.variables))


def _landscape(sweep: Sweep) -> Landscape:
    fun, jac, args, bounds, *_ = sweep.problem
    box = bounds and np.stack(bounds, axis=1)
    bound = (lambda x: fun(x, *args)) if args else fun
    return Landscape.of(bound, sweep.starts.shape[1:], jac=jac, bounds=box)


def _title(sweep: Sweep) -> str:
    return marks.title(Race(_landscape(sweep), (), 0))
