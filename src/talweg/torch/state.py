"""A parameter's state: check it, allocate it, and bring what users put there into shape."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from talweg.torch.batches import refuse_capture
from talweg.torch.groups import Group
from talweg.torch.shards import is_sharded, local

#: The real type of each dtype that can be stepped. A complex number is a pair of reals.
REALS = {
    torch.float64: "float64",
    torch.float32: "float32",
    torch.bfloat16: "bfloat16",
    torch.float16: "float16",
    torch.complex128: "float64",
    torch.complex64: "float32",
    torch.complex32: "float16",
}
_WIDER = {torch.float16: torch.float32, torch.complex32: torch.complex64}
_CPU = torch.device("cpu")


def count_device(device: torch.device) -> torch.device:
    """Where float64 counts live. Not every accelerator has float64."""
    return device if device.type == "cuda" else _CPU


def forms(param: Tensor, group: Group) -> dict[str, tuple[torch.dtype, torch.device, torch.Size]]:
    """What each entry of the state must be: the count, the array state, then the scalar state."""
    scalar = (torch.float64, count_device(param.device), torch.Size())
    array = (_WIDER.get(param.dtype, param.dtype), param.device, param.shape)
    arrays = {group.keys[slot.name]: array for slot in group.trace.arrays}
    return {"step": scalar, **arrays, **{group.keys[s.name]: scalar for s in group.trace.scalars}}


def fits(value: Any, form: tuple[torch.dtype, torch.device, torch.Size]) -> bool:
    is_dense = isinstance(value, Tensor) and value.layout == torch.strided
    return is_dense and (value.dtype, value.device, value.shape) == form


def lies_like(param: Tensor, other: Tensor) -> bool:
    """Whether the parameter fills one stretch of memory, and the other has its order of axes."""
    axes = zip(param.stride(), other.stride(), param.shape, strict=True)
    expected = 1
    for stride, theirs, size in sorted(axis for axis in axes if axis[2] != 1):
        if not stride == theirs == expected:
            return not param.numel()
        expected *= size
    return True


def check(name: str, param: Tensor, state: dict[str, Any], group: Group) -> None:
    """Refuse what no step could update safely."""
    grad = param.grad
    assert grad is not None
    if param.dtype not in REALS or param.layout != torch.strided:
        raise TypeError(
            f"{name} must be a dense floating-point or complex tensor, "
            f"got {param.dtype} with layout {param.layout}"
        )
    if (grad.shape, grad.device, grad.is_complex()) != (
        param.shape,
        param.device,
        param.is_complex(),
    ):
        raise RuntimeError(f"{name} is {_described(param)}, but its gradient is {_described(grad)}")
    if param.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError(f"{name} was made in inference mode, so it is read-only; use a clone")
    check_shapes(name, param, state, group)
    written = {f"the {key} of {name}": state.get(key) for key in forms(param, group)}
    for what, value in {name: param, f"the gradient of {name}": grad, **written}.items():
        if isinstance(value, Tensor):
            _check_memory(what, local(value), is_written=value is not grad)


def check_shapes(name: str, param: Tensor, state: dict[str, Any], group: Group) -> None:
    for key, (_, _, shape) in forms(param, group).items():
        if (value := state.get(key)) is None:
            continue
        found = value.shape if isinstance(value, Tensor) else torch.as_tensor(value).shape
        if found != shape and (shape or found.numel() != 1):
            raise ValueError(
                f"the {key} of {name} must have shape {tuple(shape)}, got {tuple(found)}; "
                "load state that matches, or delete this parameter's state to start it afresh"
            )


def prepare(param: Tensor, state: dict[str, Any], group: Group, *, copy: bool = False) -> bool:
    """Allocate the entries that are missing, convert those that don't fit, and say if any were.

    With `copy`, every entry gets new memory, laid out like the parameter.
    """
    wanted = forms(param, group)
    stale = [key for key, form in wanted.items() if copy or not fits(state.get(key), form)]
    if not stale:
        return _realign(param, [state[group.keys[slot.name]] for slot in group.trace.arrays])
    refuse_capture([param])
    starts = {group.keys[name]: v for name, v in group.trace.starts(group.settings).items()}
    scalars = {"step", *(group.keys[slot.name] for slot in group.trace.scalars)}
    has_memory = any(state.get(key) is not None for key in starts)
    # A count goes with its state. torch's SGD has a buffer and no count, and begins the buffer
    # afresh when momentum is turned on.
    starts["step"] = float(has_memory)
    if starts.keys() != {"step"} and not has_memory and "step" in state:
        stale.append("step")
        del state["step"]
    with torch.no_grad(), torch.inference_mode(False):
        for key in dict.fromkeys([*(["step"] if "step" in stale else []), *stale]):
            dtype, device, _ = wanted[key]
            if key in scalars:
                new = torch.empty((), dtype=dtype, device=device)
            else:
                new = torch.empty_like(param, dtype=dtype, requires_grad=False)
            if (old := state.get(key)) is None:
                new.fill_(starts[key] * (1 + 1j) if new.is_complex() else starts[key])
            else:
                old = old.detach() if isinstance(old, Tensor) else torch.tensor(old, dtype=dtype)
                old = old if old.layout == torch.strided else old.to_dense()
                new.copy_(old if new.dim() else old.reshape(()))
            state[key] = new
    return True


def _realign(param: Tensor, arrays: list[Tensor]) -> bool:
    """Follow a parameter into another layout, such as channels_last. A view must stay a view."""
    if is_sharded(param) or not lies_like(param, param):
        return False
    behind = [each for each in arrays if each._base is None and not lies_like(param, each)]
    with torch.no_grad(), torch.inference_mode(False):
        for each in behind:
            each.data = torch.empty_like(param, dtype=each.dtype).copy_(each)
    return bool(behind)


def loaded(
    name: str, param: Tensor, saved: dict[str, Any], group: Group, core: list[str]
) -> dict[str, Any]:
    """Saved state as this parameter's own, sharing no memory with its source."""
    present = [key for key, value in saved.items() if key != "step" and value is not None]
    missing = [key for key in core if key not in present and key in group.keys.values()]
    if present and missing:
        raise ValueError(
            f"the saved state of {name} has {', '.join(present)} but no {missing[0]}, "
            "so it is another optimizer's; load it into one of that kind"
        )
    check_shapes(name, param, saved, group)
    wanted = forms(param, group)
    state = {key: value if key in wanted else deepcopy(value) for key, value in saved.items()}
    prepare(param, state, group, copy=True)
    return state


def _check_memory(what: str, tensor: Tensor, is_written: bool) -> None:
    is_plain = (
        type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
        and tensor.layout == torch.strided
    )
    if not is_plain or tensor.is_meta or not tensor.numel() or tensor._is_zerotensor():
        return
    axes = list(zip(tensor.shape, tensor.stride(), strict=True))
    last = tensor.storage_offset() + sum((size - 1) * stride for size, stride in axes)
    if tensor.untyped_storage().nbytes() < (last + 1) * tensor.element_size():
        raise RuntimeError(f"the memory of {what} has been freed; restore it before the step")
    if is_written and any(size > 1 and stride == 0 for size, stride in axes):
        raise RuntimeError(f"the elements of {what} share memory, as after expand(); use a clone")


def _described(tensor: Tensor) -> str:
    return f"{tensor.dtype} of shape {tuple(tensor.shape)} on {tensor.device}"
