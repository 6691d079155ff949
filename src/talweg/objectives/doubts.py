"""Refuse a name that may not be meant as a variable: xy, sinx, x2 + y2, foo(x), rosenbrok."""

import difflib
import itertools
import keyword
import re
import unicodedata
from collections.abc import Container, Iterator, Mapping, Set

from talweg.objectives.errors import FormulaError
from talweg.objectives.functions import BUILT_INS, NAMES, bare_name
from talweg.objectives.tokens import Token
from talweg.objectives.vocabulary import CONSTANTS, FUNCTIONS, GREEK

_USUAL = re.compile(r"[xyz][0-9]*")  # taken for variables even where they don't stand alone
# A Russian keyboard's х and у look just like x and y.
_CYRILLIC = str.maketrans("аеорсух", "aeopcyx")


def check_names(text: str, body: list[Token], names: Mapping[str, Token], listed: Set[str]) -> None:
    """Raise on the first doubt. `names` has each name's first token; a heading lists `listed`."""
    heads = {a.start for a, b in itertools.pairwise(body) if b.kind == "OPEN"}
    variables = {t.value for t in body if t.kind == "NAME" and t.start not in heads} | listed
    unlisted = [token for name, token in names.items() if name not in listed]
    doubts = itertools.chain(
        _built_ins(text, body, unlisted),
        _calls(body, variables),
        ((token, _reading(token.value, variables)) for token in unlisted),
        _prose(body),
        _false_indices(text, body, unlisted),
        _twins(unlisted),
    )
    for token, problem in doubts:
        if problem:
            raise FormulaError(problem, text, token.start)


def _is_word(token: Token) -> bool:
    name = token.value
    return token.kind == "NAME" and name.isalpha() and len(name) > 1 and name.lower() not in GREEK


def _built_ins(text: str, body: list[Token], names: list[Token]) -> Iterator[tuple[Token, str]]:
    """A built-in's name that is misspelt, or is inside a formula."""
    words = [token for token in names if _is_word(token) and len(token.value) > 2]
    unknown = "there is no built-in function of this name"
    if words and (whole := bare_name(text)).isalnum():
        if close := difflib.get_close_matches(whole, NAMES, n=1):
            yield body[0], f"{unknown}; did you mean {NAMES[close[0]]}?"
        parts = [token for token in body if token.kind != "MINUS"]
        if all(map(_is_word, parts)) and not _reading(parts[0].value, ()):
            yield body[0], f"{unknown}; type a formula, or one of {', '.join(BUILT_INS)}"
    for token in words:
        # The cut-off lets `plate` and `both` pass.
        if close := difflib.get_close_matches(token.value.lower(), NAMES, n=1, cutoff=0.89):
            yield token, f"the built-in {NAMES[close[0]]} must stand alone; type only its name"


def _calls(body: list[Token], variables: Set[str]) -> Iterator[tuple[Token, str]]:
    """A name before a bracket, where it may be an array or a function, and not a factor."""
    for at, (token, bracket) in enumerate(itertools.pairwise(body)):
        if token.kind != "NAME" or bracket.kind != "OPEN":
            continue
        name, index = token.value, body[at + 2].value
        inside = " ".join(each.kind for each in body[at + 2 : at + 5])
        if inside.startswith("NUMBER CLOSE") and index.isdigit() and len(name) == 1:
            yield (
                token,
                f"this may be an element or a product; type {name}{index} or {name}*{index}",
            )
        elif bracket.value == "[" and re.match(r"(MINUS )?\w+ CLOSE|NAME \w+ NUMBER", inside):
            yield token, f"an index must be a whole number; type {name}[0], or * for a product"
        elif name not in variables and not _USUAL.fullmatch(name):
            pieces = _pieces(name, variables)
            if pieces[-1].lower() in FUNCTIONS and _are_known(pieces, variables):
                close = ["*".join(pieces)]
            else:
                close = difflib.get_close_matches(name.lower(), FUNCTIONS, n=1, cutoff=0.72)
            advice = f"did you mean {close[0]}(...)" if close else "use sin, exp, log and the like"
            problem = f"there is no function {name}; {advice}, or {name}*(...) for a product"
            yield token, problem + "?" * len(close)


