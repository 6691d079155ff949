"""What the page shows, read from the query of its URL, and how an edit changes that query."""

import functools
import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from talweg.objectives.callables import Array
from talweg.objectives.errors import quoted
from talweg.objectives.formula import Formula, FormulaError, as_formula, listed
from talweg.rules.methods import RULES, setting_text
from talweg.rules.rule import Rule
from talweg.views import scene
from talweg.views.explore.knobs import AUTOMATIC, Method, check_choice, number, read_method
from talweg.views.landscape import Landscape
from talweg.views.race import DEFAULT_METHODS, Race, Run, compare
from talweg.views.rates import fixed_rate

LONGEST_FORMULA = 500
MOST_STEPS = 2000
MOST_GRID = 300  # starts along each side of a basin map
MODES = ("map", "surface", "basins")
# From here the four usual methods end in three different minima.
EXAMPLE = {"f": "himmelblau", "start": "0.2,-4.5"}

Query = dict[str, str]
Point = tuple[float, ...]
Box = tuple[Point, ...]

_FARTHEST = 1e100
_ASPECT = 1.25
_ZOOMS = {"wider": 2.0, "closer": 0.5}


@dataclass(frozen=True)
class View:
    """A query, checked and with its gaps filled."""

    formula: Formula
    start: Point
    steps: int
    methods: tuple[Method, ...]
    chosen: Method  # the one whose settings and basins are shown
    mode: str
    window: Box
    grid: int
    eye: Point | None  # from where the surface is seen

    @functools.cached_property
    def race(self) -> Race:
        runs = (_run(self.formula.name, each.rule, self.start, self.steps) for each in self.methods)
        return Race(Landscape.of(self.formula), tuple(runs), self.steps)

    def one_step_further(self, place: int) -> Run:
        return _run(self.formula.name, self.methods[place].rule, self.start, self.steps + 1)


@functools.lru_cache(maxsize=64)
def _run(formula: str, rule: Rule, start: Point, steps: int) -> Run:
    """Cached, since a slider changes one method and leaves the rest."""
    return compare(formula, rule, start, steps=steps)[0]


def read_view(query: Mapping[str, str]) -> View:
    """Check a query. What is wrong with it is raised as a ValueError."""
    formula = read_formula(query["f"])
    names = formula.variables
    steps = _count("steps", query.get("steps", "200"), 1, MOST_STEPS)
    grid = _count("the grid", query.get("grid", "200"), 2, MOST_GRID)
    mode = check_choice("the view", query.get("view", "map"), MODES)
    if text := query.get("start", "").strip():
        start = _numbers("the start", text, names)
    else:
        start = formula.start or _usual_start(formula)
    if not _is_defined(formula, start):
        raise ValueError(f"f isn't finite at {point_text(start)}; choose another start")

    def pick(rule: Rule) -> float:
        return fixed_rate(formula, rule, start, steps=steps)

    ticked = dict.fromkeys(query.get("m", ",".join(DEFAULT_METHODS)).split(","))
    methods = {name: read_method(name, query, steps, pick) for name in ticked if name}
    if not methods:
        raise ValueError("the race needs a method; tick another before you untick this one")
    return View(
        formula=formula,
        start=start,
        steps=steps,
        methods=tuple(methods.values()),
        chosen=methods.get(query.get("chosen", ""), [*methods.values()][-1]),
        mode="map" if mode == "surface" and len(names) == 1 else mode,
        window=_window(formula, start, query.get("window", "")),
        grid=grid,
        eye=_numbers("the eye", query["eye"], ("x", "y", "z")) if query.get("eye") else None,
    )


def edited(query: Query, key: str, value: str) -> Query:
    """The query after one edit, without whatever that edit makes stale."""
    new = {**query, key: value}
    if key == "f":
        before, after = read_formula(query["f"]), read_formula(value)
        # A typed change keeps the start, so that its effect can be seen, if there is a way down.
        start = read_view(query).start
        alike = before.variables == after.variables and not after.start
        if alike and _is_defined(after, start) and after.jac(start).any():
            new["start"] = point_text(start, ",")
        else:
            stale = {"start", "window", *(f"{name}-lr" for name in RULES)}
            new = {name: text for name, text in new.items() if name not in stale}
    elif key == "m":
        # A new method goes last, so that the others keep their colours.
        old, now = [method.name for method in read_view(query).methods], value.split(",")
        added = [name for name in now if name not in old]
        new["m"] = ",".join([name for name in old if name in now] + added)
        if added:
            new["chosen"] = added[-1]
    elif key == "reset":
        new = {name: text for name, text in query.items() if not name.startswith(f"{value}-")}
    elif (
        key.endswith("-lr") and query.get(pace := f"{key.removesuffix('lr')}schedule") == AUTOMATIC
    ):
        del new[pace]
    elif key == "window" and value in ("fit", *_ZOOMS):
        view = read_view(query)
        box = scene.window(view.race) if value == "fit" else _scaled(view.window, _ZOOMS[value])
        new["window"] = point_text(tuple(_rounded(box).ravel().tolist()), ",")
    elif key == "click":
        view = read_view(query)
        window = np.array(view.window)
        point = np.array(_numbers("a click", value, ("x", "y"))[: len(window)])
        new = {**query, "start": point_text(tuple(_rounded(window, point).tolist()), ",")}
        if view.mode == "basins":  # The map is of one rate, which a new start must not change.
            new |= {knob.key: knob.text for knob in view.chosen.rate_knobs[:1]}
    return {name: text for name, text in new.items() if text or name == "m" or name.endswith("-on")}


