"""Rules that follow only the sign of a direction."""

from dataclasses import dataclass, field

from talweg.rules.rule import Functions, Rate, Rule, Update, Value


@dataclass(frozen=True)
class Lion(Rule):
    """Move every element by exactly lr, in the direction of a blend of momentum and gradient.

        x ← x − lr·sign(β₁·m + (1 − β₁)·g)
        m ← β₂·m + (1 − β₂)·g

    Chen and others (2023), Symbolic discovery of optimization algorithms.
    """

    lr: Rate = 1e-4
    beta1: float = 0.9
    beta2: float = 0.99
    decoupled: bool = field(default=True, kw_only=True)

    state = ("m",)

    def update(self, xp: Functions, t: Value, x: Value, g: Value, m: Value) -> Update:
        c = self.beta1 * m + (1 - self.beta1) * g
        m = self.beta2 * m + (1 - self.beta2) * g
        return x - self.lr * xp.sign(c), m
