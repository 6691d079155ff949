"""Print a rule's step and a formula as one Numba kernel, whose vector lanes are separate runs.

The runs of a chunk lie side by side: its memory has a row for each number that a run holds, and a
column for each run. So every loop over the lanes works on adjacent floats.
"""

from collections.abc import Iterable, Sequence
from string import Template

from talweg.graph import Node, dependents, function_source
from talweg.kernels.program import HIGH, LOW, Program
from talweg.kernels.slopes import slopes
from talweg.objectives.formula import Formula
from talweg.rules import trace as traced
from talweg.rules.schedules import K

LANES = 128
#: The floats from one row to the next. A power of two would make rows collide in the cache.
ROW = LANES + 8
#: The number of step counts whose hoisted values are remembered.
MEMO = 1024

# Where rows begin. RUN is the lane's place in its batch, COUNT is t at the window's start, and LAST
# is the number of steps that it takes in this window. From FIRST_COLUMN on, each of the program's
# columns (x, g, state) has a row for each variable. The kernel's scratch rows follow those.
RUN, COUNT, LAST, F, FIRST_COLUMN = range(0, 5 * ROW, ROW)

_SOURCE = Template('''\
"""$title"""

import math

import numpy as np
from numba import float64, uint64

from talweg.kernels.machine import *
from talweg.kernels.calls import apart, merged, power

real = float64
ROW, MEMO, SIZE, LOOKS_AHEAD, TIMED = $row, $memo, $size, $looks_ahead, $timed_count
BOUNDED = $bounded
$places


$slopes

@merged
$rate

@merged
$prologue

@merged
$timed

@merged
$point

@merged
$element

@merged
def recall(lanes, active, k, inputs, memo):
    """Give each lane what depends on its own step count. Powers cost more than a whole step."""
    for lane in range(uint64(active)):
        t = lanes[COUNT + lane] + k + 1
        at = (int(t) & (MEMO - 1)) * (TIMED + 1)
        if memo[at] != t:
            ($memo_cells) = timed(t, $settings)
            memo[at] = t
        for j in range(TIMED):
            lanes[HOISTED + j * ROW + lane] = memo[at + 1 + j]


@merged
def pin(lanes, active, at, inputs):
    """Zero each infinite slope that pushes against a bound. Say whether all are finite then."""
    finite = True
    for i in range(SIZE):
        low, high = inputs[BOX + i], inputs[BOX + SIZE + i]
        for lane in range(active):
            x, g = lanes[at + i * ROW + lane], lanes[G + i * ROW + lane]
            if math.isinf(g) and x == (low if g * inputs[BOX + 2 * SIZE] > 0 else high):
                g = lanes[G + i * ROW + lane] = 0.0
            finite &= math.isfinite(g)
    return finite


@merged
def steps(lanes, active, first, last, before, inputs, rates, memo):
    for k in range(first, last):
        t = float64(before + k + 1)
        lr = $lr
        h = prologue(t, lr, $settings)
        if TIMED:
            recall(lanes, active, k, inputs, memo)

        for i in range(SIZE * LOOKS_AHEAD):
            low, high = inputs[BOX + i], inputs[BOX + SIZE + i]
            for lane in range(active):
                at = i * ROW + lane
                (lanes[POINT + at],) = point($point_arguments)

        wanted = POINT if LOOKS_AHEAD else X
        if slopes(lanes, active, wanted, False) << 1:  # less the sign of −0
            if not (BOUNDED and pin(lanes, active, wanted, inputs)):
                return k

        for i in range(SIZE):
            low, high = inputs[BOX + i], inputs[BOX + SIZE + i]
            for lane in range(active):
                at = i * ROW + lane
                new = element($element_arguments)
                $stores
    return last


@entry("int64(int64, int64, int64, int64, int64, int64, int64, int64)", c=True)
def advance(chunk, active, first, last, before, inputs_at, rates_at, memo_at):
    """Take the steps from first to last of a window, which began after `before` steps.

    Return the one that it stopped at: last, or else one for which a lane's gradient isn't finite.
    """
    lanes, inputs = pointer(chunk, float64), pointer(inputs_at, float64)
    rates, memo = pointer(rates_at, float64), pointer(memo_at, float64)
    if active == 1:  # Told so, the compiler keeps a single run in registers.
        return steps(lanes, 1, first, last, before, inputs, rates, memo)
    return steps(lanes, active, first, last, before, inputs, rates, memo)


@entry("int64(int64, int64, int64)", c=True)
def look(chunk, active, inputs_at):
    """Compute f and the gradient at each lane's x."""
    lanes = pointer(chunk, float64)
    if slopes(lanes, active, X, True) << 1 and BOUNDED:
        pin(lanes, active, X, pointer(inputs_at, float64))
    return 0
''')


