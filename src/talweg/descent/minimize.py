"""Minimise a function in one call."""

import contextlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from talweg.descent.arguments import draw, read_function, read_maxiter, read_tol
from talweg.descent.bounds import Bounds, read_bounds
from talweg.descent.compiled.handover import long_run
from talweg.descent.files import PathLike
from talweg.descent.loop.feed import Feed
from talweg.descent.loop.run import Callback, Run
from talweg.descent.progress import Bar
from talweg.descent.result import Result
from talweg.descent.saving.checkpoint import Checkpoint, Signals
from talweg.objectives import callables
from talweg.objectives.callables import Array, Objective, real_array
from talweg.objectives.differences import Differences
from talweg.objectives.formula import Formula, listed
from talweg.rules.methods import as_rule
from talweg.rules.rule import Rule


def minimize(
    fun: Any,
    x0: Any = None,
    method: Rule | type[Rule] | str = "adamax",
    *,
    jac: Callable[..., Any] | bool | None = None,
    args: Any = (),
    bounds: Any = None,
    maxiter: int | None = None,
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    history: bool = False,
    batches: Iterable[Any] | None = None,
    seed: Any = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Result:
    """Find a local minimum of `fun` by gradient descent.

    Args:
        fun: `fun(x, *args)`, formula text, a SymPy expression or a built-in function's name.
        x0: The start: a number or an array of any shape. None draws one inside the bounds, or
            without bounds takes a built-in function's usual start.
        method: A rule, which runs exactly as written, or a name, which finds its own rate.
        jac: `jac(x, *args)`, or True if `fun` returns f and the gradient. Without it a callable
            gets finite differences. A formula brings its own gradient.
        args: Further arguments for `fun` and `jac`.
        bounds: Two numbers for every element, or SciPy's forms. No point outside is evaluated.
        maxiter: The most steps, trial steps included: by default 10,000, or the number of batches.
        tol: How strict the convergence test is. 0 turns it off.
        callback: Called after each step, as `callback(x)` or `callback(intermediate_result)`.
            It can raise StopIteration to end the run.
        history: Whether to keep every step, as `res.history`.
        batches: Each step passes the next tuple of this iterable to `fun` and `jac`, after `args`.
        seed: For the random start.
        checkpoint: A file that the run saves to as it goes, and continues from if it exists.
        progress: Whether to show a bar. By default long runs do, in terminals and notebooks.
    """
    rule = as_rule(method, "auto")
    formula, args = read_function(fun, jac, args, batches)
    start, box = read_start(x0, bounds, formula, seed)
    listener = None if callback is None else _listener(callback)

    signals = Signals()
    if checkpoint is not None:
        fun, jac = signals.passing(fun), signals.passing(jac)
        listener = listener and listener._replace(function=signals.passing(callback))
    objective = callables.Graph(formula) if formula else _objective(fun, jac, start.shape, box)
    objective.args = args
    feed = None if batches is None else Feed(batches, objective)
    if feed and checkpoint is not None:
        feed.pull = signals.passing(next)
    maxiter = read_maxiter(maxiter, feed.length if feed else None)
    run = Run(objective, rule, start, box, read_tol(tol), feed)
    if history:
        run.keep_history()

    bar = Bar(progress, maxiter, lambda: (run.nit, run.pace.best.f))
    ticks = [bar.tick] if bar.is_on else []
    # Trial steps overflow on purpose, and the status reports any trouble that lasts.
    with np.errstate(all="ignore"), contextlib.closing(bar):
        is_plain = checkpoint is None and not (listener or history)
        if formula and is_plain and (compiled := long_run(run, formula, start, maxiter, bar)):
            return compiled.about(rule=rule, formula=formula, bounds=box, objective=formula)
        if checkpoint is None:
            run.descend(maxiter, listener, ticks)
        else:
            with (file := Checkpoint(checkpoint, run, formula, signals)).kept():
                run.descend(maxiter, listener, [*ticks, file.tick])
        result = run.result(history)
    return result.about(rule=rule, formula=formula, bounds=box, objective=formula or objective)


def read_start(x0: Any, bounds: Any, formula: Formula | None, seed: Any) -> tuple[Array, Bounds]:
    """A start of our own inside the bounds, and the bounds."""
    size = len(formula.variables) if formula else None
    if x0 is None and bounds is None:
        if not (formula and formula.start):
            raise ValueError("there is nowhere to start; give x0, or bounds to draw it from")
        x0 = formula.start
    if x0 is None:
        box = read_bounds(bounds, size)
        return draw(box, size, seed, "x0"), box
    start = np.array(real_array(x0, "x0"), order="C")
    if formula and start.size != size:
        raise ValueError(
            f"x0 needs one number for each of {listed(formula.variables)}, got {start.size}"
        )
    if not start.size or not np.isfinite(start).all():
        raise ValueError(f"x0 must hold at least one number, and only finite ones, got {x0!r:.60}")
    if bounds is None:
        return start, None
    box = read_bounds(bounds, start.size)
    return np.clip(start.ravel(), *box).reshape(start.shape), box


def _objective(fun: Any, jac: Any, shape: tuple[int, ...], bounds: Bounds) -> Objective:
    if not callable(fun):
        raise TypeError(f"fun must be a function or a formula such as '(x-2)^2', got {fun!r:.60}")
    if callable(jac):
        return callables.WithGradient(fun, jac, shape)
    if jac is True:
        return callables.Joint(fun, shape)
    if isinstance(jac, str | bool | None) and jac in (None, False, "2-point", "3-point"):
        return Differences(fun, shape, bounds)
    raise TypeError(f"jac must be a function, True or None, got {jac!r:.60}")


def _listener(callback: Callable[..., Any]) -> Callback:
    """SciPy tells its two kinds of callback apart by the name of their parameter."""
    if not callable(callback):
        raise TypeError(f"callback must be a function, got {callback!r:.60}")
    try:
        names = set(inspect.signature(callback).parameters)
    except ValueError:  # Some built-in functions have no signature.
        names = set()
    return Callback(callback, wants_result=names == {"intermediate_result"})
