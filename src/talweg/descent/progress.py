"""A one-line progress bar on stderr."""

import shutil
import sys
import time
from collections.abc import Callable

_PATIENCE = 2.0  # seconds after which a run counts as long
_REFRESH = 0.2
_WIDTH = 20


class Bar:
    """With `shown=None`, appears only on a long run, in a terminal or a notebook."""

    def __init__(self, shown: bool | None, total: int, state: Callable[[], tuple[int, float]]):
        """`state` gives the steps taken and the latest f."""
        self._total, self.state = total, state
        self._began, self._drawn = time.monotonic(), 0
        is_watched = sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self.is_on = bool(is_watched if shown is None else shown)
        self._due = self._began + (0 if shown else _PATIENCE)

    def tick(self) -> None:
        if time.monotonic() >= self._due:
            self._draw()

    def close(self) -> None:
        if self._drawn:
            self._draw()
            print(file=sys.stderr)

    def _draw(self) -> None:
        now, (steps, f) = time.monotonic(), self.state()
        filled = "#" * (_WIDTH * min(steps, self._total) // max(self._total, 1))
        line = f"[{filled:{_WIDTH}}] step {steps:,} of at most {self._total:,}"
        line += f"  f = {f:.6g}  {now - self._began:.0f} s"
        line = line.ljust(self._drawn)[: shutil.get_terminal_size().columns - 1]
        print("\r" + line, end="", file=sys.stderr, flush=True)
        self._drawn, self._due = len(line), now + _REFRESH
