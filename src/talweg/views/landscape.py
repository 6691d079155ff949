"""A function as the views see it: its values at points and on grids, and the minima nearby."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.descent.bounds import read_bounds
from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula, as_formula, is_formula

_MOST_DIFFERENCES = 20  # Past this many variables, a search without a gradient takes too long.
_MOST_ITERATIONS = 400
_LEASHES = 40 * 2.0 ** np.arange(40)


@dataclass(frozen=True, eq=False)
class Landscape:
    """A formula or a callable, with the shape of its argument and its bounds."""

    fun: Callable[..., Any]
    jac: Any
    shape: tuple[int, ...]
    box: Array  # (low, high) for each variable, infinite where there is no bound

    @classmethod
    def of(
        cls, fun: Any, shape: tuple[int, ...] = (), *, jac: Any = None, bounds: Any = None
    ) -> "Landscape":
        """From anything that `minimize` takes. `shape` is that of a callable's argument."""
        if is_formula(fun):
            fun = as_formula(fun)
            shape = (len(fun.variables),)
        elif not callable(fun):
            raise TypeError(f"give a formula, a built-in's name or a function, got {fun!r:.60}")
        box = np.empty((math.prod(shape), 2))
        box[:, 0], box[:, 1] = read_bounds((None, None) if bounds is None else bounds, len(box))
        return cls(fun, jac, shape, box)

    @property
    def formula(self) -> Formula | None:
        return self.fun if isinstance(self.fun, Formula) else None

    @property
    def bounds(self) -> Array | None:
        return self.box if np.isfinite(self.box).any() else None

    @property
    def variables(self) -> tuple[str, ...]:
        if self.formula:
            return self.formula.variables
        return tuple(f"x[{i}]" for i in range(len(self.box))) if len(self.box) > 1 else ("x",)

    @property
    def known_minima(self) -> Array:
        """A built-in's lowest points, those inside the bounds."""
        points = np.reshape(self.formula.minima if self.formula else (), (-1, len(self.box)))
        return points[((self.box[:, 0] <= points) & (points <= self.box[:, 1])).all(axis=1)]

    def at(self, point: Array) -> float:
        """f at a flat point, or NaN where it is undefined."""
        try:
            with np.errstate(all="ignore"):
                value = self.fun(np.array(point, float).reshape(self.shape))
        except (ArithmeticError, ValueError):  # as from math.log(-1)
            return math.nan
        value = np.asarray(value[0] if self.jac is True else value).item()
        return math.nan if isinstance(value, complex) else float(value)

    def on_grid(self, *coordinates: Array) -> Array:
        """f at many points, given as one array for each variable. NaN where it isn't finite."""
        if self.formula:
            values = self.formula.on_grid(*coordinates)
        else:
            points = np.stack(np.broadcast_arrays(*coordinates), axis=-1)
            values = np.apply_along_axis(self.at, -1, points)
            if np.isnan(values).all():  # More likely a mistake than a domain, so let it show.
                with np.errstate(all="ignore"):
                    self.fun(points.reshape(-1, *self.shape)[0])
        return np.where(np.isfinite(values), values, np.nan)

    def minimum_near(self, point: Array, sign: float = 1.0) -> Array | None:
        """The local minimum of sign·f that lies downhill of the point, if there is one."""
        if not self.formula:
            return self._search(point, sign)
        return _remembered(self.formula, self.box.tobytes(), point.astype(float).tobytes(), sign)

    def _search(self, point: Array, sign: float) -> Array | None:
        import scipy.optimize

        if not (self.formula or self.jac or len(point) <= _MOST_DIFFERENCES):
            return None
        if not math.isfinite(height := sign * self.at(point)):
            return None
        # L-BFGS-B's first step has length 1, which should be a short one.
        unit = 1e-3 * max(1.0, np.abs(point).max())

        def moved(z: Array) -> Array:
            return np.clip(point + unit * z, *self.box.T)

        def f(z: Array) -> float:
            value = sign * self.at(moved(z))
            return value if math.isfinite(value) else height + abs(height) + 1

        # Its later steps can leap a ridge, so it runs on a leash, let out whenever it pulls taut.
        z, iterations = np.zeros(len(point)), _MOST_ITERATIONS
        for leash in _LEASHES:
            with np.errstate(all="ignore"):
                room = (self.box - point[:, None]) / unit
                found = scipy.optimize.minimize(
                    f,
                    z,
                    method="L-BFGS-B",
                    jac=self._slope(moved, sign * unit) or "3-point",
                    bounds=np.clip(z[:, None] + [-leash, leash], room[:, :1], room[:, 1:]),
                    options={"ftol": 0, "gtol": 0, "maxiter": iterations, "maxfun": 7 * iterations},
                )
            is_taut = np.abs(found.x - z).max() > 0.99 * leash
            z, iterations = found.x, iterations - found.get("nit", 0)
            if not is_taut or iterations < 1:
                break
        return moved(z) if self._is_minimum(moved(z), sign) else None

    def _slope(self, moved: Callable[[Array], Array], factor: float) -> Any:
        jac = self.formula.jac if self.formula else self.jac
        if not (jac is True or callable(jac)):
            return None

        def slope(z: Array) -> Array:
            x = moved(z).reshape(self.shape)
            try:
                g: Array = np.ravel(self.fun(x)[1] if jac is True else jac(x))
            except (ArithmeticError, ValueError):
                return np.zeros_like(z)
            return factor * np.nan_to_num(g)

        return slope

    def _is_minimum(self, point: Array, sign: float) -> bool:
        """Whether f rises around the point. A search also stops on a saddle, a plain or a cliff."""
        moves = np.random.default_rng(0).normal(size=(12, len(point)))
        moves *= 1e-3 * np.maximum(1, np.abs(point))
        around = np.clip(point + np.concatenate([moves, -moves]), *self.box.T)
        rises = sign * (np.array([self.at(each) for each in around]) - self.at(point))
        return bool((rises >= 0).all() and (rises > 0).any())


@functools.lru_cache(maxsize=256)
def _remembered(formula: Formula, box: bytes, point: bytes, sign: float) -> Array | None:
    """The choice of a rate, the table and the figure all ask about the same points."""
    sides = np.frombuffer(box).reshape(-1, 2)
    return Landscape(formula, None, (len(sides),), sides)._search(np.frombuffer(point), sign)


def is_same_minimum(a: Array, b: Array) -> bool:
    return np.allclose(a, b, rtol=1e-3, atol=1e-3)
