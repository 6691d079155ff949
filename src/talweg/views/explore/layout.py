"""The page's components. A control's `data-key` names what it edits in the query."""

import json
from typing import Any

from dash import dcc, html

from talweg.objectives.functions import BUILT_INS
from talweg.rules.methods import RULES, SCHEDULES, setting_text
from talweg.views import scene
from talweg.views.explore.downloads import DOWNLOADS
from talweg.views.explore.knobs import PACES, Knob, Method
from talweg.views.explore.view import View, point_text

_GREEK = {"beta1": "β₁", "beta2": "β₂", "eps": "ε", "rho": "ρ"}
_BLANK = {"layout": {"xaxis": {"visible": False}, "yaxis": {"visible": False}}}


def page() -> html.Div:
    stores = [
        dcc.Store(id=ask + name) for name in ("race", "basins", "file") for ask in ("ask-", "")
    ]
    parts = [_header(), _sidebar(), _stage(), *stores, dcc.Download(id="download")]
    return html.Div(parts, id="page")


def _header() -> html.Header:
    built_ins = {"": "Built-in…"} | {name: name for name in BUILT_INS}
    downloads = [_button(label, download=suffix) for suffix, label in DOWNLOADS.items()]
    copies = [_button(label, copy=label.lower()) for label in ("Python", "Command", "Link")]
    formula = [_box("f", "f =", placeholder="such as (x - 2)^2 + 3y^2"), _alert("mistake")]
    return html.Header(
        [
            html.H1("talweg"),
            html.Div(formula, id="formula"),
            _select("f", "Built-in function", built_ins, id="built-in"),
            _group("Download", downloads, "actions"),
            _group("Copy", copies, "actions"),
        ]
    )


def _sidebar() -> html.Aside:
    names = {name: kind.__name__ for name, kind in RULES.items()}
    return html.Aside(
        [
            html.Div([_box("start", "Start"), _box("steps", "Steps")], id="run"),
            _group("Methods", _keyed("m", dcc.Checklist(names, [], id="m"))),
            _group("Settings", _keyed("chosen", dcc.RadioItems([], id="chosen", className="tabs"))),
            html.Div(id="settings"),
            html.Div(id="equations"),
        ]
    )


def _stage() -> html.Main:
    zooms = [
        _button("+", "Zoom in", key="window", value="closer"),
        _button("−", "Zoom out", key="window", value="wider"),
        _button("Fit", "Fit the window to the paths", key="window", value="fit"),
        _button("Reset", "Return to the first window", key="window", value=""),
    ]
    tools = [
        _keyed("view", dcc.RadioItems([], id="view", className="tabs")),
        _box("grid", "Grid"),
        html.Div(zooms, className="actions"),
    ]
    player = [html.Button("Pause", id="play"), html.Label(html.Span("Step"), id="scrubber")]
    return html.Main(
        [
            html.Div(id="function"),
            html.Div(tools, id="tools"),
            html.Div([html.Div(id="hint", role="status"), _alert("problem")], id="notes"),
            _plot("terrain", "The function, with each method's path"),
            _plot("progress", "f against the step"),
            html.Div([*player, html.Span(id="count")], id="player"),
            html.Div(html.Table(id="numbers"), id="readout", tabIndex=0),
        ]
    )


def settings(method: Method) -> list[Any]:
    """The controls of one method."""
    name = method.name
    pace = _select(
        f"{name}-schedule",
        "Schedule",
        {p: f"{p} rate" if p not in SCHEDULES else f"{p} schedule" for p in PACES},
        method.pace,
        id="pace",
    )
    buttons = [
        _button("Pick rate", "Let talweg pick a good fixed rate", key=f"{name}-lr", value=""),
        _button("Reset", "Return to the usual settings", key="reset", value=name),
    ]
    labels = {key: key.replace("_", " ") for key in method.switches}
    ticks = dcc.Checklist(labels, _switched_on(method), id=f"{name}-on", className="switches")
    return [
        html.Div([pace, *buttons], className="pace"),
        *map(_slider, [*method.rate_knobs, *method.knobs]),
        _keyed(f"{name}-on", ticks),
    ]


