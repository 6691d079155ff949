"""Rules that move every element at the same rate."""

from dataclasses import dataclass
from typing import ClassVar

from talweg.rules.rule import Functions, Rate, Rule, Update, Value
from talweg.rules.settings import NONNEGATIVE, UP_TO_ONE, Range


@dataclass(frozen=True)
class GD(Rule):
    """Plain gradient descent: step against the gradient.

        x ← x − lr·g

    Cauchy (1847), Méthode générale pour la résolution des systèmes d'équations simultanées.
    """

    lr: Rate = 0.01

    def update(self, xp: Functions, t: Value, x: Value, g: Value) -> Update:
        return (x - self.lr * g,)


@dataclass(frozen=True)
class Momentum(Rule):
    """The heavy ball: keep part of the last move, to gather speed along a valley.

        v ← μ·v + (1 − dampening)·g, and v = g at first
        x ← x − lr·v, or with `nesterov`, x ← x − lr·(g + μ·v)

    Polyak (1964), Some methods of speeding up the convergence of iteration methods.
    """

    lr: Rate = 0.01
    momentum: float = 0.9
    dampening: float = 0.0
    nesterov: bool = False

    ranges: ClassVar[dict[str, Range]] = {"dampening": UP_TO_ONE}

    @property
    def state(self) -> tuple[str, ...]:
        return ("v",) if self.momentum else ()

    def update(self, xp: Functions, t: Value, x: Value, g: Value, v: Value | None = None) -> Update:
        if v is None:
            return (x - self.lr * g,)
        push = xp.where(t == 1, 1, 1 - self.dampening) * g if self.dampening else g
        v = self.momentum * v + push
        return x - self.lr * (g + self.momentum * v if self.nesterov else v), v


@dataclass(frozen=True)
class Nesterov(Rule):
    """Momentum that takes the gradient where it is about to be, and so brakes in time.

        v ← μ·v + ∇f(x − c·v), where c is `lookahead`, by default lr·μ
        x ← x − lr·v

    Nesterov (1983), A method of solving a convex programming problem with convergence rate O(1/k²).
    """

    lr: Rate = 0.01
    momentum: float = 0.9
    lookahead: float | None = None

    ranges: ClassVar[dict[str, Range]] = {"lookahead": NONNEGATIVE}
    state = ("v",)

    def point(self, xp: Functions, t: Value, x: Value, v: Value) -> Value:
        if self.lookahead is None:
            return x - self.lr * (self.momentum * v)
        return x - self.lookahead * v

    def update(self, xp: Functions, t: Value, x: Value, g: Value, v: Value) -> Update:
        v = self.momentum * v + g
        return x - self.lr * v, v
