"""The page of `talweg explore`, driven in Chromium, and the server behind it."""

import base64
import csv
import http.client
import io
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, urlencode, urljoin, urlsplit

import numpy as np
import openpyxl
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import talweg as tw
from benchmarks.explore import CHROMIUM_FLAGS
from talweg import cli, graph
from talweg.objectives.functions import BUILT_INS
from talweg.rules.methods import RULES
from talweg.views.explore import listen, pictures, recipes, typeset
from talweg.views.explore.basins import basin_map
from talweg.views.explore.knobs import PACES
from talweg.views.explore.links import opened
from talweg.views.explore.view import EXAMPLE, edited, read_view

# Each step of this GD multiplies x by 0.8 and y by 0.6.
BOWL = {"f": "x^2 + 2y^2", "start": "4,-3", "steps": "20", "m": "gd", "gd-lr": "0.1", "step": "0"}
MARKUP = "<img src=x onerror=alert(1)>"

PATIENCE = 90_000  # ms; without a GPU, Chromium draws the surface slowly

# Plotly follows a change of its frame's size some time later.
FITTED = """() => [...document.querySelectorAll("figure")].every((figure) =>
  Math.abs(figure.querySelector(".main-svg")?.clientHeight - figure.clientHeight) < 2)"""

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def server():
    server = listen()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


@pytest.fixture(scope="module")
def context():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium isn't on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield browser.new_context(
            viewport={"width": 1366, "height": 768},
            permissions=["clipboard-read", "clipboard-write"],
            reduced_motion="reduce",  # A race that plays keeps a core busy.
        )


@pytest.fixture
def requests():
    return []


@pytest.fixture
def visit(server, context, requests):
    """Opens the page. Afterwards, checks that it stayed on its server and met no error."""
    home, errors, page = f"http://127.0.0.1:{server.port}/", [], context.new_page()
    page.set_default_timeout(PATIENCE)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)
    # A request that the page's policy blocked shows here.
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def visit(query=(), motion="reduce"):
        page.emulate_media(reduced_motion=motion)
        query = query if isinstance(query, str) else f"?{urlencode(query, quote_via=quote)}"
        page.goto(urljoin(home, query))
        page.wait_for_selector("#page[data-drawn] #equations svg")
        page.wait_for_selector("#terrain :is(.contour, .hm, .scatterlayer .trace, #scene)")
        page.wait_for_function(FITTED)
        return drawn(page)

    yield visit
    page.close()
    assert [url for url in requests if not url.startswith((home, f"blob:{home}"))] == []
    assert errors == []


def drawn(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page


def numbers(page, method="gd"):
    return page.locator(f"tr[data-method={method}] .n")


def linked(page, text):
    page.wait_for_url(lambda url: text in url)
    return dict(parse_qsl(urlsplit(page.url).query))


def spot(page, across, up):
    box = page.locator("#terrain .nsewdrag").bounding_box()
    return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]


def paint(page, across, up):
    """The colour that the paths' canvas has at these shares of the axes."""
    script = """([x, y]) => {
      const canvas = document.getElementById("terrain-paths"), at = canvas.getBoundingClientRect();
      return [...canvas.getContext("2d").getImageData(x - at.x, y - at.y, 1, 1).data];
    }"""
    return page.evaluate(script, spot(page, across, up))


def enter(page, control, text):
    page.fill(control, text)
    page.press(control, "Enter")


def copied(page, what):
    page.evaluate("navigator.clipboard.writeText('')")
    page.get_by_role("button", name=what, exact=True).click()
    # The clipboard is watched rather than the hint, which a slow machine could miss.
    script = """async () => {
      for (let text; ; await new Promise((done) => setTimeout(done, 20)))
        if ((text = await navigator.clipboard.readText().catch(() => ""))) return text;
    }"""
    return page.wait_for_function(script).json_value()