def read_formula(text: str) -> Formula:
    """A formula that the page can draw."""
    if len(text) > LONGEST_FORMULA:
        problem = (
            f"a formula here can have {LONGEST_FORMULA} characters, and this has {len(text):,}"
        )
        raise FormulaError(f"{problem}; use talweg compare for a longer one", text, LONGEST_FORMULA)
    formula = as_formula(text)
    if len(names := formula.variables) > 2:
        raise ValueError(
            f"the page draws one or two variables, and this has {len(names)} ({listed(names)}); "
            "put numbers in place of some"
        )
    return formula


def point_text(point: Point, comma: str = ", ") -> str:
    return comma.join(setting_text(value + 0.0) for value in point)


def _count(what: str, text: str, least: int, most: int) -> int:
    digits = re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", text.strip())
    if not (re.fullmatch(r"\d{1,9}", digits) and least <= int(digits) <= most):
        raise ValueError(
            f"{what} must be a whole number from {least} to {most:,}, got {quoted(text[:40])}"
        )
    return int(digits)


def _numbers(what: str, text: str, names: tuple[str, ...]) -> Point:
    items = re.split(r"\s*[,;]\s*|\s+", text.strip("()[] "))
    if len(items) != len(names):
        raise ValueError(
            f"{what} needs one number for each of {listed(names)}, with a point for decimals, "
            f"got {quoted(text[:40])}"
        )
    point = tuple(number(what, item) for item in items)
    if max(map(abs, point)) > _FARTHEST:
        raise ValueError(f"{what} must lie within ±{_FARTHEST:g}, got {quoted(text[:40])}")
    return point


def _window(formula: Formula, start: Point, text: str) -> Box:
    if text:
        sides = tuple(f"{side} {name}" for name in formula.variables for side in ("low", "high"))
        box = np.reshape(_numbers("the window", text, sides), (-1, 2))
        if not (np.diff(box)[:, 0] > 1e-9 * np.abs(box).max(axis=1) + 1 / _FARTHEST).all():
            raise ValueError(
                f"the window needs each low clearly below its high, got {box.tolist()}"
            )
    else:
        box = _usual_window(formula)
        if not ((box[:, 0] <= start) & (start <= box[:, 1])).all():
            box = np.column_stack([np.minimum(box[:, 0], start), np.maximum(box[:, 1], start)])
            box = _scaled(box, 1.2)
    return tuple(map(tuple, box.tolist()))


@functools.lru_cache(maxsize=64)
def _window_of(name: str) -> Array:
    box = scene.window(Race(Landscape.of(name), (), 0))
    widths = np.diff(box)[:, 0]
    if len(box) == 2 and 0.4 < (aspect := widths[0] / widths[1]) < _ASPECT:
        # Widened from 0, a window that ends where f does, as for log(x), still ends there.
        fixed = 0 if box[0, 0] <= 0 <= box[0, 1] else box[0].mean()
        return np.array([fixed + (box[0] - fixed) * _ASPECT / aspect, box[1]])
    return box


def _usual_window(formula: Formula) -> Array:
    # By name, because a built-in equals its own formula typed out, which has no usual domain.
    return _window_of(formula.name)


def _usual_start(formula: Formula) -> Point:
    """A point on a slope, well off the centre of the window."""
    box = _usual_window(formula)
    for shares in ((0.85, 0.2), (0.7, 0.35), (0.56, 0.46), (0.97, 0.03)):
        corners = itertools.product(*(low + np.array(shares) * (high - low) for low, high in box))
        starts = [tuple(_rounded(box, np.array(corner), 2).tolist()) for corner in corners]
        if starts := [start for start in starts if _is_defined(formula, start)]:
            return max(starts, key=lambda start: math.hypot(*formula.jac(start)))
    raise ValueError(
        "f isn't finite anywhere near the origin; shift or scale the variables so that it is"
    )


def _is_defined(formula: Formula, point: Point) -> bool:
    return math.isfinite(formula(point))


def _scaled(box: Box | Array, factor: float) -> Array:
    centre = np.mean(box, axis=1, keepdims=True)
    return centre + (np.array(box) - centre) * factor  # type: ignore[no-any-return]


def _rounded(box: Array, values: Array | None = None, digits: int = 3) -> Array:
    """A value for each variable, or the box itself, to as many digits as its width deserves."""
    places = (digits - math.ceil(math.log10(high - low) - 0.3) for low, high in box)
    return np.array([*map(np.round, box if values is None else values, places)])
