"""The CPU back end: print a program as Numba source, which steps a table's tensors in one pass."""

import math
import re
from ctypes import c_int64
from functools import cache, partial
from string import Template
from typing import Any, Protocol

import numpy as np

from talweg.kernels import table as at
from talweg.kernels.cache import load
from talweg.kernels.program import Program
from talweg.kernels.table import Table

_HEAD = '''\
"""$title"""

import math

from numba import float32, float64, int32, int64, uint16, uint64

from talweg.kernels.machine import *

$layout
'''

_STEP = Template(
    _HEAD
    + '''
real = $real


@inline
$prologue

@inline
$element

@entry("void(int64, int64, int64)", c=True)
def run(start, stop, table):
    """Update the elements from start to stop. A start of -1 first begins a new step."""
    header = pointer(table, int64)
    uniform = pointer(table + 8 * UNIFORMS, float64)
    for r in range(header[ROWS]):
        address = table + 8 * (header[FIRST_ROW] + r * header[WIDTH])
        row, hoisted = pointer(address, int64), pointer(address + 8 * $first_hoisted, float64)
        if row[G] == 0:
            continue
        count = pointer(row[COUNT], float64)
        if start < 0:
            count[0] += 1
            ($kept) = prologue($prologue_arguments)

        first, last = max(start - row[START], 0), min(stop - row[START], row[SIZE])
        if first < last:
            $pointers
            $locals
            for i in range(uint64(first), uint64(last)):
                new = element($element_arguments)
                $stores
'''
)

_NORM = Template(
    _HEAD
    + '''

@entry("void(int64, int64, int64)", c=True, fastmath={"reassoc"})
def run(start, stop, table):
    """Sum the squared gradients of each block from start to stop."""
    header = pointer(table, int64)
    scale = pointer(table, float64)[NORM_SCALE]
    for block in range(start, stop):
        total = 0.0
        for r in range(header[ROWS]):
            row = pointer(table + 8 * (header[FIRST_ROW] + r * header[WIDTH]), int64)
            first = max(block * $block - row[START], 0)
            last = min((block + 1) * $block - row[START], row[SIZE])
            if row[G] == 0 or last <= first:
                continue
            g = pointer(row[G], $stored)
            for i in range(uint64(first), uint64(last)):
                value = scale * $value
                total += value * value
        pointer(header[NORM_PARTS], float64)[block] = total
'''
)

# A norm adds up blocks of a fixed size, so that it doesn't depend on the number of threads.
_BLOCK = 1 << 17


class Spread(Protocol):
    """Runs `kernel(start, stop, table)` over parts of range(size), on several threads."""

    def __call__(self, kernel: Any, size: int, table: int, /) -> None: ...


def source(program: Program) -> str:
    """The Numba module for this program."""
    variant, dtypes = program.variant, program.dtypes
    arrays = [f"{node.value}_{i}" for i, node in enumerate(program.columns)]
    scalars = [
        f"pointer(row[{at.first_scalar(program) + i}], float64)[0]"
        for i in range(len(program.next_scalars))
    ]
    hoisted = range(len(program.hoisted))
    dice = ["tensor", "t", "int32(i)"] if program.dice else []
    prologue, element = program.source("numba")
    return _STEP.substitute(
        layout=at.layout(),
        title=f"One step of {program.trace.name} in {variant.dtype}.",
        real=variant.real,
        prologue=re.sub(r"\breal\(", "float64(", prologue),
        element=element,
        first_hoisted=at.first_hoisted(program),
        kept="".join(
            f"{each}, " for each in [*(f"hoisted[{i}]" for i in hoisted), *scalars]
        ).strip(),
        prologue_arguments=", ".join(
            ["count[0]", *(f"uniform[{i}]" for i in range(len(program.uniforms))), *scalars]
        ),
        pointers="\n            ".join(
            f"{name} = pointer(row[X + {i}], {_stored(dtypes[i])})" for i, name in enumerate(arrays)
        ),
        locals="\n            ".join(
            [f"h{i} = real(hoisted[{i}])" for i in hoisted]
            + ["tensor, t = int32(row[TENSOR]), int32(int64(count[0]))"] * bool(dice)
        ),
        element_arguments=", ".join(
            [
                _convert("from", dtype, f"read({name}, i)")
                for name, dtype in zip(arrays, dtypes, strict=True)
            ]
            + dice
            + [f"h{i}" for i in hoisted]
        ),
        stores="\n                ".join(
            f"write({arrays[column]}, i, {_convert('to', dtypes[column], f'new[{i}]')})"
            for i, column in enumerate(program.written)
        ),
    )


def _stored(dtype: str) -> str:
    return "uint16" if dtype.endswith("16") else dtype


def _convert(way: str, dtype: str, value: str) -> str:
    return f"{way}_{dtype}({value})" if dtype.endswith("16") else value


@cache
def _step_kernel(program: Program) -> Any:
    return load(source(program)).run


@cache
def _norm_kernel(dtype: str) -> Any:
    value = _convert("from", dtype, "read(g, i)")
    title = f"The squared norm of {dtype} gradients."
    text = _NORM.substitute(
        layout=at.layout(), title=title, block=_BLOCK, stored=_stored(dtype), value=value
    )
    return load(text).run


class CpuTable(Table):
    """A table that can step its tensors, once their addresses and the uniforms are in it."""

    def __init__(self, program: Program, sizes: list[int], places: list[int]) -> None:
        super().__init__(program, sizes, places)
        self._dtype = program.variant.dtype
        self._kernel = _step_kernel(program)
        # Converting the arguments would take as long as a small step.
        self._begin, self._step = (
            partial(self._kernel.ctypes, *map(c_int64, (-1, stop, self.address)))
            for stop in (0, self.size)
        )
        self._parts = np.zeros(-(-self.size // _BLOCK))
        self.words[at.NORM_PARTS] = self._parts.ctypes.data

    def step(self, spread: Spread | None = None) -> None:
        if spread:
            self._begin()
            spread(self._kernel, self.size, self.address)
        else:
            self._step()

    def grad_norm(self, spread: Spread | None = None) -> float:
        """The 2-norm of all the gradients. It is finite if they are, even if its square isn't."""
        kernel = _norm_kernel(self._dtype)
        for scale in (1.0, 2.0**-600):
            self.floats[at.NORM_SCALE] = scale
            if spread:
                spread(kernel, len(self._parts), self.address)
            else:
                kernel.ctypes(0, len(self._parts), self.address)
            if (total := sum(self._parts.tolist())) != math.inf:
                break
        return math.sqrt(total) / scale
