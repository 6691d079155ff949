"""How often the automatic rate solves a problem, and whether it ever claims to have when it hasn't.

Solved means f − f* ≤ 10⁻⁶(f(x0) − f*) at the point returned, within 10,000 gradients. A success is
false if L-BFGS-B, started from the result, still gains more than 10⁻⁶ of the whole descent.
`--all` adds the other rules and Optax's tuning-free methods, which take several minutes.
"""

import statistics
import sys
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize

import talweg as tw
from talweg.rules.methods import RULES

from .problems import NOISY, held_out, tuning
from .timing import table

BUDGET = 10_000
STRICT = {"ftol": 0, "gtol": 0, "maxfun": BUDGET, "maxiter": BUDGET}


def ours(method, problem):
    # The start takes two gradients, to look for noise.
    return tw.minimize(problem.fun, problem.x0, method, jac=problem.jac, maxiter=BUDGET - 2)


def lbfgsb(options, problem):
    return optimize.minimize(problem.fun, problem.x0, (), "L-BFGS-B", problem.jac, options=options)


def from_optax(name, problem):
    """The last point, as Optax has no stopping test."""
    import jax
    import optax

    jax.config.update("jax_enable_x64", True)
    method = getattr(optax.contrib, name)()

    @jax.jit
    def step(x, g, state):
        move, state = method.update(g, state, x)
        return x + move, state

    x, state = problem.x0, method.init(jax.numpy.asarray(problem.x0))
    for _ in range(BUDGET):
        x, state = step(x, problem.jac(np.asarray(x)), state)
    return optimize.OptimizeResult(x=np.asarray(x), success=False, njev=BUDGET)


def times(factor, solver, problem):
    fun, jac = problem.fun, problem.jac
    return solver(replace(problem, fun=lambda x: factor * fun(x), jac=lambda x: factor * jac(x)))


def is_false(problem, x):
    polished = lbfgsb(STRICT, replace(problem, x0=x)).fun
    return problem.fun(x) - polished > 1e-6 * (problem.fun(problem.x0) - polished)


def record(name, solver, groups):
    runs = [[(problem, solver(problem)) for problem in group] for group in groups]
    solved = [f"{sum(p.solved(res.x) for p, res in group)} of {len(group)}" for group in runs]
    claims = [(p, res) for group in runs for p, res in group if res.success]
    false = sum(is_false(p, res.x) for p, res in claims)
    cost = statistics.median(res.njev for group in runs for _, res in group)
    return name, *solved, len(claims), false, f"{cost:,.0f}"


def noisy(problem, steps=2000):
    """The share of the descent that is left, by the automatic rate and by the best fixed one."""
    batches = tw.minibatches(*problem.data, size=32, epochs=steps, seed=0)

    def gap(method):
        options = {"jac": problem.jac, "batches": batches, "maxiter": steps}
        res = tw.minimize(problem.fun, problem.x0, method, **options)
        return np.nan_to_num(problem.gap(res.x), nan=np.inf, posinf=np.inf)

    fixed, rate = min((gap(tw.AdaMax(10.0**power)), 10.0**power) for power in range(-5, 2))
    return problem.name.removeprefix("minibatch_"), f"{gap('adamax'):.1e}", f"{fixed:.1e}", rate


@np.errstate(all="ignore")
def main():
    solvers = {
        "adamax": partial(ours, "adamax"),
        "adamax, f × 1e-6": partial(times, 1e-6, partial(ours, "adamax")),
        "adamax, f × 1e6": partial(times, 1e6, partial(ours, "adamax")),
        "adam": partial(ours, "adam"),
        "AdaMax() at its default rate": partial(ours, tw.AdaMax()),
        "Adam() at its default rate": partial(ours, tw.Adam()),
        "L-BFGS-B at its defaults": partial(lbfgsb, {"maxfun": BUDGET}),
        "L-BFGS-B, tolerances off": partial(lbfgsb, STRICT),
    }
    if "--all" in sys.argv:
        solvers |= {name: partial(ours, name) for name in RULES}
        for name in ("prodigy", "dog", "dowg", "cocob"):
            solvers[f"Optax {name}"] = partial(from_optax, name)
    groups = tuning(), held_out()
    header = ["Method", "Solved, tuned on", "Held out", "Successes", "False", "Median gradients"]
    table("Exact gradients", header, (record(*each, groups) for each in solvers.items()))
    header = ["Problem", "Left, automatic", "Left, best fixed rate", "That rate"]
    for title, problems in (("tuned on", tuning(NOISY)), ("held out", held_out(NOISY))):
        table(f"AdaMax on 2,000 batches of 32, {title}", header, map(noisy, problems))


if __name__ == "__main__":
    main()
