"""A race as a GIF. The figure is drawn once, and each frame adds only the trails."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from talweg.views.plot.layout import figure
from talweg.views.plot.marks import DOTS, TRAIL
from talweg.views.race import Race

MOST_FRAMES = 200
_DPI = 90
_SECONDS, _LAST_FRAME_SECONDS = 8, 2


def write_gif(race: Race, path: Path, kind: str | None = None) -> None:
    """Animate the overview, or the figure of this kind. A long race skips steps evenly."""
    last = max(len(run.path) for run in race.runs) - 1
    steps = np.unique(np.linspace(0, last, MOST_FRAMES).round().astype(int))
    # A GIF counts in hundredths of a second.
    pause = 10 * round(min(40, 100 * _SECONDS / len(steps)))
    frames = _frames(race, kind, [last, *steps])
    # The last frame has every colour. One palette for all keeps the ground from flickering.
    palette = next(frames).quantize(255, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    pauses = [pause] * len(rest) + [1000 * _LAST_FRAME_SECONDS]
    first.save(
        path, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0, optimize=False
    )


def _frames(race: Race, kind: str | None, steps: list[int]) -> Iterator[Image.Image]:
    drawing = figure(race, kind)
    drawing.set_dpi(_DPI)
    canvas = FigureCanvasAgg(drawing)
    lines: list[Any] = [line for ax in drawing.axes for line in ax.lines if line.zorder >= 4]
    lines.sort(key=lambda line: line.zorder)
    growing = {
        line: line.get_data_3d() if hasattr(line, "get_data_3d") else line.get_data()
        for line in lines
        if line.get_gid() in (TRAIL, DOTS)
    }
    counter = drawing.text(0.012, 0.975, "", va="top", color="0.3", fontsize=11)
    for artist in (*lines, counter):
        artist.set_animated(True)
    canvas.draw()
    ground = canvas.copy_from_bbox(drawing.bbox)
    for step in steps:
        canvas.restore_region(ground)
        for line, columns in growing.items():
            getattr(line, "set_data_3d", line.set_data)(*(each[: step + 1] for each in columns))
        counter.set_text(f"step {step}")
        for artist in (*lines, counter):
            drawing.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
