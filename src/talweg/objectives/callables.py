"""Call a user's function and gradient: on copies, with their answers checked and counted."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy import array, ndarray
from numpy.typing import NDArray

from talweg.graph import evaluator
from talweg.objectives.formula import Formula

Array: TypeAlias = NDArray[np.float64]
#: A flat point or gradient. A handful of numbers travel as a tuple, which is quicker.
Vector: TypeAlias = Array | tuple[float, ...]

_FLOAT = np.dtype(float)
_OUTSIDE_DOMAIN = (
    r"math domain error|expected a (positive input|nonnegative input|number in range)"
    r"|float division by zero|0\.0 cannot be raised|zero to a negative power"
)


class _Failure(float):
    """Python's arithmetic raises where NumPy gives inf or NaN, and a trial step may go there."""

    @classmethod
    def of(cls, error: Exception) -> "_Failure":
        if isinstance(error, OverflowError):
            return cls(math.inf)
        if re.match(_OUTSIDE_DOMAIN, str(error)):
            return cls(math.nan)
        raise error


class Objective:
    """f and its gradient at flat points. A gradient may be overwritten by the next call.

    A call is counted once it has returned, so one that is interrupted and repeated counts once.
    """

    nfev = njev = 0
    #: What follows x in each call.
    args: tuple[Any, ...] = ()
    #: The relative step of finite differences, once they have chosen one.
    step = 0.0
    #: Whether the last gradient came out 0 only because finite differences saw no change at all.
    is_flat = False
    #: How often to ask again before a gradient of 0 is believed. A sample of data can give one.
    repeats = 32

    def __call__(self, x: Any) -> float:
        return self.value(np.asarray(x, float).ravel())

    def value(self, x: Vector) -> float:
        raise NotImplementedError

    @contextlib.contextmanager
    def counted_together(self) -> Iterator[None]:
        """Count all the calls in this block, or none if it is interrupted."""
        counts = self.nfev, self.njev
        try:
            yield
        except BaseException:
            self.nfev, self.njev = counts
            raise

    def gradient(self, x: Vector) -> Vector:
        raise NotImplementedError

    def both(self, x: Vector) -> tuple[float, Vector]:
        raise NotImplementedError


class Graph(Objective):
    """A formula, with its exact gradient."""

    repeats = 0

    def __init__(self, formula: Formula) -> None:
        self._gradient, self._both = _evaluators(formula)

    def value(self, x: Vector) -> float:
        self.nfev += 1
        return float(self._both(*(x if isinstance(x, tuple) else x.tolist()))[0])

    def gradient(self, x: Vector) -> Vector:
        self.njev += 1
        return self._gradient(*(x if isinstance(x, tuple) else x.tolist()))

    def both(self, x: Vector) -> tuple[float, Vector]:
        self.nfev += 1
        self.njev += 1
        values = self._both(*(x if isinstance(x, tuple) else x.tolist()))
        return values[0], values[1:]


class Function(Objective):
    """A user's `fun`, which sees points of this shape."""

    def __init__(self, fun: Callable[..., Any], shape: tuple[int, ...]) -> None:
        self._fun, self._shape, self._flat = fun, shape, (math.prod(shape),)

    def value(self, x: Vector) -> float:
        f = _number(self._call(self._fun, x))
        self.nfev += 1
        return f

    def _call(self, function: Callable[..., Any], x: Vector) -> Any:
        own = np.array(x)
        try:
            return function(own if len(self._shape) == 1 else own.reshape(self._shape), *self.args)
        except (ArithmeticError, ValueError) as error:
            return _Failure.of(error)

    def _vector(self, given: Any) -> Array:
        if type(given) is np.ndarray and given.dtype is _FLOAT and given.shape == self._flat:
            return given
        if isinstance(given, _Failure):
            return np.full(self._flat, float(given))
        g = real_array(_real(given), "the gradient")
        # Axes of length 1 can't be misread, but a transposed matrix can.
        if g.shape != self._flat and g.squeeze().shape != tuple(n for n in self._shape if n != 1):
            raise ValueError(
                f"the gradient must have the shape of x0, {self._shape}, got {g.shape}"
            )
        return g.ravel()


class WithGradient(Function):
    """`fun` and `jac`."""

    def __init__(
        self, fun: Callable[..., Any], jac: Callable[..., Any], shape: tuple[int, ...]
    ) -> None:
        super().__init__(fun, shape)
        self._jac = jac

    def gradient(self, x: Vector) -> Vector:
        # Each step comes through here, so the usual case makes no call that it can do without.
        if self._shape == self._flat and not self.args:
            try:
                g = self._jac(array(x))
            except (ArithmeticError, ValueError) as error:
                g = _Failure.of(error)
        else:
            g = self._call(self._jac, x)
        if type(g) is not ndarray or g.dtype is not _FLOAT or g.shape != self._flat:
            g = self._vector(g)
        self.njev += 1
        return g  # type: ignore[no-any-return]

    def both(self, x: Vector) -> tuple[float, Vector]:
        f, g = _number(self._call(self._fun, x)), self.gradient(x)
        self.nfev += 1
        return f, g


class Joint(Function):
    """A `fun` that returns f and the gradient."""

    def value(self, x: Vector) -> float:
        return self.both(x)[0]

    def gradient(self, x: Vector) -> Vector:
        return self.both(x)[1]

    def both(self, x: Vector) -> tuple[float, Vector]:
        pair = self._call(self._fun, x)
        if isinstance(pair, _Failure):
            pair = pair, pair
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"with jac=True, fun must return (f, gradient), got {pair!r:.60}")
        f, g = _number(pair[0]), self._vector(pair[1])
        self.nfev += 1
        self.njev += 1
        return f, g


def real_array(given: Any, name: str) -> Array:
    """The numbers as a float64 array, which may share their memory."""
    try:
        values = np.asarray(given)
        if values.dtype.kind in "fiub":
            return values.astype(float, copy=False)
        if values.dtype == object:  # fractions, decimals and very large integers
            return np.array([float(each + 0) for each in values.flat]).reshape(values.shape)
    except (TypeError, ValueError, OverflowError):
        pass
    raise TypeError(f"{name} must be a real number or an array of them, got {given!r:.60}")


@lru_cache(64)
def _evaluators(formula: Formula) -> list[Callable[..., tuple[float, ...]]]:
    wanted = (formula.gradient, (formula.value, *formula.gradient))
    return [evaluator(formula.inputs, outputs) for outputs in wanted]


def _real(given: Any) -> Any:
    """Python makes (-1.0) ** 0.5 complex, where NumPy makes it NaN."""
    if type(given) in (list, tuple):
        return [_real(each) for each in given]
    return math.nan if type(given) is complex and given.imag else given


def _number(given: Any) -> float:
    if isinstance(given, float):
        return float(given)
    if isinstance(given, tuple) and len(given) == 2:
        raise TypeError("fun must return one number; if it returns (f, gradient), pass jac=True")
    f = real_array(_real(given), "what fun returns")
    if f.size != 1:
        raise ValueError(f"fun must return one number, got shape {f.shape}; sum or average it")
    return float(f.item())
