"""Rules that give each element its own rate, from the size of its past gradients."""

from dataclasses import dataclass
from typing import ClassVar

from talweg.rules.rule import Functions, Rate, Rule, State, Update, Value, nonzero
from talweg.rules.settings import NONNEGATIVE, UP_TO_ONE, Range


@dataclass(frozen=True)
class AdaGrad(Rule):
    """Divide by the root of all squared gradients so far, so that rare directions get long steps.

        s ← s + g²
        x ← x − lr/(1 + (t − 1)·lr_decay) · g/(√s + ε)

    Duchi, Hazan and Singer (2011), Adaptive subgradient methods for online learning and stochastic
    optimization.
    """

    lr: Rate = 0.01
    eps: float = 1e-10
    lr_decay: float = 0.0
    initial_accumulator_value: float = 0.0

    ranges: ClassVar[dict[str, Range]] = {
        "lr_decay": NONNEGATIVE,
        "initial_accumulator_value": NONNEGATIVE,
    }

    @property
    def state(self) -> tuple[State]:
        return (State("s", start=self.initial_accumulator_value),)

    def update(self, xp: Functions, t: Value, x: Value, g: Value, s: Value) -> Update:
        s = s + g * g
        step = self.lr / (1 + (t - 1) * self.lr_decay) if self.lr_decay else self.lr
        return x - step * g / nonzero(xp, xp.sqrt(s) + self.eps), s


@dataclass(frozen=True)
class AdaDelta(Rule):
    """Size each move by the moves before it, so that it has the units of x.

        v ← ρ·v + (1 − ρ)·g²
        δ = √(u + ε)/√(v + ε) · g
        u ← ρ·u + (1 − ρ)·δ²
        x ← x − lr·δ

    Zeiler (2012), ADADELTA: an adaptive learning rate method.
    """

    lr: Rate = 1.0
    rho: float = 0.9
    eps: float = 1e-6

    ranges: ClassVar[dict[str, Range]] = {"rho": UP_TO_ONE}
    state = ("v", "u")

    def update(self, xp: Functions, t: Value, x: Value, g: Value, v: Value, u: Value) -> Update:
        v = self.rho * v + (1 - self.rho) * g * g
        delta = xp.sqrt((u + self.eps) / nonzero(xp, v + self.eps)) * g
        u = self.rho * u + (1 - self.rho) * delta * delta
        return x - self.lr * delta, v, u


@dataclass(frozen=True)
class RMSProp(Rule):
    """AdaGrad that forgets: divide by the root of a moving mean of squared gradients.

        v ← ρ·v + (1 − ρ)·g²
        x ← x − lr·g/(√v + ε)

    `centered` takes the variance v − m² in place of v, with m ← ρ·m + (1 − ρ)·g. With `momentum`,
    b ← μ·b + g/(√v + ε) and x ← x − lr·b.

    Tieleman and Hinton (2012), Neural networks for machine learning, lecture 6.5.
    """

    lr: Rate = 0.01
    rho: float = 0.9
    eps: float = 1e-8
    momentum: float = 0.0
    centered: bool = False

    ranges: ClassVar[dict[str, Range]] = {"rho": UP_TO_ONE}

    @property
    def state(self) -> tuple[str, ...]:
        return ("v",) + ("m",) * self.centered + ("b",) * bool(self.momentum)

    def update(
        self,
        xp: Functions,
        t: Value,
        x: Value,
        g: Value,
        v: Value,
        m: Value | None = None,
        b: Value | None = None,
    ) -> Update:
        v = spread = self.rho * v + (1 - self.rho) * g * g
        if m is not None:
            m = self.rho * m + (1 - self.rho) * g
            spread = xp.maximum(v - m * m, 0)  # Rounding can leave the difference below zero.
        move = g / nonzero(xp, xp.sqrt(spread) + self.eps)
        if b is not None:
            b = move = self.momentum * b + move
        return x - self.lr * move, v, m, b
