"""The formula, its gradient and a rule's equations, as Markdown for MathJax."""

import functools

from talweg.graph import Node, expression, readable, symbol
from talweg.objectives.formula import Formula
from talweg.rules.equations import equations
from talweg.rules.rule import Rule

_LONGEST = 2500  # characters of LaTeX; MathJax would hold up the page for more


@functools.lru_cache(maxsize=64)
def function_lines(formula: Formula) -> str:
    """f, and then a paragraph with its partial derivatives."""
    names = [symbol(name) for name in formula.variables]
    partials = [rf"\partial f/\partial {name}" for name in names]
    lefts = [f"f({', '.join(names)})", *(partials if names[1:] else [f"f'({names[0]})"])]
    rights = map(_latex, [formula.value, *readable(formula.gradient)])
    value, *gradient = (f"${left} = {right}$" for left, right in zip(lefts, rights, strict=True))
    return f"{value}\n\n{' '.join(gradient)}"


@functools.lru_cache(maxsize=256)
def rule_lines(rule: Rule) -> str:
    return "\n\n".join(rf"$\displaystyle {line}$" for line in equations(rule, "latex"))


def _latex(node: Node) -> str:
    try:
        if len(text := expression(node, "latex")) <= _LONGEST:
            return text
    except ValueError:
        pass
    return r"\text{too long to show}"
