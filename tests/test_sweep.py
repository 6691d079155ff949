"""`tw.sweep`: its input, its report, its workers, its figures and its command."""

import csv
import json
import math
import multiprocessing
import shlex
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.optimize import brentq, rosen, rosen_der

import talweg as tw
from talweg.cli import main
from talweg.descent import stopping

HIMMELBLAU = np.array(tw.Formula("himmelblau").minima)
STARTS = np.random.default_rng(0).uniform(-2, 2, (6, 2))


def same(a, b):
    np.testing.assert_equal(list(a.ends), list(b.ends))


def places(out):
    return sorted(np.round(each.x, 3).ravel().tolist() for each in out.minima)


@pytest.mark.parametrize("count", [5, 3000])
def test_each_run_is_the_one_that_minimize_makes(count):
    methods = ["adamax", tw.GD(0.01), "gd:lr=0.1"]
    out = tw.sweep("himmelblau", count, methods, seed=0)
    assert out.x.shape == out.jac.shape == (3, count, 2)
    assert out.fun.shape == out.nit.shape == out.success.shape == out.basin.shape == (3, count)
    for method, start in np.ndindex(3, 5):
        expected = tw.minimize("himmelblau", out.starts[start], methods[method])
        np.testing.assert_equal(dict(out[method, start]), dict(expected))
    assert out.best.fun == np.nanmin(out.fun) and out.best.success
    assert out["gd, LR=0.1", -1].status == stopping.DIVERGED


def test_gradient_descent_on_a_parabola_follows_the_closed_form():
    rates, starts = np.array([0.1, 0.25, 0.9]), np.array([4.0, -1.0])
    out = tw.sweep("(x - 2)^2", starts, tw.grid("gd", lr=rates), maxiter=8, tol=0)
    np.testing.assert_allclose(out.x, 2 + np.outer((1 - 2 * rates) ** 8, starts - 2), rtol=1e-14)
    assert out.labels == ["GD, lr=0.1", "GD, lr=0.25", "GD, lr=0.9"]
    assert out.best_index == (1, 0)


def test_starts_are_drawn_in_the_bounds_or_the_domain_or_clipped():
    drawn = np.random.default_rng(7).uniform([-2, -1], [2, 3], (4, 2))
    np.testing.assert_equal(tw.sweep("rosenbrock", 4, seed=7, maxiter=0).starts, drawn)
    box = [(-2, 2), (-1, 3)]
    np.testing.assert_equal(tw.sweep(rosen, 4, bounds=box, seed=7, maxiter=0).starts, drawn)
    assert tw.sweep("x y", [[9, -9]], bounds=box, maxiter=0).x.tolist() == [[[2, -1]]]
    assert tw.sweep("x y", [1, 2], maxiter=0).starts.tolist() == [[1, 2]]


def test_a_callable_keeps_the_shape_of_its_starts_and_gets_its_args():
    out = tw.sweep(lambda x, a: ((x - a) ** 2).sum(), np.zeros((2, 3, 2)), args=1.5)
    np.testing.assert_allclose(out.x, np.full((1, 2, 3, 2), 1.5), atol=1e-5)
    assert [each.x.shape for each in out.minima] == [(3, 2)]


