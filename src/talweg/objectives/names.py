"""Decide which names are a formula's variables, and refuse those that may mean something else."""

import difflib
import itertools
import keyword
import re
import unicodedata
from collections.abc import Container, Iterable

from talweg.objectives.errors import FormulaError
from talweg.objectives.functions import BUILT_INS, NAMES, bare_name
from talweg.objectives.tokens import Token
from talweg.objectives.vocabulary import CONSTANTS, FUNCTIONS

LONGEST_NAME = 40

_GREEK = {
    unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"): letter
    for letter in "αβγδεζηθικλμνξρστυφχψω"
}


def natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """Alphabetical, but with x2 before x10."""

    def key(name: str) -> tuple[list[tuple[int, str]], str]:
        parts = re.split(r"([0-9]+)", name.casefold())
        digits = (part.lstrip("0") if i % 2 else part for i, part in enumerate(parts))
        return [(len(part) * (i % 2), part) for i, part in enumerate(digits)], name

    return tuple(sorted(names, key=key))


def read_variables(text: str, found: list[Token]) -> tuple[tuple[str, ...], list[Token]]:
    """The variables in order, and the tokens that follow a heading such as `f(x, y) =`."""
    label, declared, body = _heading(text, found)
    names: dict[str, Token] = {}
    for token in body:
        if token.kind == "NAME":
            names.setdefault(token.value, token)
    if label in names:
        problem = f"{label} stands on both sides of '='; type only the expression to minimise"
        raise FormulaError(problem, text, names[label].start)
    _check_built_in(text, body)
    _check_neighbours(text, body, declared)
    spellings: dict[str, str] = {}
    for name, token in names.items():
        if problem := _doubt(name, {*names, *declared} if name not in declared else None):
            raise FormulaError(problem, text, token.start)
        if (other := spellings.setdefault(_likeness(name), name)) != name:
            if name in declared and other in declared:
                continue
            problem = f"{name} and {other} may be one variable or two; type {other} for both, or"
            raise FormulaError(f"{problem} give one another name", text, token.start)
    return _ordered(text, names, declared), body


def _heading(text: str, found: list[Token]) -> tuple[str, list[str], list[Token]]:
    """The name left of an equals sign, the variables listed there, and what is on the right."""
    signs = [i for i, token in enumerate(found) if token.kind == "EQUALS"]
    if not signs:
        return "", [], found
    left = found[: signs[0]]
    shape = " ".join(token.kind for token in left)
    if len(signs) > 1 or not re.fullmatch(
        r"((NAME|CALL) OPEN NAME( COMMA NAME)* CLOSE|NAME)?", shape
    ):
        problem = "an equation can't be minimised; type one expression, such as (left - right)^2"
        raise FormulaError(problem, text, found[signs[-1]].start)
    if left and left[0].kind == "CALL":
        problem = f"{left[0].value} is already a function; call yours f"
        raise FormulaError(problem, text, left[0].start)
    declared = [token.value for token in left[2::2]]
    if len(set(declared)) < len(declared):
        raise FormulaError("a variable is listed twice; list each once", text, left[1].start)
    return left[0].value if left else "", declared, found[signs[0] + 1 :]


def _ordered(text: str, names: dict[str, Token], declared: list[str]) -> tuple[str, ...]:
    """A heading's order if it lists the variables. In f(x) = x1 + x2 it lists a vector."""
    if not declared:
        return natural_order(names)
    members: dict[str, list[str]] = {name: [] for name in declared}
    for name, token in names.items():
        stem = name if name in members else name.rstrip("0123456789")
        if stem not in members or (stem != name and stem in names):
            problem = f"{name} isn't listed left of '='; list it there, or type its value"
            raise FormulaError(problem, text, token.start)
        members[stem].append(name)
    return tuple(name for stem in declared for name in natural_order(members[stem] or [stem]))


def _is_word(token: Token) -> bool:
    name = token.value
    return token.kind == "NAME" and name.isalpha() and len(name) > 1 and name.lower() not in _GREEK


def _check_built_in(text: str, body: list[Token]) -> None:
    """A misspelt built-in must not pass for a variable."""
    words = [token for token in body if _is_word(token) and len(token.value) > 2]
    only_words = re.fullmatch(r"[^\W_]+", bare_name(text)) is not None
    if words and only_words:
        close = difflib.get_close_matches(bare_name(text), NAMES, n=1)
        if close or len(body) == 1:
            advice = f"type {NAMES[close[0]]}" if close else f"choose from {', '.join(BUILT_INS)}"
            problem = f"there is no built-in function of this name; {advice}, or type a formula"
            raise FormulaError(problem, text, body[0].start)
    for token in {token.value: token for token in reversed(words)}.values():
        word = token.value.lower()
        close = [word] if word in NAMES else difflib.get_close_matches(word, NAMES, 1, 0.87)
        if close and len(word) > 4:
            problem = f"the built-in {NAMES[close[0]]} can't be part of a formula; type it alone"
            raise FormulaError(f"{problem}, or write it out", text, token.start)


