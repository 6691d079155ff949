"""Learning-rate schedules. Each maps k = t − 1 to a rate, so the first step gets the full rate."""

import copy
import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from talweg.graph import Node, as_node, leaf, xp
from talweg.rules.settings import NONNEGATIVE, POSITIVE, Range, Settings, is_number

__all__ = ["cosine", "cyclical", "exponential", "inverse", "linear", "step", "warmup"]

K = leaf("k")
_FLOATS = SimpleNamespace(abs=abs, minimum=min, cos=math.cos, floor=math.floor)


class Schedule(Settings):
    """A schedule written once, in `at`, for numbers, arrays and the graph."""

    ranges: ClassVar[dict[str, Range]] = {
        **dict.fromkeys(("lr", "decay", "end", "low", "high", "rate"), NONNEGATIVE),
        **dict.fromkeys(("factor", "every", "steps", "period"), POSITIVE),
    }

    def at(self, xp: Any, k: Any) -> Any:
        raise NotImplementedError

    def __call__(self, k: Any) -> Any:
        """The rate at k, which may be an array."""
        if not isinstance(k, int | float):
            return self.at(xp, k) if isinstance(k, Node) else self.at(np, np.asarray(k, float))
        try:
            return self.at(_FLOATS, float(k))
        except OverflowError:
            return math.inf


@dataclass(frozen=True)
class inverse(Schedule):
    """lr / (1 + decay·k)"""

    lr: float
    decay: float

    def at(self, xp: Any, k: Any) -> Any:
        return self.lr / (1 + self.decay * k)


@dataclass(frozen=True)
class exponential(Schedule):
    """lr·factor^k"""

    lr: float
    factor: float

    def at(self, xp: Any, k: Any) -> Any:
        return self.lr * self.factor**k


@dataclass(frozen=True)
class step(Schedule):
    """lr·factor^⌊k/every⌋"""

    lr: float
    factor: float
    every: float

    def at(self, xp: Any, k: Any) -> Any:
        return self.lr * self.factor ** xp.floor(k / self.every)


@dataclass(frozen=True)
class linear(Schedule):
    """Straight from lr to `end` at k = steps, then `end`."""

    lr: float
    steps: float
    end: float = 0.0

    def at(self, xp: Any, k: Any) -> Any:
        return self.end + (self.lr - self.end) * (1 - xp.minimum(k / self.steps, 1))


@dataclass(frozen=True)
class cosine(Schedule):
    """Half a cosine wave from lr to `end` at k = steps, then `end`."""

    lr: float
    steps: float
    end: float = 0.0

    def at(self, xp: Any, k: Any) -> Any:
        wave = xp.cos(math.pi * xp.minimum(k / self.steps, 1))
        return self.end + (self.lr - self.end) * (1 + wave) / 2


@dataclass(frozen=True)
class cyclical(Schedule):
    """A triangle wave: `low` at k = 0, and `high` at k = period/2."""

    low: float
    high: float
    period: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.high < self.low:
            raise ValueError(f"high must be at least low ({self.low}), got {self.high}")

    def at(self, xp: Any, k: Any) -> Any:
        phase = k / self.period - xp.floor(k / self.period)
        return self.low + (self.high - self.low) * (1 - xp.abs(2 * phase - 1))


@dataclass(frozen=True)
class warmup(Schedule):
    """A rate or a schedule, times min(1, (k + 1)/steps)."""

    rate: float | Callable[[int], float]
    steps: float

    def _check(self, field: dataclasses.Field[Any], value: Any) -> None:
        if not (field.name == "rate" and callable(value)):
            super()._check(field, value)

    def at(self, xp: Any, k: Any) -> Any:
        whole = int(k) if isinstance(k, float) and k.is_integer() else k
        rate = self.rate(whole) if callable(self.rate) else self.rate
        return rate * xp.minimum(1, (k + 1) / self.steps)


def trace_rate(rate: Any) -> tuple[Node, dict[Node, float]]:
    """A number or a schedule as a graph of `K`, with the value of each other input.

    A built-in schedule's settings become inputs. Any other callable is called with `K`, and raises
    if it needs a real number.
    """
    values: dict[Node, float] = {}

    def with_inputs(value: Any, name: str) -> Any:
        if is_number(value):
            while (node := leaf(name, "schedule")) in values:
                name = f"outer_{name}"
            values[node] = float(value)
            return node
        if isinstance(value, Schedule):
            value = copy.copy(value)
            for key, setting in value.settings().items():
                object.__setattr__(value, key, with_inputs(setting, key))
        return value

    traced = with_inputs(rate, "lr")
    return as_node(traced(K) if callable(traced) else traced), values


def is_builtin(rate: Any) -> bool:
    """Whether this rate is a number, or a schedule with none of a user's code in it."""
    if isinstance(rate, Schedule):
        return all(map(is_builtin, rate.settings().values()))
    return is_number(rate)
