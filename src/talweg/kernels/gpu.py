"""The GPU back end: print a program as Triton source, which steps a whole table in one launch."""

from functools import cache
from string import Template
from typing import Any

from talweg.kernels import table as at
from talweg.kernels.cache import in_memory
from talweg.kernels.program import Program
from talweg.kernels.table import Table

BLOCK, WARPS = 2048, 8
NORM_PARTS = 1024
# Memory sets the pace, so fused multiply-adds would gain nothing, and would differ from the CPU.
OPTIONS = {"num_warps": WARPS, "enable_fp_fusion": False}
_ROWS_A_PROGRAM = 128

_SOURCE = Template('''\
"""$title"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

$layout
HOISTED = tl.constexpr($first_hoisted)
BLOCK = tl.constexpr($block)
PIECE = tl.constexpr($piece)
PARTS = tl.constexpr($norm_parts)
LANES = tl.constexpr($lanes)


@triton.jit
def power(base, exponent):
    size = tl.where(exponent == 0, 1.0, tl.exp(exponent * tl.log(tl.abs(base))))
    is_odd = tl.floor(exponent * 0.5) != exponent * 0.5
    signed = tl.where(tl.floor(exponent) == exponent, tl.where(is_odd, -size, size), float("nan"))
    return tl.where(base < 0, signed, size)


@triton.jit
$prologue

@triton.jit
$element

@triton.jit
def typed(address, dtype: tl.constexpr):
    return address.to(tl.pointer_type(dtype))


@triton.jit
def load(address, index, size, dtype: tl.constexpr, whole: tl.constexpr):
    """Only a whole, aligned block can go without a mask, in loads of 16 bytes."""
    # Not through typed(): Triton 3.6 drops a hint that is put on the result of a call.
    start = address.to(tl.pointer_type(tl.int16 if dtype == tl.bfloat16 else dtype))
    if whole:
        value = tl.load(tl.multiple_of(start, 16) + index)
    else:
        value = tl.load(start + index, mask=index < size, other=0)
    if dtype == tl.bfloat16:
        value = (value.to(tl.int32) << 16).to(tl.float32, bitcast=True)
    return value.to(tl.$real)


@triton.jit
def store(address, index, size, value, dtype: tl.constexpr, whole: tl.constexpr):
    start = address.to(tl.pointer_type(tl.int16 if dtype == tl.bfloat16 else dtype))
    if dtype == tl.bfloat16:
        value = (value.to(tl.int32, bitcast=True) >> 16).to(tl.int16)
    if whole:
        tl.store(tl.multiple_of(start, 16) + index, value)
    else:
        tl.store(start + index, value, mask=index < size)


@triton.jit
def row_of(table, block):
    """The row that holds this block, by bisection."""
    rows, width = table + tl.load(table + FIRST_ROW), tl.load(table + WIDTH)
    high = tl.load(table + ROWS)
    low = high * 0
    while high - low > 1:
        middle = (low + high) >> 1
        is_before = tl.load(rows + middle * width + START) <= block
        low, high = tl.where(is_before, middle, low), tl.where(is_before, high, middle)
    return rows + low * width


@triton.jit
def begin(table):
    """For each row: decide whether it steps, advance its count, and hoist."""
    r = tl.program_id(0) * LANES + tl.arange(0, LANES)
    listed = r < tl.load(table + ROWS)
    row = table + tl.load(table + FIRST_ROW) + r * tl.load(table + WIDTH)
    floats = typed(table, tl.float64)
    go = tl.where(tl.load(floats + SKIP) == 0, tl.load(row + G, mask=listed, other=0), 0) != 0
    count = typed(tl.load(row + COUNT, mask=go, other=0), tl.float64)
    t = tl.load(count, mask=go, other=0) + 1
    $scalar_pointers
    new = prologue($prologue_arguments, tl.float64)
    # Several warps can hold copies of one lane, and all must have read before any writes.
    tl.debug_barrier()
    tl.store(count, t, mask=go)
    tl.store(row + TURN, tl.where(go, t.to(tl.int64) & 0xFFFFFFFF, -1), mask=listed)
    $keep


@triton.jit
def update_block(row, first, size, turn, whole: tl.constexpr):
    index = first + tl.arange(0, BLOCK if whole else PIECE)
    $loads
    new = element($element_arguments, tl.$real)
    $stores


@triton.jit
def update(table):
    block = tl.program_id(0)
    row = row_of(table, block)
    turn = tl.load(row + TURN)
    if turn >= 0:
        first, size = (block - tl.load(row + START)) * BLOCK, tl.load(row + SIZE)
        addresses = $addresses
        if (first + BLOCK <= size) & (addresses & 15 == 0):
            update_block(row, first, size, turn, True)
        else:
            # In small pieces, so that this rare path doesn't set the kernel's need for registers.
            end = tl.minimum(first + BLOCK, size)
            while first < end:
                update_block(row, first, size, turn, False)
                first += PIECE


@triton.jit(do_not_specialize=["blocks"])
def norm_parts(table, parts, blocks):
    """The norm of an equal share of the blocks. A shrunken sum stands by in case of overflow."""
    part = tl.program_id(0).to(tl.int64)
    block, stop = part * blocks // tl.num_programs(0), (part + 1) * blocks // tl.num_programs(0)
    shrink = tl.full((), $shrink, tl.$real)
    plain, shrunk = tl.zeros((BLOCK,), tl.$real), tl.zeros((BLOCK,), tl.$real)
    row = row_of(table, block)
    while block < stop:
        address, start, size = tl.load(row + G), tl.load(row + START), tl.load(row + SIZE)
        end = tl.minimum(start + tl.cdiv(size, BLOCK), stop)
        while (block < end) & (address != 0):
            first = (block - start) * BLOCK
            index = first + tl.arange(0, BLOCK)
            if (first + BLOCK <= size) & (address & 15 == 0):
                g = load(address, index, size, tl.$dtype, True)
            else:
                g = load(address, index, size, tl.$dtype, False)
            plain += g * g
            shrunk += (g * shrink) * (g * shrink)
            block += 1
        block = end
        row += tl.load(table + WIDTH)
    total, spare = tl.sum(plain).to(tl.float64), tl.sum(shrunk).to(tl.float64)
    overflowed = total == float("inf")
    norm = tl.where(overflowed, tl.sqrt(spare) / shrink.to(tl.float64), tl.sqrt(total))
    tl.store(parts + part, norm)


@triton.jit
def norm_whole(parts, norm):
    values = tl.load(parts + tl.arange(0, PARTS))
    largest = tl.max(values)
    largest = tl.where((largest > 0) & (largest < float("inf")), largest, 1.0)
    tl.store(norm, largest * tl.sqrt(tl.sum((values / largest) * (values / largest))))
''')


