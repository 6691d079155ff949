"""A rule's step in scaled variables, on which the automatic rate works."""

import dataclasses
import math
from collections.abc import Callable
from functools import cache

from talweg.graph import as_node, evaluator, leaf, substitute
from talweg.rules.rule import Rule
from talweg.rules.trace import LR, G, Slot, T, Trace, X, trace

SCALE, NORM = leaf("auto_scale", "state"), leaf("auto_norm", "state")


def penalty(rule: Rule) -> float:
    """Coupled weight decay minimises f + penalty·‖x‖²/2, so that is what the policy must judge."""
    return 0.0 if rule.decoupled else rule.weight_decay


def scaled(rule: Rule) -> Trace:
    """The rule's step on x/SCALE, fed g·SCALE/NORM. Those two are its last state, and never change.

    Its settings are `scaled(rule).values(rule)`.
    """
    return _scaled(trace(_bare(rule)), rule.maximize, bool(penalty(rule)))


def unit_step(rule: Rule) -> float:
    """How far the rule's first step goes at a rate of 1, from x = 0 with a gradient of 1."""
    bare = trace(_bare(rule))
    settings = bare.values(rule)
    (x,) = _first_step(bare)(*settings)
    return abs(x) if 0 < abs(x) < math.inf else 1.0


def _bare(rule: Rule) -> Rule:
    return dataclasses.replace(rule, maximize=False, weight_decay=rule.weight_decay - penalty(rule))


@cache
def _scaled(bare: Trace, maximize: bool, penalized: bool) -> Trace:
    g = -G if maximize else G
    if penalized:
        g = g + bare.settings["weight_decay"] * X
    changes = {X: X / SCALE, G: g * SCALE / NORM}
    x, *state = substitute([bare.x, *(slot.next for slot in bare.slots)], changes)
    slots = [slot._replace(next=after) for slot, after in zip(bare.slots, state, strict=True)]
    slots += [Slot(n.value, n, n, as_node(1), n is NORM) for n in (SCALE, NORM)]
    point = None if bare.point is None else substitute([bare.point], changes)[0] * SCALE
    return dataclasses.replace(bare, x=x * SCALE, slots=tuple(slots), point=point, names={})


@cache
def _first_step(bare: Trace) -> Callable[..., tuple[float, ...]]:
    start = {slot.now: slot.start for slot in bare.slots}
    start |= {T: as_node(1), LR: as_node(1), X: as_node(0), G: as_node(1)}
    return evaluator(list(bare.settings.values()), substitute([bare.x], start))
