"""torch.optim's optimizers, each one pass over memory: `import talweg.torch as optim`."""

import importlib.util
import sys
from typing import Any

if not importlib.util.find_spec("torch"):
    raise ModuleNotFoundError(
        "talweg.torch needs PyTorch; install it with `pip install torch`", name="torch"
    )

import torch.optim

from talweg.torch.classes import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lion,
    NAdam,
    RAdam,
    RMSprop,
)
from talweg.torch.optimizer import Optimizer

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lion",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
]

# So that one changed import is enough, the rest of torch.optim can be reached from here too.
for _module in ("lr_scheduler", "swa_utils"):
    sys.modules[f"{__name__}.{_module}"] = getattr(torch.optim, _module)


def __getattr__(name: str) -> Any:
    if name not in torch.optim.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(torch.optim, name)