def _prose(body: list[Token]) -> Iterator[tuple[Token, str]]:
    """Words in a row, as in `minimize x^2` or `x squared`."""
    if body and body[0].kind == "BARE" and body[0].value in ("min", "max"):
        yield body[0], "type only the expression to minimise; to maximise, negate it"
    for pair in itertools.pairwise(body):
        a, b = pair
        if a.kind == "NAME" and b.kind in ("NAME", "BARE", "CALL") and any(map(_is_word, pair)):
            yield a, f"nothing joins {a.value} to {b.value}; type * for a product, or remove a word"


def _false_indices(text: str, body: list[Token], names: list[Token]) -> Iterator[tuple[Token, str]]:
    """Text copied from a PDF loses its superscripts, as in x2 + y2. And 3x10^-3 is a number."""
    indexed = [t for t in names if t.value[-1].isdigit()]
    typed = [t for t in indexed if re.fullmatch(r"[a-zα-ω][2-9]", _as_typed(text, t))]
    if typed == indexed and not any(token.kind == "POWER" for token in body):
        for token in typed:
            stem, index = token.value[:-1], token.value[-1]
            yield token, f"this may be a power or a variable; type {stem}^{index} or {stem}_{index}"
    for a, b, c in zip(body, body[1:], body[2:], strict=False):
        if (a.kind, _as_typed(text, b), c.kind) == ("NUMBER", "x10", "POWER") and indexed == [b]:
            yield b, "this x may be a times sign; type *10, or x_10 for a variable"


def _as_typed(text: str, token: Token) -> str:
    """Italic letters from a PDF count as plain ones, but a subscript is no plain digit."""
    return unicodedata.normalize("NFKC", text[token.start]) + text[token.start + 1 : token.end]


def _twins(names: list[Token]) -> Iterator[tuple[Token, str]]:
    """x beside X, θ beside theta, or x01 beside x1."""
    seen: dict[tuple[str, str], str] = {}
    for token in names:
        name = token.value
        stem = name.rstrip("0123456789")
        letters, index = stem.casefold().translate(_CYRILLIC), name.removeprefix(stem)
        other = seen.setdefault((GREEK.get(letters, letters), index and str(int(index))), name)
        if other != name:
            problem = f"{name} and {other} may be one variable or two"
            yield token, f"{problem}; type {other} for both, or give one another name"


def _reading(name: str, variables: Container[str]) -> str:
    """What else this name could mean, if anything."""
    if keyword.iskeyword(name) and name != "lambda":
        return f"{name} belongs to Python code; type a formula such as (x - 2)^2"
    if name.lower() in ("inf", "infinity", "nan", "oo"):
        return f"{name} isn't a finite number; type one that is"
    if "_" in name or name.lower() in GREEK or name[0] in "Δδ":
        return ""
    first, *rest = pieces = _pieces(name, variables)
    if len(rest) == 1 and first.lower() in FUNCTIONS and (name != "cost" or "t" in variables):
        return (
            f"{name} may be a function without brackets; type {first}({rest[0]}), or another name"
        )
    # One unknown letter is forgiven in a short name with a variable in it: ab beside a, or mx.
    strangers = sum(not (piece in variables or _USUAL.fullmatch(piece)) for piece in pieces)
    has_variable = any(piece in variables for piece in pieces) or all(map(_USUAL.fullmatch, rest))
    is_near = strangers == 1 and len(pieces) < 4 and has_variable
    if rest and (is_near or _are_known(pieces, variables)) and not rest[-1].isdigit():
        product = "".join(f"{p} " if p.lower() in FUNCTIONS else f"{p}*" for p in pieces)[:-1]
        return f"{name} may be a product; type {product}, or {'_'.join(pieces)} for one variable"
    return ""


def _pieces(name: str, variables: Container[str]) -> list[str]:
    """The name cut into the longest functions, constants and other variables, else into letters."""
    pieces = []
    rest = name
    while rest:
        starts = (rest[:n] for n in range(len(rest), 1, -1) if rest[:n] != name)
        known = next((start for start in starts if _are_known([start], variables)), "")
        pieces.append(known or re.findall(r"[0-9]+|.[0-9]*", rest)[0])
        rest = rest.removeprefix(pieces[-1])
    return pieces


def _are_known(pieces: list[str], variables: Container[str]) -> bool:
    return all(
        piece in variables
        or _USUAL.fullmatch(piece)
        or any(piece.lower() in table for table in (FUNCTIONS, CONSTANTS, GREEK))
        for piece in pieces
    )
