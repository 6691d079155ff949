"""Run many starts and methods, and report the best run, each method's record and the minima."""

import html
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from talweg.descent import stopping
from talweg.descent.arguments import read_function, read_maxiter, read_tol
from talweg.descent.ends import Ends
from talweg.descent.files import PathLike
from talweg.descent.result import Result
from talweg.descent.sweeps.minima import Minimum, distinct
from talweg.descent.sweeps.runs import Problem, read_methods, read_starts, run_all
from talweg.descent.sweeps.workers import read_workers
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula, listed
from talweg.rules.rule import Rule
from talweg.views.race import labels
from talweg.views.tables import Table, cell

DEFAULT_STARTS = 100

_MOST_ROWS, _MOST_MINIMA, _MOST_VARIABLES = 40, 10, 4


class Record(NamedTuple):
    """How one method did, over all the starts."""

    label: str
    converged: int
    at_best: int  # runs that reached the best minimum, or one as good
    failed: int  # runs that diverged, stalled, or met a value that isn't finite
    best: float  # f
    median: float  # f, with a failed run's NaN counted as the worst
    steps: float  # the median


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The runs of every method from every start. It prints as a report, and `tw.plot` draws it.

    `x`, `fun`, `jac`, `nit`, `nfev`, `njev`, `status`, `success` and `basin` are arrays indexed
    [method, start]. `sweep[method, start]` is that run's result, as `minimize` would give it.
    """

    problem: Problem
    rules: tuple[Rule, ...]
    starts: Array
    ends: Ends

    fun = property(lambda self: self.ends.fun)
    nit = property(lambda self: self.ends.nit)
    nfev = property(lambda self: self.ends.nfev)
    njev = property(lambda self: self.ends.njev)
    status = property(lambda self: self.ends.status)
    success = property(lambda self: self.ends.status == stopping.CONVERGED)
    failed = property(lambda self: ~self.success & (self.status != stopping.OUT_OF_STEPS))
    x = property(lambda self: self.ends.x.reshape(len(self.rules), *self.starts.shape))
    jac = property(lambda self: self.ends.jac.reshape(len(self.rules), *self.starts.shape))

    @property
    def formula(self) -> Formula | None:
        return self.problem.fun if isinstance(self.problem.fun, Formula) else None

    @property
    def variables(self) -> tuple[str, ...]:
        size = self.starts[0].size
        return self.formula.variables if self.formula else tuple(f"x[{i}]" for i in range(size))

    @property
    def sign(self) -> float:
        """−1 for rules that maximise, else 1."""
        return -1.0 if self.rules[0].maximize else 1.0

    @cached_property
    def labels(self) -> list[str]:
        """Each method's name, with the settings in which it differs from others of its kind."""
        return labels(self.rules)

    @cached_property
    def best_index(self) -> tuple[int, int]:
        """The method and the start of the run with the lowest f; of equals, one that converged."""
        tied = self._scores == self._scores.min()
        method, start = np.unravel_index((tied * (1 + self.success)).argmax(), tied.shape)
        return int(method), int(start)

    @property
    def best(self) -> Result:
        return self[self.best_index]

    @property
    def minima(self) -> tuple[Minimum, ...]:
        """The distinct minima, the lowest first."""
        return self._distinct[0]

    @property
    def basin(self) -> NDArray[np.int64]:
        """The index in `minima` of the one that each run reached, or -1 for none."""
        return self._distinct[1]

    @cached_property
    def records(self) -> tuple[Record, ...]:
        """A `Record` for each method."""
        heights = self.sign * np.array([each.fun for each in self.minima] + [np.nan])
        as_good = np.isclose(heights, heights[0], 1e-6, 1e-9)
        counts = (each.sum(axis=1) for each in (self.success, as_good[self.basin], self.failed))
        middle = np.sort(self._scores, axis=1)[:, (len(self.starts) - 1) // 2]
        values = (self.sign * each for each in (self._scores.min(axis=1), middle))
        columns = (each.tolist() for each in (*counts, *values, np.median(self.nit, axis=1)))
        return tuple(map(Record, self.labels, *columns))

    def table(self) -> Table:
        """Each method's record."""
        header = ["method", "converged", "at best", "failed", "best f", "median f", "median steps"]
        return Table(header, [[*each[:-1], round(each.steps)] for each in self.records])

    def minima_table(self) -> Table:
        """Each minimum's place and value, and how many runs reached it."""
        shown = self.variables[:_MOST_VARIABLES]
        rows = [
            [index, *x.ravel()[: len(shown)].tolist(), fun, runs]
            for index, (x, fun, runs) in enumerate(self.minima)
        ]
        return Table(["minimum", *shown, "f", "runs"], rows)

    def report(self) -> list[str | Table]:
        """The sentences and the tables that a sweep shows itself as."""
        best, (method, start) = self.best, self.best_index
        pairs = zip(self.variables[:_MOST_VARIABLES], best.x.ravel().tolist(), strict=False)
        where = ", ".join(f"{name} = {cell(value)}" for name, value in pairs)
        parts: list[str | Table] = [
            f"Best of {self.fun.size:,} runs: f = {cell(best.fun)} at {where}"
            f"{', …' * (best.x.size > _MOST_VARIABLES)}, by {self.labels[method]} "
            f"from start {start}. {best.message}",
            *_first(self.table(), _MOST_ROWS, "methods"),
        ]
        if not self.minima:
            return [*parts, "No run reached a minimum."]
        return [*parts, *_first(self.minima_table(), _MOST_MINIMA, "minima")]

    def save(self, path: PathLike, kind: str | None = None) -> None:
        """Write a figure (png, svg, pdf), or a row for each run (csv).

        `kind` is "basins", or "sensitivity", which is the default for a grid of rates.
        """
        from talweg.views.sweep_files import save

        save(self, path, kind)

    def place(self, method: int | str) -> int:
        """The index of the method with this label."""
        if not isinstance(method, str):
            return range(len(self.rules))[method]
        known = [label.casefold() for label in self.labels]
        if method.casefold() not in known:
            raise KeyError(f"no method is labelled {method!r}; choose from {listed(self.labels)}")
        return known.index(method.casefold())

    def __getitem__(self, index: tuple[int | str, int]) -> Result:
        """One run's result. The method is given by its place or its label."""
        if not isinstance(index, tuple) or len(index) != 2:
            raise TypeError(f"a run is sweep[method, start], got sweep[{index!r}]")
        method, formula = self.place(index[0]), self.formula
        result = self.ends.result((method, operator.index(index[1])), self.starts.shape[1:])
        facts = {"rule": self.rules[method], "bounds": self.problem.bounds}
        return result.about(formula=formula, objective=formula, **facts)

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.report()))

    def _repr_html_(self) -> str:
        paragraph = '<p class="tex2jax_ignore mathjax_ignore">{}</p>'
        return "".join(
            paragraph.format(html.escape(part)) if isinstance(part, str) else part._repr_html_()
            for part in self.report()
        )

    @cached_property
    def _scores(self) -> Array:
        return np.where(np.isnan(self.fun), np.inf, self.sign * self.fun)

    @cached_property
    def _distinct(self) -> tuple[tuple[Minimum, ...], NDArray[np.int64]]:
        return distinct(self.problem, self.ends, self.starts, self.sign)


