"""The page of `talweg explore`. It needs Dash.

The whole view is one flat query, the same as in the URL. The browser sends it with an edit, and
gets every step of every run in return, so playing and scrubbing need no server.
"""

from talweg.views.explore.server import listen

__all__ = ["listen"]
