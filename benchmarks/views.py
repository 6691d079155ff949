"""What it costs to see a descent: a figure, an animation, a workbook, and choosing the rates."""

import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from timeit import timeit

from matplotlib.animation import FuncAnimation, PillowWriter

import talweg as tw
from benchmarks.timing import duration, race, table
from talweg.rules.methods import RULES
from talweg.views.plot.layout import figure
from talweg.views.plot.marks import DOTS, TRAIL

# A contour map with a colour bar, of the size that talweg saves, as one would write it by hand.
BY_HAND = """
import sys, numpy as np, matplotlib.pyplot as plt
x, y = np.meshgrid(np.linspace(-2, 2, 241), np.linspace(-1, 3, 241))
fig, ax = plt.subplots(figsize=(7.2, 5.6), layout="constrained")
fig.colorbar(ax.contourf(x, y, np.log1p((1 - x) ** 2 + 100 * (y - x * x) ** 2), 18))
fig.savefig(sys.argv[1], dpi=150)
"""
SIX = ["gd", "momentum", "nesterov", "rmsprop", "adam", "adamax"]


def python(*arguments):
    # An installed package has its bytecode cached.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=environment)


def redraw_every_frame(result, path):
    """The same animation by Matplotlib's own means."""
    drawing = figure(result)
    lines = [line for ax in drawing.axes for line in ax.lines if line.get_gid() in (TRAIL, DOTS)]
    data = [line.get_data() for line in lines]

    def show(step):
        for line, (x, y) in zip(lines, data, strict=True):
            line.set_data(x[: step + 1], y[: step + 1])

    FuncAnimation(drawing, show, result.steps + 1).save(path, PillowWriter(25), dpi=90)


def commands(folder):
    png, talweg = folder / "figure.png", partial(python, "-m", "talweg")
    times = race(
        {
            "Matplotlib by hand, one contour map": partial(python, "-c", BY_HAND, png),
            "talweg plot rosenbrock": partial(talweg, "plot", "rosenbrock", "-o", png),
            "talweg compare rosenbrock, four methods, two panels": partial(
                talweg, "compare", "rosenbrock", "-o", png
            ),
        },
        rounds=3,
        before=lambda _: None,
    )
    peer = next(iter(times.values()))
    rows = [(name, duration(time), f"{time / peer:.2f}") for name, time in times.items()]
    table("A PNG file, from a new process", ("Program", "Time", "Times Matplotlib's"), rows)


def files(folder):
    short = tw.compare("beale", steps=199)
    long = tw.compare("rosenbrock", list(RULES), steps=1000)
    work = {
        "GIF, 4 methods, 200 frames": ("race.gif", short.save),
        "The same by Matplotlib's FuncAnimation": ("peer.gif", partial(redraw_every_frame, short)),
        "Workbook, 12 methods × 1,000 steps": ("race.xlsx", long.save),
        "CSV, the same": ("race.csv", long.save),
    }
    calls = {name: partial(write, folder / file) for name, (file, write) in work.items()}
    rows = (
        (
            name,
            duration(timeit(call, number=1)),
            f"{(folder / work[name][0]).stat().st_size / 1e6:.2f} MB",
        )
        for name, call in calls.items()
    )
    table("Files", ("File", "Time", "Size"), rows)


def rates():
    starts = ([-1.2 + 1e-6 * k, 1] for k in itertools.count(1))
    times = race(
        {
            "Choose the rates, then run": lambda: tw.compare(
                "rosenbrock", SIX, next(starts), steps=500
            ),
            "With the rates cached": lambda: tw.compare("rosenbrock", SIX, steps=500),
        }
    )
    rows = [(name, duration(time)) for name, time in times.items()]
    table("A race of 6 methods × 500 steps", ("Work", "Time"), rows)


def main():
    with tempfile.TemporaryDirectory() as folder:
        commands(Path(folder))
        files(Path(folder))
    rates()


if __name__ == "__main__":
    main()
