"""How each of many runs ended, as arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from talweg.descent.result import Result
from talweg.descent.stopping import CONVERGED
from talweg.objectives.callables import Array


class Ends(NamedTuple):
    """The fields of `Result`, each with a leading axis for the runs. Points are flat."""

    x: Array
    fun: Array
    jac: Array
    nit: NDArray[np.int64]
    nfev: NDArray[np.int64]
    njev: NDArray[np.int64]
    status: NDArray[np.int64]
    message: NDArray[np.object_]

    @classmethod
    def of(cls, results: Sequence[Result]) -> "Ends":
        rows = [
            (r.x.ravel(), r.fun, r.jac.ravel(), r.nit, r.nfev, r.njev, r.status) for r in results
        ]
        messages = np.array([each.message for each in results], object)
        return cls._make([*map(np.array, zip(*rows, strict=True)), messages])

    @classmethod
    def join(cls, parts: Sequence["Ends"], how: Callable[..., Any] = np.concatenate) -> "Ends":
        return cls(*map(how, zip(*parts, strict=True)))

    def result(self, index: Any, shape: tuple[int, ...]) -> Result:
        x, f, g, nit, nfev, njev, status, message = (field[index] for field in self)
        result = Result(x=x.reshape(shape).copy(), fun=float(f), jac=g.reshape(shape).copy())
        result.update(nit=int(nit), nfev=int(nfev), njev=int(njev))
        result.update(success=bool(status == CONVERGED), status=int(status), message=message)
        return result
