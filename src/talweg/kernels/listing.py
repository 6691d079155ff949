"""Show the source that a rule is compiled from."""

import importlib

from talweg.kernels.program import Variant, program
from talweg.rules.methods import as_rule
from talweg.rules.rule import Rule
from talweg.rules.trace import trace

_BACK_ENDS = {"numba": "talweg.kernels.cpu", "triton": "talweg.kernels.gpu"}
_DTYPES = ("float64", "float32", "bfloat16", "float16")


def kernel_source(rule: Rule | str, target: str = "numba", dtype: str = "float32") -> str:
    """The Python module that steps this rule, for the target "numba" or "triton"."""
    if target not in _BACK_ENDS:
        raise ValueError(f"target must be {' or '.join(_BACK_ENDS)}, got {target!r}")
    if dtype not in _DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(map(repr, _DTYPES))}, got {dtype!r}")
    back_end = importlib.import_module(_BACK_ENDS[target])
    return str(back_end.source(program(trace(as_rule(rule)), Variant(dtype))))
