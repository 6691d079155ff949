"""When a formula's runs are worth compiling. Work is counted, never timed.

Its unit is one operation in the Python loop, some tens of nanoseconds.
"""

from talweg.descent.compiled import batch
from talweg.kernels.slopes import MOST_STRAIGHT, operations
from talweg.objectives.formula import Formula
from talweg.rules.rule import Rule
from talweg.rules.schedules import is_builtin

#: A run of at most this many steps is never compiled.
SHORT_RUN = 10_000

_START_UP = 40_000_000
_PER_OPERATION = 400_000
_PER_RUN, _PER_REVIEW, _PER_STEP = 5_000, 2_000, 40


def price(formula: Formula) -> float:
    """The work that compiling a kernel for this formula costs."""
    return _START_UP + _PER_OPERATION * min(operations(formula), MOST_STRAIGHT)


def work(formula: Formula, rule: Rule, steps: float) -> float:
    """The work of one run in the Python loop."""
    # Windows lengthen as a run goes on.
    reviews = min(steps / 4, 8 * steps ** (1 / 3)) if rule.lr == "auto" else steps**0.5 / 4
    step = _PER_STEP + batch.step_operations(formula)
    return float(_PER_RUN + _PER_REVIEW * reviews + step * steps)


def patience(formula: Formula, rule: Rule, bounded: bool, maxiter: int, tol: float) -> int:
    """The steps that one run takes in Python, before it begins again in the compiled loop."""
    # A run that has lasted long tends to last much longer, so it needn't earn the whole price.
    steps = price(formula) / 5 / (_PER_STEP + batch.step_operations(formula))
    if maxiter <= SHORT_RUN or not (rule.lr == "auto" or is_builtin(rule.lr)):
        return maxiter
    if (tol == 0 and maxiter > steps) or batch.kernel(formula, rule, bounded).is_ready:
        return 0
    return int(min(maxiter, max(steps, SHORT_RUN)))