def test_it_opens_running_on_one_screen_and_works_by_keyboard(visit):
    page = visit(motion="no-preference")
    expect(page.locator("#count")).to_have_text(re.compile(r"^[1-9]\d* / 200"))
    overflow = (
        "all => all.map(e => e.scrollHeight - e.clientHeight + e.scrollWidth - e.clientWidth)"
    )
    assert page.locator("html, aside, #readout").evaluate_all(overflow) == [0, 0, 0]

    page.press("#step", "Home")
    page.press("#step", "ArrowRight")
    page.press("#readout", "ArrowRight")
    expect(page.locator("#count")).to_have_text("2 / 200")
    page.press("#play", "ArrowRight")
    expect(page.locator("#count")).to_have_text("3 / 200")
    for control in "#readout", "#step":
        page.press("#step", "Home")
        page.press(control, "Space")
        expect(page.locator("#count")).not_to_have_text("0 / 200")

    page.focus("#steps")
    for key in ("Tab", "Tab", "Tab", "Space"):
        page.keyboard.press(key)
    expect(page.locator("#numbers tr.chosen")).to_contain_text("Nesterov")
    page.press("#chosen input:checked", "ArrowLeft")
    page.press("#adam-beta1-slider", "ArrowRight")
    expect(page.locator("#adam-beta1")).to_have_value("0.91")


def test_scrubbing_shows_each_step_without_the_server(visit, requests):
    page = visit(BOWL | {"window": "-5,5,-5,5"})
    expect(numbers(page)).to_have_text(["4", "−3", "34", "8", "−12", "−0.8", "1.2"])
    before = len(requests)
    page.fill("#step", "20")
    expect(numbers(page).nth(3)).to_have_text(f"{2 * 4 * 0.8**20:.3g}")
    page.fill("#step", "1")
    expect(numbers(page)).to_have_text(["3.2", "−1.8", "16.72", "6.4", "−7.2", "−0.64", "0.72"])
    assert paint(page, 0.82, 0.32)[3] == 255
    assert paint(page, 0.82, 0.68)[3] == 0
    linked(page, "step=1")
    assert requests[before:] == []


def test_typing_and_a_bad_formula(visit):
    page = visit(BOWL)
    typeset_before = page.inner_html("#function")
    page.fill("#f", "x^2 + y^2")
    good = ["4", "−3", "25", "8", "−6", "−0.8", "0.6"]
    expect(page.locator("#count")).to_have_text("20 / 20")
    page.fill("#step", "0")
    expect(numbers(page)).to_have_text(good)
    expect(page.locator("#function svg")).to_have_count(3)
    assert page.inner_html("#function") != typeset_before

    enter(page, "#f", "x^2 + foo(y)")
    expect(page.locator("#mistake")).to_contain_text("no function foo")
    assert page.inner_html("#mistake code") == "x^2 + <mark>f</mark>oo(y)"
    enter(page, "#f", MARKUP)
    expect(page.locator("#mistake code")).to_contain_text("<img src=x")
    assert page.locator("img").count() == 0
    expect(numbers(page)).to_have_text(good)
    assert linked(page, "f=")["f"] == "x^2 + y^2"

    enter(page, "#f", "(t - 2)^2")
    expect(page.locator("#mistake")).to_be_empty()
    expect(page.locator("#view label")).to_have_text(["Curve", "Basins"])
    page.select_option("#built-in", "rosenbrock")
    expect(page.locator("#f")).to_have_value("(1 - x)^2 + 100(y - x^2)^2")
    expect(page.locator("#start")).to_have_value("-1.2, 1")
    enter(page, "#f", "x +")
    expect(page.locator("#built-in")).to_have_value("")
    enter(page, "#steps", "30")
    linked(page, "steps=30")
    expect(page.locator("#f")).to_have_value("x +")
    page.select_option("#built-in", "rosenbrock")
    expect(page.locator("#f")).to_have_value("(1 - x)^2 + 100(y - x^2)^2")


