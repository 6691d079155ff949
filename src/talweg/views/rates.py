"""Choose one fixed rate for a rule: the gentlest at which it gets about as far as it can.

Rates come from the grid 1, 2, 5, 10, 20, ... The search climbs it from a rate that is too slow, and
stops when the next is no clear gain. So it stays short of the rates that leap about by chance.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.descent.minimize import minimize
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula, as_formula, is_formula
from talweg.rules.rule import Rule
from talweg.views.landscape import Landscape, is_same_minimum

SHORTEST_TRIAL, LONGEST_TRIAL = 10, 1000  # steps
_MOST_RUNGS = 30  # ten decades
_HIGHEST_DECADE = 290  # so that the climb stays among finite rates
_WAY_BACK = 7  # rungs down which to look for a rate that stays in its basin
_BRISK = 40  # steps; to arrive sooner is to leave too little to see
_CLEAR_GAIN = 1.25  # times less left to descend, on average over the run


class _Trial(NamedTuple):
    x: Array  # a row for each step
    f: Array  # negated for a rule that maximises
    calm: bool  # it ran to the end, and never climbed above its start

    @property
    def distance(self) -> Array:
        """From each point to the last."""
        return np.linalg.norm(self.x - self.x[-1], axis=1)  # type: ignore[no-any-return]

    def rests_from(self, step: int) -> bool:
        """Whether it is all but there by this step, and slows down, which a crawl doesn't."""
        whole, rest = self.distance[0], self.distance[step:]
        slows = rest[len(rest) // 2 :].max() <= 0.3 * rest.max() + 1e-9 * whole
        return bool(slows and rest.max() < 0.01 * whole)


def fixed_rate(
    fun: Any, rule: Rule, start: Any, *, jac: Any = None, bounds: Any = None, steps: int
) -> float:
    """A good rate for this many steps from the start. The rule's own rate is ignored.

    For a formula the answer is cached.
    """
    rule, steps = replace(rule, lr=1.0), max(SHORTEST_TRIAL, min(steps, LONGEST_TRIAL))
    if is_formula(fun) and jac is None and _is_hashable(rule):
        box = Landscape.of(fun, bounds=bounds).box
        start = tuple(np.ravel(start).tolist())
        return _remembered(as_formula(fun), rule, start, tuple(map(tuple, box)), steps)
    return _search(fun, rule, start, jac, bounds, steps)


@functools.lru_cache(maxsize=1024)
def _remembered(formula: Formula, rule: Rule, start: Any, box: Any, steps: int) -> float:
    return _search(formula, rule, start, None, box if np.isfinite(box).any() else None, steps)


def _is_hashable(rule: Rule) -> bool:
    try:
        hash(rule)
    except TypeError:
        return False
    return True


def _rate(rung: int) -> float:
    decade, place = divmod(rung, 3)
    return float(f"{'125'[place]}e{decade}")


def _search(fun: Any, rule: Rule, start: Any, jac: Any, bounds: Any, steps: int) -> float:
    def run(lr: float, steps: int) -> _Trial:
        options = {"jac": jac, "bounds": bounds, "tol": 0, "history": True, "progress": False}
        with np.errstate(all="ignore"):
            history = minimize(fun, start, replace(rule, lr=lr), maxiter=steps, **options).history
        f = -history.fun if rule.maximize else history.fun
        calm = len(f) > steps and np.isfinite(f).all() and f.max() <= f[0]
        return _Trial(history.x.reshape(len(f), -1), f, bool(calm))

    @functools.cache
    def trial(rung: int) -> _Trial:
        try:
            return run(_rate(rung), steps)
        except (ArithmeticError, ValueError):  # This rate left the domain, as in math.log(-1).
            return _Trial(np.empty(0), np.empty(0), calm=False)

    probe = run(1e-6, 1).x
    reach, move = max(1, np.abs(probe[0]).max()), np.abs(probe[-1] - probe[0]).max() / 1e-6
    if not move:  # Too small to show beside x, or none at all.
        move = np.abs(run(1e6, 1).x[-1] - probe[0]).max() / 1e6
    if not 0 < move < math.inf:
        return _usual_rate(rule)
    # The first try is a rate at which the whole run would cover a third of the reach, or so.
    decades = math.log10(reach / (3 * min(steps, 100))) - math.log10(move)
    first = math.floor(3 * min(decades, _HIGHEST_DECADE))
    calm = (rung for rung in range(first, first - _MOST_RUNGS, -2) if trial(rung).calm)
    if (rung := next(calm, None)) is None:
        return min(_usual_rate(rule), _rate(first))
    first, rung = _climb(trial, rung, min(steps // 2, _BRISK))
    landscape = Landscape.of(fun, np.shape(start), jac=jac, bounds=bounds)
    goal = functools.partial(landscape.minimum_near, sign=-1 if rule.maximize else 1)
    home = goal(probe[0])

    def gets_home(rung: int) -> bool:
        if home is None or not trial(rung).calm:
            return False
        before, after = np.linalg.norm(trial(rung).x[[0, -1]] - home, axis=1)
        return bool(after < before / 4)

    if gets_home(rung):
        return _rate(rung)
    if (end := goal(trial(rung).x[-1])) is None:
        # Where f falls for ever, a higher rate always gains. Keep such a run in sight of its start.
        while rung > first and trial(rung).distance[0] > 3 * reach:
            rung -= 1
    elif home is not None and not is_same_minimum(end, home):
        # A leap into a deeper basin looks like a gain, but it is luck.
        rung = next(filter(gets_home, range(rung - 1, rung - 1 - _WAY_BACK, -1)), rung)
    return _rate(rung)


def _climb(trial: Callable[[int], _Trial], rung: int, brisk: int) -> tuple[int, int]:
    """From a calm rung, the lowest that was worth a look, and the best."""
    lowest = rung - _MOST_RUNGS
    while rung > lowest and trial(rung - 1).calm and _may_step_down(trial, rung, brisk):
        rung -= 1
    first = rung
    while rung < first + _MOST_RUNGS and not (now := trial(rung)).rests_from(brisk):
        # A run that is still on its way at the end is worth a look past one setback.
        on_its_way = now.distance[len(now.f) * 3 // 4] > 0.15 * now.distance[0]
        ahead = (1, 2) if on_its_way and trial(rung + 1).calm else (1,)
        if not (rise := next((n for n in ahead if _gains(trial(rung + n), now)), 0)):
            break
        rung += rise
    return first, rung


def _may_step_down(trial: Callable[[int], _Trial], rung: int, brisk: int) -> bool:
    lower, now = trial(rung - 1), trial(rung)
    return now.rests_from(2) or lower.rests_from(brisk) or _gains(lower, now)


def _gains(new: _Trial, old: _Trial) -> bool:
    """Whether the new run is clearly better, by the level that each stays under from each step."""
    if not new.calm or new.rests_from(2):  # A hit in a step or two shows nothing.
        return False
    floor = min(new.f.min(), old.f.min())
    if not (drop := old.f[0] - floor):
        return False

    def score(trial: _Trial) -> float:
        ceiling = np.maximum.accumulate(trial.f[::-1])
        return float(np.log((ceiling - floor) / drop + 1e-6).mean())

    return score(new) < score(old) - math.log(_CLEAR_GAIN)


def _usual_rate(rule: Rule) -> float:
    """For a start from which no rate makes a difference."""
    lr = type(rule).lr
    return float(lr) if isinstance(lr, int | float) else 0.01
