"""Workbooks are recalculated in LibreOffice, before and after an edit, and set beside minimize."""

import io
import itertools
import math
import os
import re
import shutil
import subprocess
import zipfile
from dataclasses import dataclass, field, replace
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
import sympy

import talweg as tw
from talweg.objectives.formula import Formula
from talweg.objectives.functions import BUILT_INS
from talweg.rules.methods import RULES
from talweg.rules.schedules import cosine, cyclical, exponential, inverse, linear, step, warmup
from talweg.views.race import Race, compare
from talweg.views.workbook import check_workbook, write_workbook

BOWL = "(x - 2)^2 + 3(y + 1)^2 + x y/2 + sin(x)"
ALWAYS_RECALCULATE = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Calc/Formula/Load">
<prop oor:name="OOXMLRecalcMode"><value>0</value></prop></item></oor:items>"""


@dataclass(frozen=True)
class Awkward(tw.Rule):
    """Its settings are cell references or reserved words, and two differ only in case."""

    r: float = 0.5
    R: float = 0.25
    x1: float = 0.1
    true: float = 1.5
    β: float = 0.8

    state = ("last", tw.State("c", 2.0), tw.State("total", 1.0, scalar=True))

    def update(self, xp, t, x, g, last, c, total):
        ratio = g / last  # 0/0 or g/0 on the first step, where it isn't used
        agrees = g * last > 0
        c = self.β * c + xp.where(last == 0, 0, xp.where(agrees, self.x1, -self.R * xp.tanh(ratio)))
        total = total + self.r**t
        return x - self.lr * self.true * (1 + c**2) * g / total / 4, g, c, total


@dataclass(frozen=True)
class Derived(tw.Rule):
    keep: float = 0.9
    sharp: float = 2.0

    state = ("m",)

    def __post_init__(self):
        super().__post_init__()
        object.__setattr__(self, "take", 1 - self.keep)

    def update(self, xp, t, x, g, m):
        m = self.keep * m + self.take * g
        return x - self.lr * (xp.sign(m) if self.sharp > 5 else self.sharp * m), m


@dataclass
class Case:
    """A race, and for each of its rules the inputs to edit and the rule that this should give."""

    fun: object
    start: list
    rules: list
    steps: int = 30
    bounds: object = None
    edits: list = field(default_factory=list)
    edited_start: list | None = None
    edited_bounds: object = None

    def race(self):
        return compare(self.fun, self.rules, self.start, bounds=self.bounds, steps=self.steps)


def edit(rule, **changes):
    return changes, replace(rule, **changes)


def new_settings(rule):
    """Another value for every input of a built-in rule."""
    numbers = {k: v for k, v in rule.settings().items() if isinstance(v, float) and v}
    return edit(rule, **{name: 0.97 * value for name, value in numbers.items()})


EVERY_RULE = [kind(lr=0.05) for kind in RULES.values()]
SWITCHES = [
    tw.Momentum(0.05, nesterov=True, dampening=0.2, weight_decay=0.1),
    tw.Momentum(0.05, momentum=0.0),
    tw.Nesterov(0.02, lookahead=0.09),
    tw.AdaGrad(0.3, lr_decay=0.1, initial_accumulator_value=2.0),
    tw.RMSProp(0.05, momentum=0.5, centered=True),
    tw.RMSProp(0.05, eps=0.0),
    tw.Adam(0.1, amsgrad=True, weight_decay=0.1),
    tw.Adam(0.1, bias_correction=False, eps=0.0),
    tw.AdaMax(0.1, maximize=True),
    tw.Lion(0.05, weight_decay=0.3),
]
SCHEDULES = [
    (inverse(0.1, 0.2), {"lr": 0.05, "decay": 0.5}, inverse(0.05, 0.5)),
    (exponential(0.1, 0.9), {"factor": 1.01}, exponential(0.1, 1.01)),
    (step(0.1, 0.5, 7), {"every": 3}, step(0.1, 0.5, 3)),
    (linear(0.1, 20, 0.01), {"steps": 12, "end": 0}, linear(0.1, 12)),
    (cosine(0.1, 20), {"end": 0.02}, cosine(0.1, 20, 0.02)),
    (cyclical(0.01, 0.1, 10), {"low": 0, "high": 0.2, "period": 7}, cyclical(0, 0.2, 7)),
    (warmup(0.1, 5), {"lr": 0.2, "steps": 9}, warmup(0.2, 9)),
    (warmup(cosine(0.1, 20), 5), {"steps": 25, "outer_steps": 3}, warmup(cosine(0.1, 25), 3)),
]
OWN_SCHEDULES = [
    lambda k: 0.1 / (1 + k) ** 0.5,
    lambda k: 0.1 if k < 5 else 0.01,
    lambda k: 0.1 / math.sqrt(k + 1),
    lambda k: 0.1 / (k + 1) if isinstance(k, int) else 0.1,  # traces, but wrongly
]
TO_ZERO = [
    (tw.Momentum(0.05, nesterov=True, weight_decay=0.1), ["momentum", "weight_decay"]),
    (tw.Momentum(0.05, dampening=0.3), ["dampening"]),
    (tw.RMSProp(0.05, momentum=0.5), ["momentum"]),
    (tw.AdamW(0.05), ["weight_decay", "beta1", "eps"]),
    (tw.AdaGrad(0.3, lr_decay=0.1), ["lr_decay"]),
]
FUNCTIONS = {
    "signs": ("-x^2 + 2^3^2 x^4/1000 + (-x)^3/50 - 2^-x + (x - (1 - x))/(3/(x + 9))", [1.5]),
    "trigonometry": ("sin(x) cos(y) + tan(x/3) + asin(x/4) + acos(y/4) + atan(x y)", [1, 0.5]),
    "hyperbolic": ("sinh(x) + cosh(y) + tanh(x y) + asinh(x) + acosh(y + 4) + atanh(x/9)", [1, 2]),
    "kinks": ("|x - 0.33| + max(x, y, 0.1) + min(x, 2y) + sign(x) + floor(y) + relu(y)", [1, 2.1]),
    "powers": ("x^y + ln(x) + log10(y) + sqrt(x) + cbrt(y) + x^2.5 + y^7/999 + x^0 + e^-y", [2, 2]),
    "steep tanh": ("tanh(200x) + x^2", [4]),
    "linear": ("x + y", [0, 0]),
    "one slope for two": ("(x + y)^2", [1, 2]),
    "cone at its tip": ("ackley", [0, 0]),
    "awkward names": ("f(t, k, θ, lr, R) = t^2 + k^2 + θ^2 t + lr^2 + R^2", [1, 2, 0.5, 4, 5]),
    "long sum": (" + ".join(f"(x - {i}/300)^2/{i}" for i in range(1, 700)), [3]),
    "deep": ("sin(x + " * 80 + "x" + ")" * 80, [0.4]),
    "many variables": (" + ".join(f"(x{i} - x{i + 1}^2)^2" for i in range(40)), [0.5] * 41),
}
CASES = {
    "rules": Case(
        BOWL,
        [4, 1],
        EVERY_RULE,
        60,
        edits=list(map(new_settings, EVERY_RULE)),
        edited_start=[3, -2],
    ),
    "one variable": Case(
        "(x - 2)^2", [4], EVERY_RULE, edits=[edit(rule, lr=0.13) for rule in EVERY_RULE]
    ),
    "switches": Case(BOWL, [4, 1], SWITCHES, edits=list(map(new_settings, SWITCHES))),
    "schedules": Case(
        BOWL,
        [4, 1],
        [kind(lr=rate) for kind in (tw.Nesterov, tw.AdaMax) for rate, _, _ in SCHEDULES],
        edits=[(c, kind(lr=new)) for kind in (tw.Nesterov, tw.AdaMax) for _, c, new in SCHEDULES],
    ),
    "own schedules": Case(BOWL, [4, 1], [tw.Adam(lr=rate) for rate in OWN_SCHEDULES]),
    "own rules": Case(
        BOWL,
        [4, 1],
        [Awkward(0.05), Derived(0.05)],
        edits=[edit(Awkward(0.05), r=0.9, R=0.1, x1=0.2, β=0.5), edit(Derived(0.05), sharp=3.0)],
    ),
    "bounds": Case(
        BOWL,
        [4, 1],
        [tw.Nesterov(0.1), tw.Adam(0.4)],
        bounds=[(2.5, 5), (-1, None)],
        edits=[({"low x": 2.75, "high x": 3.5}, rule) for rule in (tw.Nesterov(0.1), tw.Adam(0.4))],
        edited_bounds=[(2.75, 3.5), (-1, None)],
    ),
    "edits to zero": Case(
        BOWL,
        [4, 1],
        [rule for rule, _ in TO_ZERO],
        edits=[edit(rule, **dict.fromkeys(names, 0.0)) for rule, names in TO_ZERO],
    ),
    "zero over zero": Case("x^2 + y^2", [0, 3], [tw.AdaMax(0.1, eps=0), tw.Adam(0.1, eps=0)]),
    # The logistic map, which forgets its start within 60 steps unless every digit is kept.
    "chaos": Case("4x^3/3 - 3x^2/2", [0.1 + 0.2], [tw.GD(1.0)], steps=80),
    "underflow": Case(
        "x^2 + (x - y)^2/9 + y^2 + y^6 + |x|^2.5",
        [0.01, 0.02],
        [tw.GD(0.45), tw.Adam(exponential(0.01, 0.05), beta1=0.05, beta2=0.1)],
        steps=400,
    ),
    **{name: Case(f, x, [tw.Adam(0.01)], steps=8) for name, (f, x) in FUNCTIONS.items()},
    **{name: Case(name, f.start, [tw.AdaMax(0.05)], steps=8) for name, f in BUILT_INS.items()},
}
DIVERGING = Case("x^4", [3], [tw.GD(1.0), tw.GD(0.01)])
# Each of these edits would need other formulas than the sheet has, or is out of range.
REFUSED = [
    (tw.Momentum(0.05, dampening=0.3), "momentum", 0),
    (tw.Adam(0.05), "beta1", 1),
    (tw.GD(0.05), "lr", "0,1"),
    (Derived(0.05), "sharp", 6),
    (Derived(0.06), "keep", 0.5),
]


def written(race):
    write_workbook(race, file := io.BytesIO())
    return file


def spoiled(file, charts=False):
    """The same file with a wrong stored value for every formula. Charts make LibreOffice slow."""
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        for name in source.namelist():
            part = re.sub(rb"</f><v>[^<]*", b"</f><v>777", source.read(name))
            target.writestr(name, part if charts else re.sub(rb"<drawing [^>]*>", b"", part))
    return copy


def edited(file, changes):
    """The file with other inputs on each method's sheet. openpyxl drops all stored values."""
    book = opened(file)
    for sheet, values in zip(book.worksheets[1:], changes, strict=True):
        for label, value in values.items():
            input_row(sheet, label)[1].value = value
    book.save(copy := io.BytesIO())
    return copy


