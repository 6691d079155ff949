"""Runs the Python blocks of every page. `python -m tests.test_docs` redraws the pages' pictures."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from talweg.views.animation import in_palette

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```python\b.*\n((?:.*\n)*?)\1```", re.MULTILINE)


def script(text):
    """A page's blocks as one program, each on its own lines, so that a traceback points at them."""
    program = ""
    for block in BLOCK.finditer(text):
        program += "\n" * (text.count("\n", 0, block.start(2)) - program.count("\n"))
        program += textwrap.dedent(block[2])
    return program


def pictures(page):
    links = re.findall(r"!\[[^\]]*\]\(([^)\s:]+)\)", page.read_text("utf-8"))
    return [(page.parent / link).resolve() for link in links]


def run(page, folder):
    """Run a page as a reader would, in a process of its own. Return the pictures that it made."""
    program = folder / "page.py"
    program.write_text(script(page.read_text("utf-8")), "utf-8")
    environment = {**os.environ, "MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    done = subprocess.run(
        [sys.executable, program], cwd=folder, env=environment, capture_output=True, timeout=600
    )
    assert done.returncode == 0, f"{page}:\n{done.stderr.decode('utf-8', 'replace')}"
    return [picture for picture in pictures(page) if (folder / picture.name).exists()]


def name(page):
    return page.relative_to(ROOT).as_posix()


def has_code(page):
    return bool(BLOCK.search(page.read_text("utf-8")))


@pytest.mark.parametrize("page", list(filter(has_code, PAGES)), ids=name)
def test_the_code_runs(page, tmp_path):
    made = run(page, tmp_path)
    if page.parent.name == "tutorials":
        assert made == pictures(page) != []


def test_every_picture_is_there():
    assert [picture for page in PAGES for picture in pictures(page) if not picture.exists()] == []


def test_blocks_keep_their_lines_and_other_languages_are_left_out():
    text = "Text\n```python\na = 1\n```\n```sh\nls\n```\n- item\n  ```python\n  b = a\n  ```\n"
    assert script(text).splitlines() == ["", "", "a = 1", *[""] * 6, "b = a"]


def redraw(page):
    with tempfile.TemporaryDirectory() as folder:
        for picture in run(page, Path(folder)):
            made = Path(folder, picture.name)
            if made.suffix == ".png":  # A palette makes it a third of the size.
                with Image.open(made) as image:
                    pixels = np.array(image.convert("RGBA")).view(np.uint32)[..., 0]
                next(in_palette([pixels], model=pixels)).save(made, optimize=True)
            shutil.copyfile(made, picture)
            print(f"{name(picture)}: {picture.stat().st_size // 1024} KiB")


if __name__ == "__main__":
    for page in [Path(each).resolve() for each in sys.argv[1:]] or PAGES:
        if has_code(page) and pictures(page):
            redraw(page)
