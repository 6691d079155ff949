"""A method's controls, made from its rule's own fields, and the rule that their values give."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from talweg.objectives.errors import quoted
from talweg.rules.methods import RULES, SCHEDULES, setting_text
from talweg.rules.rule import Rule
from talweg.rules.settings import Range, Settings, is_number

CONSTANT, AUTOMATIC = "constant", "automatic"
PACES = (CONSTANT, AUTOMATIC, *SCHEDULES)

_RATE_FIELDS = ("lr", "rate", "high")  # a schedule's names for the rate that it starts from
_COUNT_FIELDS = ("steps", "every", "period")


def _decades(low: int, high: int, marks: str = "1 2 5") -> list[float]:
    return [float(f"{mark}e{power}") for power in range(low, high) for mark in marks.split()]


_RATES = [*_decades(-6, 2, "1 1.2 1.5 2 2.5 3 4 5 6 8"), 100.0]
# What matters in a decay factor is its distance from 1, so the stops crowd there.
_SHARES = [*(n / 20 for n in range(16)), *(n / 100 for n in range(80, 100))]
_SHARES += [0.995, 0.998, 0.999, 0.9999, 1.0]


class Knob(NamedTuple):
    """A number with a slider. `key` is its name in the query."""

    key: str
    name: str
    value: float | None
    stops: list[float]

    @property
    def text(self) -> str:
        return "" if self.value is None else setting_text(self.value)

    @property
    def position(self) -> int:
        """The stop nearest to the value."""
        return min(range(len(self.stops)), key=lambda i: abs(self.stops[i] - (self.value or 0)))


@dataclass(frozen=True)
class Method:
    """A ticked method. Its keys in the query start with its name, as in adam-beta1."""

    name: str
    rule: Rule
    pace: str  # one of PACES
    picked: bool  # whether the rate was left to the library
    rate_knobs: tuple[Knob, ...]  # the rate, then the schedule's settings
    knobs: tuple[Knob, ...]

    @property
    def switches(self) -> dict[str, bool]:
        return {k: v for k, v in self.rule.settings().items() if isinstance(v, bool)}


def read_method(
    name: str, query: Mapping[str, str], steps: int, pick: Callable[[Rule], float]
) -> Method:
    """The method that the query describes. `pick` gives the rate where the query has none."""
    kind = RULES[check_choice("a method", name, RULES)]
    rule = kind()
    if (on := query.get(f"{name}-on")) is not None:
        switches = [key for key, value in rule.settings().items() if isinstance(value, bool)]
        ticked = [check_choice("a switch", each, switches) for each in on.split(",") if each]
        flags: dict[str, Any] = {key: key in ticked for key in switches}
        rule = replace(rule, **flags)
    pace = check_choice("the schedule", query.get(f"{name}-schedule", CONSTANT), PACES)
    given = query.get(f"{name}-lr", "").strip()
    rate_knobs: list[Knob] = []
    lr: Any = "auto"
    if pace != AUTOMATIC:
        # It is picked before the other sliders apply, so that each of them changes just one thing.
        lr = (
            kind.range_of("lr").check("the rate", number("the rate", given))
            if given
            else pick(rule)
        )
        rate_knobs = [Knob(f"{name}-lr", "rate", lr, _RATES)]
    if schedule := SCHEDULES.get(pace):
        fields = [field.name for field in dataclasses.fields(schedule)]
        usual = {key: _suggested(pace, key, steps) for key in fields if key not in _RATE_FIELDS}
        rate_knobs += _knobs(f"{name}-{pace}", schedule, usual, query)
        lr = schedule(**dict.fromkeys(fields, lr) | {k.name: k.value for k in rate_knobs[1:]})
    numbers = {
        k: v for k, v in rule.settings().items() if k != "lr" and (v is None or is_number(v))
    }
    knobs = _knobs(name, kind, numbers, query)
    values: dict[str, Any] = {knob.name: knob.value for knob in knobs}
    rule = replace(rule, lr=lr, **values)
    return Method(name, rule, pace, not given, tuple(rate_knobs), tuple(knobs))


def _knobs(
    prefix: str, kind: type[Settings], usual: Mapping[str, Any], query: Mapping[str, str]
) -> list[Knob]:
    knobs = []
    for name, default in usual.items():
        text = query.get(key := f"{prefix}-{name}", "").strip()
        stops = _stops(name, kind.range_of(name), default)
        knobs.append(Knob(key, name, number(name, text) if text else default, stops))
    return knobs


def _stops(name: str, span: Range, default: float | None) -> list[float]:
    if name in _COUNT_FIELDS:
        stops = [*_decades(0, 3, "1 2 3 4 5 6 7 8 9"), 1000.0, 2000.0]
    elif name == "factor" or (span.low, span.high) == (0, 1):
        stops = _SHARES
    elif math.isfinite(span.high - span.low):
        stops = [float(f"{span.low + (span.high - span.low) * n / 50:.4g}") for n in range(51)]
    else:
        sizes = [0.0, *_decades(-12, -4, "1"), *_decades(-4, 1), 10.0]
        stops = [*sizes, *(-size for size in sizes[1:])]

    def allowed(stop: float) -> bool:
        ends = (stop == span.low and span.ends[0] == "[", stop == span.high and span.ends[1] == "]")
        return span.low < stop < span.high or any(ends)

    return sorted({*filter(allowed, stops), *([] if default is None else [default])})


def _suggested(schedule: str, name: str, steps: int) -> float:
    """A setting with which a schedule shows its shape in this many steps."""
    if name in _COUNT_FIELDS:
        return float(steps if name == "steps" and schedule != "warmup" else max(2, steps // 4))
    factor = 0.5 if schedule == "step" else 0.99
    return {"decay": 0.02, "factor": factor, "end": 0.0, "low": 0.0}.get(name, 1.0)


def number(what: str, text: str) -> float:
    """A finite number, as it is typed in a box."""
    try:
        if math.isfinite(value := float(text.replace("−", "-"))):
            return value
    except ValueError:
        pass
    raise ValueError(f"{what} needs a number such as 0.5 or 1e-3, got {quoted(text[:40])}")


def check_choice(what: str, text: str, choices: Any) -> str:
    if text not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}, got {quoted(text[:40])}")
    return text