def input_row(sheet, label):
    (row,) = (row for row in sheet.iter_rows(max_col=3) if row[0].value == label)
    return row


def columns(sheet):
    """The table of steps, by the titles of its columns."""
    rows = itertools.dropwhile(lambda row: row[0] != "k", sheet.values)
    titles, _before, *steps = rows
    return [(title, [row[i] for row in steps]) for i, title in enumerate(titles) if title]


def opened(file, **options):
    """The workbook without its charts, which openpyxl is slow to read."""
    with mock.patch("openpyxl.reader.excel.find_images", return_value=([], [])):
        return openpyxl.load_workbook(file, **options)


def numbers(file):
    return opened(file, data_only=True)


@pytest.fixture(scope="module")
def files():
    return {name: written(case.race()) for name, case in CASES.items()}


@pytest.fixture(scope="module")
def recalculated(files, tmp_path_factory):
    """Opens what one call of LibreOffice made of a file, by its name."""
    if not (office := shutil.which("soffice")):
        report = pytest.fail if os.environ.get("CI") else pytest.skip
        report("LibreOffice (libreoffice-calc) isn't installed, so no workbook is recalculated")
    given = {name: spoiled(file) for name, file in files.items()}
    for name, case in CASES.items():
        if case.edits:
            starts = {f"start {v}": x for v, x in zip("xy", case.edited_start or [], strict=False)}
            changes = [inputs | starts for inputs, _ in case.edits]
            given[f"{name} edited"] = edited(files[name], changes)
    given["diverging"] = spoiled(written(DIVERGING.race()), charts=True)
    race = compare(BOWL, [rule for rule, _, _ in REFUSED], [4, 1], steps=2)
    given["refused"] = edited(written(race), [{label: value} for _, label, value in REFUSED])
    given["labels"] = spoiled(written(oddly_labelled()))

    folder = tmp_path_factory.mktemp("workbooks")
    (settings := folder / "profile" / "user").mkdir(parents=True)
    (settings / "registrymodifications.xcu").write_text(ALWAYS_RECALCULATE)
    for name, file in given.items():
        (folder / f"{name}.xlsx").write_bytes(file.getvalue())
    command = [office, f"-env:UserInstallation={settings.parent.as_uri()}", "--headless"]
    command += ["--convert-to", "xlsx", "--outdir", folder / "out", *folder.glob("*.xlsx")]
    subprocess.run(command, check=True, capture_output=True, timeout=600)
    return lambda name: numbers(folder / "out" / f"{name}.xlsx")


