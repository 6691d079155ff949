"""Read bounds, in SciPy's forms or as two numbers for every element."""

import math
from typing import Any

import numpy as np

from talweg.graph import Node
from talweg.kernels.program import HIGH, LOW, Variant
from talweg.objectives.callables import Array

#: The lows and the highs, as `read_bounds` gives them.
Bounds = tuple[Array, Array] | None

_FORMS = "two numbers, a (low, high) pair for each element, or a scipy.optimize.Bounds"


def read_bounds(bounds: Any, size: int | None = None) -> tuple[Array, Array]:
    """The lows and the highs, as flat arrays of length 1 (for all elements) or `size`.

    None stands for no bound on that side.
    """
    low: Any
    high: Any
    try:
        if hasattr(bounds, "lb"):
            low, high = np.broadcast_arrays(np.ravel(bounds.lb), np.ravel(bounds.ub))
        elif isinstance(bounds, np.ndarray) and bounds.dtype != object and bounds.ndim > 1:
            low, high = np.moveaxis(bounds, -1, 0).reshape(bounds.shape[-1], -1)
        else:
            pairs = list(bounds)
            if len(pairs) == 2 and all(np.size(side) == 1 for side in pairs):
                pairs = [pairs]
            low = [-math.inf if a is None else np.asarray(a).item() for a, _ in pairs]
            high = [math.inf if b is None else np.asarray(b).item() for _, b in pairs]
        low, high = (np.array(side).astype(float, casting="same_kind") for side in (low, high))
    except (TypeError, ValueError):
        raise ValueError(f"bounds must be {_FORMS}, got {bounds!r:.80}") from None
    if not len(low) or (size is not None and len(low) not in (1, size)):
        raise ValueError(f"bounds has {len(low)} pairs for {size} elements; give {_FORMS}")
    if (wrong := ~((low <= high) & (low < math.inf) & (high > -math.inf))).any():
        first = int(wrong.argmax())
        raise ValueError(f"each bound needs low <= high, got ({low[first]}, {high[first]})")
    return low, high


def bounded_variant(bounds: Bounds) -> tuple[Variant, dict[Node, float]]:
    """The kernel variant for these bounds, and their values if all elements share them."""
    if not bounds:
        return Variant(), {}
    if len(bounds[0]) == 1:
        return Variant(bounds="same"), {LOW: bounds[0].item(), HIGH: bounds[1].item()}
    return Variant(bounds="each"), {}
