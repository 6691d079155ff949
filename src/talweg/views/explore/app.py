"""The Dash app: it answers the browser's three requests, for a race, a basin map or a file."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from dash import ClientsideFunction, Dash, Input, Output, set_props
from dash.dcc.express import send_file

from talweg.objectives.formula import FormulaError
from talweg.views import scene
from talweg.views.explore import downloads, layout, pictures, recipes, typeset
from talweg.views.explore.knobs import AUTOMATIC, check_choice
from talweg.views.explore.links import opened
from talweg.views.explore.view import EXAMPLE, Query, View, edited, read_view

Message = dict[str, Any]


def create_app(formula: str | None = None) -> Dash:
    """The app, which opens on this formula unless the URL has another."""
    opening = EXAMPLE if formula is None else {"f": formula}
    read_view(opening)
    app = Dash(
        __name__,
        assets_folder=str(Path(__file__).with_name("assets")),
        assets_ignore="drawing|player",  # page.mjs imports them.
        title="talweg",
        update_title=None,
        serve_locally=True,
        url_base_pathname="/",
    )
    # Modules run late, and the callbacks need page.mjs.
    app.renderer = 'addEventListener("DOMContentLoaded", () => new DashRenderer());'
    # Browsers fetch an icon again whenever the address changes, as it does while scrubbing.
    app.index_string = app.index_string.replace("{%favicon%}", '<link rel="icon" href="data:,">')
    app.layout = layout.page()

    def answer(request: Message) -> Message:
        if "link" not in request:
            return _answer(edited(request["query"], *request["edit"]), request["has"])
        query, left_out = opened(request["link"], opening)
        return _answer(query, request["has"]) | {"leftOut": left_out}

    for name, function in {"race": answer, "basins": _basins, "file": _file}.items():
        asked = Input(f"ask-{name}", "data")
        app.callback(Output(name, "data"), asked, prevent_initial_call=True)(_replying(function))
    listeners = {
        "answered": Input("race", "data"),
        "basinsAnswered": Input("basins", "data"),
        "fileAnswered": Input("file", "data"),
        "pointed": Input("terrain", "clickData"),
        "dragged": Input("terrain", "relayoutData"),
    }
    for name, heard in listeners.items():
        app.clientside_callback(ClientsideFunction("talweg", name), heard)
    return app


def _replying(function: Callable[[Message], Message]) -> Callable[[Message], Message]:
    """Turn bad input into a reply, and give every reply its request's number."""

    def reply(request: Message) -> Message:
        try:
            with np.errstate(all="ignore"):
                body = function(request)
        except FormulaError as error:
            place = [error.text[: error.position], error.text[error.position :]]
            body = {"error": error.problem, "place": place}
        except (ValueError, TypeError) as error:
            body = {"error": str(error)}
        except Exception:  # The page sends nothing more until it has a reply.
            logging.getLogger(__name__).exception("The page's request failed")
            body = {"error": "talweg failed at this; its terminal has the details"}
        return {"serial": request["serial"], **body}

    return reply


def _answer(query: Query, has: dict[str, str]) -> Message:
    view = read_view(query)
    method, function = view.chosen, (view.formula.text, view.window)
    formula, equations = typeset.function_lines(view.formula), typeset.rule_lines(method.rule)
    progress, in_space = pictures.progress(view), view.mode == "surface" and view.start
    knobs = [(knob.key, knob.stops) for knob in (*method.rate_knobs, *method.knobs)]
    # Each part of the page, what it depends on, and how it is made. Only changed ones are sent.
    parts: dict[str, tuple[str, Any, Callable[[], Any]]] = {
        "terrain": ("figure", (function, in_space), lambda: pictures.terrain(view)),
        "progress": ("figure", progress, lambda: progress),
        "function": ("children", formula, lambda: layout.mathematics(formula)),
        "equations": ("children", equations, lambda: layout.mathematics(equations)),
        "settings": ("children", knobs, lambda: layout.settings(method)),
        "chosen": ("options", [m.name for m in view.methods], lambda: layout.method_tabs(view)),
        "view": ("options", len(view.start), lambda: layout.mode_tabs(view)),
    }
    marks = {name: str(hash(repr(cause))) for name, (_, cause, _) in parts.items()}
    new = {
        name: {p: make()} for name, (p, _, make) in parts.items() if has.get(name) != marks[name]
    }
    runs = []
    for place, each in enumerate(view.methods):
        key = f"run {each.name}"
        marks[key] = repr((view.formula.text, view.start, view.steps, each.rule))
        numbers = {} if has.get(key) == marks[key] else {"numbers": _numbers(view, place)}
        runs.append(_legend(view, place) | numbers)
    reply = {
        "query": query,
        "has": marks,
        "values": layout.values(view),
        "variables": view.formula.variables,
        "steps": view.steps,
        "runs": runs,
        "minima": pictures.minima(view),
        "basins": repr((function, method.rule, view.grid)),
        "python": recipes.code(view),
        "command": recipes.command(view),
    }
    for name, props in new.items():  # Last, so that an error leaves the whole picture as it was.
        set_props(name, props)
    return reply


def _legend(view: View, place: int) -> Message:
    run, method, style = view.race[place], view.methods[place], scene.style(place)
    return {
        "name": method.name,
        "label": run.label,
        "colour": style.colour,
        "dashed": style.dashed,
        "origin": "automatic" if method.pace == AUTOMATIC else "picked" if method.picked else "",
        "failure": run.failure,
    }


def _numbers(view: View, place: int) -> Message:
    """Every step of a run. Each quantity is a list of columns, one for each of its elements."""
    run, further = view.race[place], view.one_step_further(place)
    # The last point has a gradient and a move too, if a longer run passes through it.
    moves = further if np.array_equal(further.path[:-1], run.path) else run
    history = moves.result.history

    def columns(values: Any) -> list[str]:
        each = values.T if values.ndim > 1 else [values]
        return [pictures.packed(column)["bdata"] for column in each]

    return {
        "x": columns(run.path),
        "f": columns(run.result.history.fun),
        "gradient": columns(history.grad),
        "rate": columns(history.lr),
        "move": columns(np.diff(moves.path, axis=0)),
        "state": [[name, columns(values)] for name, values in history.state.items()],
    }


def _basins(request: Message) -> Message:
    from talweg.views.explore.basins import basin_map  # The first picture doesn't need sweeps.

    pixels, minima, caption = basin_map(read_view(request["query"]))
    image = {"pixels": pictures.packed(pixels, "u1")["bdata"], "width": pixels.shape[1]}
    return {**image, "minima": minima, "caption": caption}


def _file(request: Message) -> Message:
    suffix = check_choice("a download", request["suffix"], downloads.DOWNLOADS)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"talweg.{suffix}")
        downloads.write(read_view(request["query"]), path)
        set_props("download", {"data": send_file(path)})
    return {}
