"""A table of like tensors, bound to the kernel for their device."""

import importlib.util
import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from talweg.kernels import table as at
from talweg.kernels.cpu import CpuTable
from talweg.kernels.machine import has_float16
from talweg.kernels.program import Program
from talweg.kernels.table import Table
from talweg.torch import native

# Below this many elements, sharing out the work costs more than it saves.
_WORTH_THREADS = 1 << 15
_CAPTURES_IN_A_ROW = 8


class CpuBatch:
    def __init__(self, program: Program, sizes: list[int], places: list[int], device: Any) -> None:
        self.table = CpuTable(program, sizes, places)
        self._spread = native.spread if self.table.size >= _WORTH_THREADS else None

    def grad_norm(self) -> float | Tensor:
        return self.table.grad_norm(self._spread)

    def step(self, uniforms: list[Any], skip: bool | Tensor) -> None:
        if not skip:
            self.table.uniforms[:] = list(map(float, uniforms))
            self.table.step(self._spread)


class GpuBatch:
    """Nothing here waits for the device: values that live there are copied into its table there."""

    def __init__(self, program: Program, sizes: list[int], places: list[int], device: Any) -> None:
        from talweg.kernels import gpu

        self.table = Table(program, sizes, places, block=gpu.BLOCK)
        self.was_captured = False
        self._device = device
        self._kernels = gpu.Kernels(program, self.table)
        self._sent = self.table.words[:0]
        self._spares = [self._pinned() for _ in range(_CAPTURES_IN_A_ROW)]
        self._held: list[Tensor] = []
        self._words = torch.empty(len(self.table.words), dtype=torch.int64, device=device)
        self._floats = self._words.view(torch.float64)
        self._parts = torch.zeros(gpu.NORM_PARTS, dtype=torch.float64, device=device)
        # No row has a gradient yet, so this only compiles, before any tensor is at stake.
        self.step([0.0] * len(program.uniforms), False)

    def grad_norm(self) -> float | Tensor:
        norm = self._parts.new_empty(())
        with torch.accelerator.device_index(self._device.index):
            self._send()
            self._kernels.norm(self._words, self._parts, norm)
        return norm

    def step(self, uniforms: list[Any], skip: bool | Tensor) -> None:
        values = {at.SKIP: skip, **dict(enumerate(uniforms, at.UNIFORMS))}
        remote = {
            place: value
            for place, value in values.items()
            if isinstance(value, Tensor) and value.device.type == self._device.type
        }
        for place, value in values.items():
            self.table.floats[place] = math.nan if place in remote else float(value)
        with torch.accelerator.device_index(self._device.index):
            self._send()
            for place, value in remote.items():
                self._floats[place].copy_(value.reshape(()))
            self._kernels.step(self._words)

    def release(self) -> None:
        """Keep the table from reuse until the launches that are under way have read it."""
        if self._words.is_cuda:
            for buffer in (self._words, self._parts):
                buffer.record_stream(torch.cuda.current_stream(self._device))

    def _send(self) -> None:
        """Upload the table, if it has changed."""
        if is_capturing(self._device):
            # Each replay reads this buffer again, and memory can't be pinned during a capture.
            if not self._spares:
                raise RuntimeError("take an ordinary step() before capturing more CUDA graphs")
            self.was_captured = True
            self._held.append(source := self._spares.pop())
        elif self.was_captured or not np.array_equal(self._sent, self.table.words):
            # torch doesn't reuse a pinned block until the copy from it is done.
            source, self._sent = self._pinned(), self.table.words.copy()
            self._spares += [self._pinned() for _ in range(_CAPTURES_IN_A_ROW - len(self._spares))]
        else:
            return
        source.numpy()[:] = self.table.words
        self._words.copy_(source, non_blocking=True)

    def _pinned(self) -> Tensor:
        size, pin = len(self.table.words), self._device.type == "cuda"
        return torch.empty(size, dtype=torch.int64, device="cpu", pin_memory=pin)


Batch = CpuBatch | GpuBatch

#: The kernel for each type of device.
KINDS: dict[str, type[Batch]] = {"cpu": CpuBatch}
if importlib.util.find_spec("triton"):
    KINDS["cuda"] = GpuBatch


def make(
    program: Program, sizes: list[int], places: list[int], device: torch.device
) -> Batch | None:
    """A batch for these tensors, or None if they must go through torch calls."""
    kind = KINDS[device.type]
    if kind is CpuBatch and program.variant.dtype == "float16" and not has_float16():
        return None
    try:
        with torch.inference_mode(False):
            return kind(program, sizes, places, device)
    except Exception as error:
        if device.type == "cpu" or isinstance(error, torch.OutOfMemoryError):
            raise
        # Triton needs a recent card, and a C compiler for its launcher.
        warnings.warn(f"Triton failed, so steps run through torch calls: {error!r}", stacklevel=2)
        return None


def refuse_capture(params: Iterable[Tensor]) -> None:
    """Work that is captured doesn't run, so state and tables can't be set up then."""
    if any(map(is_capturing, {param.device for param in params})):
        raise RuntimeError(
            "the parameters, state or options have changed since the last step(); "
            "take an ordinary step before capturing one in a CUDA graph"
        )


def is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()
