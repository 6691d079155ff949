"""What the fused path takes from libtorch itself: its threads, and a quick look at tensors."""

import ctypes
import os
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from talweg.kernels.cache import load_file

_LIBRARY = {"win32": "torch_cpu.dll", "darwin": "libtorch_cpu.dylib"}
_PROCESS = os.getpid()
_GETTERS = "data_ptr dim dtype sizes strides device_index storage_size storage_offset"


@cache
def _library() -> ctypes.CDLL:
    name = _LIBRARY.get(sys.platform, "libtorch_cpu.so")
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / name))
    library.torch_parallel_for.argtypes = [ctypes.c_int64] * 5
    return library


def spread(kernel: Any, size: int, table: int) -> None:
    """Run a kernel on torch's threads. After `backward()` they spin, and would slow others."""
    if os.getpid() != _PROCESS:  # OpenMP hangs in the forked child of a process that has used it.
        kernel.ctypes(0, size, table)
    elif _library().torch_parallel_for(0, size, 1, kernel.address, table):
        raise RuntimeError("torch's thread pool failed to run the step")


class Inspector:
    """The compiled checks of `kernels/tensor_headers.py`, for plain tensors on these devices."""

    def __init__(self, devices: set[torch.device], types: set[type[torch.Tensor]]) -> None:
        self.compiled, keys_at = _compiled()
        plain = 0
        with torch.inference_mode(False):
            for device in devices | {torch.device("cpu")}:
                plain |= _dispatch_keys(torch.empty(0, device=device))
        # A subclass of Parameter is plain too, unless it takes over torch's functions.
        inherited = torch.nn.Parameter.__torch_function__
        self._types = [torch.Tensor, *(t for t in types if t.__torch_function__ is inherited)]
        self._facts = np.array([id(None), keys_at, plain, 0, *map(id, self._types), 0], np.int64)
        self.facts: int = self._facts.ctypes.data

    def address(self, tensor: Any) -> int:
        """The address of a plain tensor whose memory is all there, and otherwise 0."""
        return int(self.compiled.inspect(id(tensor), self.facts)[1])


@cache
def is_available() -> bool:
    """Whether this torch lays out its tensors as the compiled checks expect."""
    try:
        plain = torch.zeros(5, dtype=torch.complex64, device="cpu")[1:]
        inspector = Inspector(set(), set())
        if (inspector.address(plain), inspector.address(plain.conj())) != (plain.data_ptr(), 0):
            raise LookupError("its tensors were misread")
    except (AttributeError, LookupError, OSError, ValueError) as error:
        warnings.warn(
            f"talweg's kernels don't know torch {torch.__version__} ({error}), so steps run "
            "through torch calls: the same results, but slowly; try a newer talweg",
            stacklevel=2,
        )
        return False
    return True


@cache
def _compiled() -> tuple[Any, int]:
    """The checks, and where in a TensorImpl its dispatch keys lie, found by looking at one."""
    import llvmlite.binding as llvm

    sample = torch.empty(0, device="cpu")
    if ctypes.c_int64.from_address(id(sample) + object.__basicsize__).value != sample._cdata:
        raise LookupError("a tensor's handle has moved")
    word = 0
    while ctypes.c_int64.from_address(sample._cdata + word).value != _dispatch_keys(sample):
        if (word := word + 8) > 192:
            raise LookupError("a tensor's dispatch keys have moved")
    for name in [*(f"get_{each}" for each in _GETTERS.split()), "dtype_element_size"]:
        function = getattr(_library(), f"aoti_torch_{name}")
        llvm.add_symbol(f"aoti_torch_{name}", ctypes.cast(function, ctypes.c_void_p).value)
    return load_file("tensor_headers.py"), word


def _dispatch_keys(tensor: torch.Tensor) -> int:
    return int(torch._C._dispatch_keys(tensor).raw_repr())
