"""What a spreadsheet needs beyond the graph's own spelling: legal names, and safe, short cells."""

import math
import re
import sys
import unicodedata
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence

from talweg.graph import OPERATIONS, Node, apply, as_node, evaluator, expression, walk, xp

LARGEST, SMALLEST = 1e307, sys.float_info.min

# Lengths in characters. A call takes five at least, so even the last nests less than Excel's 64.
_WORTH_SHARING, _READABLE, _LONGEST = 23, 110, 300


def cell_names(wishes: Iterable[str]) -> list[str]:
    """Distinct names for cells, none of which reads as a reference (beta1, r) or a value (true)."""
    taken: set[str] = set()
    names = []
    for wish in wishes:
        letters = (c if c.isascii() else unicodedata.name(c, "_").split()[-1].lower() for c in wish)
        name = re.sub(r"\W+|^(?=\d)|(?<=[A-Za-z])(?=\d)", "_", "".join(letters))[:60]
        if len(name) < 3 or name.lower() in ("true", "false"):
            name += "_"
        names.append(_unique(name, "_{}", 255, taken))
    return names


def sheet_names(labels: Iterable[str]) -> list[str]:
    """Distinct names that Excel takes for sheets, as near to the labels as can be."""
    taken = {"history"}  # Excel keeps this one for itself.
    plain = (" ".join(re.findall(r"[\w.,=()+-]+", re.sub(r"[^\0-\uffff]", "", s))) for s in labels)
    return [_unique(name or "Method", " ({})", 31, taken) for name in plain]


def _unique(wish: str, numbering: str, longest: int, taken: set[str]) -> str:
    name, count = wish[:longest].strip(), 1
    while name.casefold() in taken:
        suffix = numbering.format(count := count + 1)
        name = wish[: longest - len(suffix)].strip() + suffix
    taken.add(name.casefold())
    return name


def storable(value: float) -> float:
    """The nearest number that Excel can hold, or NaN, which is stored as the error #NUM!."""
    return value if SMALLEST <= abs(value) < math.inf else value - value


def without_traps(formulas: Sequence[Node]) -> list[Node]:
    """The same formulas, rewritten where a sheet would give an error and IEEE 754 a number.

    LibreOffice fails on a power that underflows, as x^2 soon does in a run that converges to 0.
    """
    new: dict[Node, Node] = {}
    for node in walk(formulas):
        args = [new[a] for a in node.args]
        if node.is_literal and not SMALLEST <= abs(node.value) <= LARGEST:
            new[node] = as_node(math.inf * node.value if abs(node.value) > 1 else 0)
        elif node.op == "pow":
            new[node] = _power(*args)
        elif _is_slope_of_tanh(node):
            new[node] = 1 / xp.cosh(xp.minimum(abs(args[1].args[0].args[0]), 350)) ** 2
        else:
            new[node] = apply(node.op, *args) if args else node
    return [new[node] for node in formulas]


def _is_slope_of_tanh(node: Node) -> bool:
    if node.op != "divide" or node.args[1].op != "pow":
        return False
    base = node.args[1].args[0]
    return base.op == "cosh" and node is 1 / base**2


def _power(base: Node, exponent: Node) -> Node:
    power = base**exponent
    if base.is_literal or base.op in ("setting", "schedule"):
        return power  # `spell` guards those that fade as the steps go.
    if not all(node.args or node.is_literal for node in walk([exponent])):
        return xp.where(base > 0, xp.exp(exponent * xp.log(base)), power)
    degree = exponent.value if exponent.is_literal else evaluator([], [exponent])()[0]
    if degree == 0:
        return as_node(1)
    if not degree > 1 or (degree < 16 and _keeps_clear_of_zero(base)):
        return power
    if degree in (2, 3, 4) and not base.args:
        return math.prod([base] * (int(degree) - 1), start=base)
    if degree == 2:
        return base**2  # `spell` writes it as SUMSQ.
    return xp.where(abs(base) < float(f"{1e-300 ** (1 / degree):.3g}"), 0, power)


def _keeps_clear_of_zero(node: Node) -> bool:
    """Whether this is either 0 or far from underflow, as x − 2 is."""
    shifted = node.op in ("add", "subtract") and any(a.is_literal and a.value for a in node.args)
    return shifted or node.is_literal or node.op == "cosh"


def always_computed(formulas: Iterable[Node]) -> set[Node]:
    """The nodes that are not only in a branch of an IF, where they may be undefined."""
    found = set(formulas)
    for node in reversed(walk(found)):
        if node in found:
            found.update(node.args[:1] if node.op == "where" else node.args)
    return found


def parts(formulas: Sequence[Node], *, cautious: bool) -> list[Node]:
    """The pieces that need cells of their own, to keep every formula short enough to read.

    With `cautious`, a piece that is only in a branch of an IF stays there if it possibly can.
    """
    order = walk(formulas)
    uses = Counter(operand for node in order for operand in node.args)
    free = always_computed(formulas) if cautious else set(order)
    length: dict[Node, int] = {}
    cut: set[Node] = set()

    def measure(node: Node) -> int:
        if not node.args:
            return 4 if node.op in ("cell", "above") else len(str(node.value))
        own = len("SUMSQ()" if node.op == "pow" else re.sub(r"#\d", "", OPERATIONS[node.op].cell))
        return own + sum(4 if a in cut else length[a] for a in node.args)

    for node in order:
        for operand in sorted(node.args, key=length.__getitem__, reverse=True):
            allowed = _READABLE if operand in free else _LONGEST
            is_shared = operand in free and uses[operand] > 1 and length[operand] > _WORTH_SHARING
            if operand.args and (is_shared or (measure(node) > allowed and length[operand] > 20)):
                cut.add(operand)
        length[node] = measure(node)
    return [node for node in order if node in cut]


def spell(formula: Node, names: Mapping[Node, str], fading: Mapping[Node, bool]) -> str:
    """A node in the spreadsheet's grammar, spelled out even if it has a name itself.

    `fading` has the powers that can only fail by underflow if their base is below 1, and tells
    whether it always is.
    """
    if formula.args and formula in names:
        names = {node: name for node, name in names.items() if node is not formula}
    known: ChainMap[Node, str] = ChainMap({}, names)  # type: ignore[arg-type]
    for node in walk([formula], stop=names):
        if node.op != "pow" or node in names:
            continue
        base, exponent = node.args
        if node in fading:
            power = expression(node, "cell", known)
            known[node] = f"IFERROR({power},0)"
            if not fading[node]:
                known[node] = f"IF({names[base]}<1,{known[node]},{power})"
        elif exponent is as_node(2) and not _keeps_clear_of_zero(base):
            known[node] = f"SUMSQ({expression(base, 'cell', known)})"
    return expression(formula, "cell", known)
