"""Any rule as a `torch.optim.Optimizer`."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from talweg.rules.methods import as_rule
from talweg.rules.rule import Rule
from talweg.rules.settings import NONNEGATIVE
from talweg.rules.trace import trace
from talweg.torch import state as states
from talweg.torch.groups import OWN_OPTIONS, SCHEDULE_KEYS, Dialect, Group, number
from talweg.torch.stepping import Engine, parameter_name

Params = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]

# Switches that choose among torch's implementations. We have one, so only `fused` has an effect.
_ACCEPTED = ("foreach", "fused", "capturable", "differentiable")


def _hooked_on_demand(step: Callable[..., Any]) -> Callable[..., Any]:
    """Go through torch's wrapper, which costs more than a small step, only if someone watches."""
    hooked = torch.optim.Optimizer.profile_hook_step(step)

    @functools.wraps(step)
    def choose(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_watched = (
            self._optimizer_step_pre_hooks
            or self._optimizer_step_post_hooks
            or _global_optimizer_pre_hooks
            or _global_optimizer_post_hooks
            or torch._C._autograd._profiler_enabled()
        )
        # torch wraps a subclass's own step, and the hooks must not run twice.
        if is_watched and type(self).step is Optimizer.step:
            return hooked(self, *args, **kwargs)
        return step(self, *args, **kwargs)

    vars(choose)["hooked"] = True
    return choose


class Optimizer(torch.optim.Optimizer):
    """Any rule, a user's too, over torch parameters. Its settings are the groups' keys.

    It is also the base of the classes that stand in for torch's, and all take these options:

    Args:
        max_grad_norm: Step as after `clip_grad_norm_` over all groups, but leave the gradients.
        bounds: (low, high) to clip the parameters to after each step. It can differ by group.
        skip_nonfinite: A step whose gradients hold NaN or inf changes nothing.
        fused: True lets GradScaler leave its unscaling and skipping to the step, with no wait.
    """

    #: torch's names for the rule's settings and state, where they differ.
    _names: ClassVar[dict[str, str]] = {}

    def __init__(self, params: Params, rule: Rule | str, **options: Any) -> None:
        if isinstance(rule, dict):
            raise TypeError(
                "this takes a rule; to write step() yourself, subclass torch.optim.Optimizer"
            )
        rule = as_rule(rule)
        if trace(rule).point is not None:
            raise ValueError(
                f"{type(rule).__name__} wants its gradient away from the parameters, which torch "
                "can't give; use SGD(momentum=0.9, nesterov=True)"
            )
        defaults = {"lr": rule.rate(1), **Dialect(rule, {}).defaults()}
        if callable(rule.lr):
            defaults |= zip(SCHEDULE_KEYS, (0, defaults["lr"]), strict=True)
        self._start(params, rule, defaults, options)

    def _start(
        self, params: Params, rule: Rule, defaults: dict[str, Any], options: dict[str, Any]
    ) -> None:
        for name, value in options.items():
            if name not in (*OWN_OPTIONS, *_ACCEPTED):
                raise TypeError(f"{type(self).__name__} has no option {name!r}")
            if value is not None and value is not False:
                defaults[name] = value
        self._dialect = Dialect(rule, self._names)
        self._engine = Engine(self._dialect)
        self._grad_norm: float | Tensor | None = None
        self._skipped: int | Tensor = 0
        NONNEGATIVE.check("lr", number(defaults["lr"]))
        Group(defaults, self._dialect)
        super().__init__(params, defaults)

    @property
    def grad_norm(self) -> Tensor | None:
        """The last norm before clipping, if `max_grad_norm` or `skip_nonfinite` is on."""
        norm = self._grad_norm
        return torch.tensor(norm, dtype=torch.float64) if isinstance(norm, float) else norm

    @property
    def skipped(self) -> int:
        """How many steps `skip_nonfinite` has skipped. On a GPU, reading this waits."""
        return int(self._skipped)

    @property
    def _step_supports_amp_scaling(self) -> bool:
        return bool(self.defaults.get("fused"))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    @_hooked_on_demand
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, after calling `closure` for the loss."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        if is_scheduled := callable(self._dialect.rule.lr):
            self._follow_schedule()
        skipped = self._engine.step(self)
        # Whether a GPU skipped isn't known without waiting, so there the schedule goes on.
        if is_scheduled and (getattr(skipped, "is_cuda", False) or not skipped):
            for group in self.param_groups:
                group["schedule_step"] += 1
        return loss

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict):
            Group(self.defaults | param_group, self._dialect)  # Refuses bad options.
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As in torch, but the state is copied, and keeps the types that a step needs."""
        loaded: dict[Tensor, dict[str, Any]] = {}

        def take_state(_: Any, saved: dict[str, Any]) -> dict[str, Any]:
            theirs, rest = saved["param_groups"], dict(saved["state"])
            if [len(g["params"]) for g in theirs] != [len(g["params"]) for g in self.param_groups]:
                return saved  # torch says what is wrong.
            merged = [self._merged(*pair) for pair in zip(self.param_groups, theirs, strict=True)]
            place = 0
            for ours, group in zip(self.param_groups, merged, strict=True):
                reading = Group(group, self._dialect)
                for param, key in zip(ours["params"], group["params"], strict=True):
                    if entries := rest.pop(key, None):
                        name = parameter_name(self.param_groups, place)
                        loaded[param] = states.loaded(
                            name, param, entries, reading, self._dialect.core
                        )
                    place += 1
            return {**saved, "state": rest, "param_groups": merged}

        # Users' own hooks still see the saved state before, and the loaded state after.
        with (
            self.register_load_state_dict_pre_hook(take_state),
            self.register_load_state_dict_post_hook(lambda _: self.state.update(loaded), True),
        ):
            super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        own = {name: vars(self)[name] for name in ("_dialect", "_grad_norm", "_skipped")}
        return super().__getstate__() | own

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_engine" not in vars(self):
            self._engine = Engine(self._dialect)

    def _merged(self, ours: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
        """A saved group, with our values for the options that it lacks."""
        return {key: ours[key] for key in (*self.defaults, *OWN_OPTIONS) if key in ours} | saved

    def _sparse(self, group: dict[str, Any], grad: Tensor, name: str) -> Tensor:
        """The gradient to step with. Leave it sparse only where a zero changes nothing."""
        return grad.to_dense()

    def _count_skip(self, skip: bool | Tensor) -> None:
        if isinstance(skip, Tensor) and not isinstance(self._skipped, Tensor):
            self._skipped = torch.full((), self._skipped, device=skip.device)
        self._skipped += skip  # In place, so that a CUDA graph counts too.

    def _follow_schedule(self) -> None:
        """Give each group its rate, but for one whose lr has been set by other means."""
        for group in self.param_groups:
            if group["lr"] == group["schedule_lr"]:
                rate = self._dialect.rule.rate(group["schedule_step"] + 1)
                group["lr"] = group["schedule_lr"] = rate
