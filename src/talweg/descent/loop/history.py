"""Every step of a run."""

import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from talweg.objectives.callables import Array, Vector
from talweg.rules.trace import Slot


@dataclass(frozen=True, repr=False, eq=False)
class History:
    """A run of n steps. Step i goes from `x[i]` to `x[i + 1]`.

    Attributes:
        x: n + 1 points, of which the first is the start.
        fun: f at each of them.
        grad: The gradient that each step used.
        lr: Each step's rate.
        state: The rule's state after each step, by name.
        restart: Where true, an automatic rate undid its last steps: `x[i + 1]` is the best point.
    """

    x: Array
    fun: Array
    grad: Array
    lr: Array
    state: dict[str, Array]
    restart: NDArray[np.bool_]

    def __repr__(self) -> str:
        return f"<History of {len(self.lr)} steps: x, fun, grad, lr, state, restart>"


class Recorder:
    """Collects a history in flat buffers, at 8 bytes a number."""

    def __init__(self, shape: tuple[int, ...], slots: Sequence[Slot]) -> None:
        self._shape, self._size, self._slots = shape, math.prod(shape), slots
        self._width = self._size + sum(1 if slot.scalar else self._size for slot in slots)
        self.buffers = {name: array("d") for name in ("memory", "fun", "grad", "lr", "restart")}

    def step(self, grad: Vector, lr: float, restart: bool = False) -> None:
        _extend(self.buffers["grad"], grad)
        self.buffers["lr"].append(lr)
        self.buffers["restart"].append(restart)

    def arrive(self, memory: Vector, fun: float) -> None:
        _extend(self.buffers["memory"], memory)
        self.buffers["fun"].append(fun)

    def go_back(self, x: Array, fun: float) -> None:
        """Make the last step end at an earlier point."""
        if self.buffers["restart"]:
            np.frombuffer(self.buffers["memory"])[-self._width :][: self._size] = x
            self.buffers["fun"][-1], self.buffers["restart"][-1] = fun, True

    def restore(self, arrays: Mapping[str, Array], steps: int, points: int) -> bool:
        """Take up saved buffers, if they hold this many steps and points."""
        lengths = (points * self._width, points, steps * self._size, steps, steps)
        for name, buffer in self.buffers.items():
            _extend(buffer, arrays[f"history.{name}"])
        return lengths == tuple(map(len, self.buffers.values()))

    def history(self) -> History:
        memory, fun, grad, lr, restart = map(np.asarray, self.buffers.values())
        rows, start, state = memory.reshape(-1, self._width), self._size, {}
        for slot in self._slots:
            shape = () if slot.scalar else self._shape
            columns = rows[1:, start : (start := start + math.prod(shape))]
            if slot.next is not slot.now:  # The automatic rate's scales aren't the rule's own.
                state[slot.name] = columns.reshape(-1, *shape)
        x = rows[:, : self._size].reshape(-1, *self._shape)
        return History(x, fun, grad.reshape(-1, *self._shape), lr, state, restart != 0)


def _extend(buffer: "array[float]", values: Vector) -> None:
    if isinstance(values, tuple):
        buffer.extend(values)
    else:
        buffer.frombytes(values.tobytes())
