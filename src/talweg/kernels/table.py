"""The table of pointers that lets one call step many tensors, on the CPU or the GPU.

It is one array of int64: a header, then a row for each tensor.
"""

from collections.abc import Sequence

import numpy as np

from talweg.kernels.program import Program

# The header. The uniforms follow it, as float64. Only the GPU reads SKIP, and only the CPU, NORM_*.
ROWS, WIDTH, FIRST_ROW, SKIP, NORM_SCALE, NORM_PARTS, UNIFORMS = range(7)

# A row. TURN is where the GPU's prologue leaves the step count as an integer, or -1 to skip.
# From COUNT on come addresses: the count's, those of the program's columns (x, g, array state,
# bounds) and those of its scalar state. The hoisted values end the row. If G is 0, it sits out.
START, SIZE, TENSOR, TURN, COUNT, X, G = range(7)

_PLACES = {name: place for name, place in globals().items() if isinstance(place, int)}


def layout(spelling: str = "{}") -> str:
    """Source that defines the names above, for a kernel."""
    return "\n".join(f"{name} = {spelling.format(place)}" for name, place in _PLACES.items())


def first_scalar(program: Program) -> int:
    return X + len(program.columns)


def first_hoisted(program: Program) -> int:
    return first_scalar(program) + len(program.next_scalars)


class Table:
    """The table for tensors of these sizes. Its owner fills in the addresses.

    The tensors count as one long array, cut into blocks; START and `size` are in blocks.
    """

    def __init__(
        self, program: Program, sizes: Sequence[int], places: Sequence[int], block: int = 1
    ) -> None:
        blocks = -(-np.array(sizes, np.int64) // block)
        width = first_hoisted(program) + len(program.hoisted)
        first_row = UNIFORMS + len(program.uniforms)
        self.words = np.zeros(first_row + len(sizes) * width, np.int64)
        self.words[[ROWS, WIDTH, FIRST_ROW]] = len(sizes), width, first_row
        self.floats = self.words.view(np.float64)
        self.uniforms = self.floats[UNIFORMS:first_row]
        self.rows = self.words[first_row:].reshape(len(sizes), width)
        self.rows[:, SIZE] = sizes
        self.rows[:, START] = np.cumsum(blocks) - blocks
        self.rows[:, TENSOR] = places
        self.size = int(blocks.sum())
        self.address: int = self.words.ctypes.data
