"""The basin map: which minimum the chosen method reaches from each start in the window."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from talweg.objectives.callables import Array
from talweg.rules import Adam
from talweg.views import scene
from talweg.views.explore.view import MOST_STEPS, View
from talweg.views.sweep import sweep

_BESIDE = 0.04  # of the window
_MOST_STARS = 20
_OPACITY = 105
_PLACES = (0, 3, 2, 4, 1, 8, 9, 6, 7, 10, 11)  # the styles whose colours suit an area


class BasinMap(NamedTuple):
    pixels: NDArray[np.uint8]  # RGBA, in rows from the top; one row for one variable
    minima: list[list[float]]  # each with its f
    caption: str


def basin_map(view: View) -> BasinMap:
    """Run the chosen method from the centre of each cell of a grid across the window."""
    width = view.grid if len(view.window) == 2 else 5 * view.grid
    ticks = [np.linspace(low, high, 2 * width + 1)[1::2] for low, high in view.window]
    cells = np.meshgrid(ticks[0], *(each[::-1] for each in ticks[1:]))
    points, basin = _reached(view, np.column_stack([each.ravel() for each in cells]))
    # Colours go by place, so that equally low minima don't swap them when a slider moves.
    reached = sorted(np.unique(basin[basin >= 0]), key=lambda i: points[i].round(2).tolist())
    colours = np.zeros((len(points) + 1, 4), np.uint8)  # The last, for no minimum, stays clear.
    for order, index in enumerate(reached):
        colour = scene.style(_PLACES[order % len(_PLACES)]).colour
        colours[index] = [*bytes.fromhex(colour[1:]), _OPACITY]
    starred = reached if len(reached) <= _MOST_STARS else []
    lost = np.mean(basin < 0)
    share = "under 1%" if lost < 0.01 else f"{lost:.0%}"
    name = type(view.chosen.rule).__name__
    return BasinMap(
        colours[basin].reshape(-1, width, 4),
        [[*points[i].tolist(), view.formula(points[i])] for i in starred],
        f"Colour: the minimum that {name} reaches in {MOST_STEPS:,} steps."
        + (f" From {share} of the starts it reaches none." if lost else ""),
    )


def _reached(view: View, starts: Array) -> tuple[list[Array], NDArray[np.int64]]:
    """The minima, and for each start the index of the one that its run ends beside, or −1."""
    rule = view.chosen.rule
    runs = sweep(view.formula, starts, [rule], maxiter=MOST_STEPS)
    ends, basin = runs.x[0], runs.basin[0].copy()
    finite = np.isfinite(ends).all(axis=1)
    if runs.success[0, finite].all():
        return [minimum.x for minimum in runs.minima], basin
    # At a fixed rate many rules circle a minimum for ever, so a second sweep finds which one.
    finish = Adam(lr="auto", maximize=rule.maximize)
    settled = sweep(view.formula, ends[finite], [finish], maxiter=MOST_STEPS)
    beside = (np.abs(settled.x[0] - ends[finite]) < _BESIDE * np.ptp(view.window, axis=1)).all(1)
    basin[finite] = np.where(beside, settled.basin[0], -1)
    return [minimum.x for minimum in settled.minima], basin
