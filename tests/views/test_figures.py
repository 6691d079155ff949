"""What the figures show, and that awkward functions and runs still give one."""

import itertools
import math
import os
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from PIL import Image

import talweg as tw
from talweg.objectives.functions import BUILT_INS
from talweg.views import scene
from talweg.views.landscape import Landscape
from talweg.views.plot.layout import figure
from talweg.views.plot.marks import TRAIL

pytestmark = pytest.mark.filterwarnings("error")
PARABOLA = "(x - 2)^2"


@pytest.fixture(autouse=True)
def without_a_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def trails(ax):
    return [line for line in ax.lines if line.get_gid() == TRAIL]


def marked(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_contour_has_a_white_path_the_start_and_the_minima():
    result = tw.minimize("himmelblau", [0, 0], tw.GD(0.01), maxiter=20, history=True)
    _, given = plt.subplots()
    assert tw.plot.contour(result, ax=given) is given
    (path,) = trails(given)
    assert path.get_color() == "white" and (path.get_xydata() == result.history.x).all()
    assert marked(given, "start").tolist() == [[0, 0]]
    assert len(marked(given, "minimum")) == 4
    assert (given.get_xlabel(), given.get_ylabel()) == ("x", "y")


def test_a_curve_has_the_steps_on_it():
    ax = tw.plot.curve(tw.compare(PARABOLA, ["gd:lr=0.25", "adam"], 4, steps=3))
    assert trails(ax)[0].get_xydata().tolist() == [[4, 4], [3, 1], [2.5, 0.25], [2.25, 0.0625]]
    assert marked(ax, "minimum")[0] == pytest.approx([2, 0], abs=1e-7)
    assert legend(ax)[0] == "GD, lr=0.25"


def test_a_surface_has_the_path_at_its_height():
    race = tw.compare("x^2 + 3y^2", "gd", [1, 1], steps=5)
    x, y, f = trails(tw.plot.surface(race))[0].get_data_3d()
    assert len(f) == 6
    np.testing.assert_allclose(f, x**2 + 3 * y**2)


def test_the_series():
    rule = tw.Momentum(tw.schedules.exponential(0.25, 0.5), momentum=0.5)
    result = tw.minimize(PARABOLA, 4, rule, maxiter=2, tol=0, history=True)
    expected = {
        tw.plot.position: [4, 3, 2.5],
        tw.plot.value: [4, 1, 0.25],
        tw.plot.rate: [math.nan, 0.25, 0.125],
        tw.plot.state: [math.nan, 4, 4],
    }
    for draw, values in expected.items():
        ax = draw(result)
        np.testing.assert_array_equal(trails(ax)[0].get_data(), [[0, 1, 2], values])
        assert ax.get_xlabel() == "step" and ax.get_ylabel()


def test_f_gets_a_log_scale_only_if_it_is_positive():
    assert tw.plot.value(tw.compare(PARABOLA, "gd", 4)).get_yscale() == "log"
    assert tw.plot.value(tw.compare(f"{PARABOLA} - 1", "gd", 4)).get_yscale() == "linear"


def test_a_large_state_is_shown_by_its_root_mean_square():
    result = tw.minimize(lambda x: (x**2).sum(), np.full((3, 4), 2), tw.Momentum(), history=True)
    assert trails(tw.plot.state(result))[0].get_ydata()[1] == pytest.approx(4)


def test_a_function_is_drawn_with_its_args_and_never_outside_its_bounds():
    def bowl(x, centre):
        assert (abs(x) <= 1).all()
        return ((x - centre) ** 2).sum()

    result = tw.minimize(bowl, [1, 1], tw.GD(0.1), args=0.5, bounds=(-1, 1), history=True)
    ax = tw.plot.contour(result)
    assert ax.get_xlim() == ax.get_ylim() == (-1, 1)
    assert marked(ax, "minimum")[0] == pytest.approx([0.5, 0.5], abs=1e-6)


@pytest.mark.parametrize("name", BUILT_INS)
def test_the_window_holds_the_paths_and_the_minima(name):
    race = tw.compare(name, ["rmsprop", "adam"], steps=50)
    low, high = scene.window(race).T
    for point in [*np.concatenate([run.path for run in race.runs]), *BUILT_INS[name].minima]:
        assert (low < point).all() and (point < high).all()


def test_a_diverging_run_leaves_the_others_in_view():
    race = tw.compare(PARABOLA, ["gd:lr=0.1", "gd:lr=1.1", "gd:lr=1e9"], 4)
    (low, high), (bottom, top) = tw.plot.curve(race).get_xlim(), tw.plot.position(race).get_ylim()
    assert -10 < low < 2 and 4 < high < 15
    assert -10 < bottom < 2 and 4 < top < 15
    assert legend(plt.gca())[1] == "GD, lr=1.1 (diverged)"


def test_the_levels_show_rosenbrocks_valley():
    *_, values = scene.sample(Landscape.of("rosenbrock"), np.array([[-2, 2], [-1, 3]]))
    levels = scene.levels(values)
    assert levels[0] <= values.min() and levels[-1] >= values.max() > 2000
    assert ((levels > 0) & (levels < 9)).sum() >= 4  # The valley's floor falls from 9 to 0.


def test_a_pole_takes_neither_the_levels_nor_a_place_in_the_legend():
    *_, values = scene.sample(Landscape.of("1/(x y)"), np.array([[-5, 5], [-5, 5]]))
    assert (abs(scene.levels(values)) < 1).sum() >= 5  # |f| < 1 on five sixths of the square.
    assert tw.plot.contour("1/(x y)").get_legend() is None


def test_a_gif_keeps_the_colour_of_a_small_star(tmp_path):
    tw.compare("beale", steps=20).save(tmp_path / "race.gif", "surface")
    with Image.open(tmp_path / "race.gif") as gif:
        pixels = np.array(gif.convert("RGB"), int)
    assert np.abs(pixels - [0xF0, 0xE4, 0x42]).max(axis=2).min() < 25


def test_a_narrow_well_gets_its_levels():
    *_, values = scene.sample(Landscape.of("-exp(-4x^2 - 4y^2)"), np.array([[-5, 5], [-5, 5]]))
    assert scene.levels(values) == pytest.approx(np.linspace(-1, 0, 11))


def test_steep_walls_do_not_flatten_the_steps_on_a_curve():
    race = tw.compare("x^4 - 3x^2 + x", ["gd:lr=0.01", "gd:lr=0.1"], 2)
    assert 6 < tw.plot.curve(race).get_ylim()[1] < 30


def test_a_run_that_keeps_landing_on_the_minimum_is_drawn_faintly():
    lion, gd = trails(tw.plot.value(tw.compare("|x|", ["lion:lr=0.25", "gd:lr=0.001"], 1)))
    assert lion.get_linewidth() < gd.get_linewidth() / 2


@pytest.mark.parametrize("fun", ["log(x)", math.log, np.log])
def test_where_f_is_undefined_is_marked(fun):
    ax = tw.plot.curve(fun, window=(-1, 3))
    x, f = ax.lines[0].get_data()
    assert np.isnan(f[x <= 0]).all() and legend(ax) == ["undefined"]
    np.testing.assert_allclose(f[x > 0], np.log(x[x > 0]))


@pytest.mark.parametrize(
    ("fun", "methods", "x0", "bounds"),
    [
        ("0x + 1", ["gd", "adam"], 1, None),
        ("0x + 0y", "adam", [1, 1], None),
        ("log(x)", ["gd:lr=1", "adam"], 0.5, None),
        ("log(x)", "gd", -1, None),
        ("sqrt(-1 - x^2 - y^2)", "adam", [1, 1], None),
        ("1/(x^2 + y^2)", "momentum", [0.1, 0], None),
        ("rosenbrock", "momentum:lr=1e300", None, None),
        ("-exp(x)", "momentum:lr=1", 1, None),
        ("1e308 sin(x y)", "gd:lr=0", [0, 0], (-5, 5)),
        ("x^2 + y^2", "gd", [1, 1], (-1e308, 1e308)),
        ("saddle", ["gd:lr=0.4", "adam"], None, None),
        ("x^2 + y^2", "adam", [1, 1], [(1, 1), (-1e9, 1e9)]),
        ("1e-200 (x - 1e6)^2", "adam:lr=0", 1e6 + 1e-9, None),
        ("x^2 + y^2 + z^2", ["adam:lr=auto", "nadam"], [1, 2, 3], None),
    ],
)
def test_awkward_races_draw_without_a_warning(fun, methods, x0, bounds):
    race = tw.compare(fun, methods, x0, bounds=bounds, steps=30)
    str(race)
    for kind in [None, "rate", "position", *["surface"] * (len(race.variables) == 2)]:
        for ax in figure(race, kind).axes:
            limits = np.array([ax.get_xlim(), ax.get_ylim()])
            assert np.isfinite(limits).all() and (limits[:, 0] < limits[:, 1]).all()


def test_a_users_text_is_never_typeset():
    result = tw.minimize(r"$\frac{1}{2} x^2$", 4, tw.GD(0.1), history=True)
    labels = [r"$\nonsense$", "_private", "_child0", "a,b"]
    drawing = tw.plot.overview(dict.fromkeys(labels, result))[0].figure
    drawing.draw_without_rendering()
    assert [text.get_text() for text in drawing.legends[0].get_texts()][:4] == labels
    assert not any(t.get_parse_math() for t in drawing.findobj(Text) if "$" in t.get_text())


# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
VISION = {
    "usual": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("vision", VISION)
def test_twelve_methods_can_be_told_apart(vision):
    def seen(colour):
        return np.clip(np.dot(VISION[vision], np.array(to_rgb(colour)) ** 2.2), 0, 1) ** (1 / 2.2)

    for a, b in itertools.combinations(map(scene.style, range(12)), 2):
        assert a.marker != b.marker
        assert a.dashed != b.dashed or np.linalg.norm(seen(a.colour) - seen(b.colour)) > 0.14, (
            a,
            b,
        )


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda: tw.plot.contour("x + y + z"), "two variables, and this function has 3"),
        (lambda: tw.plot.surface("x^2"), "draw a curve"),
        (lambda: tw.plot.curve("beale"), "draw a contour"),
        (lambda: tw.plot.curve("x", window=(0, None)), "finite"),
        (lambda: tw.plot.value(tw.minimize(PARABOLA, 4)), "history=True"),
        (lambda: tw.plot.state(tw.compare(PARABOLA, "gd", 4)), "no state"),
        (lambda: tw.plot.state(tw.compare(PARABOLA, "adam", 4), "u"), "choose from m, v"),
    ],
)
def test_bad_input_leaves_no_figure_behind(draw, words):
    with pytest.raises(ValueError, match=words):
        draw()
    assert not plt.get_fignums()


def test_a_mistake_in_a_function_is_not_drawn_as_undefined():
    def of_three(point):
        x, y, z = point
        return x + y + z

    with pytest.raises(ValueError, match="unpack"):
        tw.plot.contour(of_three)


def test_drawing_a_large_run_does_not_call_its_function():
    calls = []

    def bowl(x):
        calls.append(x)
        return x @ x

    result = tw.minimize(bowl, np.ones(1000), tw.GD(0.1), jac=lambda x: 2 * x, history=True)
    calls.clear()
    for draw in (tw.plot.value, tw.plot.position, tw.plot.rate):
        draw(result)
    assert not calls


def test_a_bare_function_is_drawn_without_scipy():
    code = 'import sys, talweg as tw; tw.plot.contour("beale"); assert "scipy" not in sys.modules'
    subprocess.run(
        [sys.executable, "-c", code], check=True, env={**os.environ, "MPLBACKEND": "agg"}
    )
