"""The basin map: which minimum the chosen method reaches from each start in the window."""

from typing import Any

import numpy as np

from talweg.views import scene
from talweg.views.explore.pictures import packed
from talweg.views.explore.view import View
from talweg.views.sweep import Sweep, sweep

MOST_STEPS = 5000  # from each start
_OPACITY = 105


def basin_sweep(view: View) -> Sweep:
    """A run from the centre of each cell of the grid, row by row from the top."""
    count = view.grid if len(view.window) == 2 else 10 * view.grid
    ticks = [np.linspace(low, high, 2 * count + 1)[1::2] for low, high in view.window]
    cells = np.meshgrid(ticks[0], *(each[::-1] for each in ticks[1:]))
    starts = np.column_stack([each.ravel() for each in cells])
    return sweep(view.formula, starts, [view.chosen.rule], maxiter=MOST_STEPS)


def basin_map(view: View) -> dict[str, Any]:
    """The map as rows of RGBA pixels, with its minima and a caption."""
    found = basin_sweep(view)
    points, basin = [minimum.x.ravel().tolist() for minimum in found.minima], found.basin[0]
    # Colours go by place, so that equally low minima don't swap them when a slider moves.
    order = sorted(range(len(points)), key=lambda i: np.round(points[i], 2).tolist())
    colours = np.zeros((len(points) + 1, 4), np.uint8)  # The last, for no minimum, stays clear.
    for place, index in enumerate(order):
        colour = scene.style((0, 3, 2, 4, 1, 8, 9, 6, 7, 10, 11)[place % 11]).colour
        colours[index] = [*bytes.fromhex(colour[1:]), _OPACITY]
    lost = np.mean(basin < 0)
    share = "under 1%" if lost < 0.01 else f"{lost:.0%}"
    rest = f" From {share} of starts, uncoloured, it settles in none." if lost else ""
    return {
        "pixels": packed(colours[basin], "u1")["bdata"],
        "width": view.grid if len(view.window) == 2 else len(basin),
        "minima": [[*point, view.formula(point)] for point in points],
        "caption": f"Colour: the minimum that {found.labels[0]} reaches.{rest}",
    }