def _first(table: Table, count: int, what: str) -> list[str | Table]:
    rest = len(table.rows) - count
    shown = Table(table.header, table.rows[:count])
    return [shown, f"And {rest:,} more {what}."] if rest > 0 else [shown]


def sweep(
    fun: Any,
    starts: Any = DEFAULT_STARTS,
    methods: Any = "adamax",
    *,
    maxiter: int | None = None,
    tol: float | None = None,
    jac: Callable[..., Any] | bool | None = None,
    args: Any = (),
    bounds: Any = None,
    seed: Any = None,
    workers: Any = None,
) -> Sweep:
    """Run `minimize` with each method from each start.

    `fun`, `maxiter`, `tol`, `jac`, `args` and `bounds` are as in `minimize`.

    Args:
        starts: The starting points, along the first axis. Or their number, to draw them inside the
            bounds, or else inside a built-in function's usual domain.
        methods: A method as for `minimize`, a list of them, or a `grid`.
        seed: For random starts.
        workers: A number of processes (-1 for one a core), or any `concurrent.futures` executor.
            A compiled formula uses threads instead of processes, by default on all cores.
    """
    rules = read_methods(methods)
    if len({rule.maximize for rule in rules}) > 1:
        raise ValueError("some of these methods maximise and others minimise; sweep them apart")
    formula, args = read_function(fun, jac, args)
    points, box = read_starts(starts, bounds, formula, seed, len(rules))
    maxiter, tol = read_maxiter(maxiter), read_tol(tol)
    problem = Problem(formula or fun, None if formula else jac, args, box, maxiter, tol)
    ends = run_all(problem, rules, points, read_workers(workers))
    return Sweep(problem, tuple(rules), points, ends)
