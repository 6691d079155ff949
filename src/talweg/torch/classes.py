"""torch.optim's classes: its signatures, defaults and names, over our rules."""

from typing import Any, ClassVar

from torch import Tensor

from talweg import rules
from talweg.torch import state as states
from talweg.torch.groups import Group
from talweg.torch.optimizer import Optimizer, Params

Rate = float | Tensor
Betas = tuple[float | Tensor, float | Tensor]

_ADAM = {"m": "exp_avg", "v": "exp_avg_sq", "decoupled": "decoupled_weight_decay"}


def _group(arguments: dict[str, Any]) -> dict[str, Any]:
    """A constructor's named arguments, from its `locals()`, as the defaults of a group."""
    skipped = ("self", "params", "options", "__class__")
    return {name: value for name, value in arguments.items() if name not in skipped}


class _DenseOnly(Optimizer):
    def _sparse(self, group: dict[str, Any], grad: Tensor, name: str) -> Tensor:
        raise RuntimeError(
            f"{type(self).__name__} does not support sparse gradients, as {name} has; "
            "use SGD or Adagrad, or a dense layer"
        )


class _TakesSparse(Optimizer):
    def _sparse(self, group: dict[str, Any], grad: Tensor, name: str) -> Tensor:
        moves_all = (
            group["weight_decay"] or group.get("momentum") or group.get("bounds") is not None
        )
        return grad if grad.is_sparse and not moves_all else grad.to_dense()


class SGD(_TakesSparse):
    """`torch.optim.SGD`, from `tw.Momentum`."""

    _names: ClassVar = {"v": "momentum_buffer"}

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        **options: Any,
    ) -> None:
        self._start(params, rules.Momentum(), _group(locals()), options)
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("nesterov=True needs a momentum above 0 and a dampening of 0")


class Adagrad(_TakesSparse):
    """`torch.optim.Adagrad`, from `tw.AdaGrad`. As in torch, its state exists from the start."""

    _names: ClassVar = {"s": "sum"}

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        **options: Any,
    ) -> None:
        self._start(params, rules.AdaGrad(), _group(locals()), options)
        for group in self.param_groups:
            reading = Group(group, self._dialect)
            for param in group["params"]:
                states.prepare(param, self.state[param], reading)

    def share_memory(self) -> None:
        """Share the accumulators between processes."""
        for state in self.state.values():
            state["sum"].share_memory_()


class Adadelta(_DenseOnly):
    """`torch.optim.Adadelta`, from `tw.AdaDelta`."""

    _names: ClassVar = {"v": "square_avg", "u": "acc_delta"}

    def __init__(
        self,
        params: Params,
        lr: Rate = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
        **options: Any,
    ) -> None:
        self._start(params, rules.AdaDelta(), _group(locals()), options)


class RMSprop(_DenseOnly):
    """`torch.optim.RMSprop`, from `tw.RMSProp`."""

    _names: ClassVar = {"rho": "alpha", "v": "square_avg", "m": "grad_avg", "b": "momentum_buffer"}

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        **options: Any,
    ) -> None:
        self._start(params, rules.RMSProp(), _group(locals()), options)


class Adam(_DenseOnly):
    """`torch.optim.Adam`, from `tw.Adam`."""

    _names: ClassVar = {**_ADAM, "v_max": "max_exp_avg_sq"}

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
        **options: Any,
    ) -> None:
        self._start(params, rules.Adam(), _group(locals()), options)


class AdamW(Adam):
    """`torch.optim.AdamW`: Adam whose weight decay is always decoupled."""

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(params, **_group(locals()), decoupled_weight_decay=True, **options)

    def _merged(self, ours: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
        return super()._merged(ours, saved) | {"decoupled_weight_decay": True}


class Adamax(_DenseOnly):
    """`torch.optim.Adamax`, from `tw.AdaMax`."""

    _names: ClassVar = {"m": "exp_avg", "u": "exp_inf"}

    def __init__(
        self,
        params: Params,
        lr: Rate = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
        **options: Any,
    ) -> None:
        self._start(params, rules.AdaMax(), _group(locals()), options)


class NAdam(_DenseOnly):
    """`torch.optim.NAdam`, from `tw.NAdam`."""

    _names: ClassVar = {**_ADAM, "p": "mu_product"}

    def __init__(
        self,
        params: Params,
        lr: Rate = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        **options: Any,
    ) -> None:
        self._start(params, rules.NAdam(), _group(locals()), options)


class RAdam(_DenseOnly):
    """`torch.optim.RAdam`, from `tw.RAdam`."""

    _names: ClassVar = _ADAM

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        **options: Any,
    ) -> None:
        self._start(params, rules.RAdam(), _group(locals()), options)


class Lion(_DenseOnly):
    """`tw.Lion`, in the style of torch's classes. Its weight decay is decoupled."""

    _names: ClassVar = {"m": "exp_avg"}

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-4,
        betas: Betas = (0.9, 0.99),
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **options: Any,
    ) -> None:
        self._start(params, rules.Lion(), _group(locals()), options)
