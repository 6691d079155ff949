"""What `minimize` adds to each step of a cheap callable, beside a hand-written NumPy loop."""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

import talweg as tw

from .timing import duration, race, table

LR = 1e-4
STEPS = {2: 2000, 100: 2000, 10_000: 300, 1_000_000: 60}


def fun(x):
    return 0.5 * (x @ x)


def jac(x):
    """As cheap as a gradient can be, so that all the time is the loop's."""
    return x


def gd(x, steps):
    for _ in range(steps):
        x = x - LR * jac(x)
    return x


def momentum(x, steps):
    v = np.zeros_like(x)
    for _ in range(steps):
        v = 0.9 * v + jac(x)
        x = x - LR * v
    return x


def adam(x, steps):
    m, v = np.zeros_like(x), np.zeros_like(x)
    for t in range(1, steps + 1):
        g = jac(x)
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v + 0.001 * g**2
        x = x - LR * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return x


def adamax(x, steps):
    m, u = np.zeros_like(x), np.zeros_like(x)
    for t in range(1, steps + 1):
        g = jac(x)
        m = 0.9 * m + 0.1 * g
        u = np.maximum(0.999 * u, np.abs(g) + 1e-8)
        x = x - LR / (1 - 0.9**t) * m / u
    return x


LOOPS = {tw.GD: gd, tw.Momentum: momentum, tw.Adam: adam, tw.AdaMax: adamax}


def overhead(kind, size):
    x0, steps, rule = np.linspace(1, 2, size), STEPS[size], kind(lr=LR)
    contenders = {
        "loop": lambda: LOOPS[kind](x0, steps),
        "talweg": lambda: tw.minimize(fun, x0, rule, jac=jac, maxiter=steps).x,
    }
    np.testing.assert_allclose(contenders["talweg"](), contenders["loop"](), atol=1e-9)
    times = race(contenders, rounds=3 if size > 10_000 else 7)
    ratio = f"{times['loop'] / times['talweg']:.1f}x"
    return kind.__name__, f"{size:,}", *(duration(t / steps) for t in times.values()), ratio


def options():
    """Rosenbrock's function takes thousands of steps, so each option is timed over a whole run."""
    x0, steps = np.array([-1.2, 1.0]), 2000
    valley = tw.Formula("rosenbrock")

    def run(method=None, **options):
        method = method or tw.AdaMax(LR)
        return tw.minimize(fun, x0, method, **{"jac": jac, "maxiter": steps, "tol": 0} | options)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.npz")
        contenders = {
            "A NumPy loop": lambda: adamax(x0, steps),
            "A fixed rate": run,
            "The automatic rate": lambda: run("adamax"),
            "bounds": lambda: run(bounds=(-2, 2)),
            "callback": lambda: run(callback=id),
            "history": lambda: run(history=True),
            "checkpoint": lambda: (run(checkpoint=path), path.unlink()),
            "Finite differences": lambda: run(jac=None),
            "A formula": lambda: tw.minimize(valley, x0, tw.AdaMax(LR), maxiter=steps, tol=0),
        }
        return [(name, duration(t / steps)) for name, t in race(contenders, rounds=5).items()]


def peak_memory(steps):
    tracemalloc.start()
    tw.minimize(fun, np.ones(2), "adamax", jac=jac, maxiter=steps, tol=0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{steps:,}", f"{peak / 1e3:.0f} kB"


def first_runs():
    """A new process has no kernel loaded, so it steps 100 or 10,000 elements with NumPy."""
    code = "from benchmarks.minimize import *; print(*overhead(tw.{}, {}), sep='|')"
    once = "import talweg.descent.loop.walkers as w; w.COMPILER_WORK = float('inf'); " + code
    for kind in LOOPS:
        for size in (100, 10_000):
            command = [sys.executable, "-c", once.format(kind.__name__, size)]
            yield subprocess.check_output(command, text=True).strip().split("|")


def main():
    header = ["Rule", "Elements", "NumPy loop", "talweg", "Speed-up"]
    table("One step, before the kernel is loaded", header, first_runs())
    for kind in LOOPS:  # Enough work for the kernel to pay.
        tw.minimize(fun, np.ones(100), kind(lr=LR), jac=jac, maxiter=60_000, tol=0)
    table("One step", header, (overhead(kind, size) for kind in LOOPS for size in STEPS))
    table("One step of AdaMax on 2 elements", ["With", "Time"], options())
    table("Peak memory without history", ["Steps", "Memory"], map(peak_memory, (1000, 100_000)))


if __name__ == "__main__":
    main()
