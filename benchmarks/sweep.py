"""The compiled loop beside Optax under `jit` and `vmap`, and beside a NumPy loop."""

from functools import partial

import jax
import numpy as np
import optax

import talweg as tw
from talweg.kernels.machine import THREADS

from .timing import duration, race, table

jax.config.update("jax_enable_x64", True)

STARTS, STEPS, LONG, NUMPY_STEPS = 10_000, 1000, 1_000_000, 5000
POINTS = np.random.default_rng(0).uniform(-2, 2, (STARTS, 2))
RULES = {
    "AdaMax": (tw.AdaMax(0.01), optax.adamax(0.01)),
    "Adam": (tw.Adam(0.01), optax.adam(0.01)),
    "Momentum": (tw.Momentum(1e-4), optax.sgd(1e-4, 0.9)),
}


def rosenbrock(p):
    return (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2


def rastrigin(p):
    return 20 + (p**2 - 10 * jax.numpy.cos(2 * np.pi * p)).sum()


def optax_loop(fun, optimizer, steps, x):
    def step(carry, _):
        x, state = carry
        updates, state = optimizer.update(jax.grad(fun)(x), state, x)
        return (optax.apply_updates(x, updates), state), None

    return jax.lax.scan(step, (x, optimizer.init(x)), length=steps)[0][0]


def numpy_adamax(x, steps):
    m, u = np.zeros(2), np.zeros(2)
    for t in range(1, steps + 1):
        rise = x[1] - x[0] ** 2
        g = np.array([-2 * (1 - x[0]) - 400 * x[0] * rise, 200 * rise])
        m = 0.9 * m + 0.1 * g
        u = np.maximum(0.999 * u, np.abs(g) + 1e-8)
        x = x - 0.01 / (1 - 0.9**t) * m / u
    return x


def many_starts(fun, name, steps=STEPS):
    rule, peer = RULES[name]
    theirs = jax.jit(jax.vmap(partial(optax_loop, fun, peer, steps)))
    ours = partial(tw.sweep, fun.__name__, POINTS, rule, maxiter=steps, tol=0)
    assert np.median(np.abs(ours().x[0] - theirs(POINTS))) < 1e-6
    contenders = {
        "optax": lambda: theirs(POINTS).block_until_ready(),
        "all": ours,
        "one": partial(ours, workers=1),
    }
    times = race(contenders, rounds=5)
    each = [duration(time / STARTS / steps) for time in times.values()]
    return [fun.__name__, name, *each, f"{times['optax'] / times['all']:.1f}x"]


def long_run(name):
    rule, peer = RULES[name]
    theirs, x = jax.jit(partial(optax_loop, rosenbrock, peer, LONG)), np.array([-1.2, 1.0])
    contenders = {
        "optax": lambda: theirs(x).block_until_ready(),
        "ours": lambda: tw.minimize("rosenbrock", x, rule, maxiter=LONG, tol=0),
    }
    if name == "AdaMax":
        contenders["numpy"] = lambda: numpy_adamax(x, NUMPY_STEPS)
    times = race(contenders, rounds=5)
    ours, by_hand = times["ours"] / LONG, times.get("numpy", 0) / NUMPY_STEPS
    ratios = [f"{times['optax'] / times['ours']:.2f}x", f"{by_hand / ours:.0f}x" if by_hand else ""]
    others = [duration(by_hand) if by_hand else "", duration(times["optax"] / LONG)]
    return [name, *others, duration(ours), *ratios]


def automatic(name):
    run = partial(tw.sweep, name, STARTS, seed=0)
    out, time = run(), race({"ours": run}, rounds=5)["ours"]
    return [name, f"{out.success.mean():.1%}", round(out.nit.mean()), duration(time)]


def main():
    cases = [*((rosenbrock, name) for name in RULES), (rastrigin, "AdaMax", 100)]
    table(
        f"{STARTS:,} starts at a fixed rate: time for one step of one run, float64",
        ["Function", "Rule", "Optax", f"talweg, {THREADS} threads", "1 thread", "Speed-up"],
        (many_starts(*case) for case in cases),
    )
    table(
        f"One run of {LONG:,} steps on Rosenbrock's function: time for one step",
        ["Rule", "NumPy loop", "Optax", "talweg", "Beside Optax", "Beside NumPy"],
        map(long_run, RULES),
    )
    table(
        f"{STARTS:,} starts to convergence, with AdaMax and the automatic rate",
        ["Function", "Converged", "Mean steps", "Whole sweep"],
        map(automatic, ["himmelblau", "rosenbrock"]),
    )


if __name__ == "__main__":
    main()
