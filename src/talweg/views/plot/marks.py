"""What all figures share: axes, plain text, legends, and the trail that a run leaves."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from talweg.objectives.callables import Array
from talweg.views.race import Race
from talweg.views.scene import style

INK = "#222222"
#: For any text with a user's words in it, where $ and \ are ordinary characters.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
#: The ids of the lines that an animation draws step by step.
TRAIL, DOTS = "trail", "dots"
MOST_DOTS = 300

_MOST_IN_LEGEND = 26


def new_axes(ax: Axes | None, projection: str | None = None) -> Axes:
    """The axes that were given, or new ones that a notebook or `plt.show()` will display."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=(7, 5), layout="constrained").add_subplot(
            projection=projection
        )
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes, got {ax!r:.60}")
    if (ax.name == "3d") != (projection == "3d"):
        kind = "axes made with projection='3d'" if projection else "flat axes, not 3-D ones"
        raise ValueError(f"this figure needs {kind}")
    return ax


def title(race: Race, width: int = 60) -> str:
    """The function as it would be written by hand, cut to about this width."""
    formula = race.formula
    if formula is None:
        name = getattr(race.objective, "__name__", "")
        return name if name.isidentifier() else ""
    if formula.domain:
        return f"{formula.name.title().replace('-Hump-C', '-hump c')} function"
    text = " ".join(formula.text.split()).replace("**", "^").lstrip("= ")
    text = re.sub(r"\^(-?\d+)(?![\w.^])", lambda power: power[1].translate(SUPERSCRIPTS), text)
    text = text.replace("*", "·").replace("-", "−")
    if "=" not in text and len(race.variables) <= 4:
        text = f"f({', '.join(race.variables)}) = {text}"
    return textwrap.fill(text if len(text) < 1.8 * width else f"{text[: int(1.5 * width)]}…", width)


def number(value: float, *, as_power: bool = False) -> str:
    """A tick's label. Matplotlib would typeset a power of ten, which takes longer than the rest."""
    text = f"{value + 0.0:.10g}"
    if value and (as_power or not 1e-3 <= abs(value) < 1e5):
        digits, exponent = f"{value:.9e}".split("e")
        power = str(int(exponent)).translate(SUPERSCRIPTS)
        text = f"{float(digits):.10g}·10{power}".removeprefix("1·")
    return text.replace("-", "−")


def label_axes(ax: Axes, x: str, y: str, *, grid: bool = True) -> None:
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    if grid:
        ax.grid(color="0.9", linewidth=0.8)
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)


def look(place: int) -> dict[str, Any]:
    """Line properties for a race's run."""
    colour, dashed, marker = style(place)
    return {"color": colour, "linestyle": (0, (3, 1.2)) if dashed else "-", "marker": marker}


def trail(
    ax: Axes,
    columns: Array,
    *,
    dots: float = 0.0,
    casing: str | None = None,
    **properties: Any,
) -> None:
    """A line through one point for each step, with dots of this size, and a marker at its end.

    A casing is an outline that sets it off from a coloured ground.
    """
    line = {"linewidth": 1.8, "markersize": 7, "markeredgewidth": 0.8, "zorder": 4, **properties}
    if casing:
        line["path_effects"] = [withStroke(linewidth=line["linewidth"] + 1.2, foreground=casing)]
    ax.plot(*columns, gid=TRAIL, markevery=[-1], markeredgecolor=casing or "white", **line)
    # The dots' outlines lie under all of them, or a crowd of dots would turn dark.
    layers = [(casing, dots + 1.2)] * bool(casing) + [(line["color"], dots)]
    every = -(-columns.shape[1] // MOST_DOTS)
    for colour, size in layers if dots else ():
        size_and_order = {"markersize": size, "markeredgewidth": 0, "zorder": line["zorder"]}
        ax.plot(*columns, "o", gid=DOTS, color=colour, markevery=every, **size_and_order)


def within(values: Array, low: float, high: float) -> Array:
    """The values, less those so far outside the view that drawing them would overflow."""
    spare = 1e3 * (high - low)
    return np.clip(values, low - spare, high + spare)


def add_legend(owner: Axes | Figure, axes: Iterable[Axes], *, below: bool = False) -> None:
    """List what is labelled on these axes, each label once: inside if it is short, else below."""
    artists = [each for ax in axes for each in (*ax.lines, *ax.patches)]
    artists.sort(key=lambda each: each.get_gid() != TRAIL)
    entries: dict[str, Artist] = {}
    for each in artists:
        label = str(each.get_label())
        if each.get_gid() == TRAIL or not label.startswith("_"):
            entries.setdefault(label, each)
    if not entries:
        return
    texts = [textwrap.fill(label, 44) for label in entries]
    texts = texts[:_MOST_IN_LEGEND]
    inches = owner.bbox.width / owner.figure.dpi
    columns = max(1, int(inches / (0.75 + 0.07 * min(44, max(map(len, texts))))))
    columns = -(-len(texts) // -(-len(texts) // columns))  # as few as give the same rows
    place: dict[str, Any] = {"ncols": columns, "frameon": False}
    if isinstance(owner, Figure):
        place["loc"] = "outside lower center"
    elif below or len(texts) > 6 or max(map(len, texts)) > 30 or owner.name == "3d":
        place |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4}
    else:
        place = {"loc": "best", "framealpha": 0.85, "edgecolor": "none"}
    # The labels go in afterwards, as Matplotlib gives some characters a meaning of its own.
    handles = list(entries.values())[: len(texts)]
    legend = owner.legend(handles, ["-"] * len(texts), fontsize=9.5, handlelength=2.6, **place)
    for text, words in zip(legend.get_texts(), texts, strict=True):
        text.set(text=words, **PLAIN)
