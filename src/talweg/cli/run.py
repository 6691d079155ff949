"""`talweg run`: minimise a formula with one method, and show its steps."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from talweg.cli import options
from talweg.cli.output import console, point_text, print_json, print_table
from talweg.objectives.errors import one_line
from talweg.rules.methods import as_rule, method_text

if TYPE_CHECKING:
    from talweg.descent.result import Result

_MOST_ROWS = 100
_MOST_VARIABLES = 4  # that get columns of their own

MaxIter = Annotated[
    int | None,
    typer.Option(
        "--maxiter",
        metavar="N",
        min=1,
        max=options.MOST_STEPS,
        help="Stop at convergence, or give up after N steps (by default 10,000).",
    ),
]


def run(
    formula: options.FormulaText,
    methods: options.Method = None,
    start: options.Start = None,
    bounds: options.Bounds = None,
    steps: options.Steps = None,
    maxiter: MaxIter = None,
    lr: options.Lr = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
    output: options.Output = None,
) -> None:
    """Minimise a formula, and print each step and the result.

    A method that gives no rate finds its own as it goes, or with --steps gets a good fixed one.
    FILE may end in .csv, for every step in full, or in .png, .svg, .pdf, .gif or .xlsx.
    """
    f, x0, box = options.read_problem(formula, start, bounds)
    rate = options.read_rate(lr)
    method, *others = methods or ["adamax"]
    if others:
        raise ValueError("run takes one method; use talweg compare for several")
    rule = as_rule(method, "auto" if rate is None else rate)
    if steps and maxiter:
        raise ValueError("--steps takes N steps, and --maxiter at most N; give only one of them")

    from talweg.descent.arguments import DEFAULT_STEPS
    from talweg.descent.minimize import minimize, read_start
    from talweg.descent.stopping import OUT_OF_STEPS
    from talweg.views import export, race

    if output and output.suffix.lower() == ".xlsx":  # A workbook has a fixed rate and length.
        steps = steps or maxiter or race.DEFAULT_STEPS
    most, keeps_steps = steps or maxiter or DEFAULT_STEPS, bool(output) or not as_json
    if keeps_steps:
        options.check_memory(most, len(f.variables), "use --json without -o for the result alone")
    if output:
        export.check_target(output, f, race.read_methods(method, rate), most)
    first, _ = read_start(x0, box, f, seed)
    if steps:
        (rule,) = race.choose_rules(f, method, first, bounds=box, steps=steps, lr=rate)
    tol = 0 if steps else None
    result = minimize(f, first, rule, bounds=box, maxiter=most, tol=tol, history=keeps_steps)
    if output:
        race.Race.of(result).save(output)
    if as_json:
        fields = {name: value for name, value in result.items() if name != "history"}
        print_json(fields | {"variables": f.variables, "start": first, "method": method_text(rule)})
        return
    out = console()
    out.print(f"{method_text(rule)} on {one_line(f.name):.200}\n")
    _print_steps(result, f.variables)
    took_all = steps and result.status == OUT_OF_STEPS
    out.print("\nTook every step asked for." if took_all else f"\n{result.message}")
    out.print(f"f = {result.fun + 0.0:.10g} at {point_text(f.variables, result.x)}", style="bold")
    if output:
        out.print(f"Saved {one_line(str(output))}")


def _print_steps(result: "Result", variables: Sequence[str]) -> None:
    from talweg.views.race import Race
    from talweg.views.tables import Table, step_rows, step_table

    history = result.history
    rows = _thinned(taken := len(history.lr))
    if len(variables) <= _MOST_VARIABLES:
        print_table(step_table(Race.of(result)[0], variables, rows))
    else:
        columns = [history.fun, np.abs(history.grad).max(axis=1), history.lr]
        print_table(Table(["step", "f", "max |gradient|", "rate"], list(step_rows(columns, rows))))
    if len(rows) <= taken or len(variables) > _MOST_VARIABLES:
        console().print("Some of the table is left out; -o FILE.csv saves all of it.", style="dim")


def _thinned(steps: int) -> list[int]:
    """Every step of a short run. Of a long one the first ten, some round numbers, and the last."""
    if steps <= _MOST_ROWS:
        return list(range(steps + 1))
    decade = 10 ** math.floor(math.log10(steps / 30))
    stride = next(n * decade for n in (1, 2, 5, 10) if steps <= 30 * n * decade)
    return sorted({*range(10), *range(0, steps, stride), steps})
