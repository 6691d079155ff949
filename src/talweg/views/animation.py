"""A race as a GIF. The figure is drawn once, and each frame adds only the trails."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.typing import NDArray
from PIL import Image

from talweg.views.plot.layout import figure
from talweg.views.plot.marks import DOTS, TRAIL
from talweg.views.race import Race

Pixels = NDArray[np.uint32]  # red, green, blue and alpha in one number

MOST_FRAMES = 200
_UNCHANGED = 255  # the palette's transparent entry
_DPI = 90
_SECONDS, _LAST_FRAME_SECONDS = 8, 2


def write_gif(race: Race, path: Path, kind: str | None = None) -> None:
    """Animate the overview, or the figure of this kind. A long race skips steps evenly."""
    last = max(len(run.path) for run in race.runs) - 1
    steps = np.unique(np.linspace(0, last, MOST_FRAMES).round().astype(int))
    # A GIF counts in hundredths of a second.
    pause = 10 * round(min(40, 100 * _SECONDS / len(steps)))
    frames = _frames(race, kind, [last, *steps])
    first, *rest = in_palette(frames, model=next(frames))  # The last frame has every colour.
    first.save(
        path,
        "GIF",
        save_all=True,
        append_images=rest,
        duration=[pause] * len(rest) + [1000 * _LAST_FRAME_SECONDS],
        loop=0,
        transparency=_UNCHANGED,
        disposal=1,  # Each frame is laid over the one before.
        optimize=False,
    )


def _palette(frame: Pixels) -> NDArray[np.uint8]:
    """255 colours: the commonest exactly, as they fill whole areas, and a spread of the rest."""
    colours, counts = np.unique(frame, return_counts=True)
    ranked = _channels(colours[np.argsort(-counts, kind="stable")])
    pixels = Image.fromarray(ranked[None])
    # The many shades of a surface would crowd out the yellow of one small star.
    shades, rare = pixels.quantize(125), pixels.quantize(30, Image.Quantize.MAXCOVERAGE)
    spread = [np.array(each.getpalette(), np.uint8).reshape(-1, 3) for each in (shades, rare)]
    return np.resize(np.concatenate([ranked[:100], *spread]), (_UNCHANGED, 3))


def in_palette(frames: Iterable[Pixels], model: Pixels) -> Iterator[Image.Image]:
    """Each frame in the model's colours, and transparent where it is like the frame before."""
    palette = _palette(model)
    before, shades = np.zeros((), np.uint32), palette.astype(np.int32)
    for frame in frames:
        changed = np.flatnonzero(frame != before)
        colours, places = np.unique(frame.flat[changed], return_inverse=True)
        nearest = ((shades**2).sum(axis=1) - 2 * (_channels(colours) @ shades.T)).argmin(axis=1)
        indices = np.full(frame.shape, _UNCHANGED, np.uint8)
        indices.flat[changed] = nearest[places]
        image = Image.fromarray(indices)
        image.putpalette(palette.tobytes() + bytes(3))
        yield image
        before = frame


def _channels(colours: Pixels) -> NDArray[np.uint8]:
    return colours.view(np.uint8).reshape(-1, 4)[:, :3].copy()


def _frames(race: Race, kind: str | None, steps: list[int]) -> Iterator[Pixels]:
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
        yield np.array(canvas.buffer_rgba()).view(np.uint32)[..., 0]
