"""The arguments that several commands take, and how their text is read."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from talweg.graph import evaluator
from talweg.objectives.errors import FormulaError, quoted
from talweg.objectives.formula import Formula, as_formula, listed
from talweg.rules.methods import RULES, parse_rate
from talweg.rules.rule import Rate

MOST_STEPS = 10_000_000
_MOST_KEPT = 20_000_000  # steps times variables, each of which keeps about 40 bytes of history

_METHOD = "A method's name and any settings: adam, or adam:lr=0.02,beta1=0.8."

FormulaText = Annotated[
    str,
    typer.Argument(
        metavar="FORMULA",
        help='A formula in quotes, such as "(x - 2)^2", or a built-in function such as rosenbrock.',
    ),
]
Method = Annotated[  # A list all the same, so that a second -m can't silently replace the first.
    list[str] | None,
    typer.Option("--method", "-m", metavar="METHOD", help=f"{_METHOD} By default adamax."),
]
Methods = Annotated[
    list[str] | None, typer.Option("--method", "-m", metavar="METHOD", help=f"{_METHOD} Repeat it.")
]
Start = Annotated[
    str | None,
    typer.Option(
        "--start",
        metavar="X,Y",
        help="Where to start: 4, or -1,2, or x=-1,y=2. By default a random point inside the "
        "bounds, or without bounds a built-in's usual start.",
    ),
]
Bounds = Annotated[
    str | None,
    typer.Option(
        "--bounds",
        metavar="LOW:HIGH",
        help="Limits for all variables (-1:1) or for each (-1:1,0:2). A side may be left out (0:).",
    ),
]
Steps = Annotated[
    int | None,
    typer.Option(
        "--steps", metavar="N", min=1, max=MOST_STEPS, help="Take N steps, even past convergence."
    ),
]
Seed = Annotated[
    int | None, typer.Option("--seed", metavar="S", min=0, help="The seed of a random start.")
]
Lr = Annotated[
    str | None,
    typer.Option(
        "--lr",
        metavar="RATE",
        help='The rate of a method that sets none: 0.1, or a schedule such as "inverse(0.1,0.2)".',
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Write a file, of the kind that its suffix names."
    ),
]


class Problem(NamedTuple):
    formula: Formula
    start: list[float] | None
    bounds: list[tuple[float, float]] | None  # a pair for each variable, infinite where open


def read_problem(
    formula: str, start: str | None = None, bounds: str | None = None, *, needs_start: bool = True
) -> Problem:
    """Read FORMULA, --start and --bounds. With `needs_start`, there must be a way to begin."""
    function = as_formula(formula.removeprefix(" "))
    names = function.variables
    point = None if start is None else _read_start(start, names)
    box = None if bounds is None else _read_bounds(bounds, names)
    can_draw = box is not None and all(math.isfinite(high - low) for low, high in box)
    if needs_start and point is None and not can_draw:
        if function.start is None:
            raise ValueError(
                f"say where to start, as in --start {_example(names)}, "
                "or give --bounds on both sides, as in --bounds -5:5, for a random start"
            )
        point = list(function.start)
    return Problem(function, point, box)


def read_rate(lr: str | None) -> Rate | None:
    """Read --lr."""
    return None if lr is None else parse_rate(lr)


def read_methods(texts: Sequence[str]) -> list[str]:
    """Read each -m, which may also be `all`, or bare names such as gd,adam."""
    lists = (t.strip(", ").split(",") if re.fullmatch(r"[A-Za-z, ]+", t) else [t] for t in texts)
    names = (name for each in lists for name in each)
    return [each for name in names for each in (RULES if name.strip().lower() == "all" else [name])]


def check_memory(steps: int, numbers: int, way_out: str) -> None:
    """Refuse to keep a history that would fill the memory. Each step has this many coordinates."""
    if steps > (limit := max(10_000, _MOST_KEPT // numbers)):
        raise ValueError(f"at most {limit:,} steps can be kept here, got {steps:,}; {way_out}")


def _read_start(text: str, names: Sequence[str]) -> list[float]:
    items = _items(text)
    if len(items) == 1 and re.fullmatch(r"(\s+[-+−]?[\d.][\d.eE+-]*)+", f" {items[0]}"):
        items = items[0].split()
    if len(items) > 1 and items[-1] in ("...", "…"):
        items = (items[:-1] * len(names))[: max(len(names), len(items) - 1)]
    items = _in_order("--start", items, names) or items
    if len(items) != len(names) or not all(items):
        hint = ", with a point for decimals" if len(items) > len(names) else ""
        raise ValueError(
            f"--start needs one number for each of {listed(names)}, got {quoted(text[:60])}; "
            f"type it as --start {_example(names)}{hint}"
        )
    point = [_number("--start", item) for item in items]
    if not all(map(math.isfinite, point)):
        raise ValueError(f"--start needs finite numbers, got {quoted(text[:60])}")
    return point


def _read_bounds(text: str, names: Sequence[str]) -> list[tuple[float, float]]:
    items = _items(text)
    items = _in_order("--bounds", items, names, missing=":") or items
    if len(items) not in (1, len(names)) or any(item.count(":") != 1 for item in items):
        raise ValueError(
            f"--bounds needs one LOW:HIGH for all, or one for each of {listed(names)}, "
            f"got {quoted(text[:60])}; type it as --bounds -1.5:2"
        )
    box = []
    for item in items:
        below, above = map(str.strip, item.split(":"))
        low = _number("--bounds", below) if below else -math.inf
        high = _number("--bounds", above) if above else math.inf
        if not (low <= high and low < math.inf and high > -math.inf):
            raise ValueError(f"--bounds needs the lower limit first, got {quoted(item[:60])}")
        box.append((low, high))
    return box * (len(names) // len(box))


def _items(text: str) -> list[str]:
    """The parts between commas, without the brackets that may stand round them all."""
    if around := re.fullmatch(r"[(\[]((?:[^()]|\([^()]*\))*)[)\]]", text.strip()):
        text = around[1]
    return [item.strip() for item in re.split("[,;]", text)]


def _in_order(option: str, items: list[str], names: Sequence[str], missing: str = "") -> list[str]:
    """The values of items such as x=1, in the variables' order. Empty if no item has a name."""
    if not any("=" in item for item in items):
        return []
    values = {}
    for item in items:
        label, _, value = map(str.strip, item.partition("="))
        name = label if label in names else _variable(label)
        if name not in names or name in values:
            raise ValueError(
                f"{option} can name each of {listed(names)} once, got {quoted(item[:60])}"
            )
        values[name] = value
    return [values.get(name, missing) for name in names]


def _variable(text: str) -> str:
    """The plain name of a variable typed as in the formula: x1 for x[1]."""
    try:
        formula = as_formula(text)
    except FormulaError:
        return text
    return formula.variables[0] if formula.value is formula.inputs[0] else text


def _number(option: str, text: str) -> float:
    """A number, or arithmetic that gives one, such as pi/2."""
    from talweg.objectives.parser import parse

    try:
        return float(text)
    except ValueError:
        pass
    try:
        return float(evaluator([], [parse(text)[1]])()[0])
    except ValueError:
        raise ValueError(
            f"{option} needs numbers such as -1.5 or pi/2, got {quoted(text[:60])}"
        ) from None


def _example(names: Sequence[str]) -> str:
    return ",".join(["1"] * len(names)) if len(names) < 5 else "1,..."