def test_clicking_zooming_and_sliding(visit):
    page = visit(BOWL | {"window": "-5,5,-5,5"})
    page.mouse.click(*spot(page, 0.3, 0.9))
    expect(page.locator("#start")).not_to_have_value("4, -3")
    assert np.array(page.input_value("#start").split(","), float) == pytest.approx([-2, 4], abs=0.1)

    page.mouse.move(*spot(page, 0.2, 0.3))
    page.mouse.down()
    page.mouse.move(*spot(page, 0.7, 0.8), steps=3)
    page.mouse.up()
    page.wait_for_url(lambda url: "window=-5" not in url)
    window = np.array(linked(page, "window")["window"].split(","), float)
    assert window == pytest.approx([-3, 2, -2, 3], abs=0.1)

    enter(page, "#start", "1 1")
    linked(page, "start=1")
    page.fill("#step", "1")
    page.press("#gd-lr-slider", "ArrowRight")
    expect(page.locator("#gd-lr")).to_have_value("0.12")
    expect(numbers(page).first).to_have_text("0.76")
    page.select_option("#pace", "inverse")
    enter(page, "#gd-inverse-decay", "2")
    expect(page.locator("#numbers td").nth(1)).to_have_text("0.04")

    enter(page, "#steps", "1000000")
    expect(page.locator("#problem")).to_contain_text("from 1 to 2,000")
    page.get_by_role("button", name="Pick rate").click()
    expect(page.locator("#numbers")).to_contain_text("picked")
    expect(page.locator("#steps")).to_have_value("20")


def test_a_link_restores_the_whole_view(visit):
    page = visit(BOWL | {"gd-lr": "1e9"})  # A run that diverges must not blank the surface.
    page.check("#m [value=adam]")
    enter(page, "#adam-beta1", "0.5")
    page.check("#adam-on [value=amsgrad]")
    page.select_option("#pace", "cosine")
    page.get_by_title("Zoom out").click()
    page.fill("#step", "7")
    linked(page, "window=")
    page.get_by_text("Surface").click()
    page.wait_for_function(
        "() => document.querySelector('#terrain .js-plotly-plot').data.length == 5"
    )
    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(660, 390, steps=2)
    page.mouse.up()
    eye = linked(page, "eye=")["eye"]
    with Image.open(io.BytesIO(page.locator("#terrain").screenshot())) as picture:
        assert (np.array(picture.convert("L")) < 250).mean() > 0.1

    def state():
        controls = "all => all.map(e => [e.value, e.checked])"
        space = "document.querySelector('#terrain .js-plotly-plot').layout.scene"
        return (
            page.inner_text("#numbers"),
            page.locator("input, select").evaluate_all(controls),
            page.evaluate(f"{space}.xaxis.range"),
            page.evaluate(f"[...'xyz'].map(axis => {space}.camera.eye[axis].toFixed(2)).join()"),
        )

    before = state()
    visit(copied(page, "Link"))
    assert state() == before
    assert before[-1] == eye


def test_links_written_by_hand_and_the_back_button(visit):
    page = visit(f"?f=x^2+2y^2&start=4,-3&m={MARKUP}&step=0")
    expect(numbers(page).nth(2)).to_have_text("34")
    expect(page.locator("#problem")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

    page.wait_for_url(lambda url: "img" not in url)
    enter(page, "#f", "t^4")
    linked(page, "f=t")
    page.go_back()
    expect(page.locator("#f")).to_have_value("x^2+2y^2")
    expect(numbers(page).nth(2)).to_have_text("34")
    page.go_forward()
    expect(page.locator("#f")).to_have_value("t^4")


def test_a_link_with_a_bad_formula_puts_it_in_the_box(visit):
    page = visit({"f": r"x^2 + $\href{a}{b}$"})
    expect(page.locator("#f")).to_have_value(r"x^2 + $\href{a}{b}$")
    expect(page.locator("#mistake mark")).to_be_visible()
    expect(numbers(page).first).to_be_visible()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"steps": "99999"}, "from 1 to 2,000"),
        ({"start": "4,"}, "the start needs"),
        ({"m": "gd,ad"}, "got 'ad'"),
        ({"gd-weight": ""}, "no setting 'gd-weight'"),
        ({"lion-beta1": "7"}, "beta1 must be"),
        ({"gd-cosine-steps": "x"}, "steps needs a number"),
        ({"grid": "", "eye": "1"}, "(and 1 more)"),
    ],
)
def test_a_damaged_link_keeps_its_good_parts(bad, message):
    good = {"f": "x^2 + 2y^2", "start": "4,-3", "steps": "9", "m": "gd", "gd-schedule": "cosine"}
    assert opened(good, EXAMPLE) == (good, "")
    query, left_out = opened(bad | good | bad, EXAMPLE)
    assert query == {key: text for key, text in good.items() if key not in bad}
    assert message in left_out


