"""The Plotly figures. The browser draws the paths over them, so they rarely have to change."""

import base64
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula
from talweg.views import scene
from talweg.views.explore.view import Point, View
from talweg.views.landscape import Landscape

Figure = dict[str, Any]

_PALE = [[place / 2, colour] for place, colour in enumerate(scene.PALE)]
_RELIEF = [[0, "#fffdf0"], [0.5, "#cfdde8"], [1, "#7f9bb8"]]
_SHADES = [[0, "#fffffc"], [1, "#8797a8"]]
# Of contour lines with the grid. Plotly would freeze the page for seconds to trace more.
_MOST_CROSSINGS = 20_000
_DECADES = 12  # More would flatten every run but the quickest.


def packed(values: ArrayLike, dtype: str = "f8") -> dict[str, str]:
    """An array in Plotly's binary form, which is quick and, unlike JSON, has NaN."""
    array = np.ascontiguousarray(values, f"<{dtype}")
    shape = ",".join(map(str, array.shape))
    return {"dtype": dtype, "shape": shape, "bdata": base64.b64encode(array.data).decode()}


def terrain(view: View) -> Figure:
    """The function: a curve, a contour map or a surface."""
    landscape, box = Landscape.of(view.formula), np.array(view.window)
    if len(box) == 1:
        return _curve(view, *scene.sample(landscape, box))
    if view.mode == "surface":
        return _surface(view, *scene.sample(landscape, box, 71))
    return _contour(view, *scene.sample(landscape, box, 161))


def _curve(view: View, xs: Array, fs: Array) -> Figure:
    low, high = scene.padded(*scene.heights(fs))
    curve = {
        "x": packed(xs),
        "y": packed(np.where(scene.poles(fs, low, high), np.nan, fs)),
        "line": {"color": "#9aa8b6", "width": 3},
        "hovertemplate": "f(%{x:.4g}) = %{y:.4g}<extra></extra>",
    }
    xaxis = _axis(view.formula.variables[0], view.window[0])
    yaxis = _axis("f", (low, high), fixedrange=True)
    return _figure([curve], xaxis=xaxis, yaxis=yaxis, hovermode="x")


def _contour(view: View, xs: Array, ys: Array, fs: Array) -> Figure:
    bands, count = _bands(fs)
    contour = {
        "x": packed(xs),
        "y": packed(ys),
        "z": packed(bands),
        "customdata": packed(fs),
        "colorscale": _PALE,
        "showscale": False,
        "hoverongaps": False,
        "hovertemplate": "f(%{x:.3g}, %{y:.3g}) = %{customdata:.4g}<extra></extra>",
    }
    crossings = sum(np.nansum(np.abs(np.diff(np.floor(bands), axis=axis))) for axis in (0, 1))
    if crossings > _MOST_CROSSINGS:
        contour |= {"type": "heatmap", "colorscale": _SHADES, "zsmooth": "fast"}
    else:
        contour |= {
            "type": "contour",
            "contours": {"start": 1, "end": max(1, count - 1), "size": 1},
            "line": {"color": "rgba(70, 85, 100, 0.35)", "width": 0.7},
        }
    xaxis, yaxis = (
        _axis(name, side, showgrid=False, constrain="domain")
        for name, side in zip(view.formula.variables, view.window, strict=True)
    )
    if 0.5 <= np.ptp(xs) / np.ptp(ys) <= 2:  # True angles show that a gradient crosses the lines.
        yaxis["scaleanchor"] = "x"
    return _figure([contour], xaxis=xaxis, yaxis=yaxis)


