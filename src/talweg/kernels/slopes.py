"""Print the part of a lane kernel that computes a formula and its gradient.

A small formula becomes straight code. The compiler's time grows with each operation, so a large
one becomes a tape of instructions instead, each of which is one vector loop over the lanes.
"""

import math
from collections import Counter
from functools import lru_cache
from string import Template
from typing import NamedTuple

from talweg.graph import Node, apply, as_node, function_source, leaf, walk
from talweg.graph.code import is_exact
from talweg.graph.node import as_real
from talweg.objectives.formula import Formula

#: The most operations that are compiled as straight code.
MOST_STRAIGHT = 150

_STRAIGHT = Template('''\
@merged
$formula

@merged
def slopes(lanes, active, at, wants_f):
    """Fill G, and perhaps F, from the rows that begin here. Return 0 or −0 if all G is finite."""
    blocked = 0
    for lane in range(active):
        new = formula($point)
        if wants_f:
            lanes[F + lane] = new[0]
        for i in range(SIZE):
            lanes[G + i * ROW + lane] = new[i + 1]
        blocked |= np.float64(new[SIZE + 1]).view(np.int64)
    return blocked
''')

_TAPE = Template('''\
$operations

# An instruction is an operation, the register of its result, and those of its operands.
# Operation -1 loads a constant, and -2 a variable.
TAPE = np.array($tape)
CONSTANTS = np.array($constants)
RESULTS = np.array($results)


@apart
def slopes(lanes, active, at, wants_f):
    """Fill G and F from the rows that begin here. Return 0 or −0 if all G is finite."""
    for line in range(len(TAPE)):
        operation, first = TAPE[line, 0], TAPE[line, 2]
        to, a = REGISTERS + TAPE[line, 1] * ROW, REGISTERS + first * ROW
        b, c = REGISTERS + TAPE[line, 3] * ROW, REGISTERS + TAPE[line, 4] * ROW
        if operation == -1:
            for lane in range(active):
                lanes[to + lane] = CONSTANTS[first]
        elif operation == -2:
            for lane in range(active):
                lanes[to + lane] = lanes[at + first * ROW + lane]
$branches
    blocked = 0
    for i in range(SIZE + 1):
        to, a = G + (i - 1) * ROW if i else F, REGISTERS + RESULTS[i] * ROW
        for lane in range(active):
            value = lanes[to + lane] = lanes[a + lane]
            blocked |= np.float64(value * 0).view(np.int64) if i else 0
    return blocked
''')

_BRANCH = Template("""\
        elif operation == $code:
            for lane in range(active):
                new = operation$code(lanes[a + lane], lanes[b + lane], lanes[c + lane])
                lanes[to + lane] = new[0]
""")

_OPERANDS = [leaf(name) for name in "abc"]


class Slopes(NamedTuple):
    source: str
    registers: int  # the scratch rows that it needs


@lru_cache(64)
def operations(formula: Formula) -> int:
    """The size of the formula's graph, with its gradient."""
    return len(walk([formula.value, *formula.gradient]))


@lru_cache(64)
def slopes(formula: Formula) -> Slopes:
    """Source that defines `slopes`, for the template in `lanes`."""
    outputs = [formula.value, *formula.gradient]
    if operations(formula) > MOST_STRAIGHT:
        return _tape(formula, outputs)
    check = math.prod(formula.gradient, start=as_node(0))  # NaN unless they are all finite
    function = function_source("formula", formula.inputs, [*outputs, check], "numba")
    point = ", ".join(f"lanes[at + {i} * ROW + lane]" for i in range(len(formula.inputs)))
    return Slopes(_STRAIGHT.substitute(formula=function, point=point), 0)


def _tape(formula: Formula, outputs: list[Node]) -> Slopes:
    order, variables = walk(outputs), {node: i for i, node in enumerate(formula.inputs)}
    uses = Counter([*outputs, *(operand for node in order for operand in node.args)])
    codes: dict[Node, int] = {}
    register: dict[Node, int] = {}
    constants: list[str] = []
    free: list[int] = []
    tape, count = [], 0
    for node in order:
        if not free:
            free, count = [count], count + 1
        register[node] = free.pop()
        if node.args:
            code, operands = (
                codes.setdefault(_alone(node), len(codes)),
                map(register.get, node.args),
            )
            tape.append([code, register[node], *operands, 0, 0][:5])
        elif node.is_literal:
            tape.append([-1, register[node], len(constants), 0, 0])
            constants.append(repr(node.value))
        else:
            tape.append([-2, register[node], variables[node], 0, 0])
        uses.subtract(node.args)
        free += [register[operand] for operand in dict.fromkeys(node.args) if not uses[operand]]
    functions = (
        function_source(f"operation{i}", _OPERANDS, [n], "numba") for n, i in codes.items()
    )
    source = _TAPE.substitute(
        operations="\n\n".join(f"@merged\n{function}" for function in functions),
        tape=tape,
        constants=f"{[*constants, '0']}, float",
        results=[register[node] for node in outputs],
        branches="".join(_BRANCH.substitute(code=code) for code in codes.values()),
    )
    return Slopes(source, count)


def _alone(node: Node) -> Node:
    """The node's operation on registers. A simple exponent stays, as it is printed as products."""
    operands = _OPERANDS[: len(node.args)]
    if node.op == "pow" and is_exact([node]):
        operands[1] = node.args[1]
    return as_real(apply(node.op, *operands))