def test_a_grid_gives_each_method_the_settings_that_it_has():
    assert tw.grid(["gd", "adam:eps=0"], lr=[0.1, 1], beta1=0.5) == [
        *(tw.GD(0.1), tw.GD(1)),
        *(tw.Adam(0.1, 0.5, eps=0), tw.Adam(1, 0.5, eps=0)),
    ]
    assert tw.grid("adam", amsgrad=[True]) == [tw.Adam("auto", amsgrad=True)]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tw.sweep("x^2", 5), "finite bounds"),
        (lambda: tw.sweep("beale", 0), "starts must be"),
        (lambda: tw.sweep("beale", 2.5), "whole count"),
        (lambda: tw.sweep("beale", []), "at least one point"),
        (lambda: tw.sweep("beale", [[1, math.nan]]), "finite"),
        (lambda: tw.sweep("beale", np.zeros((2, 5))), r"each of x, y, got shape \(2, 5\)"),
        (lambda: tw.sweep("beale", 10**12), "a part at a time"),
        (lambda: tw.sweep("beale", 5, []), "no method"),
        (lambda: tw.sweep("beale", 5, ["gd", "gd:maximize=true"]), "sweep them apart"),
        (lambda: tw.sweep("beale", 5, workers=0), "workers must be"),
        (lambda: tw.sweep("beale", 5, jac=rosen_der), "no jac"),
        (lambda: tw.sweep(3, STARTS), "fun must be"),
        (lambda: tw.grid("gd", beta1=[0.9]), "none of these methods has 'beta1'"),
        (lambda: tw.grid("adam", beta1=[2]), r"beta1 must be in \[0, 1\)"),
        (lambda: tw.grid("adam", lr=[]), "no values"),
        (lambda: tw.grid("adam", lr=range(200), eps=range(200)), "fewer values"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


def test_the_minima_and_the_records():
    out = tw.sweep("himmelblau", 3000, ["adamax", tw.GD(0.1)], seed=0)
    assert places(out) == sorted(HIMMELBLAU.round(3).tolist())
    nearest = np.array([each.x for each in out.minima])[out.basin[0]]
    np.testing.assert_allclose(out.x[0], nearest, atol=1e-4)
    assert (out.basin[1] == -1).all()
    assert [each.runs for each in out.minima] == np.bincount(out.basin[0]).tolist()
    assert [each[1:4] for each in out.records] == [(3000, 3000, 0), (0, 0, 3000)]


def test_minima_come_lowest_first_and_only_the_lowest_counts_as_best():
    out = tw.sweep("x^4 - 2x^2 + x/2", [2, 1.5, -2], tw.GD(0.01))
    roots = [brentq(lambda x: 4 * x**3 - 4 * x + 0.5, *ends) for ends in [(-2, -0.5), (0.5, 2)]]
    np.testing.assert_allclose([each.x for each in out.minima], roots, atol=1e-5)
    assert (out.basin.tolist(), out.records[0].at_best) == ([[1, 1, 0]], 1)


def test_maximising_turns_best_round():
    out = tw.sweep("2x^2 - x^4 + x/2", [2, -2], tw.GD(0.01, maximize=True))
    assert out.best.fun == out.fun.max() == out.minima[0].fun > out.minima[1].fun


@pytest.mark.parametrize(
    ("fun", "starts", "options", "expected"),
    [
        ("(x^2 - 1)^2 + y^2", [[0, 0], [0, 1], [2, 1]], {}, [[1, 0]]),
        (lambda x: x[0] * x[1] + (x @ x) ** 2 / 8, [[0, 0], [1, -2]], {}, [[1, -1]]),
        ("cos(x)", [0, 3], {}, [[3.142]]),
        ("x^3", [0], {}, []),
        ("1 - exp(-x^2)", [0.5, 40, 50], {}, [[0]]),
        ("|x - 1| + |y|", STARTS, {}, [[1, 0]]),
        ("x - y^2", [[0.5, 0.5], [0.2, 0.7], [1, 0]], {"bounds": (0, 1)}, [[0, 1]]),
        ("(x - 1)^2 + y^2", STARTS, {"tol": 0, "maxiter": 300}, [[1, 0]]),
        ("rosenbrock", STARTS, {"methods": tw.GD(2e-4), "maxiter": 300}, []),
        ("(x - 1e6)^2", [0, 3e6, -1e6], {}, [[1e6]]),
        ("(x^2 - 1e-6)^2", [-2e-3, 2e-3, 3e-3], {}, [[-1e-3], [1e-3]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_counts_as_a_minimum(fun, starts, options, expected):
    found = places(tw.sweep(fun, starts, **options))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_report_is_text_in_a_notebook_too():
    def schedule(k):
        return 0.1

    schedule.__name__ = "<b>"
    out = tw.sweep("(x - 2)^2", [4], [tw.GD(schedule), tw.GD(0.5)])
    assert "f = 0 at x = 2" in str(out) and "median steps" in str(out)
    assert "<table" in out._repr_html_() and "<b>" not in out._repr_html_()
    assert "No run reached a minimum" in str(tw.sweep("log(x)", [-1]))


def sweep_with(workers, shift=1.0):
    methods = ["adam", tw.GD(lambda k: 1e-4)]
    options = {"jac": lambda x: rosen_der(x - shift), "maxiter": 60, "workers": workers}
    return tw.sweep(lambda x: rosen(x - shift), STARTS, methods, **options)


def test_lambdas_give_the_same_results_on_any_workers():
    alone = sweep_with(None)
    same(sweep_with(2), alone)
    with ThreadPoolExecutor(3) as threads:
        same(sweep_with(threads), alone)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        same(sweep_with(processes), alone)


def test_a_dask_cluster_runs_callables_and_compiled_formulas():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    alone = tw.sweep("himmelblau", 3000, seed=0)
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        same(sweep_with(client.get_executor()), sweep_with(None))
        same(sweep_with(client, shift=2.0), sweep_with(None, shift=2.0))
        same(tw.sweep("himmelblau", 3000, seed=0, workers=client), alone)
    same(tw.sweep("himmelblau", 3000, seed=0, workers=1), alone)


@pytest.mark.parametrize("workers", [None, 2])
def test_an_error_in_fun_comes_back_with_its_start(workers):
    with pytest.raises(KeyError) as caught:
        tw.sweep(lambda x: {1.0: 0.0}[round(float(x))], [1.0, -3.0], workers=workers, maxiter=0)
    assert "from -3.0" in caught.value.__notes__[0]


def test_what_cannot_be_pickled_needs_threads():
    lock = threading.Lock()

    def fun(x):
        with lock:
            return x * x

    with pytest.raises(TypeError, match="ThreadPoolExecutor"):
        tw.sweep(fun, [1, 2], workers=2)
    with ThreadPoolExecutor(2) as threads:
        assert tw.sweep(fun, [1, 2], workers=threads).success.all()


def test_a_basin_map_paints_each_start_in_its_minimums_colour():
    ax = tw.plot.basins(tw.sweep("himmelblau", 3000, tw.GD(0.001), seed=0), ax=Figure().gca())
    (image,) = ax.images
    pixels, (left, right, bottom, top) = image.get_array(), image.get_extent()
    assert len(ax.lines) == 4
    for star in ax.lines:
        ((x, y),) = star.get_xydata()
        row, column = (y - bottom) / (top - bottom), (x - left) / (right - left)
        assert (pixels[int(row * 500), int(column * 500)] == star.get_color()).all()


def test_sensitivity_draws_the_final_f_against_the_rate():
    out = tw.sweep("x^2", [1], [tw.grid("gd", lr=[0.4, 0.1, 50]), "adam"], maxiter=10, tol=0)
    ax = tw.plot.sensitivity(out, ax=Figure().gca())
    expected = [[0.1, 0.8**20], [0.4, 0.2**20], [50, math.inf]]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), expected)
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == ["GD", "Adam, lr=auto", "failed or blew up"]


@pytest.mark.parametrize(
    ("fun", "starts"),
    [("sin(3x)", 40), ("x y + log(x)", 1), ("log(-1 - x^2)", 3), ("(x^2 + y^2 - 1)^2", 20)],
)
@pytest.mark.parametrize("kind", ["basins", "sensitivity"])
def test_awkward_sweeps_are_drawn(fun, starts, kind, tmp_path):
    out = tw.sweep(fun, starts, tw.grid("gd", lr=[0.01, 0.02]), bounds=(-2, 2), maxiter=300, seed=0)
    out.save(tmp_path / "out.png", kind)
    assert imread(tmp_path / "out.png").std() > 0.02


@pytest.fixture
def talweg(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        with pytest.raises(SystemExit) as ending:
            main(["sweep", *shlex.split(line)])
        out, err = capsys.readouterr()
        assert (ending.value.code, out if status else err) == (status, "")
        return err if status else out

    return call


def test_the_command_reports_the_minima(talweg):
    text = talweg("himmelblau --starts 30 --seed 0")
    assert "Best of 30 runs" in text
    assert all(f"{x:.5g}" in text for x in HIMMELBLAU.ravel())


def test_the_command_writes_json_and_csv(talweg):
    line = "x^2 --start 4 --start=-1 -m gd -m gd:lr=0.5 --grid lr=0.01:1:3 --steps 2"
    out = json.loads(talweg(f"{line} --json -o a.csv"))
    assert [m["method"] for m in out["methods"]] == [f"gd:lr={r}" for r in (0.01, 0.1, 1, 0.5)]
    expected = np.outer((1 - 2 * np.array([0.01, 0.1, 1, 0.5])) ** 2, [4, -1])
    np.testing.assert_allclose(np.squeeze(out["x"]), expected)
    assert out["best"]["fun"] == out["minima"][0]["fun"] == 0
    with open("a.csv", newline="") as file:
        assert [float(row["end x"]) for row in csv.DictReader(file)] == np.ravel(out["x"]).tolist()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x^2", "--bounds -5:5"),
        ("beale --starts 5 --start 1,1", "only one"),
        ("beale --grid lr=0,01", "can't read --grid"),
        ("beale --grid lr=0:1:5", "above 0"),
        ("beale --grid rho=0.5", "none of these methods has 'rho'"),
        ("beale --grid lr=1,2 --lr 3", "only one"),
        ("beale -m adam:beta1=0.8 --grid beta1=0.5,0.9", "every method already sets beta1"),
        ("beale -o a.gif", "must end in"),
        ("beale -o a.png --kind sensitivity", "two or more rates"),
        ("x+y+z --bounds 0:1 -o a.png", "one or two variables"),
    ],
)
def test_the_command_refuses_bad_input_before_any_work(talweg, line, words, tmp_path):
    assert words in talweg(line, status=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("unit", [1e-9, 1e-6, 1, 1e6])
def test_minima_are_told_apart_in_any_unit(unit):
    out = tw.sweep(f"((x/{unit})^2 - 1)^2", 12, bounds=(-3 * unit, 3 * unit), seed=0)
    assert sorted(each.x.item() / unit for each in out.minima) == pytest.approx([-1, 1], 1e-4)
