"""The HTML at /runbook. `runbook.md` beside this file is a link to docs/runbook.md, and a copy of it in a wheel."""

import re
from collections import Counter
from functools import cache
from importlib.resources import files
from itertools import pairwise
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>tokenpulse runbook</title>
<link rel="stylesheet" href="static/runbook.css">
"""


def _add_anchors(tokens: list[Token]) -> None:
    """Give each heading the id that GitHub gives it, so that a link works on either."""
    seen: Counter[str] = Counter()
    for heading, content in pairwise(tokens):
        if heading.type == "heading_open":
            title = "".join(child.content for child in content.children or ())
            anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            heading.attrSet("id", f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1


def _disarm_links_to_files(tokens: list[Token]) -> None:
    """The rest of the manual is not served, so a link into it only says where it is."""
    links = [child for token in tokens for child in token.children or () if child.type == "link_open"]
    for link in links:
        address = urlsplit(str(link.attrs["href"]))
        if address.path and not address.scheme:
            link.attrs = {"title": f"See {address.geturl()} in tokenpulse's docs"}


def render(markdown: str) -> str:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(markdown)
    _add_anchors(tokens)
    _disarm_links_to_files(tokens)
    body: str = parser.renderer.render(tokens, parser.options, {})
    return _HEAD + body


@cache
def runbook_html() -> bytes:
    return render(files("exporters.web").joinpath("runbook.md").read_text(encoding="utf-8")).encode()
