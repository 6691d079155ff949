"""The NumPy examples reach the closed form, or what scikit-learn's own solvers reach."""

import numpy as np
import pytest

from examples import adamax_bowl, every_rule, learning


def test_adamax_on_the_bowl_follows_its_recurrence():
    x, m, u = np.random.default_rng(0).uniform(-1, 1, 2), 0, 0
    for t in range(1, 61):
        m, u = 0.8 * m + 0.4 * x, np.maximum(0.99 * u, abs(2 * x) + 1e-8)
        x = x - 0.02 / (1 - 0.8**t) * m / u
    assert adamax_bowl.descend().x == pytest.approx(x, abs=1e-14)


def test_every_rule_finds_the_minimum():
    results = every_rule.by_rule()
    assert len(results) >= 12
    for res in results.values():
        assert res.success
        assert res.x == pytest.approx(2, abs=1e-6)


def test_every_schedule_follows_the_closed_form():
    results = every_rule.by_schedule()
    assert len({type(rate) for rate in results}) == 7
    for rate, res in results.items():
        assert res.success
        assert res.x == pytest.approx(2, abs=1e-6)
        path = 2 + 2 * np.cumprod(1 - 2 * rate(np.arange(res.nit)))
        assert res.history.x[1:] == pytest.approx(path, abs=1e-14)


@pytest.mark.parametrize("fit", [learning.linear_regression, learning.logistic_regression])
def test_a_regression_reaches_the_loss_of_scikit_learn(fit):
    ours, theirs = fit()
    assert ours == pytest.approx(theirs, rel=1e-6)


def test_the_network_is_as_accurate_as_scikit_learns():
    ours, theirs = learning.neural_network()
    assert ours >= theirs - 0.01  # about one standard error on 450 images
