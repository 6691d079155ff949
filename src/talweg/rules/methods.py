"""Rules by name, and the text form of a method: `adamax:lr=0.02,beta1=0.8`."""

import ast
import dataclasses
import difflib
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from talweg import rules
from talweg.rules import schedules
from talweg.rules.rule import Rate, Rule
from talweg.rules.schedules import Schedule
from talweg.rules.settings import Settings

LONGEST_METHOD = 500

RULES: dict[str, type[Rule]] = {name.lower(): getattr(rules, name) for name in rules.__all__}
SCHEDULES: dict[str, type[Schedule]] = {n: getattr(schedules, n) for n in schedules.__all__}

_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "β": "beta", "ε": "eps", "ρ": "rho"})
_SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴-⁹]+")
_POWER_OF_TEN = re.compile(r"(?<![\w.])(?:([\d.]+) ?[*×x·] ?)?10(?:\^|\*\*)(\()?(-?\d+)(?(2)\))")
_WORDS = {"true": True, "false": False, "none": None, "auto": "auto"}


def as_rule(method: Any, lr: Rate | None = None) -> Rule:
    """A rule as it is, or made from its class or its text. `lr` is for those that give none."""
    if isinstance(method, Rule):
        return method
    rate: dict[str, Any] = {} if lr is None else {"lr": lr}
    if isinstance(method, type) and issubclass(method, Rule):
        return method(**rate)
    if not isinstance(method, str):
        raise TypeError(f"a method is a rule, such as tw.Adam(lr=0.1), or its name, got {method!r}")
    name, _, settings = _plain(method).partition(":")
    if (call := re.fullmatch(r"(\w+)\s*\((.*)\)", name)) and not settings:
        name, settings = call.groups()
    if "=" in name:
        raise ValueError(f"can't read the method {method!r}; write it as adam:lr=0.1,beta1=0.8")
    kind = RULES[_known(re.sub(r"[\s_-]", "", name), RULES, "method")]
    positional, named = _arguments(settings, "adam:lr=0.1,beta1=0.8")
    if positional:
        raise ValueError(
            f"each setting in {method!r} needs a name, and decimals need a point, "
            f"as in {name.strip()}:lr=0.1"
        )
    return _make(kind, [], {**rate, **named})  # type: ignore[no-any-return]


def parse_rate(text: str) -> Rate:
    """Read a number, "auto", or a schedule such as `inverse(0.1, decay=0.2)`."""
    positional, named = _arguments(_plain(text), "0.1 or inverse(0.1,decay=0.2)")
    if len(positional) != 1 or named:
        raise ValueError(f"a rate is one number or schedule, with a decimal point, got {text!r}")
    return Rule(lr=positional[0]).lr


def method_text(rule: Rule) -> str:
    """The text that `as_rule` reads back: the name, the rate, and each setting off its default."""
    defaults = {field.name: field.default for field in dataclasses.fields(rule)}
    changed = {k: v for k, v in rule.settings().items() if k == "lr" or v != defaults[k]}
    settings = ",".join(f"{name}={setting_text(value)}" for name, value in changed.items())
    return f"{type(rule).__name__.lower()}:{settings}"


def setting_text(value: Any) -> str:
    """A setting as it is typed in a method's text."""
    if isinstance(value, Schedule):
        inner = ",".join(f"{name}={setting_text(v)}" for name, v in value.settings().items())
        return f"{type(value).__name__}({inner})"
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return str(value).removesuffix(".0")


def _plain(text: str) -> str:
    if len(text) > LONGEST_METHOD:
        raise ValueError(f"a method's text can have {LONGEST_METHOD} characters, got {len(text)}")
    text = _SUPERSCRIPTS.sub(r"^\g<0>", text)  # Or 10³ would turn into 103.
    plain = " ".join(unicodedata.normalize("NFKC", text).lower().split()).translate(_TYPOGRAPHY)
    plain = _POWER_OF_TEN.sub(lambda number: f"{number[1] or 1}e{number[3]}", plain)
    # weight-decay is weight_decay, and beta_1 is beta1.
    return re.sub(r"(?<=[a-z])_(?=\d)", "", re.sub(r"(?<=[a-z])-(?=[a-z])", "_", plain))


def _known(name: str, choices: Iterable[str], what: str) -> str:
    choices = list(choices)
    if name in choices:
        return name
    close = difflib.get_close_matches(name, choices, n=1)
    guess = f" (did you mean {close[0]}?)" if close else ""
    raise ValueError(f"there is no {what} {name!r}{guess}; choose from {', '.join(choices)}")


def _arguments(text: str, example: str) -> tuple[list[Any], dict[str, Any]]:
    """Read the inside of a call. Python's parser only builds the tree: nothing is evaluated."""
    unreadable = ValueError(f"can't read {text!r}; write it as {example}")

    def arguments(call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
        if any(keyword.arg is None for keyword in call.keywords):  # **settings
            raise unreadable
        named = {str(keyword.arg): value(keyword.value) for keyword in call.keywords}
        if len(named) < len(call.keywords):
            raise ValueError(f"{text!r} gives one setting twice; keep one of them")
        return list(map(value, call.args)), named

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number) | float(number)):
                return float(str(number))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float())):
                return value(node.operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(ast.Constant(int() | float()), ast.Div(), ast.Constant(int(n))) if n:
                return value(node.left) / value(node.right)
            case ast.Tuple():
                raise ValueError(f"each setting in {text!r} takes one number, as in {example}")
            case ast.Name(word) if word in _WORDS:
                return _WORDS[word]
            case ast.Call(ast.Name(name)):
                return _make(SCHEDULES[_known(name, SCHEDULES, "schedule")], *arguments(node))
        raise unreadable

    try:
        with warnings.catch_warnings(action="ignore"):
            call = ast.parse(f"f({text})", mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        if re.search(r"\d,\d", text):
            raise ValueError(
                f"can't read {text!r}; decimals need a point, as in {example}"
            ) from None
        raise unreadable from None
    if "#" in text or not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise unreadable
    return arguments(call)


def _make(kind: type[Settings], positional: list[Any], named: Mapping[str, Any]) -> Any:
    fields = kind.fields()
    names = [field.name for field in fields]
    for name in named:
        _known(name, names, f"{kind.__name__} setting")
    given = [*names[: len(positional)], *named]
    required = {field.name for field in fields if field.default is dataclasses.MISSING}
    if len(set(given)) < len(positional) + len(named) or not required <= set(given):
        raise ValueError(f"{kind.__name__} is written as {kind.__name__}({', '.join(names)})")
    return kind(*positional, **named)
