import math

import numpy as np
import pytest

import talweg as tw
from talweg import schedules
from talweg.graph import evaluator
from talweg.rules.schedules import K, trace_rate

CASES = [
    (schedules.inverse(0.1, 0.2), lambda k: 0.1 / (1 + 0.2 * k)),
    (schedules.exponential(0.1, 0.9), lambda k: 0.1 * 0.9**k),
    (schedules.step(0.1, 0.5, 3), lambda k: 0.1 * 0.5 ** (k // 3)),
    (schedules.linear(0.1, 8, end=0.02), lambda k: np.interp(k, [0, 8], [0.1, 0.02])),
    (schedules.cosine(0.1, 8), lambda k: 0.1 * math.cos(math.pi * min(k, 8) / 16) ** 2),
    (schedules.cyclical(0.1, 0.3, 6), lambda k: np.interp(k % 6, [0, 3, 6], [0.1, 0.3, 0.1])),
    (schedules.warmup(0.1, 4), lambda k: 0.1 * min(1, (k + 1) / 4)),
    (
        schedules.warmup(schedules.linear(0.1, 10), 4),
        lambda k: max(0, 0.1 - k / 100) * min(1, (k + 1) / 4),
    ),
]


@pytest.mark.parametrize(("schedule", "by_hand"), CASES, ids=lambda each: type(each).__name__)
def test_rates_as_numbers_arrays_graphs_and_steps(schedule, by_hand):
    expected = pytest.approx([by_hand(k) for k in range(15)], abs=1e-15)
    assert [schedule(k) for k in range(15)] == expected
    assert schedule(np.arange(15)) == expected

    rate, inputs = trace_rate(schedule)
    graph = evaluator([K, *inputs], [rate])
    assert [graph(float(k), *inputs.values())[0] for k in range(15)] == expected

    optimizer, moves = tw.Optimizer(x := np.zeros(1), tw.GD(schedule)), []
    for _ in range(15):
        optimizer.step([-1.0])
        moves.append(x[0])
        x[0] = 0
    assert moves == expected


@pytest.mark.parametrize("rate", [-1.0, math.nan, None, math.inf])
def test_a_bad_rate_changes_nothing(rate):
    optimizer = tw.Optimizer(x := np.ones(1), tw.GD(lambda k: rate))
    with pytest.raises((TypeError, ValueError), match="the schedule's rate at k = 0 must be"):
        optimizer.step([1.0])
    assert (x[0], optimizer.t) == (1, 0)


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="every must be finite and above 0, got 0"):
        schedules.step(0.1, 0.5, 0)
    with pytest.raises(ValueError, match="high must be at least low"):
        schedules.cyclical(0.3, 0.1, 10)
