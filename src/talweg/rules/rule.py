"""The base class of every update rule."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias

from talweg.graph import Node
from talweg.rules.settings import BELOW_ONE, NONNEGATIVE, UP_TO_ONE, Range, Settings

#: A number, a schedule (any function of k = t − 1), or "auto".
Rate: TypeAlias = float | Callable[[int], float] | Literal["auto"]
#: One element of the parameters, the gradient or the state, as a rule sees it.
Value: TypeAlias = Node
#: What `update` returns: the next x, then the state. A None, for state that is off, is passed over.
Update: TypeAlias = tuple[Value | None, ...]
#: The namespace of `sqrt`, `where` and the like.
Functions: TypeAlias = Any


class State(NamedTuple):
    """An entry of `Rule.state` that starts from other than 0, or is one scalar an array."""

    name: str
    start: float = 0.0
    scalar: bool = False


@dataclass(frozen=True)
class Rule(Settings):
    """An update rule. Subclass it as a frozen dataclass, with `state` and `update`.

    `update(self, xp, t, x, g, *state)` returns the next x and the next state, for one element. The
    step count t is 1 on the first step, and `self.lr` is that step's rate. A rule that wants its
    gradient elsewhere than at x also defines `point(self, xp, t, x, *state)`.

    Both are traced, not run on numbers: a Python `if` may test a setting, but not t, lr or data.
    """

    lr: Rate = 0.01
    weight_decay: float = field(default=0.0, kw_only=True)
    decoupled: bool = field(default=False, kw_only=True)
    maximize: bool = field(default=False, kw_only=True)

    ranges: ClassVar[dict[str, Range]] = {
        "lr": NONNEGATIVE,
        "weight_decay": NONNEGATIVE,
        "eps": NONNEGATIVE,
        "beta1": BELOW_ONE,
        "beta2": BELOW_ONE,
        "momentum": UP_TO_ONE,
    }

    if TYPE_CHECKING:  # Each rule has its own signature, and `state` may be a property.
        update: ClassVar[Callable[..., Any]]
        point: ClassVar[Callable[..., Any]]

        @property
        def state(self) -> Sequence[str | State]: ...

    else:
        state = ()

    def __post_init__(self) -> None:
        self._check_declaration()
        super().__post_init__()

    @classmethod
    @cache
    def _check_declaration(cls) -> None:
        """A default that isn't a dataclass field would be passed over in silence."""
        for base in cls.__mro__[: cls.__mro__.index(Rule)]:
            own, typed = vars(base), inspect.get_annotations(base)
            if "__dataclass_fields__" not in own and {"__init__", *typed} & set(own):
                raise TypeError(
                    f"put @dataclass(frozen=True) above class {base.__name__}, "
                    "with its settings as fields and no __init__"
                )
            for name in (each.name for each in cls.fields()):
                if name in own and name not in typed:
                    raise TypeError(
                        f"{base.__name__}.{name} needs a type, as in `{name}: float = "
                        f"{own[name]}`, and the class needs @dataclass(frozen=True)"
                    )

    def _check(self, field: dataclasses.Field[Any], value: Any) -> None:
        if field.name == "lr" and isinstance(value, str):
            if value != "auto":
                raise TypeError(f'lr must be a number, a schedule or "auto", got {value!r}')
        elif not (field.name == "lr" and callable(value)):
            super()._check(field, value)

    def rate(self, t: int) -> float:
        """The learning rate of step t."""
        if callable(self.lr):
            rate = self.lr(t - 1)
            if type(rate) is float and 0 <= rate < 1e308:
                return rate
            rate = rate.item() if hasattr(rate, "item") else rate
            return NONNEGATIVE.check(f"the schedule's rate at k = {t - 1}", rate)
        if self.lr == "auto":
            raise ValueError(
                'lr="auto" needs values of f, as in minimize; give a number or schedule'
            )
        return float(self.lr)


def nonzero(xp: Functions, denominator: Value) -> Value:
    """The denominator, with 1 in place of 0, so that 0/0 makes a step of zero."""
    return xp.where(denominator == 0, 1, denominator)  # type: ignore[no-any-return]