def mathematics(markdown: str) -> dcc.Markdown:
    # MathJax replaces the nodes that Dash would update, so new text needs a new component.
    return dcc.Markdown(markdown, id=f"mathematics{hash(markdown)}", mathjax=True)


def method_tabs(view: View) -> list[dict[str, Any]]:
    """The options of the tabs that choose a method, each underlined in its colour."""
    return [
        {
            "value": method.name,
            "label": html.Span(run.label, style={"borderColor": scene.style(place).colour}),
        }
        for place, (method, run) in enumerate(zip(view.methods, view.race.runs, strict=True))
    ]


def mode_tabs(view: View) -> dict[str, str]:
    if len(view.start) == 1:
        return {"map": "Curve", "basins": "Basins"}
    return {"map": "Contour", "surface": "Surface", "basins": "Basins"}


def values(view: View) -> dict[str, Any]:
    """What each control should hold, by its id."""
    method = view.chosen
    knobs = [*method.rate_knobs, *method.knobs]
    return {
        "f": view.formula.text,
        "built-in": view.formula.name if view.formula.name in BUILT_INS else "",
        "start": point_text(view.start),
        "steps": str(view.steps),
        "grid": str(view.grid),
        "view": view.mode,
        "m": [each.name for each in view.methods],
        "chosen": method.name,
        "pace": method.pace,
        f"{method.name}-on": _switched_on(method),
        **{knob.key: knob.text for knob in knobs},
        **{f"{knob.key}-slider": knob.position for knob in knobs},
    }


def _switched_on(method: Method) -> list[str]:
    return [name for name, on in method.switches.items() if on]


def _slider(knob: Knob) -> html.Div:
    label = _GREEK.get(knob.name, knob.name.replace("_", " "))
    track = dcc.Input(
        knob.position, "range", id=f"{knob.key}-slider", min=0, max=len(knob.stops) - 1, step=1
    )
    stops = json.dumps([setting_text(stop) for stop in knob.stops])
    box = dcc.Input(knob.text, id=knob.key, placeholder="usual", autoComplete="off")
    return html.Div(
        [
            html.Label([html.Span(label, title=knob.name), track], **_data(stops=stops)),
            html.Label([html.Span(label, className="unseen"), box]),
        ],
        className="knob",
        **_data(key=knob.key),
    )


def _box(key: str, label: str, **more: Any) -> html.Label:
    box = dcc.Input("", id=key, autoComplete="off", spellCheck=False, **more)
    return html.Label([html.Span(label), box], className="box", **_data(key=key))


def _select(
    key: str, label: str, choices: dict[str, str], now: str = "", *, id: str
) -> html.Select:
    options = [
        html.Option(text, value=v, selected=v == now, hidden=not v) for v, text in choices.items()
    ]
    return html.Select(options, id=id, title=label, **_data(key=key))


def _button(text: str, title: str | None = None, **data: str) -> html.Button:
    return html.Button(text, title=title, **_data(**data))


def _group(legend: str, children: Any, kind: str = "") -> html.Fieldset:
    return html.Fieldset([html.Legend(legend), html.Div(children, className=kind)])


def _plot(name: str, description: str) -> html.Figure:
    config: Any = {"displayModeBar": False, "doubleClick": False, "showTips": False}
    config["showAxisDragHandles"] = False
    graph = dcc.Graph(id=name, figure=_BLANK, config=config, responsive=True)
    described: dict[str, Any] = {"aria-label": description}
    return html.Figure([graph, html.Canvas(id=f"{name}-paths")], **described)


def _alert(name: str) -> html.Div:
    return html.Div(id=name, className="alert", role="alert")


def _keyed(key: str, control: Any) -> html.Div:
    return html.Div(control, **_data(key=key))


def _data(**attributes: str) -> dict[str, Any]:
    return {f"data-{name}": value for name, value in attributes.items()}
