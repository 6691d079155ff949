"""Step a list of NumPy arrays in place with the compiled kernel, whatever their layout."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from talweg.descent.bounds import Bounds, bounded_variant
from talweg.kernels import table as at
from talweg.kernels.cache import load_file
from talweg.kernels.cpu import CpuTable
from talweg.kernels.machine import THREADS
from talweg.kernels.program import GRAD_NORM, HIGH, LOW, MAX_GRAD_NORM, Program, program
from talweg.kernels.threads import in_parts
from talweg.rules.trace import Trace

Array = NDArray[Any]

# Waking a thread costs about as much as stepping this many elements.
_ELEMENTS_A_THREAD = 100_000
_ALL_FOUND, _MOVED = -1, -2


class Stepper:
    """The state and the kernels for arrays of fixed shapes and types.

    No address is trusted from one step to the next: every array is checked again each time.
    """

    def __init__(
        self,
        trace: Trace,
        settings: list[float],
        params: Sequence[Array],
        names: Sequence[str],
        bounds: Bounds = None,
        max_grad_norm: float | None = None,
    ) -> None:
        self.names = names
        starts = trace.starts(settings)
        # The layout of each parameter's state. Only the headers of these are ever read.
        self._models = [_model(param) for param in params]
        self.counts = np.zeros(len(params))
        self.scalars = {s.name: np.full(len(params), starts[s.name]) for s in trace.scalars}
        self.arrays = {
            slot.name: [_filled(model, starts[slot.name]) for model in self._models]
            for slot in trace.arrays
        }
        variant, sides = bounded_variant(bounds)
        variant = variant._replace(clip=max_grad_norm is not None)
        self._extras = {GRAD_NORM: 0.0, MAX_GRAD_NORM: max_grad_norm, **sides}
        self._own_bounds: list[list[Array]] = []
        if bounds and variant.bounds == "each":
            self._own_bounds = [self._split(side) for side in bounds]
        self._program = program(trace, variant)

        self._plan = np.zeros(1 + 4 * len(params), np.int64)
        self._plan[0] = len(params)
        self._cells, self._lengths, self._starts, self._ends = self._plan[1:].reshape(4, -1)
        self._lengths[:] = [model.nbytes for model in self._models]
        self._tables = {
            dtype: self._table(program(trace, variant._replace(dtype=dtype)))
            for dtype in sorted({model.dtype.name for model in self._models})
        }
        self._buffers: dict[int, Array] = {}
        self._spread: Any = None
        self._locate, self._plan_address = _locator(), self._plan.ctypes.data
        self.configure(settings)

    def configure(self, settings: list[float]) -> None:
        """Take new values for the trace's settings."""
        self._settings = settings
        for table, _ in self._tables.values():
            table.uniforms[:] = self._program.uniform_values(0.0, settings, self._extras)

    def step(self, arrays: list[Any], lr: float, skip_nonfinite: bool = False) -> float | None:
        """Update the parameters, which come first in `arrays`, from the gradients that follow.

        Return the gradients' norm, if clipping or `skip_nonfinite` needs it.
        """
        staged = None
        found = self._locate(id(arrays), 0, id(self._models), self._plan_address)
        if found != _ALL_FOUND:
            staged = self._mend(arrays, found)
        norm = None
        if skip_nonfinite or self._program.variant.clip:
            norm = math.hypot(*[t.grad_norm(self._spread) for t, _ in self._tables.values()])
            if skip_nonfinite and not math.isfinite(norm):
                return norm
        for table, _ in self._tables.values():
            table.uniforms[0] = lr
            if self._program.variant.clip:
                table.uniforms[1 + len(self._settings)] = norm
            table.step(self._spread)
        if staged:
            for param, copy in staged:
                param[...] = copy
        return norm

    def look_ahead(self, params: list[Array], lr: float) -> list[Array]:
        """The point at which the rule wants its next gradient."""
        uniforms = self._program.uniform_values(lr, self._settings, self._extras)
        points = []
        for place, param in enumerate(params):
            scalars = [values[place] for values in self.scalars.values()]
            others = [each[place] for each in (*self.arrays.values(), *self._own_bounds)]
            t = self.counts[place] + 1
            (point,) = self._program.look_ahead(t, *uniforms, *scalars, param, *others)
            points.append(np.array(point, param.dtype, copy=True if point is param else None))
        return points

    def clip(self, params: list[Array]) -> None:
        """Move the parameters inside the bounds."""
        for place, param in enumerate(params if self._program.variant.bounds else ()):
            sides = [each[place] for each in self._own_bounds]
            low, high = sides or (self._extras[LOW], self._extras[HIGH])
            np.clip(param, low, high, out=param)

    def memory(self) -> dict[str, Array]:
        """All that a step remembers, as live arrays by name."""
        arrays = {
            f"state.{n}.{i}": a for n, each in self.arrays.items() for i, a in enumerate(each)
        }
        scalars = {f"state.{name}": values for name, values in self.scalars.items()}
        return {"counts": self.counts, **scalars, **arrays}

    def _table(self, program: Program) -> tuple[CpuTable, list[int]]:
        dtype = program.variant.dtype
        places = [i for i, model in enumerate(self._models) if model.dtype == dtype]
        table = CpuTable(program, [self._models[i].size for i in places], places)
        offsets = 8 * np.array(places)
        table.rows[:, at.COUNT] = self.counts.ctypes.data + offsets
        for column, each in enumerate([*self.arrays.values(), *self._own_bounds], at.G + 1):
            table.rows[:, column] = [each[i].ctypes.data for i in places]
        for column, values in enumerate(self.scalars.values(), at.first_scalar(program)):
            table.rows[:, column] = values.ctypes.data + offsets
        cells = table.rows[:, at.X]
        self._cells[places] = cells.ctypes.data + table.rows.strides[0] * np.arange(len(places))
        return table, places

    def _split(self, flat: Array) -> list[Array]:
        parts = np.split(flat, np.cumsum([model.size for model in self._models])[:-1])
        return [_filled(m, p.reshape(m.shape)) for m, p in zip(self._models, parts, strict=True)]

    def _mend(self, arrays: list[Any], found: int) -> list[tuple[Array, Array]]:
        """Put a copy in place of each array that the kernel can't use, before anything is written.

        Return the parameters among them, with their copies.
        """
        staged, count = [], len(self._models)
        while found != _ALL_FOUND:
            if found == _MOVED:
                self._survey()
                found = count
            elif found >= count:
                arrays[found] = self._gradient(arrays[found], found - count)
            else:
                param, model = arrays[found], self._models[found]
                check_parameter(param, self.names[found], model)
                is_usable = param.flags.aligned and param.strides == model.strides
                if is_usable and param.dtype == model.dtype:
                    arrays[found] = np.asarray(param).view(model.dtype)
                else:
                    # The same buffer each time, so that the parameter doesn't seem to move.
                    if found not in self._buffers:
                        self._buffers[found] = _filled(model, 0)
                    arrays[found] = self._buffers[found]
                    arrays[found][...] = param
                    staged.append((param, arrays[found]))
            found = self._locate(id(arrays), found, id(self._models), self._plan_address)
        return staged

    def _gradient(self, given: Any, place: int) -> Array:
        model, name = self._models[place], self.names[place]
        try:
            values = np.asarray(given)
        except ValueError:
            values = np.asarray(None)
        if values.dtype.kind not in "fiu":
            raise TypeError(f"the gradient of {name} must be real numbers, got {given!r:.60}")
        if values.shape != model.shape:
            raise ValueError(
                f"the gradient of {name} must have its shape, {model.shape}, got {values.shape}"
            )
        return _filled(model, values)

    def _survey(self) -> None:
        """Note where the parameters now lie. If any share memory, threads would race."""
        addresses = np.empty_like(self._lengths)
        for table, places in self._tables.values():
            addresses[places] = table.rows[:, at.X]
        order = np.argsort(addresses)
        self._starts[:] = addresses[order]
        np.maximum.accumulate((addresses + self._lengths)[order], out=self._ends)
        overlap = (self._starts[1:] < self._ends[:-1]).any()
        size = sum(table.size for table, _ in self._tables.values())
        threads = 1 if overlap else min(THREADS, size // _ELEMENTS_A_THREAD)

        def spread(kernel: Any, size: int, table: int) -> None:
            in_parts(lambda start, stop: kernel.ctypes(start, stop, table), size, threads)

        self._spread = spread if threads > 1 else None


def check_parameter(param: Any, name: str, model: Array | None = None) -> None:
    """Refuse what can't be updated in place, or what no longer fits its state."""
    if not isinstance(param, np.ndarray):
        raise TypeError(
            f"{name} must be a NumPy array, to be updated in place, got {type(param).__name__}; "
            "use np.array(values, dtype=float)"
        )
    if param.dtype.char not in "fd":
        raise TypeError(f"{name} must be float32 or float64, got {param.dtype}; use .astype(float)")
    if not param.flags.writeable:
        raise ValueError(f"{name} is read-only, so it can't be updated in place; use a copy")
    if model is not None and (param.shape, param.dtype.char) != (model.shape, model.dtype.char):
        raise ValueError(
            f"{name} was {model.dtype} of shape {model.shape} and is now {param.dtype} of shape "
            f"{param.shape}; make a new Optimizer for it"
        )


def _model(param: Array) -> Array:
    dense = np.empty_like(param, param.dtype.char, subok=False)
    return as_strided(np.empty(1, dense.dtype), dense.shape, dense.strides, writeable=False)


def _filled(model: Array, values: Any) -> Array:
    array = np.ndarray(model.shape, model.dtype, strides=model.strides if model.size else None)
    with np.errstate(over="ignore"):
        array[...] = values
    return array


@cache
def _locator() -> Any:
    return load_file("array_headers.py").locate
