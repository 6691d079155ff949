"""`talweg explore`: serve a page on which methods race across a function."""

import contextlib
import importlib.util
import threading
import webbrowser
from typing import Annotated

import typer

from talweg.cli.output import console

Opening = Annotated[
    str | None,
    typer.Argument(
        metavar="FORMULA",
        help="The function to open on, in one or two variables. By default an example.",
    ),
]
Port = Annotated[
    int,
    typer.Option("--port", metavar="N", min=0, max=65535, help="The port. 0 takes any free one."),
]
NoBrowser = Annotated[
    bool, typer.Option("--no-browser", help="Print the address without opening it.")
]


def explore(formula: Opening = None, port: Port = 8050, no_browser: NoBrowser = False) -> None:
    """Open a page: type a function, click a start, and watch the methods race.

    Only this computer can reach the page. Ctrl-C stops it.
    """
    if importlib.util.find_spec("dash") is None:
        raise ValueError("the page needs Dash; install it with pip install dash")
    from talweg.views.explore import listen

    with listen(formula and formula.removeprefix(" "), port) as server:
        address = f"http://{server.host}:{server.port}/"
        with contextlib.suppress(KeyboardInterrupt):
            console().print(f"The page is at {address} (Ctrl-C stops it)")
            if not no_browser:  # Some browsers don't return until they are closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            server.serve_forever()
