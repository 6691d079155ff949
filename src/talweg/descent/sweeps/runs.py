"""Run every rule from every start: compiled for a formula that is worth it, else by `minimize`."""

import dataclasses
import itertools
import math
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from talweg.descent.arguments import DEFAULT_STEPS, draw, whole_number
from talweg.descent.bounds import Bounds, read_bounds
from talweg.descent.compiled import batch, effort
from talweg.descent.ends import Ends
from talweg.descent.minimize import minimize
from talweg.descent.sweeps.workers import Workers, perform
from talweg.objectives.callables import Array, real_array
from talweg.objectives.formula import Formula, listed
from talweg.rules.methods import as_rule
from talweg.rules.rule import Rule

MOST_METHODS = 10_000
#: The most numbers in `x`: methods × starts × variables.
MOST_NUMBERS = 50_000_000

_TASKS = 64  # enough to keep workers evenly busy, and few enough to send `fun` and `args` seldom
_PILOTS = 8  # runs tried in Python, to learn how long the others will be


class Problem(NamedTuple):
    """What all the runs of a sweep share."""

    fun: Any
    jac: Any
    args: tuple[Any, ...]
    bounds: Bounds
    maxiter: int
    tol: float


def grid(methods: Any, /, **settings: Any) -> list[Rule]:
    """Each method with each combination of these settings, for `sweep`.

    >>> [(rule.lr, rule.beta1) for rule in grid("adam", lr=[0.1, 1.0], beta1=[0.5, 0.9])]
    [(0.1, 0.5), (0.1, 0.9), (1.0, 0.5), (1.0, 0.9)]

    A setting applies to those of the methods that have it.
    """
    rules, choices = read_methods(methods), {name: _flat(v) for name, v in settings.items()}
    known = list({name: None for rule in rules for name in rule.settings()})
    for name, values in choices.items():
        if name not in known:
            raise ValueError(f"none of these methods has {name!r}; choose from {', '.join(known)}")
        if not values:
            raise ValueError(f"the grid has no values for {name}; give one or more")
    own = [{k: v for k, v in choices.items() if k in rule.settings()} for rule in rules]
    if (count := sum(math.prod(map(len, each.values())) for each in own)) > MOST_METHODS:
        raise ValueError(
            f"a grid can have {MOST_METHODS:,} points, got {count:,}; use fewer values"
        )
    return [
        dataclasses.replace(rule, **dict(zip(each, values, strict=True)))
        for rule, each in zip(rules, own, strict=True)
        for values in itertools.product(*each.values())
    ]


def read_methods(methods: Any) -> list[Rule]:
    """One method or lists of them, as rules. A name finds its own rate, as in `minimize`."""
    rules = [as_rule(each, "auto") for each in _flat(methods)]
    if not rules:
        raise ValueError("there is no method to run; give one or more, such as ['gd', 'adam']")
    return rules


