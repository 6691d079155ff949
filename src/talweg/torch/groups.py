"""Read a parameter group, under torch's names, as a rule of ours."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from talweg.descent.bounds import read_bounds
from talweg.graph import Node
from talweg.kernels.program import HIGH, LOW, MAX_GRAD_NORM, Program, Variant, program
from talweg.rules.rule import Rule
from talweg.rules.settings import NORM_LIMIT
from talweg.rules.trace import trace

#: Options of ours. A group has these keys only once they are set, so it otherwise matches torch's.
OWN_OPTIONS = ("max_grad_norm", "bounds", "skip_nonfinite")
#: Where a group follows a rule's schedule: its steps so far, and the last rate that it was given.
SCHEDULE_KEYS = ("schedule_step", "schedule_lr")


class _Never:
    """Equal to nothing."""

    def __eq__(self, other: object) -> bool:
        return False


class Dialect:
    """How one optimizer class names a rule's settings and state, where it differs from the rule."""

    def __init__(self, rule: Rule, names: Mapping[str, str]) -> None:
        self.rule, self.names = rule, names
        fields = [field.name for field in dataclasses.fields(rule) if field.init]
        self.has_betas = {"beta1", "beta2"} <= set(fields)
        hidden = {"lr", "beta1", "beta2"} if self.has_betas else {"lr"}
        self.fields = {names.get(name, name): name for name in fields if name not in hidden}
        if taken := self.fields.keys() & {"params", *OWN_OPTIONS, *SCHEDULE_KEYS}:
            raise ValueError(
                f"a group has its own {taken.pop()!r}, so rename that field of the rule"
            )
        #: The state that the rule has whatever its switches.
        self.core = [names.get(slot.name, slot.name) for slot in trace(rule).slots]
        self.keys = (*self.fields, "betas", "differentiable", *OWN_OPTIONS)

    def defaults(self) -> dict[str, Any]:
        """The rule's settings as a group. Schedulers look for `betas`."""
        settings = self.rule.settings()
        betas = {"betas": (settings["beta1"], settings["beta2"])} if self.has_betas else {}
        return {key: settings[name] for key, name in self.fields.items()} | betas

    def rule_of(self, group: Mapping[str, Any]) -> Rule:
        settings = {name: group[key] for key, name in self.fields.items() if key in group}
        for name, value in settings.items():
            if value is None and isinstance(getattr(self.rule, name), bool):
                settings[name] = False
        if self.has_betas:
            try:
                settings["beta1"], settings["beta2"] = group["betas"]
            except (TypeError, ValueError):
                raise ValueError(f"betas must be two numbers, got {group['betas']!r}") from None
        try:
            return dataclasses.replace(self.rule, **{k: number(v) for k, v in settings.items()})
        except (TypeError, ValueError) as error:
            name, _, rest = str(error).partition(" ")
            raise type(error)(f"{self.names.get(name, name)} {rest}") from None


class Group:
    """A group's options as last read. Only `lr` and `params` are left to be read at each step."""

    def __init__(self, group: Mapping[str, Any], dialect: Dialect) -> None:
        if group.get("differentiable"):
            raise ValueError("differentiable=True isn't supported; use torch.optim for that")
        rule = dialect.rule_of(group)
        self.trace = trace(rule)
        self.settings = self.trace.values(rule)
        self.keys = {s.name: dialect.names.get(s.name, s.name) for s in self.trace.slots}
        if "step" in self.keys.values():
            raise ValueError("torch keeps its count under 'step', so rename that state of the rule")
        limit, bounds, self.skip_nonfinite = map(group.get, OWN_OPTIONS)
        self.limit = None if limit is None else NORM_LIMIT.check("max_grad_norm", number(limit))
        self.bounds = None if bounds is None else [side.item() for side in read_bounds(bounds, 1)]
        self.needs_norm = self.limit is not None or bool(self.skip_nonfinite)
        #: All that selects a kernel.
        self.switches = (self.trace, self.limit is None, self.bounds is None)
        self._extras: dict[str, dict[Node, Any]] = {}
        self._keys = dialect.keys
        self._values = _snapshot(tuple(map(group.get, dialect.keys)))

    def is_current(self, group: Mapping[str, Any]) -> bool:
        """Whether the options are unchanged."""
        return bool(self._values == tuple(map(group.get, self._keys)))

    def program(self, dtype: str, unscale: bool) -> Program:
        variant = Variant(dtype, "same" if self.bounds else None, self.limit is not None, unscale)
        return program(self.trace, variant)

    def uniforms(self, program: Program, lr: Any, shared: dict[Node, Any]) -> list[Any]:
        """The program's inputs. `shared` has the gradients' norm and scale."""
        if len(program.uniforms) == 1 + len(self.settings):
            return [lr, *self.settings]
        if (dtype := program.variant.dtype) not in self._extras:
            low, high = _held_exactly(self.bounds or [-math.inf, math.inf], dtype)
            self._extras[dtype] = {LOW: low, HIGH: high, MAX_GRAD_NORM: self.limit}
        return program.uniform_values(lr, self.settings, self._extras[dtype] | shared)


def _held_exactly(bounds: list[float], dtype: str) -> list[float]:
    """Bounds that a 16-bit type holds, so that rounding can't cross them. They move inwards."""
    if not dtype.endswith("16"):
        return bounds
    exact = torch.tensor(bounds, dtype=torch.float64, device="cpu")
    near, inwards = exact.to(getattr(torch, dtype)), exact.new_tensor([math.inf, -math.inf])
    is_outside = (near - exact) * inwards < 0
    return torch.where(is_outside, near.nextafter(inwards.to(near.dtype)), near).tolist()


def number(value: Any) -> Any:
    """A one-element tensor's value, and anything else as it is."""
    return value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value


def _snapshot(value: Any) -> Any:
    """A copy to compare with later. A tensor can change in place, so its copy equals nothing."""
    if isinstance(value, (tuple, list)):
        items = [_snapshot(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return _Never() if isinstance(value, (torch.Tensor, np.ndarray)) else value
