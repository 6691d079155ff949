"""MkDocs hooks: fill the reference from the rules, and the front page from the README."""

import inspect
import re
from pathlib import Path

from latex2mathml.converter import convert

import talweg as tw
from talweg.rules.methods import RULES

PLACE = "*`make docs` puts each rule's section here.*"


def section(name: str, kind: type[tw.Rule]) -> str:
    summary, *_, paper = inspect.getdoc(kind).split("\n\n")
    settings = ", ".join(f"{key}={value}" for key, value in kind().settings().items())
    lines = (f"<p>{convert(line, display='block')}</p>" for line in tw.equations(kind(), "latex"))
    heading = f"## {kind.__name__}\n\n`{name}`, or `tw.{kind.__name__}({settings})`"
    return "\n\n".join([heading, summary, *lines, paper])


def on_page_markdown(markdown: str, page, config, files) -> str:
    if page.is_homepage:
        readme = Path(config.config_file_path).with_name("README.md").read_text("utf-8")
        return re.sub(r"\]\(docs/", "](", readme)
    return markdown.replace(PLACE, "\n\n".join(map(section, RULES, RULES.values())))
