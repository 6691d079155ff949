"""`talweg run`: minimise a formula with one method, and show its steps."""

from talweg.cli import options
from talweg.cli.output import print_json

_FIELDS = ("x", "fun", "jac", "nit", "nfev", "njev", "success", "status", "message")


def run(
    formula: options.FormulaText,
    method: options.Method = "adamax",
    start: options.Start = None,
    bounds: options.Bounds = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
) -> None:
    """Minimise a formula, and print each step and the result."""
    import talweg as tw

    problem = options.read_problem(formula, start, bounds)
    result = tw.minimize(
        problem.formula, problem.start, method, bounds=problem.bounds, seed=seed, maxiter=steps
    )
    print_json({name: result[name] for name in _FIELDS})
