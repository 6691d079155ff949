"""`talweg sweep`: run many starts and methods, and report the best run and the minima."""

import math
import re
from typing import Annotated, Any

import numpy as np
import typer

from talweg.cli import options
from talweg.cli.output import console, print_json, print_table
from talweg.cli.run import MaxIter
from talweg.objectives.errors import one_line, quoted
from talweg.rules.methods import as_rule, method_text
from talweg.rules.rule import Rate, Rule

_STARTS_FOR_A_MAP = 10_000
_MOST_VALUES = 1000

Starts = Annotated[
    int | None,
    typer.Option(
        "--starts",
        metavar="N",
        min=1,
        help="Draw N starts inside the bounds, or a built-in's usual domain. By default 100, or "
        "10,000 for a map of basins.",
    ),
]
Points = Annotated[
    list[str] | None,
    typer.Option("--start", metavar="X,Y", help="A start of your own, such as -1,2. Repeat it."),
]
Grid = Annotated[
    list[str] | None,
    typer.Option(
        "--grid",
        metavar="NAME=VALUES",
        help="Try each value of a setting: beta1=0.5,0.9, or lr=1e-4:1:9 for 9 values a constant "
        "factor apart. Repeat it for every combination.",
    ),
]
Kind = Annotated[
    str | None,
    typer.Option(
        "--kind",
        metavar="KIND",
        help="The figure: basins, or sensitivity (the result against the rate, the default for a "
        "grid of rates).",
    ),
]


def sweep(
    formula: options.FormulaText,
    methods: options.Methods = None,
    count: Starts = None,
    points: Points = None,
    grid: Grid = None,
    bounds: options.Bounds = None,
    steps: options.Steps = None,
    maxiter: MaxIter = None,
    lr: options.Lr = None,
    seed: options.Seed = None,
    kind: Kind = None,
    as_json: options.Json = False,
    output: options.Output = None,
) -> None:
    """Run many starts and methods, and report the best run and the minima.

    A method that gives no rate finds its own. Without -m the method is adamax, and -m all takes
    every one. FILE may end in .png, .svg or .pdf, or in .csv for the end of every run.
    """
    from talweg.views import sweep as sweeps
    from talweg.views.sweep_files import check_target

    f, _, box = options.read_problem(formula, None, bounds, needs_start=False)
    if steps and maxiter:
        raise ValueError("--steps takes N steps, and --maxiter at most N; give only one of them")
    if count and points:
        raise ValueError("--starts draws the starts, and --start names one; give only one of them")
    region = box or f.domain
    if not points and not (region and all(math.isfinite(high - low) for low, high in region)):
        raise ValueError("say where to draw the starts, as in --bounds -5:5, or give each --start")
    names = options.read_methods(methods or ["adamax"])
    rate, choices = options.read_rate(lr), _read_grid(grid or [])
    if rate is not None and "lr" in choices:
        raise ValueError("--lr and --grid both give the rate; give only one of them")
    rules = _rules(names, "auto" if rate is None else rate, choices)

    if output:
        kind = check_target(output, kind, rules, len(f.variables))
    elif kind:
        raise ValueError("--kind chooses the figure for a file; add one, as in -o figure.png")
    is_map = kind == "basins" and len(f.variables) == 2
    starts = [options.read_problem(formula, point).start for point in points or []]
    result = sweeps.sweep(
        f,
        starts or count or (_STARTS_FOR_A_MAP if is_map else sweeps.DEFAULT_STARTS),
        rules,
        maxiter=steps or maxiter,
        tol=0 if steps else None,
        bounds=box,
        seed=seed,
    )
    if output:
        result.save(output, kind)
    if as_json:
        records = zip(result.records, map(method_text, rules), strict=True)
        method, start = result.best_index
        arrays = ("starts", "x", "fun", "nit", "status", "success", "basin")
        print_json(
            {
                "variables": f.variables,
                "best": {**result.best, "method": method, "start": start},
                "methods": [{**record._asdict(), "method": text} for record, text in records],
                "minima": [each._asdict() for each in result.minima],
            }
            | {name: getattr(result, name) for name in arrays}
        )
        return
    out = console()
    for place, part in enumerate(result.report()):
        out.print(end="\n" * bool(place))
        if isinstance(part, str):
            out.print(part)
        else:
            print_table(part)
    if output:
        out.print(f"\nSaved {one_line(str(output))}")


def _rules(names: list[str], rate: Rate, choices: dict[str, list[Any]]) -> list[Rule]:
    """What a method's own text sets isn't varied, so that -m adam:lr=auto can face a grid."""
    from talweg.descent.sweeps.runs import grid

    grid(names, **{key: values[:1] for key, values in choices.items()})  # Refuses unknown settings.
    rules, unused = [], set(choices)
    for name in names:
        rule, outer = as_rule(name, rate), re.sub(r"=\s*\w+\(.*\)", "=", name)  # less a schedule
        own = re.findall(r"[\w-]+(?=\s*=)", outer)
        free = (choices.keys() & rule.settings()) - set(map(_setting, own))
        rules += grid(rule, **{key: choices[key] for key in choices if key in free})
        unused -= free
    if unused:
        raise ValueError(f"every method already sets {min(unused)}; drop it from -m or from --grid")
    return rules


def _setting(text: str) -> str:
    return re.sub(r"_(?=\d)", "", text.strip().lower().replace("-", "_"))


def _read_grid(texts: list[str]) -> dict[str, list[Any]]:
    choices: dict[str, list[Any]] = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.lower().partition("="))
        name = _setting(name)
        try:
            read = _spaced(*values.split(":")) if ":" in values else _listed(values)
        except (TypeError, ValueError):
            raise ValueError(
                f"can't read --grid {quoted(text[:60])}; type it as beta1=0.5,0.9, or as "
                f"lr=1e-4:1:9 for 2 to {_MOST_VALUES:,} values between two numbers above 0"
            ) from None
        if name in choices:
            raise ValueError(f"--grid gives {quoted(name[:60])} twice; list its values in one")
        choices[name] = read
    return choices


def _listed(text: str) -> list[Any]:
    words = {"true": True, "false": False, "auto": "auto"}
    # 0,01 is a decimal comma, not 0 and 1.
    if re.search(r"(?<![\d.])0,\d+(?![\d.e])", text):
        raise ValueError(text)
    return [words[w] if w in words else float(w) for w in map(str.strip, text.split(","))]


def _spaced(low: str, high: str, count: str) -> list[Any]:
    ends = float(low), float(high)
    if not (all(0 < end < math.inf for end in ends) and 2 <= int(count) <= _MOST_VALUES):
        raise ValueError(count)
    return [float(f"{value:.4g}") for value in np.geomspace(*ends, int(count))]
