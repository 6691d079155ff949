"""Minimise (x − 2)² from 4: by every rule, and by plain descent with each schedule."""

import talweg as tw
from talweg import schedules

SCHEDULES = [
    schedules.inverse(0.2, decay=0.05),
    schedules.exponential(0.2, factor=0.99),
    schedules.step(0.2, factor=0.5, every=30),
    schedules.linear(0.2, steps=100, end=0.05),
    schedules.cosine(0.2, steps=100, end=0.05),
    schedules.cyclical(0.05, 0.3, period=20),
    schedules.warmup(0.2, steps=10),
]


def by_rule():
    """A rule's name lets it find its own rate."""
    return {name: tw.minimize("(x - 2)^2", 4, name) for name in tw.rules.__all__}


def by_schedule():
    """A rule object runs exactly as written."""
    return {rate: tw.minimize("(x - 2)^2", 4, tw.GD(rate), history=True) for rate in SCHEDULES}


if __name__ == "__main__":
    for method, res in (by_rule() | by_schedule()).items():
        print(f"{method!s:42} x = {res.x:.6f} after {res.nit:3} steps. {res.message}")
