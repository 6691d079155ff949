"""The files that the page offers."""

from pathlib import Path

from talweg.views.explore.view import View

DOWNLOADS = {"png": "Figure", "csv": "CSV", "xlsx": "Workbook"}


def write(view: View, path: Path) -> None:
    """Write the figure in the page's window, or the race's numbers."""
    if path.suffix != ".png":
        view.race.save(path)
        return
    from matplotlib.figure import Figure

    from talweg.views import plot
    from talweg.views.explore.basins import basin_map

    in_space = view.mode == "surface"
    draw = plot.surface if in_space else plot.contour if len(view.window) == 2 else plot.curve
    figure = Figure((12, 5), layout="constrained")
    cells = figure.add_gridspec(1, 2, width_ratios=(4, 3))
    left = figure.add_subplot(cells[0], projection="3d" if in_space else None)
    draw(view.race, ax=left, window=view.window, legend=False)
    figure.suptitle(left.get_title(), parse_math=False)
    left.set_title("")
    plot.value(view.race, ax=figure.add_subplot(cells[1])).set_title("")
    if view.mode == "basins":
        pixels, _, caption = basin_map(view)
        extent = (*left.get_xlim(), *left.get_ylim())
        left.imshow(pixels, extent=extent, aspect=left.get_aspect(), zorder=1.5)
        figure.supxlabel(caption, fontsize=10)
    figure.savefig(path, dpi=150)