def assert_follows_minimize(book, case, rules, start, bounds):
    variables = Formula(case.fun).variables
    summary = list(book.worksheets[0].iter_rows(min_row=5, values_only=True))
    for place, (sheet, rule) in enumerate(zip(book.worksheets[1:], rules, strict=True)):
        options = {"bounds": bounds, "maxiter": case.steps, "tol": 0, "history": True}
        history = tw.minimize(case.fun, start, rule, **options).history
        assert len(history.lr) == case.steps
        expected = [("f", history.fun), ("rate", history.lr)]
        for i, variable in enumerate(variables):
            suffix = f" ({variable})" if len(variables) > 1 else ""
            expected += [(variable, history.x[:, i]), (f"next {variable}", history.x[1:, i])]
            expected.append((f"g{suffix}", history.grad[:, i]))
            for name, state in history.state.items():
                expected.append((name, state) if state.ndim == 1 else (name + suffix, state[:, i]))
        # A variable may be called k or t too, and its column comes after those.
        table = dict(columns(sheet))
        for title, values in expected:
            found = table[title][: len(values)]
            assert found == pytest.approx(values, rel=1e-9, abs=1e-12), (sheet.title, title)
        assert not [c for row in sheet.iter_rows() for c in row if c.data_type == "e"], sheet.title
        assert not [row for row in sheet.values if str(row[2]).startswith("Must")], sheet.title

        row = dict(zip(summary[0], summary[1 + place], strict=True))
        best = history.fun.max() if rule.maximize else history.fun.min()
        found = [row["First rate"], row[f"Final {variables[0]}"], row["Final f"], row["Best f"]]
        wanted = [history.lr[0], history.x[-1, 0], history.fun[-1], best]
        assert found == pytest.approx(wanted, rel=1e-9, abs=1e-12)
        assert history.fun[int(row["At step"])] == pytest.approx(best, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_stored_values_are_those_of_minimize(files, name):
    case = CASES[name]
    assert_follows_minimize(numbers(files[name]), case, case.rules, case.start, case.bounds)


@pytest.mark.parametrize("name", CASES)
def test_libreoffice_computes_what_minimize_does(recalculated, name):
    case = CASES[name]
    assert_follows_minimize(recalculated(name), case, case.rules, case.start, case.bounds)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.edits])
