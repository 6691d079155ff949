"""What a benchmark problem is, and what it means to solve one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Problem:
    """An objective with its exact gradient, a start and its least value.

    Where `data` is not empty, `fun` and `jac` take one batch of each array after `x`.
    """

    name: str
    fun: Callable
    jac: Callable
    x0: np.ndarray
    minimum: float
    data: tuple[np.ndarray, ...] = ()

    def gap(self, x):
        """The share of the possible descent that is still left at `x`, on all the data."""
        start = self.fun(self.x0, *self.data)
        return (self.fun(x, *self.data) - self.minimum) / (start - self.minimum)

    def solved(self, x):
        """Whether `x` is within a millionth of the possible descent."""
        return bool(self.gap(x) <= 1e-6)
