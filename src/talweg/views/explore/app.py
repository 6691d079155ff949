"""The Dash app: it answers the browser's three requests, for a race, a basin map or a file."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from dash import ClientsideFunction, Dash, Input, Output, dcc, no_update, set_props

from talweg.objectives.formula import FormulaError
from talweg.views import scene
from talweg.views.explore import downloads, layout, pictures, recipes, typeset
from talweg.views.explore.knobs import AUTOMATIC, check_choice
from talweg.views.explore.view import EXAMPLE, View, edited, read_view

Message = dict[str, Any]


def create_app(formula: str | None = None) -> Dash:
    """The app, which opens on this formula unless the URL has another."""
    opening = EXAMPLE if formula is None else {"f": formula}
    read_view(opening)
    app = Dash(
        __name__,
        assets_folder=str(Path(__file__).with_name("assets")),
        assets_ignore="drawing",  # page.mjs imports it.
        title="talweg",
        update_title=None,
        serve_locally=True,
        url_base_pathname="/",
    )
    # Modules run late, and the callbacks need page.mjs.
    app.renderer = 'addEventListener("DOMContentLoaded", () => new DashRenderer());'
    app.layout = layout.page()

    def answer(request: Message) -> Message:
        query = {"f": opening["f"]} | (request["query"] or opening)
        return _answer(query, request.get("edit"), request["has"])

    for ask, reply, function in [("ask", "answer", answer), ("ask-basins", "basins", _basins)]:
        app.callback(Output(reply, "data"), Input(ask, "data"), prevent_initial_call=True)(
            _replying(function)
        )
    app.callback(Output("file", "data"), Input("ask-file", "data"), prevent_initial_call=True)(
        _file
    )
    heard = {"answer": "data", "basins": "data", "terrain": "clickData"}
    for name, prop in heard.items():
        app.clientside_callback(ClientsideFunction("talweg", name), Input(name, prop))
    app.clientside_callback(ClientsideFunction("talweg", "moved"), Input("terrain", "relayoutData"))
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
        return {"serial": request["serial"], **body}

    return reply


def _answer(query: dict[str, str], edit: list[str] | None, has: dict[str, str]) -> Message:
    query = edited(query, *edit) if edit else query
    view = read_view(query)
    method, function = view.chosen, (view.formula.text, view.window)
    progress, equations = pictures.progress(view), typeset.rule_lines(method.rule)
    knobs = [(knob.key, knob.stops) for knob in (*method.rate_knobs, *method.knobs)]
    # Each part of the page, what it depends on, and how it is made. Only changed ones are sent.
    parts: dict[str, tuple[str, Any, Callable[[], Any]]] = {
        "terrain": ("figure", (function, view.mode == "surface"), lambda: pictures.terrain(view)),
        "progress": ("figure", progress, lambda: progress),
        "function": ("children", function[0], lambda: typeset.function_lines(view.formula)),
        "equations": ("children", equations, lambda: equations),
        "settings": ("children", knobs, lambda: layout.settings(method)),
        "chosen": ("options", [m.name for m in view.methods], lambda: layout.method_tabs(view)),
        "view": ("options", len(view.start), lambda: layout.mode_tabs(view)),
    }
    marks = {name: str(hash(repr(cause))) for name, (_, cause, _) in parts.items()}
    new = {
        name: {p: make()} for name, (p, _, make) in parts.items() if has.get(name) != marks[name]
    }
    reply = {
        "query": query,
        "has": marks,
        "values": layout.values(view),
        "variables": view.formula.variables,
        "steps": view.steps,
        "runs": [_run(view, place) for place in range(len(view.methods))],
        "minima": pictures.minima(view),
        "basins": repr((function, method.rule, view.steps, view.grid)),
        "python": recipes.code(view),
        "command": recipes.command(view),
    }
    for name, props in new.items():  # Last, so that an error leaves the whole picture as it was.
        set_props(name, props)
    return reply


def _run(view: View, place: int) -> Message:
    """A run's numbers. Each quantity is a list of columns, one for each of its elements."""
    run, method, style = view.race[place], view.methods[place], scene.style(place)
    history = run.result.history

    def columns(values: Any) -> list[str]:
        each = values.T if values.ndim > 1 else [values]
        return [pictures.packed(column)["bdata"] for column in each]

    picked = "automatic" if method.pace == AUTOMATIC else "picked" if method.picked else ""
    return {
        "name": method.name,
        "label": run.label,
        "colour": style.colour,
        "dashed": style.dashed,
        "origin": picked,
        "failure": run.failure,
        "x": columns(run.path),
        "f": columns(history.fun),
        "gradient": columns(history.grad),
        "rate": columns(history.lr),
        "move": columns(np.diff(run.path, axis=0)),
        "state": [[name, columns(values)] for name, values in history.state.items()],
    }


def _basins(request: Message) -> Message:
    from talweg.views.explore.basins import basin_map  # The first picture doesn't need sweeps.

    return basin_map(read_view(request["query"]))


def _file(request: Message) -> Any:
    try:
        suffix = check_choice("a download", request["suffix"], downloads.DOWNLOADS)
        view = read_view(request["query"])
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"talweg.{suffix}")
            downloads.write(view, path)
            return dcc.send_file(path)
    except (ValueError, TypeError) as error:
        set_props("answer", {"data": {"refused": str(error)}})
        return no_update