@pytest.mark.parametrize("pace", PACES)
def test_a_link_may_hold_every_setting_that_the_page_has(pace):
    query = {"f": "x^2/1e4", "steps": "9", "m": "adam", "adam-on": "", "adam-schedule": pace}
    method = read_view(query).chosen
    query |= {knob.key: knob.text for knob in (*method.rate_knobs, *method.knobs)}
    for link in query, query | {"m": "gd"}:
        assert opened(link, EXAMPLE) == (link, "")


def test_a_link_without_a_formula_changes_the_example():
    assert opened({"steps": "9"}, EXAMPLE) == (EXAMPLE | {"steps": "9"}, "")


def test_a_path_that_flies_off_is_drawn_where_it_goes(visit):
    # From (−1.2, 1) it leaps to (2154.8, 881), and then to and fro far above the window.
    page = visit({"f": "rosenbrock", "m": "gd", "gd-lr": "10", "window": "-2,2,-1,3", "step": "9"})
    assert paint(page, 0.7, (2 + 2 * 880 / 2156) / 4)[3] > 0
    assert [paint(page, 0.5, up)[3] for up in (0, 0.002, 0.004, 0.25, 0.9)] == [0] * 5


def test_downloads_and_copies(visit, capsys):
    page, files = visit(BOWL), []
    page.on("download", lambda file: files.append(file))

    for label in "Figure", "Workbook", "CSV":  # None waits for the one before.
        page.get_by_role("button", name=label).click()
    while len(files) < 3:
        page.wait_for_event("download")
    png, xlsx, text = (file.path() for file in files)

    with text.open(encoding="utf-8") as file:
        assert [float(row["x"]) for row in csv.DictReader(file)] == pytest.approx(
            4 * 0.8 ** np.arange(21)
        )
    with xlsx.open("rb") as file:
        assert openpyxl.load_workbook(file).sheetnames == ["Comparison", "GD"]
    with Image.open(png) as figure:
        assert figure.format == "PNG"

    exec(copied(page, "Python"), names := {})
    assert names["race"][0].result.x == pytest.approx([4 * 0.8**20, -3 * 0.6**20])
    with pytest.raises(SystemExit, match="0"):
        cli.main(shlex.split(copied(page, "Command"))[1:])
    assert capsys.readouterr().out.count(f"{4 * 0.8**20:.5g}") == 2

    page.fill("#f", "x^4 + y^4")  # There is no wait for the picture.
    assert "x^4 + y^4" in copied(page, "Command")
    page.select_option("#pace", "automatic")
    page.get_by_role("button", name="Workbook").click()
    expect(page.locator("#problem")).to_contain_text("can't follow an automatic rate")
    page.get_by_role("button", name="Pick rate").click()
    expect(page.locator("#pace")).to_have_value("constant")


WELLS = {"f": "(x^2 - 1)^2 + y^2", "m": "gd", "gd-lr": "0.02", "window": "-2,2,-2,2", "grid": "4"}


def test_the_basin_map_is_drawn(visit):
    page = visit(WELLS | {"step": "0"})
    page.get_by_text("Basins").click()
    expect(page.locator("#hint")).to_contain_text("the minimum that GD reaches")
    drawn(page)
    assert paint(page, 0.1, 0.6) == paint(page, 0.4, 0.1) != paint(page, 0.6, 0.1) != [0, 0, 0, 0]


@pytest.mark.parametrize("method", ["gd", "lion"])  # Lion circles a minimum for ever.
def test_basins_are_those_of_the_function(method):
    query = {"f": "x^2 + (y^2 - 1)^2", "m": method, f"{method}-lr": "0.002"}
    pixels, minima, _ = basin_map(read_view(WELLS | query))
    assert np.array(minima) == pytest.approx(np.array([[0, -1, 0], [0, 1, 0]]), abs=1e-4)
    assert (pixels[:2] == pixels[0, 0]).all() and (pixels[2:] == pixels[3, 0]).all()
    assert (pixels[0, 0] != pixels[3, 0]).any() and pixels[..., 3].all()


def test_runs_that_diverge_have_no_basin():
    pixels, minima, caption = basin_map(read_view(WELLS | {"gd-lr": "5"}))
    assert not pixels.any() and not minima and "100%" in caption


