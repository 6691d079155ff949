"""The rules and switches that the tests of every back end go through."""

# ruff: noqa: E501 - one row of the table a line

from dataclasses import dataclass

import talweg as tw

# Our rule, the name of torch's class, and the arguments that make it the same.
PEERS = [
    (tw.GD(0.01), "SGD", {"lr": 0.01}),
    (tw.GD(0.01, weight_decay=0.1, maximize=True), "SGD", {"lr": 0.01, "weight_decay": 0.1, "maximize": True}),
    (tw.Momentum(), "SGD", {"lr": 0.01, "momentum": 0.9}),
    (tw.Momentum(dampening=0.3), "SGD", {"lr": 0.01, "momentum": 0.9, "dampening": 0.3}),
    (tw.Momentum(momentum=0, dampening=0.3), "SGD", {"lr": 0.01, "dampening": 0.3}),
    (tw.Momentum(nesterov=True, weight_decay=0.1), "SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (tw.AdaGrad(), "Adagrad", {}),
    (tw.AdaGrad(lr_decay=0.1, initial_accumulator_value=0.5, weight_decay=0.1, maximize=True), "Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1, "maximize": True}),
    (tw.AdaDelta(), "Adadelta", {}),
    (tw.AdaDelta(rho=0.5, weight_decay=0.1, maximize=True), "Adadelta", {"rho": 0.5, "weight_decay": 0.1, "maximize": True}),
    (tw.RMSProp(rho=0.99), "RMSprop", {}),
    (tw.RMSProp(centered=True), "RMSprop", {"alpha": 0.9, "centered": True}),
    (tw.RMSProp(momentum=0.5, weight_decay=0.1), "RMSprop", {"alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1}),
    (tw.RMSProp(momentum=0.5, centered=True, maximize=True), "RMSprop", {"alpha": 0.9, "momentum": 0.5, "centered": True, "maximize": True}),
    (tw.Adam(), "Adam", {}),
    (tw.Adam(beta2=0.9, amsgrad=True, weight_decay=0.1, maximize=True), "Adam", {"betas": (0.9, 0.9), "amsgrad": True, "weight_decay": 0.1, "maximize": True}),
    (tw.AdamW(), "AdamW", {}),
    (tw.AdaMax(), "Adamax", {}),
    (tw.AdaMax(beta1=0.8, weight_decay=0.1, maximize=True), "Adamax", {"betas": (0.8, 0.999), "weight_decay": 0.1, "maximize": True}),
    (tw.NAdam(), "NAdam", {}),
    (tw.NAdam(momentum_decay=0.1, weight_decay=0.1, decoupled=True), "NAdam", {"momentum_decay": 0.1, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    (tw.RAdam(), "RAdam", {}),
    (tw.RAdam(beta2=0.9, weight_decay=0.1, decoupled=True), "RAdam", {"betas": (0.9, 0.9), "weight_decay": 0.1, "decoupled_weight_decay": True}),
]  # fmt: skip


def label(name, arguments):
    return "-".join([name, *(key for key in arguments if key != "lr")])


@dataclass(frozen=True)
class Cautious(tw.Rule):
    """A user's rule with all the awkward parts: masks, powers, a scalar and a starting value."""

    lr: tw.Rate = 0.05
    beta: float = 0.9
    power: float = 0.4

    state = ("m", tw.State("v", start=0.25), tw.State("shrink", start=1, scalar=True))

    def update(self, xp, t, x, g, m, v, shrink):
        shrink = shrink * self.beta
        m = self.beta * m + (1 - self.beta) * g
        v = v + g**2
        agrees = (m * g > 0) | (t < 2)
        return x - self.lr / (1 - shrink) * agrees * m / v**self.power, m, v, shrink


def cautious_by_hand(x, gradients):
    m, v = 0, 0.25
    for t, g in enumerate(gradients, 1):
        m = 0.9 * m + 0.1 * g
        v = v + g * g
        x = x - 0.05 / (1 - 0.9**t) * ((m * g > 0) | (t < 2)) * m / v**0.4
    return x
