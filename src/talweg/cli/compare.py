"""`talweg compare`: race several methods from one start, and print or draw how each did."""

from typing import Annotated

import typer

from talweg.cli import options
from talweg.cli.output import console, point_text, print_json, print_table
from talweg.objectives.errors import one_line

Kind = Annotated[
    str | None,
    typer.Option(
        "--kind",
        metavar="KIND",
        help="One figure in place of the overview: curve, contour, surface, position, value, rate "
        "or state.",
    ),
]
Tol = Annotated[
    float,
    typer.Option(
        "--tol",
        metavar="SHARE",
        help="A run has arrived once it stays within this share of its first distance from the "
        "minimum.",
    ),
]


def compare(
    formula: options.FormulaText,
    methods: options.Methods = None,
    start: options.Start = None,
    bounds: options.Bounds = None,
    steps: options.Steps = 100,
    lr: options.Lr = None,
    seed: options.Seed = None,
    tol: Tol = 0.01,
    kind: Kind = None,
    as_json: options.Json = False,
    output: options.Output = None,
) -> None:
    """Race methods from one start, and save a figure, GIF, workbook or CSV.

    A method that gives no rate gets a good fixed one. Without -m the methods are gd, momentum,
    rmsprop and adam, and -m all takes every one. FILE may end in .png, .svg, .pdf, .gif, .xlsx or
    .csv.
    """
    from talweg.rules.methods import method_text
    from talweg.views import export, race, tables

    problem = options.read_problem(formula, start, bounds)
    chosen = options.read_methods(methods or race.DEFAULT_METHODS)
    steps, rate = steps or race.DEFAULT_STEPS, options.read_rate(lr)
    width = len(chosen) * len(problem.formula.variables)
    options.check_memory(steps, width, "take fewer steps or methods")
    if output:
        export.check_target(output, problem.formula, race.read_methods(chosen, rate), steps, kind)
    elif kind:
        raise ValueError("--kind chooses the figure for a file; add one, as in -o figure.png")
    result = race.compare(
        problem.formula,
        chosen,
        problem.start,
        bounds=problem.bounds,
        steps=steps,
        lr=rate,
        tol=tol,
        seed=seed,
    )
    if output:
        result.save(output, kind)
    if as_json:
        runs = [
            {"label": run.label, "method": method_text(run.rule), "x": run.path[-1]}
            | {"fun": run.result.fun, "nit": run.result.nit, **verdict._asdict()}
            for run, verdict in zip(result.runs, tables.verdicts(result), strict=True)
        ]
        print_json({"variables": result.variables, "start": result.start, "runs": runs})
        return
    out = console()
    where = point_text(result.variables, result.start, digits=5)
    out.print(f"{steps:,} step{'s' * (steps > 1)} from {where}\n")
    print_table(result.table())
    if output:
        out.print(f"\nSaved {one_line(str(output))}")