def rows(program: Program, formula: Formula) -> int:
    """The number of rows in a chunk."""
    columns = (len(_columns(program)) + 1) * len(formula.inputs)
    return FIRST_COLUMN // ROW + columns + len(program.hoisted) + slopes(formula).registers


def source(
    program: Program, formula: Formula, rate: Node | None, knobs: Sequence[Node], in_step: bool
) -> str:
    """The Numba module for a program without scalar state, whose bounds are "each" or None.

    The kernel's `inputs` are the program's uniforms after lr, the `knobs`, the lows, the highs,
    and 1 to minimise or −1 to maximise.

    Args:
        rate: The rate as a graph of `K` and the `knobs`, or None to read it from a table by `K`.
        in_step: Whether all lanes have the same step count. If not, `rate` must be constant.
    """
    size, columns, uniforms = len(formula.inputs), _columns(program), program.uniforms[1:]
    varying = set() if in_step else dependents(program.hoisted, [traced.T])
    timed = [node for node in program.hoisted if node in varying]

    names = ["X", "G", *(f"STATE{i}" for i in range(len(columns) - 2)), "POINT", "HOISTED"]
    places = {"COUNT": COUNT, "F": F}
    places |= {name: FIRST_COLUMN + i * size * ROW for i, name in enumerate(names)}
    places["REGISTERS"] = places["HOISTED"] + len(program.hoisted) * ROW
    cells = {node: f"lanes[{name} + at]" for node, name in zip(columns, names, strict=False)}
    cells |= {node: f"inputs[{i}]" for i, node in enumerate([*uniforms, *knobs])}
    cells |= {LOW: "low", HIGH: "high", traced.LR: "lr", K: "t - 1"}
    cells[traced.T] = "t" if in_step else "lanes[COUNT + lane] + k + 1"
    hoisted = {node: f"h[{i}]" for i, node in enumerate(program.hoisted)}
    hoisted |= {node: f"lanes[HOISTED + {i} * ROW + lane]" for i, node in enumerate(timed)}

    def listed(nodes: Iterable[Node]) -> str:
        return "".join(f"{cells[node]}, " for node in nodes).strip()

    def printed(name: str, inputs: Sequence[Node], outputs: Sequence[Node]) -> str:
        return function_source(name, inputs, outputs, "numba")

    seen = [traced.T, *program.uniforms, *(n for n in program.columns if n is not traced.G)]
    written = [columns[column] for column in program.written]
    nexts = [traced.X, *(slot.next for slot in program.trace.slots)]
    prologue, element = program.source("numba")
    return _SOURCE.substitute(
        title=f"{program.trace.name} on a formula, for many runs at once.",
        row=ROW,
        memo=MEMO,
        size=size,
        looks_ahead=program.point is not None,
        bounded=LOW in set(program.columns),
        timed_count=len(timed),
        places="\n".join(
            [f"{name} = {place // ROW} * ROW" for name, place in places.items()]
            + [f"BOX = {len(uniforms) + len(knobs)}"]
        ),
        slopes=slopes(formula).source,
        rate=printed("rate", [K, *knobs], [] if rate is None else [rate]),
        prologue=prologue.replace("math.pow(", "power(") if in_step else prologue,
        timed=printed("timed", [traced.T, *uniforms], timed),
        point=printed("point", seen, [traced.X if program.point is None else program.point]),
        element=element,
        lr="rates[before + k]" if rate is None else f"rate({listed([K, *knobs])})[0]",
        settings=listed(uniforms),
        memo_cells="".join(f"memo[at + {i + 1}], " for i in range(len(timed))).strip(),
        point_arguments=listed(seen),
        element_arguments=" ".join([listed(program.columns), ", ".join(hoisted.values())]),
        stores="\n                ".join(
            f"{cells[node]} = new[{i}]"
            for i, node in enumerate(written)
            if i == 0 or nexts[i] is not node
        ),
    )


def _columns(program: Program) -> list[Node]:
    """Those that each run has of its own."""
    return program.columns[: 2 + len(program.trace.slots)]
