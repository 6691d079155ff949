"""Print a graph for people: as plain text, as LaTeX, or as a spreadsheet's cell formula."""

import math
import re
from collections.abc import Mapping

from talweg.graph.node import Node, walk
from talweg.graph.operations import OPERATIONS, Rank
from talweg.graph.spelling import Spelled, fill

LONGEST_EXPRESSION = 200_000

_GREEK = {
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa"),
    *("lambda", "mu", "nu", "xi", "rho", "sigma", "tau", "phi", "chi", "psi", "omega"),
}
_NAMED = {
    "text": {math.pi: "pi", math.e: "e", math.inf: "inf"},
    "latex": {math.pi: r"\pi", math.e: "e", math.inf: r"\infty"},
    "cell": {math.pi: "PI()", math.e: "EXP(1)", math.inf: "1E+307"},
}


def expression(node: Node, target: str, names: Mapping[Node, str] | None = None) -> str:
    """Write a node as one expression, in the target "text", "latex" or "cell".

    A node in `names` is written as its name, and not spelled out.
    """
    names = names or {}
    spelled: dict[Node, Spelled] = {}
    for each in walk([node], stop=names):
        if each in names:
            spelled[each] = Spelled(names[each])
        elif each.is_literal:
            spelled[each] = _number(each.value, target)
        elif not each.args:
            spelled[each] = Spelled(symbol(each.value) if target == "latex" else each.value)
        else:
            spelled[each] = _operation(each, target, [spelled[a] for a in each.args])
            if len(spelled[each].text) > LONGEST_EXPRESSION:
                raise ValueError(
                    f"written out, the expression passes {LONGEST_EXPRESSION:,} characters"
                )
    return spelled[node].text


def symbol(name: str) -> str:
    """A name in LaTeX: beta1 is β₁, m_hat is m̂, and a word is upright."""
    if name.endswith("_hat") and len(name) > 4:
        return rf"\hat{{{symbol(name[:-4])}}}"
    if match := re.fullmatch(r"([^\W\d_]+)_?(\d+)|([^\W_]{1,3})_([^\W_]+)", name):
        return f"{symbol(match[1] or match[3])}_{{{match[2] or symbol(match[4])}}}"
    if name in _GREEK or name == "eps":
        return r"\epsilon" if name == "eps" else rf"\{name}"
    word = re.sub(r"\W", "", name).replace("_", r"\_")
    return word if len(word) == 1 else rf"\mathrm{{{word}}}"


def _number(value: float, target: str) -> Spelled:
    text = _NAMED[target].get(abs(value)) or repr(abs(value)).removesuffix(".0")
    rank = Rank.ATOM
    if target == "latex" and (parts := re.fullmatch(r"(.+)e(.+)", text)):
        text = rf"{parts[1]} \cdot 10^{{{int(parts[2])}}}".removeprefix(r"1 \cdot ")
        rank = Rank.PRODUCT
    return Spelled(f"-{text}", min(rank, Rank.SIGN)) if value < 0 else Spelled(text, rank)


def _operation(node: Node, target: str, operands: list[Spelled]) -> Spelled:
    row = OPERATIONS[node.op]
    spelling, rank = getattr(row, target), row.rank
    if target == "cell" and node.op == "pow":
        rank = Rank.SIGN  # A spreadsheet reads -x^2 as (-x)^2.
    if node.op == "negative" and target != "cell":
        text, inner = operands[0]
        if inner == Rank.PRODUCT and not text.startswith("-"):
            return Spelled(f"-{text}", inner)
    if target != "latex":
        return fill(spelling, rank, operands)
    # Side by side, digits would read as one number, and words as one name.
    if node.op == "multiply" and (
        re.match(r"\{?\d|\\frac|\\mathrm", operands[1].text)
        or re.search(r"\\mathrm\{[^{}]*\}$", operands[0].text)
    ):
        spelling = r"#0 \cdot #1"
    spelled = fill(spelling, rank, operands, r"\left(#\right)")
    # A fraction holds together by itself, except under an exponent.
    return Spelled(spelled.text, Rank.POWER) if node.op == "divide" else spelled
