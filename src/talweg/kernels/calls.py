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


def apart(function: F) -> F:
    """For a function so long that a copy in each caller would only cost time to compile."""
    return cast(F, numba.njit(**FLAGS)(function))


# LLVM would compute its own `pow` before the test that is there to avoid it.
_pow = numba.types.ExternalFunction("pow", numba.float64(numba.float64, numba.float64))


@merged
def power(base: float, exponent: float) -> float:
    """`math.pow`, but quick where the result is sure to be 0, as βᵗ is for most of a long run."""
    return 0.0 if 0 < base < 1 and (1 - base) * exponent > 750 else _pow(base, exponent)


def _call(typing: Any, address: Any, arguments: Any) -> Any:
    """call(address, (a, b)) calls the C function `int64(int64, int64)` at that address."""
    word = ir.IntType(64)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(word, [word] * len(arguments))
        values = [builder.extract_value(args[1], i) for i in range(len(arguments))]
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    words = numba.types.UniTuple(numba.int64, len(arguments))
    return numba.int64(numba.int64, words), emit


call: Callable[[int, tuple[Any, ...]], int] = intrinsic(_call)