def test_libreoffice_follows_edited_inputs(recalculated, name):
    case = CASES[name]
    rules, start = [rule for _, rule in case.edits], case.edited_start or case.start
    assert_follows_minimize(recalculated(f"{name} edited"), case, rules, start, case.edited_bounds)


@pytest.mark.parametrize("name", ["one variable", "schedules", "switches"])
def test_the_charts_copy_of_the_paths_is_stored_as_it_is_computed(files, recalculated, name):
    stored, computed = (book.worksheets[0] for book in (numbers(files[name]), recalculated(name)))
    rows = zip(*(list(sheet.values)[-30:] for sheet in (stored, computed)), strict=True)
    for ours, theirs in rows:
        assert ours == pytest.approx(theirs[: len(ours)], rel=1e-9, abs=1e-12)


def test_titles_and_legends_follow_edited_inputs(recalculated):
    for name, lr in (("schedules", 0.1), ("schedules edited", 0.05)):
        first, sheet, *_ = recalculated(name).worksheets
        label = f"Nesterov, lr=inverse(lr={lr},decay={0.2 if lr == 0.1 else 0.5})"
        assert sheet["A1"].value == first["A6"].value == label


def test_an_edit_that_the_formulas_cannot_follow_is_flagged(recalculated):
    for sheet, (_, label, _) in zip(recalculated("refused").worksheets[1:], REFUSED, strict=True):
        assert input_row(sheet, label)[2].value.startswith("Must be a number"), label


