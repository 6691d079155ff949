"""Check torch tensors and find their memory, through libtorch's stable C functions.

Python's accessors cost more than stepping a small tensor. This module is loaded through the cache,
by `talweg.torch.native`, which supplies the symbols and measures the `facts`.
"""

from typing import Any

from numba import int32, int64, types, uint64

from talweg.kernels.machine import entry, inline, list_item, pointer, touches

HEAD = object.__basicsize__
# facts: the id of None, where a tensor keeps its dispatch keys, which keys a plain one may have, a
# word of scratch, and the ids of the plain types, ended by 0.
NONE, KEYS_AT, PLAIN_KEYS, OUT, TYPES = range(5)
NOWHERE = 16  # the address of a tensor that has no elements
# An entry for each parameter: the place of its state, the address of its G cell, its length in
# bytes, and a hash of it and its state as last seen.
STATE, CELL, LENGTH, MARK = range(4)


def _getter(name: str) -> Any:
    return types.ExternalFunction(f"aoti_torch_get_{name}", int32(int64, int64))


dict_item = types.ExternalFunction("PyDict_GetItem", int64(int64, int64))
element_size = types.ExternalFunction("aoti_torch_dtype_element_size", int64(int32))
get_data, get_dim, get_dtype = _getter("data_ptr"), _getter("dim"), _getter("dtype")
get_sizes, get_strides, get_device = _getter("sizes"), _getter("strides"), _getter("device_index")
get_storage, get_offset = _getter("storage_size"), _getter("storage_offset")


@inline
def mix(mark: int, word: int) -> Any:
    mixed = uint64((mark ^ word) * 0x2545F4914F6CDD1D + 1)
    return int64(mixed ^ (mixed >> uint64(29)))


@entry("UniTuple(int64, 2)(int64, int64)")
def inspect(tensor: int, facts_at: int) -> tuple[int, int]:
    """A hash of a plain tensor's type, device and layout, and its address. (0, 0) for all else."""
    facts = pointer(facts_at, int64)
    if tensor == 0:
        return 0, 0
    place = TYPES
    while facts[place] != pointer(tensor + HEAD, int64)[-1]:
        if facts[place] == 0:
            return 0, 0
        place += 1
    handle = tensor + HEAD
    keys = pointer(pointer(handle, int64)[0] + facts[KEYS_AT], int64)[0]
    if keys & ~facts[PLAIN_KEYS]:  # sparse, conjugate, negative, nested, meta and so on
        return 0, 0

    out = facts_at + 8 * OUT
    failed = get_dtype(handle, out)
    dtype = pointer(out, int32)[0]
    failed |= get_device(handle, out)
    device = pointer(out, int32)[0]
    failed |= get_dim(handle, out)
    ndim = facts[OUT]
    failed |= get_sizes(handle, out)
    sizes = pointer(facts[OUT], int64)
    failed |= get_strides(handle, out)
    strides = pointer(facts[OUT], int64)
    failed |= get_offset(handle, out)
    last = facts[OUT]
    if failed:
        return 0, 0
    mark, is_empty = mix(mix(1, dtype), device), False
    for axis in range(ndim):
        mark = mix(mark, sizes[axis])
        is_empty |= sizes[axis] == 0
    if is_empty:
        return mark | 1, NOWHERE
    for axis in range(ndim):
        mark = mix(mark, strides[axis] if sizes[axis] > 1 else 0)
        last += (sizes[axis] - 1) * strides[axis]
    itemsize = element_size(dtype)
    if get_storage(handle, out) or facts[OUT] < (last + 1) * itemsize or get_data(handle, out):
        return 0, 0
    address = facts[OUT]
    is_usable = device < 0 or not address & (itemsize - 1)  # Only a CPU loads from any address.
    return (mark | 1, address) if address and is_usable else (0, 0)


@entry("UniTuple(int64, 2)(UniTuple(int64, 7), int64[:, ::1], int64[:, ::1], int64[::1])")
def survey(objects: Any, entries: Any, spans: Any, others: Any) -> tuple[int, int]:
    """Point each table row at its gradient, and list in `others` the parameters that no row serves.

    Return how many those are, and how many parameters have no gradient. The first is -1 if a
    parameter or its state isn't as it was on the last call, so that the tables are out of date.
    """
    params, grads, owners, states, keys, key_count, facts = objects
    starts, ends = pointer(spans.ctypes.data, int64), pointer(spans[1].ctypes.data, int64)
    found = absent = 0
    changed = False
    for i in range(len(entries)):
        param, grad, place = list_item(params, i), list_item(grads, i), entries[i, STATE]
        layout, address = inspect(param, facts)
        mark = mix(layout, address)
        if place >= 0:
            changed |= list_item(owners, place) != param
            state = list_item(states, place)
            for k in range(key_count):
                kind, address = inspect(dict_item(state, list_item(keys, k)), facts)
                mark = mix(mix(mark, kind), address)
        changed |= mark != entries[i, MARK]
        entries[i, MARK] = mark

        address = 0
        if grad == pointer(facts, int64)[NONE]:
            absent += 1
        else:
            kind, address = inspect(grad, facts)
            fits = entries[i, CELL] != 0 and kind == layout and address != 0
            is_new = fits and address != pointer(entries[i, CELL], int64)[0]
            # A gradient that is a view of what the step writes would change under it.
            if not fits or (
                is_new and touches(starts, ends, spans.shape[1], address, entries[i, LENGTH])
            ):
                address = 0
                others[found] = i
                found += 1
        if entries[i, CELL]:
            pointer(entries[i, CELL], int64)[0] = address
    return -1 if changed else found, absent
