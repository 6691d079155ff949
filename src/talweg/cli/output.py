"""Print results. Whatever a user typed is shown as text, never read as markup."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from rich.console import Console


def console() -> Console:
    """A console that leaves text as it is, and long lines whole."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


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
