"""What compiled code needs beyond Python: safe compiler flags, pointers and 16-bit floats."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba import float32, int32, types, uint16
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

NUMBA_VERSION = numba.__version__
THREADS: int = numba.config.NUMBA_NUM_THREADS

floor = np.floor
list_item = types.ExternalFunction("PyList_GetItem", types.int64(types.int64, types.int64))


def inline(function: F) -> F:
    """Compile a function into its callers. Division by zero gives inf, as in NumPy."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def entry(signature: str, *, c: bool = False, **flags: Any) -> Callable[[Any], Any]:
    """Compile a function now, for Python or for C callers, and cache it if it has a file."""

    def decorate(function: Any) -> Any:
        on_disk = os.path.exists(function.__code__.co_filename)
        compiler = numba.cfunc if c else numba.njit
        return compiler(signature, cache=on_disk, error_model="numpy", **flags)(function)

    return decorate


@contextlib.contextmanager
def caching_beside_source() -> Iterator[None]:
    """$NUMBA_CACHE_DIR would put compiled code where our checksum doesn't cover it."""
    numba.config.reload_config()
    elsewhere, numba.config.CACHE_DIR = numba.config.CACHE_DIR, ""
    try:
        yield
    finally:
        numba.config.CACHE_DIR = elsewhere


def _instruction(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(function))


@_instruction
def pointer(typing: Any, address: Any, dtype: Any) -> Any:
    """pointer(address, float32)[i] is the i-th float32 from that address on."""
    result = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.int64, dtype), emit


@_instruction
def read(typing: Any, array: Any, index: Any) -> Any:
    """array[index], for a pointer that may be unaligned, as weights mapped from a file are."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.gep(args[0], [args[1]]), align=1)

    return array.dtype(array, index), emit


@_instruction
def write(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], builder.gep(args[0], [args[1]]), align=1)
        return context.get_dummy_value()

    return types.void(array, index, array.dtype), emit


@inline
def touches(starts: Any, ends: Any, count: int, address: int, length: int) -> Any:
    """Whether these bytes meet any of `count` spans, given as sorted starts and running ends."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if starts[middle] < address + length:
            low = middle + 1
        else:
            high = middle
    return low > 0 and length > 0 and ends[low - 1] > address


def _bitcast(result: Any, operand: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(operand), emit


@_instruction
def bits_as_int32(typing: Any, value: Any) -> Any:
    return _bitcast(int32, float32)


@_instruction
def bits_as_float32(typing: Any, value: Any) -> Any:
    return _bitcast(float32, int32)


def _on_int32(name: str) -> Callable[..., Any]:
    """Numba's own operators widen to 64 bits, which halves the lanes and has no vector multiply."""

    def operation(typing: Any, a: Any, b: Any) -> Any:
        return int32(int32, int32), lambda _, builder, __, args: getattr(builder, name)(*args)

    operation.__name__ = f"int_{name}"
    return _instruction(operation)


int_add, int_multiply, int_and, int_xor, int_shift = map(
    _on_int32, ("add", "mul", "and_", "xor", "ashr")
)

# Numba has no 16-bit floats, so they are stored as integers. Values arrive already rounded.


@inline
def from_bfloat16(stored: Any) -> Any:
    return bits_as_float32(int32(int32(stored) << 16))


@inline
def to_bfloat16(value: Any) -> Any:
    return uint16(bits_as_int32(value) >> 16)


@_instruction
def from_float16(typing: Any, stored: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType())

    return float32(uint16), emit


@_instruction
def to_float16(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fptrunc(args[0], ir.HalfType()), ir.IntType(16))

    return uint16(float32), emit


def has_float16() -> bool:
    """Whether the target has instructions for those two. x86 before 2012 doesn't."""
    is_narrowed = numba.config.CPU_NAME is not None or not numba.config.ENABLE_AVX
    return not is_narrowed and bool(binding.get_host_cpu_features().get("f16c", True))
