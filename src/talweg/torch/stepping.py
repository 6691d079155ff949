"""One step of an optimizer: check everything, find the norm, decide on a skip, and then write."""

import functools
import math
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from talweg.graph import Node
from talweg.kernels.program import GRAD_NORM, GRAD_SCALE
from talweg.torch import batches, calls, shards
from talweg.torch import state as states
from talweg.torch.groups import Dialect, Group
from talweg.torch.plan import Part, Plan, Survey

Number = float | Tensor


class Engine:
    """What an optimizer works out from its groups and state, and keeps only to be quick.

    Numbers are Python floats on the CPU. On a GPU they stay tensors, so that no step waits.
    """

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._zero = shards.enclosing_zero()
        self._groups: list[Group] = []
        self._switches: list[Any] = []
        self._plan: Plan | None = None
        self._captured: list[Part] = []
        self._lock = threading.Lock()

    def step(self, optimizer: Any) -> bool | Tensor:
        """Take the step, and return whether it was skipped."""
        with self._lock:
            raw, state = optimizer.param_groups, optimizer.state
            # With fused=True, GradScaler leaves these two here, and leaves the rest to us.
            scale, overflow = vars(optimizer).get("grad_scale"), vars(optimizer).get("found_inf")
            unscale = scale is not None or overflow is not None
            params = self._read(raw, unscale)
            plan, survey, others = self._survey(optimizer, params, unscale)
            _copies = plan.adopt(others, params) if others else None
            rates = [_rate(group["lr"]) for group in raw]

            shared: dict[Node, Any] = {GRAD_SCALE: 1.0 if scale is None else scale}
            skip = False if overflow is None else overflow.reshape(()) != 0
            if any(group.needs_norm for group in self._groups):
                norm = self._norm(plan, others)
                norm = norm if scale is None else norm / _beside(scale, norm)
                optimizer._grad_norm = shared[GRAD_NORM] = norm
                if any(group.skip_nonfinite for group in self._groups):
                    bad = ~norm.isfinite() if isinstance(norm, Tensor) else not math.isfinite(norm)
                    skip = bad if skip is False else skip | _beside(bad, skip)
                    optimizer._count_skip(skip)
            if skip is True:
                return True

            # In-place writes must show to autograd, which checks this counter in backward().
            torch.autograd.graph.increment_version(survey.stepped)
            for index, program, _, batch in plan.parts:
                batch.step(self._groups[index].uniforms(program, rates[index], shared), skip)
            for place, grad in others.items():
                index, param = plan.group_of[place], params[place]
                group = self._groups[index]
                program = group.program(states.REALS[param.dtype], unscale)
                entries = [shards.local(state[param][key]) for key in states.forms(param, group)]
                uniforms = group.uniforms(program, rates[index], shared)
                with torch.no_grad():
                    calls.step(program, place, shards.local(param), grad, entries, uniforms, skip)
            return skip

    def _read(self, raw: list[dict[str, Any]], unscale: bool) -> list[Tensor]:
        """Bring the groups up to date, and list their parameters."""
        groups, params = self._groups, []
        switches: list[Any] = [unscale]
        del groups[len(raw) :]
        for index, group in enumerate(raw):
            if index == len(groups) or not groups[index].is_current(group):
                groups[index : index + 1] = [Group(group, self.dialect)]
            params += group["params"]
            switches += (groups[index].switches, groups[index].needs_norm, len(params))
        if switches != self._switches:
            self._drop_plan()
            self._switches = switches
        return params

    def _survey(
        self, optimizer: Any, params: list[Tensor], unscale: bool
    ) -> tuple[Plan, Survey, dict[int, Tensor]]:
        """A plan that holds, and the gradients that need torch calls. Raises before any write."""
        raw, state = optimizer.param_groups, optimizer.state
        while True:
            plan, self._plan = self._plan, None  # A survey that fails, or is cut short, spoils it.
            if plan is None:
                batches.refuse_capture(params)
                if any(group.needs_norm for group in self._groups):
                    shards.check_norm_is_whole(params)
                group_of = [index for index, group in enumerate(raw) for _ in group["params"]]
                plan = Plan(params, group_of, self._groups, state, unscale)
            if not (survey := plan.survey(params, state)):
                self._drop_plan(plan)
                continue
            self._plan = plan
            if not survey.others:
                return plan, survey, {}
            others, groups = {}, [self._groups[plan.group_of[place]] for place in survey.others]
            for place, group in zip(survey.others, groups, strict=True):
                param, grad = params[place], survey.grads[place].detach()
                name = parameter_name(raw, place)
                states.check(name, param, state.get(param, {}), group)
                if grad.layout != torch.strided:
                    grad = optimizer._sparse(raw[plan.group_of[place]], grad, name)
                others[place] = grad
            news = zip(survey.others, groups, strict=True)
            if not sum(states.prepare(params[i], state[params[i]], group) for i, group in news):
                return plan, survey, others
            self._drop_plan()

    def _drop_plan(self, plan: Plan | None = None) -> None:
        """Forget the plan, but for the tables that a CUDA graph goes on reading."""
        if plan := plan or self._plan:
            for part in plan.parts:
                if isinstance(part.batch, batches.GpuBatch):
                    self._captured += [part] * part.batch.was_captured
                    part.batch.release()
        self._plan = None

    def _norm(self, plan: Plan, others: dict[int, Tensor]) -> Number:
        norms: dict[shards.Sharding, list[Number]] = {sharding: [] for sharding in plan.devices}
        for part in plan.parts:
            norms[part.sharding].append(part.batch.grad_norm())
        for place, grad in others.items():
            norm = calls.grad_norm(grad)
            norms[plan.shardings[place]].append(norm if norm.is_cuda else norm.item())
        total = _hypot(
            [shards.global_norm(_hypot(n), s, plan.devices[s]) for s, n in norms.items()]
        )
        if self._zero:
            total = shards.global_norm(total, *self._zero)
        return total


def parameter_name(raw: Sequence[dict[str, Any]], place: int) -> str:
    """How errors name the parameter at this place in the optimizer."""
    for index, group in enumerate(raw):
        if place < len(group["params"]):
            name = f" ({group['param_names'][place]})" if "param_names" in group else ""
            return f"parameter {place}{name} of group {index}"
        place -= len(group["params"])
    raise IndexError(place)


def _rate(lr: Any) -> Number:
    if type(lr) is float:
        return lr
    if isinstance(lr, Tensor) and lr.numel() == 1:
        return lr.detach()
    try:
        return float(lr)
    except (TypeError, ValueError):
        raise TypeError(f"lr must be a number or a one-element tensor, got {lr!r}") from None


def _hypot(norms: Sequence[Number]) -> Number:
    here = math.hypot(*[norm for norm in norms if not isinstance(norm, Tensor)])
    if not (tensors := [norm for norm in norms if isinstance(norm, Tensor)]):
        return here
    if len(tensors) < len(norms):
        tensors.append(torch.full_like(tensors[0], here))
    return functools.reduce(lambda a, b: torch.hypot(a, _beside(b, a)), tensors)


def _beside(value: Any, other: Any) -> Any:
    """The value, on the device of `other` if both are tensors."""
    both = isinstance(value, Tensor) and isinstance(other, Tensor)
    return value.to(other.device) if both else value
