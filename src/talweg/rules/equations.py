"""A rule's equations, read back from its trace, so that they can't differ from what runs."""

from talweg.graph import Node, as_node, expression, substitute, symbol, walk
from talweg.rules.rule import Rule
from talweg.rules.trace import G, X, trace


def equations(rule: Rule, target: str = "text") -> list[str]:
    """One step of the rule, an equation a line, as "text" or "latex".

    In text a prime marks the value after the step. Guards against 0/0 are left out.
    """
    traced = trace(rule)
    latex = target == "latex"

    def before(name: str) -> str:
        return f"{{{symbol(name)}}}_{{t-1}}" if latex else name

    def after(name: str) -> str:
        return f"{{{symbol(name)}}}_{{t}}" if latex else f"{name}'"

    left = [(node, symbol(name) if latex else name) for node, name in traced.names.items()]
    results = [(slot.next, after(slot.name)) for slot in traced.slots] + [(traced.x, after("x"))]
    nodes = _tidied([node for node, _ in left + results])
    defined = dict(zip(nodes, (name for _, name in left + results), strict=True))

    names = {slot.now: before(slot.name) for slot in traced.slots} | {X: before("x")}
    names[G] = "g_t" if latex else "g"
    lines = []
    if traced.point is not None:
        point = expression(traced.point, target, names)
        lines.append(rf"g_t = \nabla f\left({point}\right)" if latex else f"g = grad f({point})")
    for node in walk(nodes[len(left) :]):
        if node in defined:
            lines.append(f"{defined[node]} = {expression(node, target, names)}")
            if node.args:
                names[node] = defined[node]
    return lines


def _tidied(nodes: list[Node]) -> list[Node]:
    # One at a time, because a replacement keeps its operands as they were.
    while untidy := [node for node in walk(nodes) if _tidy(node) is not node]:
        nodes = substitute(nodes, {untidy[0]: _tidy(untidy[0])})
    return nodes


def _tidy(node: Node) -> Node:
    """Drop a guard against 0/0, and write c·g·g as c·g²."""
    args = node.args
    if node.op == "where" and args[1] is as_node(1) and args[0] is (args[2] == 0):
        return args[2]
    if node.op == "multiply" and args[0] is args[1]:
        return args[1] ** 2
    if node.op == "multiply" == args[0].op and args[0].args[1] is args[1]:
        return args[0].args[0] * args[1] ** 2
    return node
