"""Saved races, from Python and from `talweg compare` and `talweg plot`."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import talweg as tw
from talweg.cli import main
from talweg.views import race as race_module
from talweg.views.plot.layout import figure
from talweg.views.race import Race

PARABOLA = "(x - 2)^2"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def talweg(capsys):
    def call(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else printed.out

    return call


@pytest.mark.parametrize(
    ("line", "name", "start"),
    [
        ("compare beale --steps 20", "a.PNG", b"\x89PNG"),
        ("compare beale --steps 20 --kind surface", "a.pdf", b"%PDF"),
        ("compare beale --steps 3 --kind surface", "a.gif", b"GIF89a"),
        ("compare x^2 --start 1 --steps 5 -m adam --kind state", "a.svg", b"<?xml"),
        ("plot -x^2", "a.svg", b"<?xml"),
        ("plot x*y --bounds=-1:1", "a.png", b"\x89PNG"),
    ],
)
def test_each_kind_of_file(talweg, line, name, start):
    talweg(f"{line} -o {name}")
    assert [path.name for path in Path().iterdir()] == [name]
    assert Path(name).read_bytes().startswith(start)


def test_compare_prints_the_table(talweg):
    lines = talweg(f"compare '{PARABOLA}' --start 4 -m gd:lr=0.5 -m all --steps 10").splitlines()
    assert lines[0] == "10 steps from x = 4"
    assert lines[3].split() == ["GD,", "lr=0.5", "0.5", "2", "0", "1", "0", "arrived"]
    assert len(lines) == 3 + 13


def test_compare_prints_json(talweg):
    printed = talweg(f"compare '{PARABOLA}' --start 4 -m gd --lr 0.75 --steps 2 --tol 0.3 --json")
    (run,) = json.loads(printed)["runs"]
    assert (run["method"], run["x"], run["fun"]) == ("gd:lr=0.75", [2.5], 0.25)
    assert run["overshoot"] == pytest.approx(0.5)


def test_the_workbook_has_the_figures_rate(talweg):
    talweg("compare booth -m adagrad --steps 20 -o a.xlsx")
    cells = {
        cell.value for row in openpyxl.load_workbook("a.xlsx").worksheets[1].rows for cell in row
    }
    assert tw.compare("booth", "adagrad", steps=20)[0].rule.lr in cells


def test_the_csv_file_is_exact_and_its_labels_stay_text():
    results = {
        "=1+1": tw.minimize(PARABOLA, 4, tw.GD(0.1), maxiter=3, history=True),
        "θ, again": tw.minimize(PARABOLA, 4, tw.Adam(0.1), maxiter=2, history=True),
    }
    Race.of(results).save("a.csv")
    with open("a.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["method", "step", "x", "f", "gradient", "rate", "m", "v"]
    assert [row["method"] for row in rows] == ["'=1+1"] * 4 + ["θ, again"] * 3
    assert [float(row["x"]) for row in rows] == [x for r in results.values() for x in r.history.x]
    assert rows[0]["m"] == "" and float(rows[4]["m"]) == pytest.approx(0.4)


def test_the_gif_grows_into_the_figure():
    race = tw.compare("beale", ["gd", "adam"], steps=10)
    race.save("a.gif")
    with Image.open("a.gif") as gif:
        assert gif.n_frames == 11
        first = np.array(gif.convert("RGB"), int)
        gif.seek(10)
        last = np.array(gif.convert("RGB"), int)
    still = figure(race)
    still.set_dpi(90)
    (canvas := FigureCanvasAgg(still)).draw()
    below_counter = np.s_[30:, :, :3]
    expected = np.array(canvas.buffer_rgba())[below_counter]
    assert (abs(last[below_counter] - expected) > 60).mean() < 1e-4
    assert (abs(first[below_counter] - expected) > 60).mean() > 1e-3


def test_a_long_gif_skips_steps(monkeypatch):
    monkeypatch.setattr("talweg.views.animation.MOST_FRAMES", 5)
    tw.compare(PARABOLA, "gd", 4, steps=1000).save("a.gif", "curve")
    with Image.open("a.gif") as gif:
        assert gif.n_frames == 5


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compare beale -o a.docx", "must end in .png, .svg, .pdf, .gif, .xlsx or .csv"),
        ("compare beale -o a", "must end in"),
        ("compare beale -o missing/a.png", "folder"),
        ("compare beale --steps 2000000 -o a.xlsx", "steps"),
        ("compare beale --lr auto -o a.xlsx", "auto"),
        ("compare x+y+z --start 1,2,3 --kind contour -o a.png", "needs two variables"),
        ("compare beale --kind pie -o a.png", "choose from curve"),
        ("compare beale -m gd --kind state -o a.png", "no state"),
        ("compare beale --kind rate -o a.csv", "holds numbers"),
        ("compare beale --kind rate", "-o figure.png"),
        ("plot x+y+z -o a.png", "needs two variables"),
        ("plot beale --kind rate -o a.png", "curve, contour or surface"),
        ("plot beale -o a.gif", "must end in .png, .svg or .pdf"),
    ],
)
def test_bad_input_is_refused_before_the_work(talweg, monkeypatch, line, words):
    monkeypatch.setattr(race_module, "compare", lambda *_, **__: pytest.fail("the work began"))
    message = talweg(line, status=2)
    assert words in message and message.count("\n") == 1
    assert not list(Path().iterdir())


def test_a_failed_export_leaves_the_old_file(monkeypatch):
    def fail_halfway(self, path, **options):
        Path(path).write_bytes(b"half")
        raise OSError("the disk is full")

    monkeypatch.setattr(Figure, "savefig", fail_halfway)
    Path("a.png").write_bytes(b"old")
    with pytest.raises(OSError, match="full"):
        tw.compare(PARABOLA, "gd", 4).save("a.png")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"a.png": b"old"}