def _flat(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        return [each for part in given for each in _flat(part)]
    return [given]


def read_starts(
    starts: Any, bounds: Any, formula: Formula | None, seed: Any, methods: int
) -> tuple[Array, Bounds]:
    """Starts of our own inside the bounds, along the first axis, and the bounds."""
    size = len(formula.variables) if formula else None
    if isinstance(starts, numbers.Real):
        if not isinstance(starts, numbers.Integral):
            raise TypeError(f"starts must be a whole count or a list of points, got {starts!r}")
        count = whole_number("starts", starts, 1)
        region = formula.domain if formula and bounds is None else bounds
        box = read_bounds((None, None) if region is None else region, size)
        _check_size(methods, count, size := size or len(box[0]))
        points = draw(box, (count, size), seed, "the starts")
        return points, None if bounds is None else box

    points = real_array(list(starts) if hasattr(starts, "__next__") else starts, "starts")
    if not points.ndim or not points.size or not np.isfinite(points).all():
        raise ValueError(f"starts must hold at least one point, all finite, got {starts!r:.60}")
    if points.shape == (size,) and size != 1:
        points = points[None]
    if formula and points[0].size != size:
        raise ValueError(
            f"starts needs a row for each start, with a number for each of "
            f"{listed(formula.variables)}, got shape {points.shape}"
        )
    _check_size(methods, len(points), points[0].size)
    if bounds is None:
        return np.array(points, order="C"), None
    box = read_bounds(bounds, points[0].size)
    return np.clip(points.reshape(len(points), -1), *box).reshape(points.shape), box


def _check_size(methods: int, starts: int, size: int) -> None:
    if methods * starts * size > MOST_NUMBERS:
        raise ValueError(
            f"methods × starts × variables can be {MOST_NUMBERS:,}, "
            f"got {methods:,} × {starts:,} × {size:,}; sweep a part at a time"
        )


def run_all(problem: Problem, rules: Sequence[Rule], starts: Array, workers: Workers) -> Ends:
    """The end of each run, indexed [rule, start]."""
    compiled = _worth_compiling(problem, rules, starts)
    # A count means threads for the compiled loop, and a small sweep is over before a process is up.
    threads = workers if isinstance(workers, int) else None
    if threads and isinstance(problem.fun, Formula):
        workers = None
    parts = 1 if workers in (None, 1) else min(len(starts), -(-_TASKS // len(rules)))
    tasks: list[Callable[[], Ends]] = [
        partial(_in_lanes, problem, rule, part, threads)
        if is_compiled
        else partial(one_by_one, problem, rule, part)
        for rule, is_compiled in zip(rules, compiled, strict=True)
        for part in np.array_split(starts, parts)
    ]
    ends = Ends.join(perform(tasks, workers))
    return Ends._make(each.reshape(len(rules), len(starts), *each.shape[1:]) for each in ends)


def _in_lanes(problem: Problem, rule: Rule, starts: Array, threads: int | None) -> Ends:
    formula, _, _, bounds, maxiter, tol = problem
    flat = starts.reshape(len(starts), -1)
    return batch.descend(formula, rule, flat, bounds, maxiter, tol, threads)


def one_by_one(problem: Problem, rule: Rule, starts: Array) -> Ends:
    options = {**problem._asdict(), "progress": False}
    options["bounds"] = problem.bounds and np.stack(problem.bounds, axis=1)
    results = []
    for start in starts:
        try:
            results.append(minimize(x0=start, method=rule, **options))
        except Exception as error:
            error.add_note(f"It was raised in the run of {rule} from {start}.")
            raise
    return Ends.of(results)


def _worth_compiling(problem: Problem, rules: Sequence[Rule], starts: Array) -> list[bool]:
    formula = problem.fun
    if not isinstance(formula, Formula):
        return [False] * len(rules)
    kernels = [batch.kernel(formula, rule, problem.bounds is not None) for rule in rules]
    users = defaultdict(list)
    for kernel, rule in zip(kernels, rules, strict=True):
        users[kernel].append(rule)
    worth = {k: k.is_ready or _is_large(problem, each, starts) for k, each in users.items()}
    return [worth[kernel] for kernel in kernels]


def _is_large(problem: Problem, rules: Sequence[Rule], starts: Array) -> bool:
    """Whether these runs cost more than their kernel. Where that is in doubt, a few are tried."""
    runs, work = len(rules) * len(starts), partial(effort.work, problem.fun, rules[0])
    share = effort.price(problem.fun) / runs
    if work(problem.maxiter) < share:
        return False
    if problem.tol == 0 or work(min(problem.maxiter, 50)) >= share:
        return True
    pilot = problem._replace(maxiter=min(problem.maxiter, DEFAULT_STEPS))
    picks = [divmod(runs * i // _PILOTS, len(starts)) for i in range(min(runs, _PILOTS))]
    steps = [one_by_one(pilot, rules[rule], starts[start, None]).nit[0] for rule, start in picks]
    # A run that outlasts its trial may well go on to the end.
    return bool(
        np.mean([work(problem.maxiter if n == pilot.maxiter else n) for n in steps]) >= share
    )
