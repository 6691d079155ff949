"""The table of pointers that lets one call step many tensors, on the CPU or the GPU.

It is one array of int64: a header, then a row for each tensor.
"""

from collections.abc import Sequence

import numpy as np

from talweg.kernels.program import Program

# The header. The uniforms follow it, as float64.
ROWS, WIDTH, FIRST_ROW, NORM_SCALE, NORM_PARTS, UNIFORMS = range(6)

# A row. After the count's address come those of the program's columns (x, g, array state, bounds)
# and of its scalar state, and then room for the hoisted values.
START, SIZE, TENSOR, COUNT, X, G = range(6)


def first_scalar(program: Program) -> int:
    return X + len(program.columns)


def first_hoisted(program: Program) -> int:
    return first_scalar(program) + len(program.next_scalars)


class Table:
    """The table for tensors of these sizes. Its owner fills in the addresses."""

    def __init__(self, program: Program, sizes: Sequence[int], places: Sequence[int]) -> None:
        width = first_hoisted(program) + len(program.hoisted)
        first_row = UNIFORMS + len(program.uniforms)
        self.words = np.zeros(first_row + len(sizes) * width, np.int64)
        self.words[[ROWS, WIDTH, FIRST_ROW]] = len(sizes), width, first_row
        self.floats = self.words.view(np.float64)
        self.uniforms = self.floats[UNIFORMS:first_row]
        self.rows = self.words[first_row:].reshape(len(sizes), width)
        self.rows[:, SIZE] = sizes
        self.rows[:, START] = np.cumsum(sizes) - sizes
        self.rows[:, TENSOR] = places
        self.size = sum(sizes)
        self.address: int = self.words.ctypes.data
