"""Adam and its relatives: a moving mean of the gradient, over a measure of its size."""

from dataclasses import dataclass, field
from typing import ClassVar

from talweg.rules.rule import Functions, Rate, Rule, State, Update, Value, nonzero
from talweg.rules.settings import NONNEGATIVE, Range


@dataclass(frozen=True)
class Adam(Rule):
    """Momentum and RMSProp together, corrected for their start at zero.

        m ← β₁·m + (1 − β₁)·g
        v ← β₂·v + (1 − β₂)·g²
        x ← x − lr/(1 − β₁ᵗ) · m/(√v/√(1 − β₂ᵗ) + ε)

    `amsgrad` divides by the largest v so far.

    Kingma and Ba (2015), Adam: a method for stochastic optimization, Algorithm 1.
    """

    lr: Rate = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    amsgrad: bool = False
    bias_correction: bool = True

    @property
    def state(self) -> tuple[str, ...]:
        return ("m", "v", "v_max") if self.amsgrad else ("m", "v")

    def update(
        self,
        xp: Functions,
        t: Value,
        x: Value,
        g: Value,
        m: Value,
        v: Value,
        v_max: Value | None = None,
    ) -> Update:
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * g * g
        if v_max is not None:
            v_max = xp.maximum(v_max, v)
        step, rms = self.lr, xp.sqrt(v if v_max is None else v_max)
        if self.bias_correction:
            step = step / (1 - self.beta1**t)  # type: ignore[assignment]
            rms = rms * (1 / xp.sqrt(1 - self.beta2**t))
        return x - step * m / nonzero(xp, rms + self.eps), m, v, v_max


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose weight decay shrinks x directly, and doesn't pass through m and v.

        x ← (1 − lr·weight_decay)·x, then Adam's step

    Loshchilov and Hutter (2019), Decoupled weight decay regularization.
    """

    weight_decay: float = field(default=0.01, kw_only=True)
    decoupled: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class AdaMax(Rule):
    """Adam with the largest recent gradient in place of the root mean square.

        m ← β₁·m + (1 − β₁)·g
        u ← max(β₂·u, |g| + ε)
        x ← x − lr/(1 − β₁ᵗ) · m/u

    Kingma and Ba (2015), Adam: a method for stochastic optimization, Algorithm 2 (where ε = 0).
    """

    lr: Rate = 0.002
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    bias_correction: bool = True

    state = ("m", "u")

    def update(self, xp: Functions, t: Value, x: Value, g: Value, m: Value, u: Value) -> Update:
        m = self.beta1 * m + (1 - self.beta1) * g
        u = xp.maximum(self.beta2 * u, xp.abs(g) + self.eps)
        step = self.lr / (1 - self.beta1**t) if self.bias_correction else self.lr
        return x - step * m / nonzero(xp, u), m, u


@dataclass(frozen=True)
class NAdam(Rule):
    """Adam with Nesterov's look-ahead, and a momentum that grows with t.

        μₜ = β₁·(1 − 0.96^(t·momentum_decay)/2), and p ← p·μₜ
        m ← β₁·m + (1 − β₁)·g
        v ← β₂·v + (1 − β₂)·g²
        m̂ = μₜ₊₁/(1 − p·μₜ₊₁) · m + (1 − μₜ)/(1 − p) · g
        x ← x − lr·m̂/(√v/√(1 − β₂ᵗ) + ε)

    Dozat (2016), Incorporating Nesterov momentum into Adam.
    """

    lr: Rate = 0.002
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    momentum_decay: float = 0.004

    ranges: ClassVar[dict[str, Range]] = {"momentum_decay": NONNEGATIVE}
    state = ("m", "v", State("p", start=1, scalar=True))

    def update(
        self, xp: Functions, t: Value, x: Value, g: Value, m: Value, v: Value, p: Value
    ) -> Update:
        mu = self.beta1 * (1 - 0.5 * 0.96 ** (t * self.momentum_decay))
        mu_next = self.beta1 * (1 - 0.5 * 0.96 ** ((t + 1) * self.momentum_decay))
        p = p * mu
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * g * g
        m_hat = mu_next / (1 - p * mu_next) * m + (1 - mu) / (1 - p) * g
        rms = xp.sqrt(v) * (1 / xp.sqrt(1 - self.beta2**t))
        return x - self.lr * m_hat / nonzero(xp, rms + self.eps), m, v, p


@dataclass(frozen=True)
class RAdam(Rule):
    """Adam with a built-in warm-up: plain momentum until v can be trusted, then a rising rate.

        m ← β₁·m + (1 − β₁)·g
        v ← β₂·v + (1 − β₂)·g²
        ρ∞ = 2/(1 − β₂) − 1, and ρ = ρ∞ − 2t·β₂ᵗ/(1 − β₂ᵗ)
        r = √((ρ − 4)(ρ − 2)ρ∞ / ((ρ∞ − 4)(ρ∞ − 2)ρ))
        x ← x − lr/(1 − β₁ᵗ) · m · (r·√(1 − β₂ᵗ)/(√v + ε) if ρ > 5, else 1)

    Liu, Jiang, He, Chen, Liu, Gao and Han (2020), On the variance of the adaptive learning rate and
    beyond.
    """

    lr: Rate = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    state = ("m", "v")

    def update(self, xp: Functions, t: Value, x: Value, g: Value, m: Value, v: Value) -> Update:
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * g * g
        rho_inf = 2 / (1 - self.beta2) - 1
        rho = rho_inf - 2 * t * self.beta2**t / (1 - self.beta2**t)
        above, below = (rho - 4) * (rho - 2) * rho_inf, (rho_inf - 4) * (rho_inf - 2) * rho
        r = xp.sqrt(xp.abs(above) / nonzero(xp, xp.abs(below)))  # Both are positive if rho > 5.
        adapted = r * xp.sqrt(1 - self.beta2**t) / nonzero(xp, xp.sqrt(v) + self.eps)
        step = self.lr / (1 - self.beta1**t)
        return x - step * m * xp.where(rho > 5, adapted, 1), m, v
