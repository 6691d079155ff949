"""Serve the page to this computer alone."""

import errno
import socket

from flask import Response
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from talweg.views.explore.app import create_app

HOST = "127.0.0.1"
_LARGEST_REQUEST = 1_000_000  # bytes


class _Handler(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Stay quiet: one drag of a slider makes dozens of requests."""


def listen(formula: str | None = None, port: int = 0) -> BaseWSGIServer:
    """A server that has its port, ready for `serve_forever`. Port 0 takes any free one."""
    app = create_app(formula)
    app.server.debug = False  # whatever FLASK_DEBUG says
    # Another site can point a name of its own at 127.0.0.1, but its requests then carry that name.
    app.server.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=_LARGEST_REQUEST)
    policy = (
        f"default-src 'self'; script-src 'self' {' '.join(app.csp_hashes())}; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )

    def confine(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = policy
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    app.server.after_request(confine)
    # Werkzeug would end the process if it couldn't bind, so it gets a socket that is bound already.
    with _bound(port) as bound:
        return make_server(
            HOST, port, app.server, threaded=True, request_handler=_Handler, fd=bound.fileno()
        )


def _bound(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else "isn't open to you"
        raise OSError(
            f"port {port} {why}; choose another with --port, or any free one with --port 0"
        ) from None
