"""Check NumPy arrays and find their memory, by reading their C headers. Loaded through the cache.

Asking an array for its address from Python costs more than stepping a thousand elements.
"""

from typing import Any

from numba import int32, int64, uint8

from talweg.kernels.machine import entry, inline, list_item, pointer, touches

HEAD = object.__basicsize__
# Words of NumPy's PyArrayObject after the object's head, which its ABI keeps in place.
DATA, NDIM, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(7)
ALIGNED, WRITEABLE = 0x100, 0x400


@inline
def address_if_like(array: int, model: int, flags: int) -> Any:
    """The array's data address, or 0 unless it has these flags and the model's type and layout."""
    if pointer(array + HEAD, int64)[-1] != pointer(model + HEAD, int64)[-1]:
        return 0
    ours, theirs = pointer(array + HEAD, int64), pointer(model + HEAD, int64)
    ndim = pointer(model + HEAD + 8 * NDIM, int32)[0]
    alike = pointer(array + HEAD + 8 * NDIM, int32)[0] == ndim
    alike &= pointer(array + HEAD + 8 * FLAGS, int32)[0] & flags == flags
    for letter in (1, 2):  # the dtype's `char` and `byteorder`
        own = pointer(ours[DTYPE] + HEAD + 8, uint8)[letter]
        alike &= own == pointer(theirs[DTYPE] + HEAD + 8, uint8)[letter]
    size, strided_alike = 1, True
    for axis in range(ndim if alike else 0):
        length = pointer(theirs[SHAPE], int64)[axis]
        stride = pointer(theirs[STRIDES], int64)[axis]
        alike &= pointer(ours[SHAPE], int64)[axis] == length
        strided_alike &= (length == 1) | (pointer(ours[STRIDES], int64)[axis] == stride)
        size *= length
    return ours[DATA] if alike and (strided_alike or size == 0) else 0


@entry("int64(int64, int64, int64, int64)")
def locate(arrays: int, first: int, models: int, plan: int) -> int:
    """Write the addresses of a list of n parameters and then n gradients into their tables.

    `plan` is n, then for each parameter the address of its x in a table, its length in bytes, and
    the start and the running end of the parameters' memory, in order of address.

    Return the index of the first array that can't be used as it is, -1 if there is none, or -2 if a
    parameter has moved, which makes the plan's spans out of date.
    """
    n = pointer(plan, int64)[0]
    cells, lengths = pointer(plan + 8, int64), pointer(plan + 8 + 8 * n, int64)
    starts, ends = pointer(plan + 8 + 16 * n, int64), pointer(plan + 8 + 24 * n, int64)
    for index in range(first, 2 * n):
        is_gradient = index >= n
        place = index - n * is_gradient
        flags = ALIGNED if is_gradient else ALIGNED | WRITEABLE
        address = address_if_like(list_item(arrays, index), list_item(models, place), flags)
        if address == 0:
            return index
        cell = pointer(cells[place] + 8 * is_gradient, int64)
        if not is_gradient and cell[0] != address:
            ends[n - 1] = -1
        cell[0] = address
        if is_gradient:
            if ends[n - 1] < 0:
                return -2
            # A gradient that is a view of a parameter would change under the step.
            if touches(starts, ends, n, address, lengths[place]):
                return index
    return -1