def test_every_input_is_named_and_validated_and_a_switched_off_one_is_not_offered(files):
    sheet = opened(files["rules"])["Adam"]
    checks = {str(check.sqref): check.formula1 for check in sheet.data_validations.dataValidation}
    names = ["start_x", "start_y", "learning_rate", "beta_1", "beta_2", "eps"]
    assert set(sheet.defined_names) == set(names)
    assert len(checks) == len(names)
    cell = input_row(sheet, "beta1")[1].coordinate
    assert checks[cell] == "AND(ISNUMBER(beta_1),beta_1>=0,beta_1<1)"


def test_a_diverging_run_shows_errors_that_the_charts_leave_out(recalculated):
    for book in (numbers(written(DIVERGING.race())), recalculated("diverging")):
        first, diverged, whole = book.worksheets
        assert diverged["F21"].value.startswith("The charts leave out")
        assert not (whole["F21"].value or "").strip()
        x = dict(columns(diverged))["x"]
        assert x[:3] == [3, -105, 4630395]
        assert set(x[7:]) == {"#NUM!"}
        assert [cell.value for cell in first[6][2:6]] == ["diverged"] * 4
        steps, lost, sound = list(first.values)[-1][:3]
        assert (steps, lost) == (30, "#N/A")
        assert 0 < sound < 81


def test_formulas_read_as_a_teacher_would_write_them():
    race = compare("(x - 2)^2", [tw.AdaMax(inverse(0.1, 0.2))], 4, steps=3)
    sheet = openpyxl.load_workbook(written(race))["AdaMax"]
    row = sheet.max_row - 2
    second = {
        title: cells[1].replace(str(row), "").replace(str(row - 1), "↑")
        for title, cells in columns(sheet)
    }
    assert second == {
        "k": "=A↑+1",
        "t": "=A+1",
        "x": "=J↑",
        "f": "=(C-2)^2",
        "g": "=2*(C-2)",
        "rate": "=learning_rate/(1+decay*A)",
        "m": "=beta_1*G↑+(1-beta_1)*E",
        "u": "=MAX(beta_2*H↑,ABS(E)+eps)",
        "step": "=F/(1-beta_1^B)",
        "next x": "=C-I*G/IF(H=0,1,H)",
    }


@pytest.mark.parametrize("name", CASES)
def test_every_computed_cell_is_a_short_formula(files, name):
    longest = 400 if name == "cone at its tip" else 160  # There, parts of the slope are 0/0.
    for sheet in opened(files[name]).worksheets[1:]:
        for title, cells in columns(sheet):
            if not (name == "own schedules" and title == "rate"):
                assert all(cell[0] == "=" and len(cell) < longest for cell in cells[1:-1]), title
        for defined in sheet.defined_names:
            assert not re.fullmatch(r"(?i)[a-z]{1,3}\d+|r\d*(c\d*)?|c\d*|true|false", defined)
        assert len({defined.lower() for defined in sheet.defined_names}) == len(sheet.defined_names)


def test_a_schedule_that_has_no_true_formula_gives_rates_to_type_over(files):
    sheets = openpyxl.load_workbook(files["own schedules"]).worksheets[1:]
    kinds = [type(dict(columns(sheet))["rate"][0]) for sheet in sheets]
    assert kinds == [str, float, float, float]


def test_a_schedule_with_a_memory_keeps_the_rates_of_the_run():
    calls = itertools.count(1)
    race = compare("x^2", [tw.GD(lambda k: 0.1 / next(calls))], 1, steps=5)
    table = dict(columns(numbers(written(race)).worksheets[1]))
    assert table["x"] == pytest.approx(race[0].path[:, 0], rel=1e-14)


LABELS = [
    *("=1+1", "{=1+1}", "<r><t>x</t></r>", "http://example.com", "a/b:[c]*?\\", "'it's'!$A$1"),
    *("History", "comparison", "R1C1", "x" * 40, "X" * 41, "", "\U0001d465" * 20, "a\x07&b"),
    "lr=0.25 \x07",
]


def oddly_labelled():
    fun = (sympy.Symbol('=Sheet1!$A$1&"{0}"') - 2) ** 2
    result = tw.minimize(fun, 4, tw.GD(0.25), maxiter=2, tol=0, history=True)
    return Race.of(dict.fromkeys(LABELS, result))


