"""`Optimizer.step` beside a NumPy loop and jitted Optax, and beside the machine's memory rate."""

import itertools
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import jax
import numba
import numpy as np
import optax

import talweg as tw
from benchmarks.numpy_loops import UPDATES
from benchmarks.timing import duration, race, table
from talweg.kernels.threads import in_parts
from talweg.rules.methods import RULES

SIZES = {
    "2": [2],
    "1k": [1000],
    "30k": [30_000],
    "1M": [1_000_000],
    "200 × 10": [10] * 200,
    "200 × 5k": [5000] * 200,
}
OPTAX = {
    "gd": optax.sgd,
    "momentum": partial(optax.sgd, momentum=0.9),
    "nesterov": partial(optax.sgd, momentum=0.9, nesterov=True),
}


def arrays(sizes, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(size, dtype) for size in sizes]


def talweg_step(name, sizes, dtype=np.float64, **options):
    x, g = arrays(sizes, dtype), arrays(sizes, dtype)
    x, g = (x, g) if len(sizes) > 1 else (x[0], g[0])
    return partial(tw.Optimizer(x, RULES[name](), **options).step, g)


def numpy_step(name, sizes):
    rows = [(x, x.copy(), 0 * x, 0 * x) for x in arrays(sizes)]
    update, counter = UPDATES[name], itertools.count(1)

    def step():
        t = next(counter)
        for x, g, m, v in rows:
            update(t, x, g, m, v)

    return step


def optax_step(name, sizes):
    peer = (OPTAX.get(name) or getattr(optax, name))(0.001)
    x, g = jax.device_put(arrays(sizes)), jax.device_put(arrays(sizes))
    held = [jax.tree.map(jax.numpy.copy, (x, peer.init(x)))]

    @partial(jax.jit, donate_argnums=0)
    def update(carry, g):
        move, state = peer.update(g, carry[1], carry[0])
        return optax.apply_updates(carry[0], move), state

    def step():
        held[0] = update(held[0], g)
        held[0][0][-1].block_until_ready()

    return step


def cell(name, sizes):
    makers = {"talweg": talweg_step, "numpy": numpy_step, "optax": optax_step}
    times = race({who: make(name, sizes) for who, make in makers.items()})
    ours = times.pop("talweg")
    return f"{min(times.values()) / ours:.1f}x ({duration(ours)})"


@numba.njit(nogil=True)
def _add(a, b):
    for i in range(len(a)):
        a[i] += b[i]


def memory_row(name, size=20_000_000):
    """Bytes read and written a second, beside `a += b` on all cores, which does no other work."""
    row = [name]
    for dtype in (np.float64, np.float32):
        step, (a, b) = talweg_step(name, [size], dtype), arrays([size] * 2, dtype)
        add = partial(in_parts, lambda i, j, a=a, b=b: _add(a[i:j], b[i:j]), size)
        times = race({"step": step, "add": add}, rounds=7)
        passes = 3 + 2 * sum(value.ndim for value in step.func.__self__.state.values())
        rate, ceiling = passes * a.nbytes / times["step"], 3 * a.nbytes / times["add"]
        row.append(f"{rate / 1e9:.0f} GB/s, {rate / ceiling:.0%}")
    tracemalloc.start()
    step()
    row.append(f"{tracemalloc.get_traced_memory()[1] / 1000:.0f} kB")
    tracemalloc.stop()
    return row


def option_rows():
    """What each option and layout costs, over a plain step of the same size."""
    for size in (1000, 1_000_000):
        make = partial(talweg_step, "adam", [size])
        spaced = tw.Optimizer(np.ones(2 * size)[::2], tw.Adam())
        times = race(
            {
                "plain": make(),
                "float32": make(np.float32),
                "bounds": make(bounds=(-1, 1)),
                "clipping": make(max_grad_norm=1),
                "strided": partial(spaced.step, np.ones(size)),
            }
        )
        plain = times.pop("plain")
        yield f"{size:,}", duration(plain), *(f"{each / plain:.2f}" for each in times.values())


def start_up():
    def python(code):
        return partial(subprocess.run, [sys.executable, "-c", code], check=True)

    step = "import numpy as np, talweg as tw; tw.Optimizer(np.ones(2), 'adam').step([1, 1])"
    cold = "import os, tempfile; os.environ['TALWEG_CACHE_DIR'] = tempfile.mkdtemp(dir={!r}); "
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "import numpy": python("import numpy"),
            "import talweg": python("import talweg"),
            "A first step, warm cache": python(step),
            "A first step, cold cache": python(cold.format(folder) + step),
        }
        return [(name, duration(seconds)) for name, seconds in race(jobs, rounds=5).items()]


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    rows = ([name, *(cell(name, sizes) for sizes in SIZES.values())] for name in RULES)
    table("The faster peer's step over talweg's (and talweg's time)", ["", *SIZES], rows)
    header = ["", "float64", "float32", "Allocated in a step"]
    table("20M elements, and the share of the memory rate", header, map(memory_row, RULES))
    header = ["Elements", "Adam", "float32", "bounds", "max_grad_norm", "Every second element"]
    table("Options, as multiples of a plain step", header, option_rows())
    table("A new process", ["", "Time"], start_up())


if __name__ == "__main__":
    main()
