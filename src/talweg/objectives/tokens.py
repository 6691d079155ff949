"""Cut a formula into tokens, however it was typed or wherever it was pasted from."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from talweg.objectives.errors import FormulaError, quoted
from talweg.objectives.vocabulary import CONSTANTS, FUNCTIONS, GREEK

DEEPEST_NESTING = 100
LONGEST_NAME = 40

_LOOKALIKES = str.maketrans(
    {
        **dict.fromkeys("‐‑‒–—―−", "-"),
        **dict.fromkeys("·⋅∙•×✕∗⨯", "*"),
        **dict.fromkeys("÷∕⁄", "/"),
        **dict.fromkeys("ˆ∧↑", "^"),
        "∣": "|",
        "\N{FUNCTION APPLICATION}": " ",
        "\N{INVISIBLE TIMES}": " ",
    }
)
_FRACTIONS = "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
_ROOTS = {"√": "sqrt", "∛": "cbrt"}
_SCRIPTS = {"<super>": ("^(", ")"), "<sub>": ("_{", "}")}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "|": "|"}

# A Greek letter is a name by itself, so 2πx is a product. Δx and δx are not.
_GREEK = "α-γε-ω"
_LETTER = rf"[^\W\d_{_GREEK}{_FRACTIONS}]"
_TOKEN = re.compile(
    rf"""
      (?P<SPACE>  \s+ | \$ | \\[\s,;:!()\[\]] | \\(?:left|right|[bB]igg?[lr]?|q?quad)(?![a-z]) )
    | (?P<POWER>  \.?\^ | \*\* )
    | (?P<TIMES>  \.?\* | \\cdot | \\times )
    | (?P<OVER>   \.?/ | \\div )
    | (?P<PLUS>   \+ )
    | (?P<MINUS>  - )
    | (?P<COMMA>  , )
    | (?P<EQUALS> :?= )
    | (?P<FRAC>   \\[dt]?frac )
    | (?P<OPEN>   [(\[] | \\?\{{ )
    | (?P<CLOSE>  [)\]] | \\?\}} )
    | (?P<BAR>    \| | \\[lr]?vert )
    | (?P<NUMBER> (?:[0-9]+\.?[0-9]* | \.[0-9]+) (?:[eE][-+]?[0-9]+)? | [{_FRACTIONS}] )
    | (?P<ROOT>   [√∛] )
    | (?P<NAME>
        (?P<module> (?:math|Math|np|numpy|jnp|torch|sp|sympy)\. )?
        (?: \\(?:operatorname|mathrm|text)\{{ (?P<upright> [A-Za-z]+ ) \}}
          | (?P<command> \\(?:var)? )? (?P<word> [{_GREEK}] | log1p | {_LETTER}+ ) )
        (?P<index> (?:\$?[0-9]+)? (?: _[0-9]+ | _[^\W\d_]+[0-9]* | _\{{[^\W_]+\}} | _\([0-9]+\) )* )
      )
    """,
    re.VERBOSE,
)
_ELEMENT = re.compile(r"\[\s*([0-9]{1,9})\s*\]")
_EXPONENT = re.compile(r"\s*(?:\^|\*\*)\s*(?:(-?\d\d?)(?![\d.])|\((-?\d\d?)\)|\{(-?\d\d?)\})")
_NO_ARGUMENTS = re.compile(r"\(\s*\)")  # A spreadsheet's π is PI().
_BRACKET_NEXT = re.compile(r"\s*(?:\\left\s*)?(?:[(\[]|\\?\{)")


class Token(NamedTuple):
    kind: str  # a terminal of the grammar
    value: str  # in its plain form
    start: int  # in the text as typed
    end: int
    exponent: str = ""  # of a function, as in sin^2(x)

    @property
    def ends_operand(self) -> bool:
        return self.kind in ("NUMBER", "CONSTANT", "NAME", "CLOSE", "BAR_CLOSE")


def tokens(text: str) -> list[Token]:
    """The tokens of the text, with every bracket and bar paired."""
    found: list[Token] = []
    unclosed: list[Token] = []
    for token in _scan(text):
        if token.kind == "BAR":
            closes = unclosed and unclosed[-1].value == "|" and found[-1].ends_operand
            token = token._replace(kind="BAR_CLOSE" if closes else "BAR_OPEN", value="|")
        if token.kind in ("OPEN", "BAR_OPEN"):
            unclosed.append(token)
            if len(unclosed) > DEEPEST_NESTING:
                problem = f"brackets nest more than {DEEPEST_NESTING} deep; use fewer of them"
                raise FormulaError(problem, text, token.start)
        elif token.kind in ("CLOSE", "BAR_CLOSE"):
            if not unclosed:
                problem = f"'{token.value}' closes nothing; remove it, or open a bracket before it"
                raise FormulaError(problem, text, token.start)
            if _CLOSERS[unclosed[-1].value] != token.value:
                break
            unclosed.pop()
        found.append(token)
    if unclosed:
        opener = unclosed[-1].value
        advice = "add a '|', or type abs(...)" if opener == "|" else f"add a '{_CLOSERS[opener]}'"
        raise FormulaError(f"'{opener}' is never closed; {advice}", text, unclosed[-1].start)
    return found


def _plain(text: str) -> tuple[str, list[int]]:
    """The text in plain characters, and the place in the text that each of them came from."""
    if text.isascii():
        return text, list(range(len(text) + 1))
    pieces: list[str] = []
    for script, run in itertools.groupby(text, _script):
        letters = list(map(_plain_character, run))
        if script == "<super>":  # In eˣ² the 2 is no index, and nothing tells what it raises.
            letters = [f"{letter} " if letter.isalpha() else letter for letter in letters]
        before, after = _SCRIPTS.get(script, ("", ""))
        letters[0] = before + letters[0]
        letters[-1] += after
        pieces += letters
    origins = [place for place, piece in enumerate(pieces) for _ in piece]
    return "".join(pieces), [*origins, len(text)]


def _script(character: str) -> str:
    return "" if character == "º" else unicodedata.decomposition(character).partition(" ")[0]


def _plain_character(character: str) -> str:
    # º is often typed for a degree, and a soft hyphen may be what is left of a minus.
    if character in _FRACTIONS + "º\N{SOFT HYPHEN}":
        return character
    plain = unicodedata.normalize("NFKC", character).translate(_LOOKALIKES)
    return "" if plain == character and unicodedata.category(character) == "Cf" else plain


def _scan(text: str) -> Iterator[Token]:
    plain, origins = _plain(text)
    place = 0
    while place < len(plain):
        if not (match := _TOKEN.match(plain, place)):
            raise FormulaError(_stray(plain[place]), text, origins[place])
        kind, value, end, exponent = str(match.lastgroup), match[0], match.end(), ""
        if kind in ("OPEN", "CLOSE"):
            value = value[-1]
        elif kind == "NUMBER" and value in _FRACTIONS:
            value = repr(unicodedata.numeric(value))
        elif kind == "ROOT":
            kind, value = "FUNCTION", _ROOTS[value]
        elif kind == "NAME":
            kind, value = _name(match)
            if problem := _fault(match, kind):
                raise FormulaError(problem, text, origins[place])
            if kind == "NAME" and (element := _ELEMENT.match(plain, end)):
                value, end = _indexed(value, element[1]), element.end()
            if kind == "CONSTANT" and (brackets := _NO_ARGUMENTS.match(plain, end)):
                end = brackets.end()
        if kind == "FUNCTION":
            if raised := _EXPONENT.match(plain, end):
                exponent, end = raised[1] or raised[2] or raised[3], raised.end()
            kind = "CALL" if _BRACKET_NEXT.match(plain, end) else "BARE"
        if kind != "SPACE":
            yield Token(kind, value, origins[place], origins[end - 1] + 1, exponent)
        place = end


def _name(match: re.Match[str]) -> tuple[str, str]:
    """The kind and the plain form of a name. x1, x_1, x_{1}, x₁ and x[1] are all x1."""
    name = match["word"] or match["upright"]
    for index in re.findall(r"[^\W_]+", match["index"]):
        name = _indexed(name, index)
    lower = name.lower()
    if lower in FUNCTIONS or re.fullmatch(r"log([0-9]+|_e)", lower):
        return "FUNCTION", "ln" if lower == "log_e" else lower
    if name == "π" or (lower in CONSTANTS and (name != "E" or match["module"])):
        return "CONSTANT", "pi" if name == "π" else lower
    return "NAME", name


def _fault(match: re.Match[str], kind: str) -> str:
    """Why a name can't be taken for what it seems, if there is a reason."""
    if len(match[0]) > LONGEST_NAME:
        return (
            f"a name can have {LONGEST_NAME} characters, and this has {len(match[0])}; shorten it"
        )
    is_command = match["command"] and match["word"].lower() not in GREEK
    if kind == "NAME" and (match["module"] or is_command):
        return f"{quoted(match[0])} isn't known here; write it out with ^, sin, exp and the like"
    base, after = match["index"], match.string[match.end() : match.end() + 1]
    if kind == "FUNCTION" and base.isdigit() and after.isalpha():
        return f"{base} may be the base or a factor; type log{base}(x) or log({base}*x)"
    return ""


def _indexed(name: str, index: str) -> str:
    return name + index if index.isdigit() and not name[-1].isdigit() else f"{name}_{index}"


def _stray(character: str) -> str:
    advice = {
        ".": "type * for a product, or put digits beside a decimal point",
        ";": "separate a function's arguments with commas",
        ":": "type only the expression, such as (x - 2)^2",
        "%": "type /100 for a percentage",
        **dict.fromkeys("°º", "angles are in radians, so type *pi/180"),
        **dict.fromkeys("<>≤≥", "use min, max or abs for cases, and bounds for limits"),
        **dict.fromkeys("'\"‘’“”`", "leave out quotes and primes"),
    }.get(character, "use numbers, names, + - * / ^, brackets, and functions such as sin")
    return f"{quoted(character)} has no meaning in a formula; {advice}"
