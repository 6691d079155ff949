"""The settings of rules and schedules: their valid ranges, their checks and their repr."""

import dataclasses
import math
import numbers
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np


class Range(NamedTuple):
    """The numbers from `low` to `high`; `ends` says which of the two belong, as in "[)"."""

    low: float = -math.inf
    high: float = math.inf
    ends: str = "[)"

    def check(self, name: str, value: Any) -> float:
        """Return the value as a float, or say why it can't be one of this range."""
        if not is_number(value):
            raise TypeError(f"{name} must be a number, got {value!r}")
        above = value > self.low or (value == self.low and self.ends[0] == "[")
        below = value < self.high or (value == self.high and self.ends[1] == "]")
        if not (above and below):
            raise ValueError(f"{name} must be {self}, got {value}")
        return float(value)

    def __str__(self) -> str:
        if self.high == math.inf and self.ends[1] == ")":
            least = f"at least {self.low:g}" if self.ends[0] == "[" else f"above {self.low:g}"
            return "finite" if self.low == -math.inf else f"finite and {least}"
        return f"in {self.ends[0]}{self.low:g}, {self.high:g}{self.ends[1]}"


FINITE = Range(ends="()")
NONNEGATIVE = Range(0)
POSITIVE = Range(0, ends="()")
BELOW_ONE = Range(0, 1)
UP_TO_ONE = Range(0, 1, "[]")
NORM_LIMIT = Range(0, ends="(]")


def is_number(value: Any) -> bool:
    kind = type(value)
    return kind is float or (kind is not bool and isinstance(value, numbers.Real))


class Settings:
    """A frozen dataclass whose fields are checked when it is made."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    #: Valid ranges by field name. A subclass's entries add to those of its bases.
    ranges: ClassVar[dict[str, Range]] = {}

    @classmethod
    @cache
    def fields(cls) -> list[dataclasses.Field[Any]]:
        """The fields in the order of the constructor, which has the keyword-only ones last."""
        return sorted(dataclasses.fields(cls), key=lambda field: bool(field.kw_only))

    @classmethod
    @cache
    def range_of(cls, name: str) -> Range:
        tables = (vars(base).get("ranges", {}) for base in cls.__mro__)
        return next((table[name] for table in tables if name in table), FINITE)

    def __post_init__(self) -> None:
        for field in self.fields():
            self._check(field, getattr(self, field.name))

    def _check(self, field: dataclasses.Field[Any], value: Any) -> None:
        if isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0:
            object.__setattr__(self, field.name, value := value.item())
        span = self.range_of(field.name)
        if isinstance(field.default, bool):
            if value not in (True, False):
                raise TypeError(f"{field.name} must be True or False, got {value!r}")
            object.__setattr__(self, field.name, bool(value))
        elif value is None and field.default is None:
            return
        elif is_number(value) or is_number(field.default) or span is not FINITE:
            span.check(field.name, value)

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self.fields()}
