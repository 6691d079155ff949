"""Races: their rates, their labels and their tables."""

import math
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import talweg as tw
from talweg.objectives.functions import BUILT_INS
from talweg.rules.methods import RULES
from talweg.views.race import Race
from talweg.views.rates import fixed_rate
from talweg.views.tables import step_table, verdicts

PARABOLA = "(x - 2)^2"


def test_a_run_is_the_closed_form():
    (run,) = tw.compare(PARABOLA, "gd:lr=0.1", 4, steps=30).runs
    np.testing.assert_allclose(run.path[:, 0], 2 + 2 * 0.8 ** np.arange(31), rtol=1e-14)


def test_a_random_start_is_drawn_once():
    race = tw.compare("x^2 + y^2", bounds=(-1, 1), steps=3)
    assert len({tuple(run.path[0]) for run in race.runs}) == 1
    seeded = tw.compare("x^2 + y^2", "gd", bounds=(-1, 1), steps=3, seed=7)
    assert (seeded.start == np.random.default_rng(7).uniform(-1, 1, 2)).all()


def test_only_a_method_without_a_rate_is_given_one():
    methods = [tw.Adam(), "adam:lr=0.001", "adam:lr=auto", "adam", tw.Adam]
    rates = [run.rule.lr for run in tw.compare(PARABOLA, iter(methods), 4).runs]
    assert rates[:3] == [0.001, 0.001, "auto"]
    assert rates[3] == rates[4] > 0.01
    rates = [run.rule.lr for run in tw.compare(PARABOLA, methods, 4, lr=0.3).runs]
    assert rates == [0.001, 0.001, "auto", 0.3, 0.3]


@pytest.mark.parametrize("method", RULES)
def test_the_chosen_rate_gets_there_but_not_at_once(method):
    x = tw.compare(PARABOLA, method, 4)[0].path[:, 0]
    assert abs(x[-5:] - 2).max() <= 0.101
    assert abs(x[:3] - 2).min() > 0.5


@pytest.mark.parametrize("name", BUILT_INS)
def test_every_chosen_rate_descends_calmly(name):
    for run in tw.compare(name, list(RULES), steps=60).runs:
        f = run.result.history.fun
        assert len(f) == 61 and f.max() == f[0], run.label
        assert f[-1] < f[0] - 0.1 * abs(f[0]), run.label


@pytest.mark.parametrize("steps", [30, 60, 200])
@pytest.mark.parametrize("name", ["rastrigin", "ackley"])
def test_a_chosen_rate_stays_in_the_basin_of_the_start(name, steps):
    for run in tw.compare(name, list(RULES), steps=steps).runs:
        assert np.round(run.path[-1]).tolist() == [-2, 3], (
            run.label
        )  # There is one at each integer.


def test_a_run_is_measured_against_the_minimum_of_its_own_basin():
    starts = np.random.default_rng(0).uniform(-0.3, 0.3, (40, 2)) + np.array([-2, 3])
    for name in ("rastrigin", "ackley"):
        goals = [tw.compare(name, "gd:lr=0", start, steps=1).goals[0] for start in starts]
        assert (np.round(goals) == [-2, 3]).all()


@pytest.mark.parametrize("power", [-6, 6])
def test_the_rate_follows_the_scale_of_f(power):
    scaled = fixed_rate(f"1e{power} (x - 2)^2", tw.GD(), 4, steps=100)
    assert scaled == pytest.approx(0.1 * 10.0**-power)


def test_a_distant_minimum_is_reached_and_an_endless_slope_is_not_chased():
    assert tw.compare("(x - 1e5)^2", "adam", 0)[0].result.x == pytest.approx(1e5, rel=0.02)
    for run in tw.compare("x + y", x0=[0, 0]).runs:
        assert 0.5 < np.linalg.norm(run.result.x) < 5


def test_a_function_gets_the_rate_of_its_formula():
    def both(x):
        return (x - 2) ** 2, 2 * (x - 2)

    races = [tw.compare(PARABOLA, x0=4), tw.compare(both, x0=4, jac=True)]
    races.append(tw.compare(lambda x: both(x)[0], x0=4))
    assert len({tuple(run.rule.lr for run in race.runs) for race in races}) == 1
    assert len({tuple(each.arrival for each in verdicts(race)) for race in races}) == 1


def test_a_trial_that_leaves_the_domain_is_no_error():
    race = tw.compare(lambda x: x - math.log(x), x0=4)
    assert [run.result.x for run in race.runs] == pytest.approx([1] * 4, abs=0.06)


