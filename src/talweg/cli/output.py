"""Print results. Whatever a user typed is shown as text, never read as markup."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console

if TYPE_CHECKING:
    from talweg.views.tables import Table

_MOST_SHOWN = 10


def console() -> Console:
    """A console that leaves text as it is, and long lines whole."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_table(table: "Table") -> None:
    """Print a table with its header in bold, in blocks if it is wider than the terminal."""
    out = console()
    for place, block in enumerate(table.blocks(out.width if out.is_terminal else math.inf)):
        header, _, rows = block.partition("\n")
        out.print("\n" * bool(place) + header, style="bold")
        out.print(rows)


def point_text(variables: Sequence[str], x: ArrayLike, digits: int = 8) -> str:
    """A point as "x = 1, y = 2", cut short if it has many variables."""
    pairs = zip(variables[:_MOST_SHOWN], np.ravel(x), strict=False)
    shown = ", ".join(f"{name} = {value + 0.0:.{digits}g}" for name, value in pairs)
    rest = len(variables) - _MOST_SHOWN
    return f"{shown} and {rest} more (--json gives them all)" if rest > 0 else shown


def print_json(fields: Mapping[str, Any]) -> None:
    """Print one object. JSON has no NaN or infinity, so those become null."""
    print(json.dumps(_plain(fields), allow_nan=False), flush=True)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
