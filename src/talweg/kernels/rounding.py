"""Stochastic rounding to 16-bit floats, as part of the graph, so that all back ends agree.

A value rounds up with a chance equal to its distance from the number below. Steps smaller than the
spacing of the type then add up on average, where rounding to nearest would drop every one.
"""

from collections.abc import Sequence
from typing import Any

from talweg.graph import Node, leaf, xp

#: The tensor's place in its optimizer, its step count, and the element's place in memory.
DICE = [leaf("tensor"), leaf("count"), leaf("index")]

_DROPPED_BITS = {"bfloat16": 16, "float16": 13}
_SMALLEST_NORMAL_FLOAT16 = 2.0**-14


def stochastic(values: Sequence[Node], dtypes: Sequence[str]) -> list[Node]:
    """Round each float32 value to one that its dtype holds exactly."""
    tensor, count, index = DICE
    word = xp.int_add(_mix(xp.int_add(_mix(tensor), count)), index)
    rounded = []
    for place, (value, dtype) in enumerate(zip(values, dtypes, strict=True)):
        # One hash has enough bits for two values.
        word = word if place % 2 else _mix(word)
        noise = xp.int_shift(word, _integer(16)) if place % 2 else word
        rounded.append(_round(value, noise, dtype) if dtype in _DROPPED_BITS else value)
    return rounded


def _round(value: Node, noise: Node, dtype: str) -> Any:
    dropped = (1 << _DROPPED_BITS[dtype]) - 1

    def cut(number: Node) -> Any:
        bits = xp.int_add(xp.to_bits(number), xp.int_and(noise, _integer(dropped)))
        return xp.from_bits(xp.int_and(bits, _integer(~dropped)))

    if dtype == "bfloat16":
        rounded = cut(value)
    else:
        # Subnormals have the spacing of the lowest normal binade, so round them there.
        low = _SMALLEST_NORMAL_FLOAT16
        lift = xp.where(abs(value) < low, xp.where(value < 0, -low, low), 0)
        rounded = cut(value + lift) - lift
    return xp.where(value == value, rounded, value)  # Adding to a NaN's bits can carry it to zero.


def _mix(word: Node) -> Any:
    """MurmurHash3's finalizer, after an odd offset so that 0 doesn't map to 0."""

    def fold(word: Node, shift: int) -> Any:
        high = xp.int_and(xp.int_shift(word, _integer(shift)), _integer((1 << 32 - shift) - 1))
        return xp.int_xor(word, high)

    word = xp.int_add(word, _integer(0x9E3779B9))
    word = xp.int_multiply(fold(word, 16), _integer(0x85EBCA6B))
    return fold(xp.int_multiply(fold(word, 13), _integer(0xC2B2AE35)), 16)


def _integer(bits: int) -> Node:
    return leaf((bits + 2**31) % 2**32 - 2**31, "integer")
