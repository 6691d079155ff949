"""The formula, its gradient and a rule's equations, as Markdown for MathJax."""

import functools

from talweg.graph import Node, as_node, expression, substitute, symbol, walk
from talweg.objectives.formula import Formula
from talweg.rules.equations import equations
from talweg.rules.rule import Rule

_LONGEST = 2500  # characters of LaTeX; MathJax would hold up the page for more


@functools.lru_cache(maxsize=64)
def function_lines(formula: Formula) -> str:
    names = [symbol(name) for name in formula.variables]
    slopes = (
        [rf"\partial f/\partial {name}" for name in names] if names[1:] else [f"f'({names[0]})"]
    )
    lefts = [f"f({', '.join(names)})", *slopes]
    rights = map(_latex, [formula.value, *_without_guards(list(formula.gradient))])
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


def _without_guards(nodes: list[Node]) -> list[Node]:
    """Leave out the cases that only keep 0·∞ from giving NaN."""

    def is_guard(node: Node) -> bool:
        if node.op != "where":
            return False
        test, instead, _ = node.args
        return test.op == "equal" and test.args[1] is as_node(0) and instead.is_literal

    while guards := {node: node.args[2] for node in walk(nodes) if is_guard(node)}:
        nodes = substitute(nodes, guards)
    return nodes