def test_a_users_rule_and_a_maximiser_get_rates():
    @dataclass(frozen=True)
    class Halfway(tw.Rule):
        def update(self, xp, t, x, g):
            return x - self.lr * g / 2

    assert tw.compare(PARABOLA, Halfway, 4)["halfway"].rule.lr in (0.2, 0.5)
    climb = tw.compare("3 - (x - 2)^2", "gd:maximize=true", 4)
    assert verdicts(climb) == [(21, 0, "arrived")]


def test_labels_tell_what_differs():
    methods = ["adam:lr=0.1", "adam:lr=0.1,beta1=0.5", "gd:lr=0.1", "gd:lr=0.2", "lion", "lion"]
    assert [run.label for run in tw.compare(PARABOLA, methods, 4, steps=5).runs] == [
        *("Adam, beta1=0.9", "Adam, beta1=0.5", "GD, lr=0.1", "GD, lr=0.2", "Lion", "Lion (2)")
    ]


@pytest.mark.parametrize(
    ("lr", "arrival", "overshoot", "status"),
    [
        (0.1, math.ceil(math.log(0.01, 0.8)), 0, "arrived"),
        (0.5, 1, 0, "arrived"),
        (0.9, math.ceil(math.log(0.01, 0.8)), 80, "arrived"),
        (0.001, None, 0, "out of steps"),
        (1.0, None, 100, "out of steps"),
        (0.0, None, 0, "stuck"),
        (1.1, None, None, "diverged"),
        (1e6, None, None, "diverged"),
    ],
)
def test_the_table(lr, arrival, overshoot, status):
    table = tw.compare(PARABOLA, tw.GD(lr), 4).table()
    assert table.header == ["method", "rate", "x", "f", "steps to 1%", "overshoot %", "status"]
    assert table.rows[0][-3:] == [arrival, overshoot, status]


@pytest.mark.parametrize(
    ("fun", "method", "x0", "options", "status"),
    [
        ("rastrigin", "gd", None, {}, "local minimum"),
        ("x^2 - y^2", "gd:lr=0.5", [1, 0], {}, "stuck"),
        ("exp(-x)", "gd:lr=1", 0, {}, "out of steps"),
        ("log(x)", "gd:lr=1", 0.5, {}, "not finite"),
        (PARABOLA, "gd", 4, {"bounds": (3, 5)}, "arrived"),
        (PARABOLA, "gd", 2, {}, "arrived"),
        ("|x|", "gd:lr=1", 4.001, {"steps": 10}, "out of steps"),
    ],
)
def test_the_status_is_honest(fun, method, x0, options, status):
    assert verdicts(tw.compare(fun, method, x0, **options))[0].status == status


def test_a_notebook_shows_labels_as_text():
    result = tw.minimize(PARABOLA, 4, tw.GD(0.1), history=True)
    page = Race.of({"<b>mine</b>": result})._repr_html_()
    assert "&lt;b&gt;mine" in page and "<b>" not in page


def test_the_step_table():
    race = tw.compare("f^2 + v^2", "momentum:lr=0.25,momentum=0.5", [2, 4], steps=1)
    table = step_table(race[0], race.variables)
    assert table.header == [
        "step",
        "f",
        "v",
        "f'",
        "gradient f",
        "gradient v",
        "rate",
        "v f",
        "v v",
    ]
    assert table.rows == [[0, 2, 4, 20, 4, 8, 0.25, 4, 8], [1, 1, 2, 5, *[None] * 5]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"steps": 0}, "steps must be"),
        ({"steps": 2.5}, "steps must be"),
        ({"steps": 10**9}, "1,000,000"),
        ({"tol": 0}, "tol must be"),
        ({"methods": []}, "no method"),
        ({"methods": "adamm"}, "did you mean"),
        ({"x0": [1, 2]}, "one number for each"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(ValueError, match=words):
        tw.compare(PARABOLA, **{"x0": 4, **options})


def test_results_need_a_history_and_one_function():
    with pytest.raises(ValueError, match="history=True"):
        Race.of(tw.minimize(PARABOLA, 4))
    with pytest.raises(ValueError, match="different functions"):
        Race.of([tw.minimize(f, 4, history=True) for f in (PARABOLA, "x^2")])


def test_a_race_needs_neither_matplotlib_nor_a_compiler():
    code = (
        "import sys, talweg as tw, talweg.views.export; str(tw.compare('beale', steps=500));"
        "assert not {'matplotlib', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_rate_is_found_from_a_subnormal_start():
    assert abs(tw.compare("x^2", ["adadelta"], [1e-320], steps=2)[0].result.x) < 1e-300
