"""`talweg methods`: each rule with its defaults and equations."""

import dataclasses
import inspect
from typing import Annotated

import typer

from talweg.cli import options
from talweg.cli.output import console, print_json
from talweg.rules.equations import equations
from talweg.rules.methods import RULES, SCHEDULES, as_rule, setting_text
from talweg.rules.rule import Rule

_COMMON = {field.name: field.default for field in dataclasses.fields(Rule) if field.kw_only}


def methods(
    chosen: Annotated[
        list[str] | None,
        typer.Argument(metavar="METHOD", help="Only these, such as adam:amsgrad=true."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the methods, with their defaults and equations."""
    rules = [as_rule(method) for method in chosen or RULES]
    if as_json:
        print_json({_name(rule): _description(rule) for rule in rules})
        return
    out = console()
    for rule in rules:
        own = {k: v for k, v in rule.settings().items() if k not in _COMMON or v != _COMMON[k]}
        out.print(_name(rule), style="bold", end="  ")
        out.print(_settings(own))
        out.print(f"  {_summary(type(rule))}", style="dim")
        out.print("".join(f"    {line}\n" for line in equations(rule)))
    out.print("g is the gradient, t counts steps from 1, and a prime marks the value after a step.")
    out.print(f"Every method also takes {_settings(_COMMON)}.")
    if not chosen:
        out.print("\nlr may be a schedule, which gives the rate at k = t - 1:")
        for name, kind in SCHEDULES.items():
            call = f"{name}({', '.join(field.name for field in dataclasses.fields(kind))})"
            out.print(f"  {call:32}{_summary(kind)}")


def _name(rule: Rule) -> str:
    return type(rule).__name__.lower()


def _summary(kind: type) -> str:
    return " ".join((inspect.getdoc(kind) or "").split("\n\n")[0].split())


def _settings(settings: dict[str, object]) -> str:
    return ", ".join(f"{name}={setting_text(value)}" for name, value in settings.items())


def _description(rule: Rule) -> dict[str, object]:
    settings = {k: setting_text(v) if callable(v) else v for k, v in rule.settings().items()}
    return {"summary": _summary(type(rule)), "settings": settings, "equations": equations(rule)}
