"""`talweg plot`: draw a formula."""

from pathlib import Path
from typing import Annotated

import typer

from talweg.cli import options
from talweg.cli.output import console
from talweg.objectives.errors import one_line

_KINDS = ("curve", "contour", "surface")

Kind = Annotated[
    str | None,
    typer.Option(
        "--kind",
        metavar="KIND",
        help="curve, contour or surface. By default a curve for one variable, else a contour.",
    ),
]
Picture = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file to write.")
]


def plot(
    formula: options.FormulaText, output: Picture, kind: Kind = None, bounds: options.Bounds = None
) -> None:
    """Draw a formula of one or two variables. To see methods on it, use compare."""
    from talweg.views import export
    from talweg.views.landscape import Landscape
    from talweg.views.race import Race

    problem = options.read_problem(formula, None, bounds, needs_start=False)
    kind = kind or ("curve" if len(problem.formula.variables) == 1 else "contour")
    if kind not in _KINDS:
        raise ValueError(f"--kind must be curve, contour or surface, got {kind!r:.60}")
    export.check_file(output, export.PICTURES)
    export.save(Race(Landscape.of(problem.formula, bounds=problem.bounds), (), 0), output, kind)
    console().print(f"Saved {one_line(str(output))}")
