"""Read the arguments that `minimize` and `sweep` share."""

import numbers
from typing import Any

import numpy as np

from talweg.descent import stopping
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula, as_formula, is_formula
from talweg.rules.settings import NONNEGATIVE

DEFAULT_STEPS = 10_000


def read_function(
    fun: Any, jac: Any, args: Any, batches: Any = None
) -> tuple[Formula | None, tuple[Any, ...]]:
    """The formula, if `fun` is one, and `args` as a tuple."""
    formula = as_formula(fun) if is_formula(fun) else None
    args = args if isinstance(args, tuple) else (args,)
    if formula and (args or batches is not None or (callable(jac) and jac != formula.jac)):
        raise ValueError(
            "a formula takes no jac, args or batches; drop them, or pass a Python function"
        )
    return formula, args


def read_tol(tol: float | None) -> float:
    return stopping.TOL if tol is None else NONNEGATIVE.check("tol", tol)


def read_maxiter(maxiter: Any, batches: int | None = None) -> int:
    return whole_number("maxiter", (batches or DEFAULT_STEPS) if maxiter is None else maxiter, 0)


def draw(box: tuple[Array, Array], shape: Any, seed: Any, instead: str) -> Array:
    """Random starts inside the box. `instead` is the argument that makes them needless."""
    low, high = box
    with np.errstate(over="ignore"):
        if not np.isfinite(high - low).all():
            raise ValueError(
                f"a random start needs finite bounds on every side; give those, or {instead}"
            )
    return np.random.default_rng(seed).uniform(low, high, shape)


def whole_number(name: str, value: Any, least: int) -> int:
    """The value as an int; 1e4 will do."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not (float(value) >= least and float(value).is_integer()):
        raise ValueError(f"{name} must be a whole number, at least {least}, got {value}")
    return int(float(value))
