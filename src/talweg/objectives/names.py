"""Decide which names are a formula's variables, and in what order they come."""

import re
from collections.abc import Iterable

from talweg.objectives.doubts import check_names
from talweg.objectives.errors import FormulaError
from talweg.objectives.tokens import Token

_HEADING = re.compile(r"(NAME( OPEN NAME( COMMA NAME)* CLOSE)?)?")


def natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """Alphabetical, but with x2 before x10."""

    def key(name: str) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", name.casefold())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)], name

    return tuple(sorted(names, key=key))


def read_variables(text: str, found: list[Token]) -> tuple[tuple[str, ...], list[Token]]:
    """The variables in order, and the tokens that follow a heading such as `f(x, y) =`."""
    label, listed, body = _heading(text, found)
    names: dict[str, Token] = {}
    for token in body:
        if token.kind == "NAME":
            names.setdefault(token.value, token)
    if label in names:
        problem = f"{label} stands on both sides of '='; type only the expression to minimise"
        raise FormulaError(problem, text, names[label].start)
    check_names(text, body, names, set(listed))
    return _as_listed(text, names, listed) if listed else natural_order(names), body


def _heading(text: str, found: list[Token]) -> tuple[str, list[str], list[Token]]:
    """The name left of an equals sign, the variables listed there, and what is on the right."""
    signs = [i for i, token in enumerate(found) if token.kind == "EQUALS"]
    if not signs:
        return "", [], found
    left = found[: signs[0]]
    if len(signs) > 1 or not _HEADING.fullmatch(" ".join(token.kind for token in left)):
        problem = (
            "only a heading such as f(x, y) can stand before '='; to solve a = b, type (a - b)^2"
        )
        raise FormulaError(problem, text, found[signs[-1]].start)
    listed = [token.value for token in left[2::2]]
    if len(set(listed)) < len(listed):
        raise FormulaError("a variable is listed twice; list each once", text, left[1].start)
    return left[0].value if left else "", listed, found[signs[0] + 1 :]


def _as_listed(text: str, names: dict[str, Token], listed: list[str]) -> tuple[str, ...]:
    """The variables in a heading's order. In f(x) = x1 + x2, the heading lists a vector."""
    members: dict[str, list[str]] = {name: [] for name in listed}
    for name, token in names.items():
        stem = name if name in members else name.rstrip("0123456789")
        if stem not in members or (stem != name and stem in names):
            problem = f"{name} isn't listed before '='; list it there, or type its value"
            raise FormulaError(problem, text, token.start)
        members[stem].append(name)
    return tuple(name for stem in listed for name in natural_order(members[stem] or [stem]))
