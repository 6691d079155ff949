"""Run several methods from one start, for the same number of steps."""

import math
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from os import PathLike
from typing import Any

import numpy as np

from talweg.descent import stopping
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula, as_formula, is_formula
from talweg.rules.methods import as_rule, parse_rate, setting_text
from talweg.rules.rule import Rate, Rule
from talweg.rules.settings import Range
from talweg.views.landscape import Landscape
from talweg.views.tables import Table, comparison_table

DEFAULT_METHODS = ("gd", "momentum", "rmsprop", "adam")
DEFAULT_STEPS = 100
DEFAULT_TOL = 0.01
MOST_STEPS = 1_000_000


@dataclass(frozen=True, eq=False)
class Run:
    """One method's part in a race."""

    label: str
    rule: Rule
    result: Any  # of minimize, with its history
    named: bool = False  # whether the label is a user's own, which a legend leaves as it is

    @property
    def path(self) -> Array:
        """A row for each point, the start first."""
        x: Array = self.result.history.x
        return x.reshape(len(x), -1)

    @property
    def sign(self) -> float:
        """−1 for a rule that maximises, else 1."""
        return -1.0 if self.rule.maximize else 1.0

    @property
    def caption(self) -> str:
        """For a legend: the label, the rate if that doesn't tell it, and a bad end."""
        text = self.label
        if not self.named:
            text += "" if "lr=" in text else f", lr={setting_text(self.rule.lr)}"
            text = re.sub(", ?", ", ", text)
            text = re.sub(
                r"\d+\.\d{10,}(e-\d+)?|(?<==)\d{8,}", lambda number: f"{float(number[0]):.6g}", text
            )
        return f"{text} ({self.failure})" if self.failure else text

    @cached_property
    def failure(self) -> str | None:
        """How it ended, if badly: diverged, or not finite."""
        if self.diverged:
            return "diverged"
        # A formula's gradient can be defined where f isn't, and carry a run on. An automatic rate
        # takes such steps back.
        strayed = self.rule.lr != "auto" and np.isnan(self.result.history.fun).any()
        return "not finite" if strayed or self.result.status == stopping.NOT_FINITE else None

    @cached_property
    def diverged(self) -> bool:
        """Whether it blew up, or was on its way: it ends above its start, and still climbs."""
        f = self.sign * self.result.history.fun
        climbs = len(f) > 3 and f[-2:].max() > f[:-2].max() and f[-2:].max() - f[0] > abs(f[0])
        return bool(climbs or self.result.status == stopping.DIVERGED)


