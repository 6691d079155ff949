"""`talweg run` and `talweg methods`, and the options that every command shares."""

import csv
import json
import math
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import talweg as tw
from talweg.cli import main
from talweg.cli.options import read_problem
from talweg.rules.methods import RULES, SCHEDULES

MAIN_JOB = (
    'run "x^2 + y^2" -m adamax:lr=0.02,beta1=0.8,beta2=0.99 --bounds=-1:1 --steps 60 --seed 0'
)


@pytest.fixture
def talweg(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives stdout, or stderr if it is to fail."""
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert (ending.value.code, out if status else err) == (status, "")
        return err if status else out

    return call


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def rows_of(text):
    return [line.split() for line in text.splitlines() if re.match(r" *\d+ ", line)]


def adamax_by_hand():
    x, m, u = np.random.default_rng(0).uniform(-1, 1, 2), 0, 0
    path = [x]
    for t in range(1, 61):
        m = 0.8 * m + 0.2 * 2 * x
        u = np.maximum(0.99 * u, abs(2 * x) + 1e-8)
        path.append(x := x - 0.02 / (1 - 0.8**t) * m / u)
    return np.array(path)


def test_the_main_job_prints_a_row_for_every_step(talweg):
    out = talweg(MAIN_JOB)
    assert re.search(r"step +x +y +f +gradient x +gradient y +rate +m x +m y +u x +u y", out)
    rows = rows_of(out)
    assert [int(row[0]) for row in rows] == list(range(61))
    np.testing.assert_allclose(np.array([row[1:3] for row in rows], float), adamax_by_hand(), 1e-4)
    assert out.splitlines()[-1].startswith("f = 3.1772")


def test_json_and_csv_have_every_digit(talweg):
    result, path = strict(talweg(f"{MAIN_JOB} --json -o steps.csv")), adamax_by_hand()
    assert set(result) >= {"x", "fun", "jac", "nit", "nfev", "njev", "success", "status", "message"}
    assert (result["nit"], result["variables"], result["start"]) == (60, ["x", "y"], list(path[0]))
    np.testing.assert_allclose(result["x"], path[-1], rtol=1e-11)
    with open("steps.csv", encoding="utf-8", newline="") as file:
        saved = [[float(row["x"]), float(row["y"])] for row in csv.DictReader(file)]
    np.testing.assert_allclose(saved, path, rtol=1e-10)


def test_json_has_no_nan_when_a_run_goes_wrong(talweg):
    result = strict(talweg("run 'ln x' --start -1 -m gd:lr=0.1 --json"))
    assert (result["fun"], result["success"]) == (None, False)
    assert "Diverged" in talweg("run x^4 --start 10 -m gd:lr=1")


@pytest.mark.parametrize("name", RULES)
def test_every_method_finds_its_own_rate(talweg, name):
    result = strict(talweg(f"run '(x-2)^2' --start 4 -m {name} --json"))
    assert (result["method"], result["success"]) == (f"{name}:lr=auto", True)
    assert result["x"] == pytest.approx([2], abs=1e-4)


def test_steps_without_a_rate_gets_a_fixed_one_that_is_shown(talweg):
    result = strict(talweg("run '(x-2)^2' --start 4 -m gd --steps 20 --json"))
    rate = float(result["method"].removeprefix("gd:lr="))
    assert result["x"] == pytest.approx([2 + 2 * (1 - 2 * rate) ** 20])
    assert result["fun"] < 1e-4


@pytest.mark.parametrize(
    ("options", "x"),
    [
        ("-m gd --lr 0.25", 0.25),
        ("-m gd:lr=0.125 --lr 0.25", 0.5625),
        ("-mgd --lr 'inverse(0.25, decay=1)'", 0.375),
        ("-m gd --lr 0.25 --bounds 0.4:", 0.4),
    ],
)
def test_rates_schedules_and_bounds(talweg, options, x):
    assert strict(talweg(f"run x^2 --start 1 --steps 2 --json {options}"))["x"] == [x]


def test_maxiter_caps_a_run_that_may_converge_sooner(talweg):
    line = "run x^2 --start 1 -m gd:lr=0.25 --json --maxiter"
    assert strict(talweg(f"{line} 3"))["nit"] == 3
    assert strict(talweg(f"{line} 5000"))["nit"] < 500


@pytest.mark.parametrize(
    "line",
    [
        "-x^2+x^4 --start -1",
        "--start=-1 '-x^2 + x^4'",
        "--start -1 -- -x^2+x^4",
        "-max(x^2,-1)+x^4 --bounds -2:-0.5",
    ],
)
def test_a_leading_minus_needs_no_escape(talweg, line):
    result = strict(talweg(f"run --json -m gd:lr=0.05 {line}"))
    assert result["x"] == pytest.approx([-math.sqrt(0.5)], abs=1e-5)


def test_a_built_in_brings_its_start(talweg):
    assert strict(talweg("run Rosenbrock --steps 1 --json"))["start"] == [-1.2, 1]
    assert strict(talweg("run rosenbrock --bounds 0: --steps 1 --json"))["start"] == [0, 1]


def test_a_long_run_is_thinned_and_many_variables_are_summed_up(talweg):
    formula = "+".join(f"(x{i}-1)^2" for i in range(200))
    out = talweg(f"run {formula} --start 0,... -m gd:lr=0.01 --steps 1234")
    steps = [int(row[0]) for row in rows_of(out)]
    assert steps == [*range(10), *range(50, 1234, 50), 1234]
    assert rows_of(out)[0] == ["0", "200", "2", "0.01"]
    assert "and 190 more" in out


def test_a_narrow_terminal_gets_every_column_in_blocks(talweg, monkeypatch):
    wide = talweg(line := "run beale -m adam:lr=0.1 --steps 2")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "50")
    narrow = re.sub(r"\x1b\[\d+m", "", talweg(line))
    assert max(map(len, narrow.splitlines())) <= 50 < max(map(len, wide.splitlines()))
    assert set(narrow.split()) == set(wide.split())


def test_methods_can_be_listed_with_commas(talweg):
    out = talweg("compare beale -m gd,adam -m lion:lr=0.1,beta1=0.5 --steps 1")
    assert out.startswith("1 step from")
    assert [line.split()[0] for line in out.splitlines()[3:]] == ["GD", "Adam", "Lion"]


def test_brackets_are_not_markup(talweg):
    assert "2[b] + [b]^2 + [i]^2" in talweg("run '2[b] + [b]^2 + [i]^2' --start 1,1 --steps 1")
    assert "[/bold]" in talweg("run x^2 --start [/bold],1 -m gd", 2)


INF = math.inf


@pytest.mark.parametrize(
    "start",
    [
        "-1,2",
        "(-1, 2)",
        "[-1 2]",
        "−1; 2",
        "y=2,x=-1",
        "cos(pi), 4/2",
        "-1,2,...",
        "(1-2),(2)",
        "-1e0,+2.",
    ],
)
def test_ways_to_type_a_start(start):
    assert read_problem("x y", start).start == [-1, 2]


@pytest.mark.parametrize(
    ("bounds", "box"),
    [
        ("-1:1", [(-1, 1), (-1, 1)]),
        ("[−1 : 1, 0:2]", [(-1, 1), (0, 2)]),
        ("0:,:inf", [(0, INF), (-INF, INF)]),
        ("x[2]=-pi:pi", [(-INF, INF), (-math.pi, math.pi)]),
    ],
)
def test_ways_to_type_bounds(bounds, box):
    assert read_problem("x1 x2", "0,0", bounds).bounds == box


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("run", "FORMULA"),
        ("runn x", "'run'"),
        ("run x^2 + y^2", "in quotes"),
        ("run x^2 --strat 1", "--start"),
        ("run 1/2x --start 1", "at character 4"),
        ("run -1/2x --start 1", "at character 5"),
        ("run rosenbrok", "did you mean rosenbrock?"),
        ("run x^2", "--start 1"),
        ("run x^2 --bounds 0:", "--start 1"),
        ("run x^2 --start 0,5", "a point for decimals"),
        ("run x*y --start 1", "each of x, y"),
        ("run x*y --start x=1,z=2", "each of x, y once"),
        ("run x^2 --start nan", "finite"),
        ("run x^2 --start four", "such as -1.5"),
        ("run x^2 --start ''", "one number"),
        ("run x^2 --bounds -1,1", "LOW:HIGH"),
        ("run x*y --bounds 0,5:1,5", "LOW:HIGH"),
        ("run x^2 --bounds 1:-1", "lower limit first"),
        ("run sphere -m adamx", "did you mean adamax?"),
        ("run sphere -m adam:beta1=1.2", "beta1 must be in [0, 1), got 1.2"),
        ("run sphere -m adam -m gd", "talweg compare"),
        ("run sphere --lr 0,1", "decimal point"),
        ("run sphere --lr -1", "at least 0"),
        ("run sphere --steps 0", "--steps"),
        ("run sphere --steps many", "--steps"),
        ("run sphere --steps 5 --maxiter 5", "only one"),
        ("run x*y*z --start 1,1,1 --steps 10000000", "--json"),
        ("compare x*y*z --start 1,1,1 -m all --steps 1000000", "555,555 steps"),
        ("run sphere --bounds=-1:1 --bounds 0:2", "commas between the variables"),
        ("compare sphere -o a.csv --output b.csv", "-o is given more than once"),
        ("compare sphere --lr 0.1 --lr 0.2", "more than once"),
        ("plot x^2 --bounds -1e308:1e308 -o a.png", "smaller start or bounds"),
        ("run sphere --seed -1", "--seed"),
        ("run sphere -o steps.txt", ".csv"),
        ("run sphere -o missing/steps.csv", "missing"),
        ("run 'x\x1b[2J\n'", r"\x1b"),
        ("methods adamx", "did you mean adamax?"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(talweg, line, advice):
    message = talweg(line, 2)
    assert advice in message
    assert message.removesuffix("\n").isprintable()
    assert not os.listdir()


def test_methods_lists_every_rule_and_schedule(talweg):
    out = talweg("methods")
    assert "adamax  lr=0.002, beta1=0.9, beta2=0.999, eps=1e-08" in out
    assert all(line in out for kind in RULES.values() for line in tw.equations(kind()))
    assert all(f"  {name}(" in out for name in SCHEDULES)


def test_methods_shows_the_equations_of_a_variant(talweg):
    assert "max(" in talweg("methods adam:amsgrad=true") and "max(" not in talweg("methods adam")
    assert strict(talweg("methods gd --json"))["gd"]["equations"] == ["x' = x - lr*g"]


def test_help_and_version(talweg):
    assert "methods" in talweg("")
    assert "--bounds" in talweg("run -h")
    assert talweg("--version") == f"talweg {tw.__version__}\n"


def test_help_loads_no_heavy_library():
    script = "import sys, talweg.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "typer" in loaded.split()
    assert not {"lark", "matplotlib", "numba", "scipy", "sympy", "torch"} & set(loaded.split())


@pytest.mark.parametrize("line", ["methods", "methods --json", "--version"])
def test_a_closed_pipe_is_quiet(line):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "talweg", *line.split()]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


def test_a_narrow_encoding_loses_no_result():
    command = [sys.executable, "-m", "talweg", "run", "θ²", "--start", "1", "--steps", "2"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"at \u03b8 = " in done.stdout
