"""Gradient-descent optimizers, each written once and derived for every target."""

import importlib
from typing import TYPE_CHECKING, Any

from talweg import rules
from talweg.graph import TraceError
from talweg.rules import *  # noqa: F403
from talweg.rules import schedules
from talweg.rules.equations import equations
from talweg.rules.rule import Rate, Rule, State
from talweg.rules.settings import Range

if TYPE_CHECKING:
    from talweg.descent.minibatches import minibatches as minibatches
    from talweg.descent.minimize import minimize as minimize
    from talweg.descent.optimizer import Optimizer as Optimizer
    from talweg.descent.scipy_method import scipy_method as scipy_method
    from talweg.descent.sweeps.runs import grid as grid
    from talweg.kernels.listing import kernel_source as kernel_source
    from talweg.objectives.formula import Formula as Formula
    from talweg.objectives.formula import FormulaError as FormulaError
    from talweg.views import plot as plot
    from talweg.views.race import compare as compare
    from talweg.views.sweep import sweep as sweep

__version__ = "0.1.0"

# Each of these names loads its module on first use, which keeps `import talweg` quick.
_LAZY = {
    "Formula": "talweg.objectives.formula",
    "FormulaError": "talweg.objectives.formula",
    "Optimizer": "talweg.descent.optimizer",
    "kernel_source": "talweg.kernels.listing",
    "minibatches": "talweg.descent.minibatches",
    "minimize": "talweg.descent.minimize",
    "scipy_method": "talweg.descent.scipy_method",
    "compare": "talweg.views.race",
    "plot": "talweg.views.plot",
    "sweep": "talweg.views.sweep",
    "grid": "talweg.descent.sweeps.runs",
}

__all__ = ["Range", "Rate", "Rule", "State", "TraceError", "equations", "schedules"]
__all__ += rules.__all__
__all__ += _LAZY


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'talweg' has no attribute {name!r}")
    module = importlib.import_module(_LAZY[name])
    globals()[name] = module if name == "plot" else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
