"""How compiled functions call each other: merged into the caller, or by address."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

#: Compiler flags for code that allocates nothing, and so needn't count references to its arrays.
FLAGS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def merged(function: F) -> F:
    """Like `machine.inline`, but left to LLVM, which takes much less time over large functions."""
    return cast(F, numba.njit(forceinline=True, **FLAGS)(function))


def _call(typing: Any, address: Any, arguments: Any) -> Any:
    """call(address, (a, b)) calls the C function `void(int64, int64)` at that address."""
    word = ir.IntType(64)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [word] * len(arguments))
        values = [builder.extract_value(args[1], i) for i in range(len(arguments))]
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    words = numba.types.UniTuple(numba.int64, len(arguments))
    return numba.void(numba.int64, words), emit


call: Callable[[int, tuple[int, ...]], None] = intrinsic(_call)
