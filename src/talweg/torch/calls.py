"""The back end of last resort: a program as torch calls, for any layout, subclass or device."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from talweg.graph.code import define
from talweg.kernels.program import Program


class _Functions:
    """torch as `xp`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    @staticmethod
    def sign(a: Tensor) -> Tensor:
        return torch.where(a == a, torch.sign(a), a)  # torch.sign makes 0 of NaN.


@cache
def _function(program: Program, part: int, real: str, device: torch.device) -> Callable[..., Any]:
    return define(program.source("array")[part], xp=_Functions(), real=_scalars(real, device))


def _scalars(real: str, device: torch.device) -> Callable[[Any], Tensor]:
    """A maker of 0-d tensors that doesn't wait for the device."""
    dtype = getattr(torch, real)

    def scalar(value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value.reshape(()).to(device, dtype)
        # torch.full refuses a number that is too large for the type, where a kernel has inf.
        value = value * math.inf if abs(value) > torch.finfo(dtype).max else value
        return torch.full((), value, dtype=dtype, device=device)

    return scalar


def step(
    program: Program,
    place: int,
    param: Tensor,
    grad: Tensor,
    state: Sequence[Tensor],
    uniforms: Sequence[Any],
    skip: bool | Tensor,
) -> None:
    """Step one parameter. `state` is the count, the array state, then the scalar state.

    A sparse gradient updates only the elements that it lists.
    """
    count, *arrays = state[: len(program.results)]
    scalars = state[len(program.results) :]
    if count.is_cpu:
        if skip:
            return
        skip, t = False, count.item() + 1
        values = program.prologue(t, *map(float, uniforms), *(s.item() for s in scalars))
    else:
        t, wide = count + 1, _scalars("float64", count.device)  # type: ignore[assignment]
        prologue = _function(program, 0, "float64", count.device)
        values = prologue(t, *map(wide, uniforms), *scalars)

    where: Any = ...
    if grad.is_sparse:
        grad = grad.coalesce()
        where, grad = tuple(grad.indices()), grad.values()
    real = program.variant.real
    x, g, *others = (
        _reals(each, real) for each in (param[where], grad, *(a[where] for a in arrays))
    )
    hoisted = map(_scalars(real, x.device), values[: len(program.hoisted)])
    dice = _dice(place, t, x) if program.dice else []
    results = _function(program, 1, real, x.device)(x, g, *others, *dice, *hoisted)

    # A result can be one of the inputs, so no store may come before all are worked out.
    inputs = {id(each) for each in (x, *others)}
    results = [each.clone() if id(each) in inputs else each for each in results]
    for target, new in zip((param, *arrays), results, strict=True):
        new = new.expand(x.shape)
        new = torch.view_as_complex(new.contiguous()) if target.is_complex() else new
        target[where] = _unless(skip, target[where], new.to(target.dtype))
    after = [v.clone() if isinstance(v, Tensor) else v for v in values[len(program.hoisted) :]]
    for target, new in zip((count, *scalars), (t, *after), strict=True):
        target.fill_(_unless(skip, target, new))


def grad_norm(grad: Tensor) -> Tensor:
    """The 2-norm. It is finite if the gradient is, even if its square isn't."""
    wide = "float64" if grad.device.type in ("cpu", "cuda") else "float32"
    values = _reals(grad.coalesce().values() if grad.is_sparse else grad, wide)
    if not values.numel():
        return values.new_zeros(())
    largest = values.abs().max()
    largest = torch.where(largest.isfinite() & (largest > 0), largest, 1)
    return largest * (values / largest).square().sum().sqrt()


def _reals(tensor: Tensor, real: str) -> Tensor:
    tensor = tensor.resolve_conj().resolve_neg()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).to(getattr(torch, real))


def _unless(skip: bool | Tensor, old: Tensor, new: Any) -> Any:
    return torch.where(skip.to(old.device), old, new) if isinstance(skip, Tensor) else new


def _dice(place: int, t: Any, x: Tensor) -> list[Tensor]:
    """Inputs for the stochastic rounding. Elements count in memory order, as in a kernel."""
    index = torch.empty_like(x, dtype=torch.int32)
    index.as_strided((x.numel(),), (1,)).copy_(torch.arange(x.numel(), device=x.device))
    count = t.long() if isinstance(t, Tensor) else torch.full((), int(t), device=x.device)
    return [index.new_full((), place), count.int(), index]
