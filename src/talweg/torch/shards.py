"""Parameters that are split across processes: their local parts, and their global norm."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

#: The process groups that hold the other parts of a tensor. Empty if it is all here.
Sharding = tuple[Any, ...]


def is_sharded(tensor: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def local(tensor: Any) -> Any:
    """A DTensor's part on this rank, and anything else as it is."""
    return tensor._local_tensor if is_sharded(tensor) else tensor


def local_gradient(param: Any) -> Any:
    """The gradient of the part of the parameter that is here."""
    grad = param.grad
    if is_sharded(grad) and grad.placements != param.placements:
        grad = grad.redistribute(param.device_mesh, param.placements)
    return local(grad)


def sharding(param: Any) -> Sharding:
    if not is_sharded(param):
        return ()
    split = [axis for axis, place in enumerate(param.placements) if not place.is_replicate()]
    return tuple(param.device_mesh.get_group(axis) for axis in split)


def check_norm_is_whole(params: Sequence[Tensor]) -> None:
    """FullyShardedDataParallel hands out plain tensors, with no word of where the rest is."""
    if any(getattr(param, "_fsdp_flattened", False) for param in params):
        raise ValueError(
            "max_grad_norm and skip_nonfinite would see only this rank's part of a "
            "FullyShardedDataParallel model; use its clip_grad_norm_, or shard with fully_shard"
        )


def enclosing_zero() -> tuple[Sharding, torch.device] | None:
    """The group and device of a ZeroRedundancyOptimizer that is building its rank's optimizer.

    It tells that optimizer nothing, so the call stack is the only place to find out.
    """
    module = sys.modules.get("torch.distributed.optim")
    zero = getattr(module, "ZeroRedundancyOptimizer", None)
    frame = inspect.currentframe()
    while zero and frame:
        if "self" in frame.f_code.co_varnames and isinstance(frame.f_locals.get("self"), zero):
            owner = frame.f_locals["self"]
            device = next(p.device for group in owner.param_groups for p in group["params"])
            return (owner.process_group,), device
        frame = frame.f_back
    return None


def global_norm(norm: float | Tensor, groups: Sharding, device: torch.device) -> float | Tensor:
    """The norm of a whole, from each rank's norm of its part."""
    if not groups:
        return norm
    if not isinstance(norm, Tensor):
        norm = torch.full((), norm, dtype=torch.float64, device=device)
    square = norm.to(device).square()
    for group in groups:
        torch.distributed.all_reduce(square, group=group)
    return square.sqrt()