def test_a_new_rule_needs_no_change_to_the_page(monkeypatch):
    @dataclass(frozen=True)
    class Timid(tw.Rule):
        lr: tw.Rate = 0.1
        limit: float = 2.0

        def update(self, xp, t, x, g):
            return (x - self.lr * xp.minimum(g, self.limit),)

    monkeypatch.setitem(RULES, "timid", Timid)
    with listen() as server:
        assert "Timid" in server.app.test_client().get("/_dash-layout").text
    view = read_view(BOWL | {"m": "timid", "timid-lr": "0.5", "timid-limit": "1"})
    assert [knob.name for knob in view.chosen.knobs] == ["limit", "weight_decay"]
    assert view.race[0].path[1].tolist() == [3.5, 3]
    assert "limit" in typeset.rule_lines(view.chosen.rule)


@pytest.mark.parametrize("name", RULES)
def test_every_stop_of_every_slider_is_valid(name):
    query = BOWL | {"m": name, f"{name}-lr": "0.1"}
    for knob in read_view(query).chosen.knobs:
        assert knob.value is None or knob.stops[knob.position] == knob.value
        for stop in knob.stops:
            assert getattr(read_view(query | {knob.key: str(stop)}).chosen.rule, knob.name) == stop


@pytest.mark.parametrize("pace", PACES)
@pytest.mark.parametrize("formula", ["-cos(θ) + |θ|/9", "beale"])
def test_the_code_and_the_command_repeat_the_run(formula, pace, tmp_path):
    settings = {"adam-schedule": pace, "adam-beta1": "0.7", "adam-on": "amsgrad"}
    view = read_view({"f": formula, "steps": "30", "m": "nesterov,adam", **settings})
    view.race.save(page := tmp_path / "page.csv")
    exec(recipes.code(view), names := {})
    names["race"].save(code := tmp_path / "code.csv")
    with pytest.raises(SystemExit, match="0"):
        cli.main([*shlex.split(recipes.command(view))[1:], "-o", str(tmp_path / "command.csv")])
    assert page.read_bytes() == code.read_bytes() == (tmp_path / "command.csv").read_bytes()


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
@pytest.mark.parametrize("word", ["|x| * (y)^2", "$x$", "`x`", 'a"b', "it's", r"\pi x", "x!", "*"])
def test_a_shell_reads_a_quoted_word_as_it_is(word):
    line = f"printf %s {recipes.quoted(word)}"
    assert subprocess.run(["sh", "-c", line], capture_output=True, text=True).stdout == word


@pytest.mark.parametrize(
    "formula",
    [*BUILT_INS, "1/x", "x log(x)", "sqrt(x) + log(y)", "x + y", "exp(x^2 y^2)", "sign(x)"],
)
def test_any_function_opens_with_its_start_in_view(formula):
    view = read_view({"f": formula, "steps": "10"})
    assert all(low < x < high for x, (low, high) in zip(view.start, view.window, strict=True))
    for figure in pictures.terrain(view), pictures.progress(view):
        low, high = figure["layout"]["yaxis"]["range"]
        assert -np.inf < low < high < np.inf
    assert "cases" not in typeset.function_lines(view.formula)


def test_a_picture_stays_within_what_plotly_can_draw():
    def terrain(formula, **more):
        return pictures.terrain(read_view(BOWL | {"f": formula} | more))["data"][0]

    assert terrain("x^2 + y^2")["type"] == "contour"
    assert terrain("sin(9x y)")["type"] == "heatmap"
    heights = terrain("x^2 + y^2 + exp(200(x - 4))", window="-5,4.2,-5,5", view="surface")["z"]
    assert np.frombuffer(base64.b64decode(heights["bdata"])).max() < 1000


@pytest.mark.parametrize(
    ("formula", "slope"),
    [
        ("1/x + x^2/10", "x/5 - 1/x^2"),
        ("(x - 2.25)^2", "2*(x - 2.25)"),
        ("sqrt(x^2 + 1)", "x/sqrt(x^2 + 1)"),
        ("0.26x^2 + cos(2 pi x)", "-2*pi*sin(2*pi*x) + 0.52*x"),
    ],
)
def test_a_gradient_is_shown_as_one_would_write_it(formula, slope):
    (shown,) = graph.readable(tw.Formula(formula).gradient)
    assert graph.expression(shown, "text").replace(" ", "") == slope.replace(" ", "")


