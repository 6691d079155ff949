"""Fill in an operation's spelling, with the brackets that keep its order of evaluation."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from talweg.graph.operations import Rank


class Spelled(NamedTuple):
    text: str
    rank: Rank = Rank.ATOM


def fill(spelling: str, rank: Rank, operands: Sequence[Spelled], brackets: str = "(#)") -> Spelled:
    """Put the operands in place of `#0`, `#1` and `#2`."""
    is_call = re.match(r"[\w.]+\(", spelling) is not None

    def place(match: re.Match[str]) -> str:
        index = int(match[1])
        text, inner = operands[index]
        enclosed = spelling[: match.start()].endswith(("frac{", "}{", "^{"))
        if rank == Rank.ATOM or is_call or enclosed:
            return text
        # Floating-point sums and products don't associate, so a + (b + c) keeps its brackets.
        leads = index == 0 and rank in (Rank.SUM, Rank.PRODUCT)
        doubles_sign = index > 0 and rank > Rank.COMPARISON and text.startswith("-")
        loose = inner < rank if leads else inner <= rank or doubles_sign
        return brackets.replace("#", text) if loose else text

    return Spelled(re.sub(r"#(\d)", place, spelling), Rank.ATOM if is_call else rank)
