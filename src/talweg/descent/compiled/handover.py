"""Hand a long run on a formula from the Python loop to the compiled one."""

from talweg.descent import stopping
from talweg.descent.compiled import batch, effort
from talweg.descent.loop.run import Run
from talweg.descent.progress import Bar
from talweg.descent.result import Result
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula


def long_run(run: Run, formula: Formula, start: Array, maxiter: int, bar: Bar) -> Result | None:
    """The result, if the run proves long enough to compile. Otherwise the Python loop goes on.

    The compiled loop begins again from the start, which costs it a hundredth of the time spent.
    """
    patience = effort.patience(formula, run.rule, run.bounds is not None, maxiter, run.tol)
    if patience == maxiter:
        return None
    if patience:
        run.descend(patience, None, [bar.tick] if bar.is_on else [])
        if run.pace.control.status != stopping.RUNNING:
            return None

    def tick(memory: batch.Batch) -> None:
        bar.state = lambda: (memory.tallies["nit"][0], memory.fun[0])
        bar.tick()

    point, shown = start.reshape(1, -1), tick if bar.is_on else None
    ends = batch.descend(formula, run.rule, point, run.bounds, maxiter, run.tol, tick=shown)
    return ends.result(0, start.shape)