@pytest.mark.parametrize(
    "formula",
    [
        *BUILT_INS,
        "x^y/(3x y^2) - (-x)^2/7e9",
        "max(x, -y/3) - |x y|/(-2y) + 0x",
        "x log(x)/(1 + y^2)^2 - atan(-0.123456789x/y)",
    ],
)
def test_the_shown_gradient_is_the_true_one(formula):
    f, point = tw.Formula(formula), [0.7, 1.3]
    shown = graph.evaluator(f.inputs, graph.readable(f.gradient))(*point)
    assert shown == pytest.approx(f.jac(point), rel=1e-12)


def test_a_slider_changes_only_its_own_setting():
    query = {"f": "rosenbrock", "m": "momentum"}
    usual, changed = (read_view(q).chosen.rule for q in (query, query | {"momentum-momentum": "0"}))
    assert changed == tw.Momentum(lr=usual.lr, momentum=0)


def test_a_new_formula_keeps_the_start_only_where_that_makes_sense():
    assert read_view(edited(BOWL, "f", "x^2 + 3y^2")).start == (4, -3)
    for formula in "log(y) + x^2", "(x - 4)^2 + (y + 3)^2", "x^2", "sphere":
        assert {"start", "gd-lr"}.isdisjoint(edited(BOWL, "f", formula))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": "x+" * 300 + "x"}, "500 characters"),
        ({"f": "x + y + z"}, "one or two variables"),
        ({"f": "sqrt(-1 - x^2)", "start": ""}, "isn't finite anywhere"),
        ({"f": "log(y) + x"}, "isn't finite at 4, -3"),
        ({"steps": "2001"}, "from 1 to 2,000"),
        ({"grid": "301"}, "from 2 to 300"),
        ({"start": "1,5, 2"}, "one number for each of x, y"),
        ({"start": "nan,1"}, "needs a number"),
        ({"window": "1,1,0,2"}, "low clearly below"),
        ({"m": ""}, "needs a method"),
        ({"gd-lr": "-1"}, "at least 0"),
        ({"gd-schedule": "eval"}, "one of constant"),
        ({"m": "adam", "adam-beta1": "1"}, r"beta1 must be in \[0, 1\)"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        read_view(BOWL | change)


@pytest.mark.parametrize("path", ["/", "/_dash-layout", "/assets/page.mjs"])
def test_a_foreign_host_is_refused(server, path):
    def status(host):
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", path, headers={"Host": f"{host}:{server.port}"})
        with connection.getresponse() as response:
            return response.status

    hosts = ["127.0.0.1", "localhost", "other.example", "localhost.other.example"]
    assert list(map(status, hosts)) == [200, 200, 400, 400]


def test_it_listens_on_loopback_without_a_debugger(monkeypatch):
    for name, value in {"HOST": "0.0.0.0", "DASH_DEBUG": "true", "FLASK_DEBUG": "1"}.items():
        monkeypatch.setenv(name, value)
    with listen() as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"
        assert not server.app.debug


def refusal(capsys, *words):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["explore", "--no-browser", *words])
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_the_command_says_what_to_do(capsys, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"port {port} is in use; choose another" in refusal(capsys, "--port", port)
    assert "one or two variables" in refusal(capsys, "x + y + z")
    monkeypatch.setitem(sys.modules, "dash", None)
    assert "pip install dash" in refusal(capsys)


def test_the_command_draws_its_formula_without_a_compiler():
    script = """
import json, os, sys, urllib.request, webbrowser
from talweg.cli import main

def visit(address):
    wish = {"link": {"steps": "2000"}, "has": {}, "serial": 1}
    body = {"output": "race.data", "outputs": {"id": "race", "property": "data"},
            "inputs": [{"id": "ask-race", "property": "data", "value": wish}],
            "changedPropIds": ["ask-race.data"]}
    request = urllib.request.Request(
        address + "_dash-update-component", json.dumps(body).encode(),
        {"Content-Type": "application/json"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    answer = json.load(direct.open(request))["response"]["race"]["data"]
    print(answer["values"]["f"], len(answer["runs"]), "numba" in sys.modules, flush=True)
    os._exit(0)

webbrowser.open = visit
main(["explore", "-x^2 + x^4", "--port", "0"])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE / 1000
    )
    assert done.stdout.splitlines()[1:] == ["-x^2 + x^4 4 False"], done.stderr
