"""Run a rule from inside `scipy.optimize.minimize` and `basinhopping`."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from scipy.optimize import OptimizeWarning

from talweg.descent.minimize import minimize
from talweg.descent.result import Result
from talweg.rules.methods import as_rule
from talweg.rules.rule import Rule

_OPTIONS = ("maxiter", "tol", "history", "batches", "checkpoint", "progress")


def scipy_method(method: Rule | type[Rule] | str = "adamax") -> Callable[..., Result]:
    """A `method` for `scipy.optimize.minimize`, from a rule or its name.

    Its `options` are `disp`, and `maxiter`, `tol`, `history`, `batches`, `checkpoint` and
    `progress` as in `talweg.minimize`. Bounds work; constraints are refused.
    """
    return functools.partial(_solve, as_rule(method, "auto"))


def _solve(
    rule: Rule,
    fun: Any,
    x0: Any,
    args: Any = (),
    *,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Any = None,
    disp: bool = False,
    **options: Any,
) -> Result:
    if constraints:
        raise ValueError("gradient descent takes bounds but no constraints; use method='SLSQP'")
    if hess is not None or hessp is not None:
        warnings.warn("Gradient descent does not use a Hessian.", RuntimeWarning, stacklevel=3)
    if unknown := [name for name in options if name not in _OPTIONS]:
        text = f"Unknown solver options: {', '.join(unknown)}; choose from {', '.join(_OPTIONS)}"
        warnings.warn(text, OptimizeWarning, stacklevel=3)
    known = {name: options[name] for name in _OPTIONS if name in options}
    # SciPy splits jac=True into a pair that shares a memory of the last point, and not its batch.
    if type(fun).__name__ == "MemoizeJac":
        fun, jac = fun.fun, True
    result = minimize(fun, x0, rule, jac=jac, args=args, bounds=bounds, callback=callback, **known)
    if disp:
        print(result)
    return result
