"""`python -m fuzz formulas` runs that target under atheris, with caps on time and memory."""

import importlib
import sys

import atheris

# Options after the target's name come later than these, and so win.
CAPS = ["-max_total_time=40", "-timeout=5", "-rss_limit_mb=1024", "-max_len=80", "-len_control=20"]

with atheris.instrument_imports(include=["talweg"]):
    target = importlib.import_module(f"fuzz.{sys.argv[1]}")


def one_input(data: bytes) -> None:
    # Random characters seldom get past a scanner, so most texts are made of the target's pieces.
    if data[:1] < b"\x40":
        target.check(data[1:].decode(errors="replace"))
    else:
        target.check("".join(target.PIECES[byte % len(target.PIECES)] for byte in data[1:]))


atheris.Setup([sys.argv[0], *CAPS, *sys.argv[2:]], one_input)
atheris.Fuzz()