def source(program: Program) -> str:
    """The Triton module for this program."""
    variant, dtypes = program.variant, program.dtypes
    columns, hoisted = range(len(program.columns)), range(len(program.hoisted))
    scalars = range(len(program.next_scalars))
    dice = ["tl.load(row + TENSOR).to(tl.int32)", "turn.to(tl.int32)", "index.to(tl.int32)"]
    prologue, element = program.source("triton")
    return _SOURCE.substitute(
        title=f"One step of {program.trace.name} in {variant.dtype}.",
        layout=at.layout("tl.constexpr({})"),
        first_hoisted=at.first_hoisted(program),
        block=BLOCK,
        piece=32 * WARPS,
        norm_parts=NORM_PARTS,
        lanes=_ROWS_A_PROGRAM,
        real=variant.real,
        dtype=variant.dtype,
        shrink=2.0**-600 if variant.real == "float64" else 2.0**-90,
        prologue=prologue,
        element=element,
        scalar_pointers="\n    ".join(
            f"s{i} = typed(tl.load(row + {at.first_scalar(program) + i}, mask=go, other=0), "
            "tl.float64)"
            for i in scalars
        ),
        prologue_arguments=", ".join(
            ["t", *(f"tl.load(floats + UNIFORMS + {i})" for i in range(len(program.uniforms)))]
            + [f"tl.load(s{i}, mask=go, other=0)" for i in scalars]
        ),
        keep="\n    ".join(
            [
                f"tl.store(typed(row + HOISTED + {i}, tl.{variant.real}), new[{i}], mask=go)"
                for i in hoisted
            ]
            + [f"tl.store(s{i}, new[{len(hoisted) + i}], mask=go)" for i in scalars]
        ),
        addresses=" | ".join(f"tl.load(row + X + {i})" for i in columns),
        loads="\n    ".join(
            [f"at{i} = tl.load(row + X + {i})" for i in columns]
            + [f"c{i} = load(at{i}, index, size, tl.{dtypes[i]}, whole)" for i in columns]
            + [f"h{i} = tl.load(typed(row + HOISTED + {i}, tl.{variant.real}))" for i in hoisted]
        ),
        element_arguments=", ".join(
            [f"c{i}" for i in columns] + dice * bool(program.dice) + [f"h{i}" for i in hoisted]
        ),
        stores="\n    ".join(
            f"store(at{column}, index, size, new[{i}], tl.{dtypes[column]}, whole)"
            for i, column in enumerate(program.written)
        ),
    )


@cache
def module(program: Program) -> Any:
    """The kernels of this program, which Triton compiles at their first launch."""
    return in_memory(source(program))


class Kernels:
    """Launches for a table, of which `words` is the copy on the device.

    There is no autotuning, which would repeat an update in place.
    """

    def __init__(self, program: Program, table: Table) -> None:
        self._module = module(program)
        self._blocks = table.size
        self._row_programs = -(-len(table.rows) // _ROWS_A_PROGRAM)

    def step(self, words: Any) -> None:
        self._module.begin[(self._row_programs,)](words, **OPTIONS)
        self._module.update[(self._blocks,)](words, **OPTIONS)

    def norm(self, words: Any, parts: Any, norm: Any) -> None:
        """`parts` has room for NORM_PARTS, and starts as zeros."""
        programs = min(NORM_PARTS, self._blocks)
        self._module.norm_parts[(programs,)](words, parts, self._blocks, **OPTIONS)
        self._module.norm_whole[(1,)](parts, norm, **OPTIONS)