@dataclass(frozen=True, eq=False, repr=False)
class Race:
    """Runs on one function. It prints as a table, and `tw.plot` draws it.

    `race[0]` and `race["adam"]` give a `Run`, with its `label`, `rule` and `result`.
    """

    landscape: Landscape
    runs: tuple[Run, ...]
    steps: int
    tol: float = DEFAULT_TOL

    @classmethod
    def of(cls, results: Any) -> "Race":
        """From a result of `minimize(history=True)`, a list of them, or a dict of them by label."""
        if isinstance(results, Race):
            return results
        from talweg.descent.result import Result

        named = isinstance(results, Mapping) and not isinstance(results, Result)
        each = list(results.values()) if named else _as_list(results)
        if not each or not all(isinstance(one, Result) and "history" in one for one in each):
            raise ValueError("give a race from compare, or results of minimize(..., history=True)")
        if len({(one.formula, np.size(one.x)) for one in each}) > 1:
            raise ValueError("these results are of different functions; take one kind at a time")
        rules = [one.rule for one in each]
        runs = map(Run, map(str, results) if named else labels(rules), rules, each, repeat(named))
        # The window has to hold every run, so it takes the widest of their bounds.
        sides = [
            np.broadcast_arrays(*(one.bounds or (-np.inf, np.inf)), np.ravel(one.x)) for one in each
        ]
        box = np.stack([np.min(sides, axis=0)[0], np.max(sides, axis=0)[1]], axis=1)
        landscape = Landscape.of(each[0].objective, np.shape(each[0].x), bounds=box)
        return cls(landscape, tuple(runs), max(len(one.history.lr) for one in each))

    @property
    def objective(self) -> Any:
        return self.landscape.fun

    @property
    def formula(self) -> Formula | None:
        return self.landscape.formula

    @property
    def variables(self) -> tuple[str, ...]:
        return self.landscape.variables

    @property
    def bounds(self) -> Array | None:
        return self.landscape.bounds

    @property
    def start(self) -> Array:
        return self.runs[0].path[0]  # type: ignore[no-any-return]

    @cached_property
    def goals(self) -> tuple[Array | None, ...]:
        """For each run, the minimum downhill of its best point, or None where there is none."""

        def goal(run: Run) -> Array | None:
            f = np.nan_to_num(run.sign * run.result.history.fun, nan=math.inf)
            point = run.path[f.argmin() if run.diverged or f[-1] > f[0] else -1]
            return self.landscape.minimum_near(point, run.sign)

        return tuple(map(goal, self.runs))

    def table(self) -> Table:
        """Each method's rate, final x and f, steps to the tolerance, overshoot and status."""
        return comparison_table(self)

    def save(self, path: str | PathLike[str], kind: str | None = None) -> None:
        """Write a figure (png, svg, pdf), an animation (gif), a workbook (xlsx) or a csv file.

        `kind` names a figure of `tw.plot`, such as "surface", in place of the overview.
        """
        from talweg.views.export import save

        save(self, path, kind)

    def __getitem__(self, key: int | str) -> Run:
        if not isinstance(key, str):
            return self.runs[key]
        for run in self.runs:
            if run.label.casefold() == key.casefold():
                return run
        raise KeyError(f"no run is labelled {key!r}; choose from {[r.label for r in self.runs]}")

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def compare(
    fun: Any,
    methods: Any = DEFAULT_METHODS,
    x0: Any = None,
    *,
    jac: Any = None,
    bounds: Any = None,
    steps: int = DEFAULT_STEPS,
    lr: Rate | str | None = None,
    tol: float = DEFAULT_TOL,
    seed: int | None = None,
) -> Race:
    """Run each method for `steps` steps from the same start.

    `fun`, `x0`, `jac`, `bounds` and `seed` are as in `minimize`. A method is a rule or its text,
    such as "adam:beta1=0.8". One that gives no rate takes `lr`, or else a good fixed rate of its
    own. A run has arrived once it stays within `tol` times its first distance from the minimum.
    """
    # Results need SciPy, which a picture of a bare function can do without.
    from talweg.descent.minimize import minimize, read_start

    check_steps(steps)
    tol = Range(0, 1, "()").check("tol", tol)
    methods = _as_list(methods)
    fun = as_formula(fun) if is_formula(fun) else fun
    start, _ = read_start(x0, bounds, fun if isinstance(fun, Formula) else None, seed)
    landscape = Landscape.of(fun, start.shape, jac=jac, bounds=bounds)
    options = {"jac": jac, "bounds": bounds, "tol": 0, "history": True}
    rules = choose_rules(fun, methods, start, jac=jac, bounds=bounds, steps=steps, lr=lr)
    results = [minimize(fun, start, rule, maxiter=steps, **options) for rule in rules]
    return Race(landscape, tuple(map(Run, labels(rules), rules, results)), steps, tol)


def choose_rules(
    fun: Any,
    methods: Any,
    start: Any,
    *,
    jac: Any = None,
    bounds: Any = None,
    steps: int,
    lr: Rate | str | None = None,
) -> list[Rule]:
    """The methods as rules. One that gives no rate takes `lr`, or else a good fixed rate."""
    from talweg.views.rates import fixed_rate

    rules = read_methods(methods := _as_list(methods), lr)
    for place, method in enumerate(methods):
        if lr is None and as_rule(method, 0.0).lr != as_rule(method, 1.0).lr:
            rate = fixed_rate(fun, rules[place], start, jac=jac, bounds=bounds, steps=steps)
            rules[place] = replace(rules[place], lr=rate)
    return rules


def read_methods(methods: Any, lr: Rate | str | None = None) -> list[Rule]:
    """The methods as rules, with `lr` or their default rate where they give none."""
    rate = parse_rate(lr) if isinstance(lr, str) else lr
    if not (rules := [as_rule(method, rate) for method in _as_list(methods)]):
        raise ValueError("there is no method to run; give one or more, such as ['gd', 'adam']")
    return rules


def _as_list(given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    return list(given) if several else [given]


def check_steps(steps: int) -> None:
    if not isinstance(steps, numbers.Integral) or not 1 <= steps <= MOST_STEPS:
        raise ValueError(f"steps must be a whole number from 1 to {MOST_STEPS:,}, got {steps!r}")


def labels(rules: Sequence[Rule]) -> list[str]:
    """Each rule's name, with the settings in which it differs from others of its kind."""
    seen: Counter[str] = Counter()
    texts = [{name: setting_text(v) for name, v in rule.settings().items()} for rule in rules]
    values = {(type(r), *item) for r, own in zip(rules, texts, strict=True) for item in own.items()}
    variety = Counter((kind, name) for kind, name, _ in values)

    def label(rule: Rule, own: dict[str, str]) -> str:
        differing = [f"{name}={own[name]}" for name in own if variety[type(rule), name] > 1]
        text = ", ".join([type(rule).__name__, *differing])
        seen[text] += 1
        return text if seen[text] == 1 else f"{text} ({seen[text]})"

    return list(map(label, rules, texts))
