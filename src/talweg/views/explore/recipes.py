"""The Python code and the command that repeat the race on the page."""

import dataclasses
import re
import shlex
from typing import Any

from talweg.rules.methods import method_text, setting_text
from talweg.rules.rule import Rule
from talweg.rules.settings import Settings
from talweg.views.explore.view import View, point_text


def code(view: View) -> str:
    rules = "".join(f"    {_python(method.rule)},\n" for method in view.methods)
    return (
        f"import talweg as tw\n\nmethods = [\n{rules}]\n"
        f"race = tw.compare({view.formula.name!r}, methods, {list(view.start)}, "
        f"steps={view.steps})\nprint(race)\n"
    )


def command(view: View) -> str:
    formula = " ".join(view.formula.name.split())
    words = ["talweg", "compare", f" {formula}" if formula.startswith("-") else formula]
    words += [f"--start={point_text(view.start, ',')}", "--steps", str(view.steps)]
    words += [word for method in view.methods for word in ("-m", method_text(method.rule))]
    return " ".join(map(quoted, words))


def _python(value: Any) -> str:
    if isinstance(value, float):
        return setting_text(value)
    if not isinstance(value, Settings):
        return repr(value)
    defaults = {field.name: field.default for field in dataclasses.fields(value)}
    given = (
        f"{k}={_python(v)}" for k, v in value.settings().items() if k == "lr" or v != defaults[k]
    )
    module = "tw" if isinstance(value, Rule) else "tw.schedules"
    return f"{module}.{type(value).__name__}({', '.join(given)})"


def quoted(word: str) -> str:
    """Double quotes where no shell reads anything inside them, since cmd.exe knows no others."""
    if re.fullmatch(r"[\w.-]+", word, re.ASCII):
        return word
    return shlex.quote(word) if re.search(r"""["$`\\!%“”„]""", word) else f'"{word}"'