def _check_neighbours(text: str, body: list[Token], declared: list[str]) -> None:
    """A name before a bracket may be a function or an array, and words in a row may be prose."""
    called = {a.start for a, b in itertools.pairwise(body) if b.kind == "OPEN"}
    variables = {token.value for token in body if token.start not in called} | {*declared}
    for i, (token, after) in enumerate(itertools.pairwise(body)):
        name, problem = token.value, ""
        if token.kind != "NAME":
            continue
        if after.kind == "OPEN":
            inside = [each.kind for each in body[i + 2 : i + 5]]
            index = body[i + 2].value
            if inside[:2] == ["NUMBER", "CLOSE"] and index.isdigit() and len(name) == 1:
                problem = (
                    f"this may be an element or a product; type {name}{index} or {name}*{index}"
                )
            elif after.value == "[" and (
                inside[1:2] == ["CLOSE"] or inside[::2] == ["MINUS", "CLOSE"]
            ):
                problem = f"an index must be 0, 1, 2 and so on; type {name}[0], or * for a product"
            elif name not in variables and not re.fullmatch(r"[xyz][0-9]*", name):
                problem = _unknown_function(name, variables)
        elif after.kind in ("NAME", "BARE", "CALL") and (_is_word(token) or _is_word(after)):
            problem = _doubt(name, variables) or _doubt(after.value, variables)
            problem = problem or f"nothing joins {name} to {after.value}; type * for a product"
        if problem:
            raise FormulaError(problem, text, token.start)


def _unknown_function(name: str, variables: Container[str]) -> str:
    close = difflib.get_close_matches(name.lower(), FUNCTIONS, n=1)
    pieces = _pieces(name, variables) if len(name) <= LONGEST_NAME else []
    if len(pieces) > 1 and pieces[-1].lower() in FUNCTIONS and _are_known(pieces, variables):
        close = ["*".join(pieces)]
    advice = f"type {close[0]}(...)" if close else "use sin, exp, log, sqrt, abs, max and the like"
    return f"there is no function {name}; {advice}, or {name}*(...) for a product"


def _doubt(name: str, variables: Container[str] | None) -> str:
    """Why this name may not be meant as a variable, if there is a reason."""
    if len(name) > LONGEST_NAME:
        return f"a name can have {LONGEST_NAME} characters, and this has {len(name)}; shorten it"
    if keyword.iskeyword(name) and name != "lambda":
        return f"{name} belongs to Python code; type a formula such as (x - 2)^2"
    if name.lower() in ("inf", "infty", "infinity", "nan", "oo"):
        return f"{name} isn't a finite number; type one that is"
    if variables is None or "_" in name or name.lower() in _GREEK or name in FUNCTIONS:
        return ""
    pieces = _pieces(name, variables)
    if len(pieces) < 2 or name[0] in "Δδ":
        return ""
    first, last = pieces[0], pieces[-1]
    if len(pieces) == 2 and first.lower() in FUNCTIONS:
        if last.isdigit():
            return f"{name} can be read in two ways; type {first}({last}*x) or {first}(x)^{last}"
        if name != "cost" or last in variables:
            return f"{name} may be a function without brackets; type {first}({last}), or {first}_{last} for a variable"
    if last.isdigit():
        return ""
    if _are_known(pieces, variables) or (
        len(pieces) == 2
        and len(name.rstrip("0123456789")) == 2
        and any(p in variables for p in pieces)
    ):
        product = " ".join(p if p.lower() in FUNCTIONS else f"{p}*" for p in pieces).replace(
            "* ", "*"
        )
        return f"{name} may be a product; type {product.rstrip('*')}, or {'_'.join(pieces)} for one variable"
    return ""


def _pieces(name: str, variables: Container[str]) -> list[str]:
    """The name cut into the longest functions, constants and other variables, else into letters."""
    pieces = []
    rest = name
    while rest:
        known = (rest[:n] for n in range(len(rest), 1, -1) if rest[:n] != name)
        piece = next((p for p in known if _are_known([p], variables)), "")
        pieces.append(piece or re.findall(r"[0-9]+|.[0-9]*", rest)[0])
        rest = rest.removeprefix(pieces[-1])
    return pieces


def _are_known(pieces: list[str], variables: Container[str]) -> bool:
    return all(
        piece in variables
        or piece in ("x", "y", "z")
        or any(piece.lower() in table for table in (FUNCTIONS, CONSTANTS, _GREEK))
        for piece in pieces
    )


def _likeness(name: str) -> str:
    """What x and X, θ and theta, or x01 and x1 have in common."""
    stem = name.rstrip("0123456789")
    index = name[len(stem) :]
    return _GREEK.get(stem.casefold(), stem.casefold()) + (index.lstrip("0") or index[:1])