def test_any_label_stays_text_and_gives_a_legal_sheet_name():
    file = written(oddly_labelled())
    book = openpyxl.load_workbook(file)
    assert len({name.lower() for name in book.sheetnames} - {"history"}) == 1 + len(LABELS)
    assert all(re.fullmatch(r"[^][:*?/\\']{1,31}", name) for name in book.sheetnames)
    for place, (sheet, label) in enumerate(zip(book.worksheets[1:], LABELS, strict=True)):
        for cell in (sheet["A1"], book.worksheets[0].cell(6 + place, 1)):
            assert cell.data_type == "s"
            assert cell.value.strip() == label.replace("\x07", "_x0007_")
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            assert ElementTree.fromstring(archive.read(name)) is not None


def test_the_words_round_a_live_setting_stay_text():
    result = tw.minimize("x^2", 4, tw.GD(0.25), maxiter=1, history=True)
    sheet = opened(written(Race.of({'"&A9&" lr=0.25': result}))).worksheets[1]
    assert sheet["A1"].value == '="""&A9&"" lr="&learning_rate'


def test_sheets_with_odd_names_still_compute(recalculated):
    first = recalculated("labels").worksheets[0]
    assert [first.cell(6 + i, 3).value for i in range(len(LABELS))] == [2.5] * len(LABELS)


def test_charts_are_native_and_draw_the_live_cells(files):
    book = openpyxl.load_workbook(files["schedules"])
    assert [len(sheet._charts) for sheet in book] == [2] + [3] * 16
    stored = numbers(files["schedules"])
    values, path = book.worksheets[0]._charts
    assert len(values.series) == len(path.series) == 16

    def drawn(data):
        sheet, cells = data.numRef.f.split("!")
        return [cell.value for (cell,) in stored[sheet.strip("'")][cells]]

    history = CASES["schedules"].race()[9].result.history
    assert drawn(path.series[9].xVal) == pytest.approx(history.x[:, 0])
    assert drawn(path.series[9].yVal) == pytest.approx(history.x[:, 1])
    assert drawn(book.worksheets[10]._charts[0].series[0].yVal) == pytest.approx(history.fun)
    assert drawn(book.worksheets[10]._charts[2].series[0].yVal) == pytest.approx(history.lr)


def test_each_run_keeps_its_own_start_and_bounds():
    options = {"maxiter": 3, "tol": 0, "history": True}
    results = [
        tw.minimize("x^2", 8, tw.GD(0.25), **options),
        tw.minimize("x^2", 4, tw.GD(0.25), bounds=(1.5, 9), **options),
    ]
    sheets = numbers(written(Race.of(results))).worksheets[1:]
    assert [dict(columns(sheet))["x"] for sheet in sheets] == [[8, 4, 2, 1], [4, 2, 1.5, 1.5]]


@pytest.mark.parametrize(
    ("fun", "rules", "steps", "error", "message"),
    [
        (np.square, [tw.GD()], 10, TypeError, "can't call a Python function"),
        ("x^2", [tw.Adam(lr="auto")], 10, ValueError, "can't follow an automatic rate"),
        ("x^2", [tw.GD()], 2_000_000, ValueError, "1,000,000 steps, got 2,000,000"),
        ("x^2", [tw.GD()] * 256, 10, ValueError, "255 methods, got 256"),
        (BOWL, EVERY_RULE, 100_000, ValueError, r"3,000,000 cells, which here is \d\d,\d+ steps"),
        ("+".join(f"x{i}" for i in range(2800)), [tw.Adam()], 1, ValueError, "16,384 columns"),
    ],
    ids=["callable", "auto", "rows", "methods", "cells", "columns"],
)
def test_what_a_workbook_cannot_hold_is_refused(fun, rules, steps, error, message):
    with pytest.raises(error, match=message):
        check_workbook(Formula(fun) if isinstance(fun, str) else fun, rules, steps)


def test_a_refusal_leaves_an_existing_file_whole(tmp_path):
    (path := tmp_path / "lesson.xlsx").write_text("mine")
    race = compare(lambda x: (x**2).sum(), [tw.GD(0.1)], [1.0], steps=3)
    with pytest.raises(TypeError, match="give a formula"):
        write_workbook(race, path)
    assert path.read_text() == "mine"


def test_inputs_keep_every_digit(files):
    assert input_row(numbers(files["chaos"])["GD"], "start x")[1].value == 0.1 + 0.2


def test_a_missing_folder_is_an_ordinary_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        write_workbook(compare("x^2", [tw.GD(0.1)], 1, steps=1), tmp_path / "none" / "a.xlsx")
