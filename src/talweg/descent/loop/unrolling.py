"""A rule's step written out for each of a few elements, on Python floats."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from talweg.graph import Node, evaluator, function_source, leaf, substitute
from talweg.graph.code import define
from talweg.kernels.program import HIGH, LOW, Program
from talweg.rules.trace import LR, G, T, X

# Passing three tuples costs less than passing their numbers one by one.
_HEAD = """\
def step({t}{lr}_fixed, _memory, _g):
    ({fixed}), ({memory}), ({g}) = _fixed, _memory, _g
"""


class Unrolled(NamedTuple):
    """`fixed` is the uniforms after lr, then any bounds; `memory` is x, then the state."""

    #: (t, lr, fixed, memory, g) -> memory. It raises where Python's arithmetic does.
    quick: Callable[..., tuple[float, ...]]
    #: (t, lr, *fixed, *memory, *g) -> memory, with inf or NaN in those cases.
    lenient: Callable[..., tuple[float, ...]]
    #: (t, lr, *fixed, *memory) -> where the gradient is wanted.
    ahead: Callable[..., tuple[float, ...]]


@lru_cache(256)
def unrolled(program: Program, size: int) -> Unrolled:
    own = {
        node: [leaf(f"column{place}_{i}") for i in range(size)]
        for place, node in enumerate(program.columns)
    }
    outputs = [*program.results, X if program.point is None else program.point]
    rows = [substitute(outputs, {node: own[node][i] for node in own}) for i in range(size)]
    *results, point = zip(*rows, strict=True)
    after = [*(node for result in results for node in result), *program.next_scalars]

    def spread(*nodes: Node) -> list[Node]:
        return [each for node in nodes for each in own.get(node, [node])]

    fixed = spread(*program.uniforms[1:], *(node for node in (LOW, HIGH) if node in own))
    memory = spread(X, *(slot.now for slot in (*program.trace.arrays, *program.trace.scalars)))
    groups = {"t": [T], "lr": [LR], "fixed": fixed, "memory": memory, "g": own[G]}
    inputs = [node for group in groups.values() for node in group]

    signature, body = function_source("step", inputs, after, "python").split("\n", 1)
    names = (f"{name}, " for name in signature[len("def step(") : -len("):")].split(", "))
    head = _HEAD.format(
        **{key: "".join(islice(names, len(group))) for key, group in groups.items()}
    )
    lenient = cache(lambda: evaluator(inputs, after))
    return Unrolled(
        define(head + body, math=math, real=float, floor=np.floor),
        lambda *values: lenient()(*values),
        evaluator(inputs[:-size], point),
    )
