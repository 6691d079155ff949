"""What a run returns."""

import html
import pickle
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from talweg.descent import stopping

_MESSAGES = {
    stopping.CONVERGED: "Converged: no step nearby improves f.",
    stopping.OUT_OF_STEPS: "Out of steps before converging: raise maxiter, or try another method.",
    stopping.DIVERGED: "Diverged: lower the rate, or add bounds if f has no minimum.",
    stopping.NOT_FINITE: (
        "Not finite: f or its gradient is NaN or infinite at x; "
        "start elsewhere, lower the rate, or add bounds that keep x where f is defined."
    ),
    stopping.STALLED: (
        "Stalled: f does not fall along the gradient; check jac, compute f in float64, "
        "rescale variables of very different sizes, add bounds if f is NaN nearby, "
        "or start elsewhere if f is flat here."
    ),
    stopping.STOPPED: "Stopped by the callback, which raised StopIteration: pass x as x0 to go on.",
}


class Result(OptimizeResult):  # type: ignore[misc]
    """SciPy's `OptimizeResult`: `x fun jac nit nfev njev success status message`, and `history`.

    Attributes:
        rule: The rule that ran.
        formula: The formula that it ran on, or None for a callable.
        objective: The formula, or a function from x to f. Only a formula survives pickling.
        bounds: The lows and the highs, each of length 1 or `x.size`, or None.
    """

    rule = formula = objective = bounds = None

    def about(self, **facts: Any) -> "Result":
        """Set attributes that aren't among the fields, so that those stay plain data."""
        self.__dict__.update(facts)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        facts = {**vars(self), "objective": self.formula}
        try:
            pickle.dumps(self.rule)
        except (pickle.PicklingError, AttributeError, TypeError):  # Its schedule is a lambda, say.
            facts["rule"] = None
        return type(self), (dict(self),), facts

    def __setstate__(self, facts: dict[str, Any]) -> None:
        self.about(**facts)

    def _repr_html_(self) -> str:
        shown = {"method": self.rule, **self}
        with np.printoptions(precision=6, threshold=12):
            rows = "".join(
                f'<tr><th>{html.escape(name)}</th><td style="text-align: left">'
                f"{html.escape(str(shown[name]))}</td></tr>"
                for name in ("message", "method", "fun", "x", "jac", "nit", "nfev", "njev")
                if shown.get(name) is not None
            )
        return f"<table>{rows}</table>"


def outcome(status: int, tol: float, *, noisy: bool = False, rose: bool = False) -> dict[str, Any]:
    """The fields `success`, `status` and `message`. `rose`: f ended worse than it began."""
    message = _MESSAGES[status]
    if status == stopping.OUT_OF_STEPS and noisy:
        message = (
            "Out of steps, with noisy gradients, which can't show convergence: "
            "give more steps or epochs, and see whether f still falls."
        )
    elif status == stopping.OUT_OF_STEPS and rose:
        message = "Out of steps, with f worse than at the start: lower the rate, or check jac."
    elif status == stopping.OUT_OF_STEPS and tol == 0:
        message = "Out of steps, with the convergence test off: turn it on to stop at a minimum."
    return {"success": status == stopping.CONVERGED, "status": status, "message": message}