def _surface(view: View, xs: Array, ys: Array, fs: Array) -> Figure:
    low, high = scene.heights(fs)
    # The highest corners are cut off, or they would flatten the part where the race is run.
    top = max(view.formula(view.start), np.nanquantile(np.append(fs, low), 0.9))
    low, high = scene.padded(low, min(high, top))
    surface = {
        "type": "surface",
        "x": packed(xs),
        "y": packed(ys),
        "z": packed(
            np.clip(fs, *scene.padded(low, high, 10))
        ),  # One huge value would blank the scene.
        "surfacecolor": packed(np.nan_to_num(_bands(fs)[0])),
        "colorscale": _RELIEF,
        "showscale": False,
        "opacity": 0.8,
        "lighting": {"ambient": 0.75, "diffuse": 0.4, "specular": 0},
        "contours": {axis: {"highlight": False} for axis in "xyz"},
        "hoverinfo": "skip",
    }
    names, sides = [*view.formula.variables, "f"], [*view.window, (low, high)]
    space = {
        f"{axis}axis": {"title": {"text": name}, "range": side, "nticks": 5, "zeroline": False}
        for axis, name, side in zip("xyz", names, sides, strict=True)
    }
    eye = dict(zip("xyz", view.eye or (0.5, -1.3, 1.7), strict=True))
    space["camera"] = {"eye": eye, "center": {"x": 0, "y": 0, "z": -0.3}}
    space["aspectratio"] = {"x": 1.15, "y": 1.15, "z": 0.5}
    return _figure([surface], scene=space, margin=dict.fromkeys("lrtb", 0), hovermode=False)


def progress(view: View) -> Figure:
    """Axes for f against the step: logarithmic if f is positive and spans decades."""
    runs = view.race.runs
    first = float(runs[0].result.history.fun[0])
    calm = [run.result.history.fun for run in runs if not run.failure]
    values = np.concatenate([[first], *(calm or [run.result.history.fun[:10] for run in runs])])
    values = values[np.abs(values) < 1e290]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    # Rounding can leave f a hair below a minimum of zero.
    if first > 0 and low > -1e-12 * first and high > 50 * low:
        top = math.ceil(math.log10(high) + 0.05)
        bottom = math.floor(math.log10(max(low, first / 10**_DECADES)))
        yaxis = _axis("f", (bottom, top), type="log", dtick=math.ceil((top - bottom) / 8))
    else:
        yaxis = _axis("f", scene.padded(low, high))
    xaxis = _axis("step", (0, 1.02 * view.steps), fixedrange=True)
    return _figure([], xaxis=xaxis, yaxis=yaxis | {"fixedrange": True})


def minima(view: View) -> list[list[float]]:
    """The points to star, each with its f: a built-in's lowest, else the one below the start."""
    points = view.formula.minima or _downhill(view.formula, view.start)
    return [[*point, view.formula(point)] for point in points]


@functools.lru_cache(maxsize=64)
def _downhill(formula: Formula, start: Point) -> list[Point]:
    found = Landscape.of(formula).minimum_near(np.array(start))
    return [] if found is None else [tuple(found.tolist())]


def _bands(fs: Array) -> tuple[Array, int]:
    """f counted in contour levels, since Plotly can only space its lines evenly."""
    levels = scene.levels(fs)
    return np.interp(fs, levels, np.arange(len(levels))), len(levels) - 1


def _axis(title: str, side: Any, **more: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "standoff": 6},
        "range": list(side),
        "zeroline": False,
        "automargin": True,
        "showline": True,
        "mirror": True,
        "ticks": "outside",
        "exponentformat": "power",
        "gridcolor": "#eef1f4",
        **dict.fromkeys(("linecolor", "tickcolor"), "#c5ced6"),
        **more,
    }


def _figure(data: list[dict[str, Any]], **layout: Any) -> Figure:
    usual = {
        "margin": {"l": 58, "r": 8, "t": 10, "b": 42},
        "font": {
            "family": "Segoe UI, Helvetica, Arial, sans-serif",
            "size": 13,
            "color": "#44505c",
        },
        "hoverlabel": {"bgcolor": "white", "bordercolor": "#c5ced6", "font": {"color": "#1d2730"}},
        "showlegend": False,
    }
    return {"data": data, "layout": usual | layout}
