"""Figures of descents. Each takes and returns Matplotlib axes.

What a figure draws is a race from `compare`, or one or several results of
`minimize(..., history=True)`. `curve`, `contour` and `surface` also take a function alone.
`basins` and `sensitivity` draw the result of `sweep`.
"""

from talweg.views.plot.layout import overview
from talweg.views.plot.series import position, rate, state, value
from talweg.views.plot.sweeps import basins, sensitivity
from talweg.views.plot.terrain import contour, curve, surface

__all__ = [
    "basins",
    "contour",
    "curve",
    "overview",
    "position",
    "rate",
    "sensitivity",
    "state",
    "surface",
    "value",
]
