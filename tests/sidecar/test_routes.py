"""/api/status and /runbook."""

import json
import re

from collector.data.health import CONDITIONS

from exporters.web.runbook import render
from tests.support.programs import ROOT, free_port
from tests.support.sidecar import get, sidecar


def test_the_routes_of_a_sidecar_whose_server_has_never_answered(tmp_path):
    with sidecar(tmp_path, f"127.0.0.1:{free_port()}", "--name", "t") as watching:
        pages = {link: get(f"{watching.url}/{link}") for link in re.findall(r'href="(.*?)"', get(watching.url))}
    [target] = json.loads(pages["api/status"])["targets"]
    assert target.items() >= {"name": "t", "identity": None, "status": "unknown"}.items()
    assert tuple(target["conditions"]) == CONDITIONS
    assert target["conditions"]["slow"]["holds"] is None
    assert target["conditions"]["slow"]["summary"].startswith("Cannot tell")
    assert set(target["readings"].values()) == {None}

    anchors = set(re.findall(r'id="(.*?)"', pages["runbook"]))
    linked = set(re.findall(r"\]\(#(.*?)\)", (ROOT / "docs/runbook.md").read_text()))
    assert "tokenthroughputdrop" in linked
    assert linked <= anchors
    assert "<table>" in pages["runbook"]


def test_headings_get_githubs_anchors():
    page = render("# What to do\n## The `slow_a` case: why?\n## What to do\n```\n# a comment\n```")
    assert re.findall(r'id="(.*?)"', page) == ["what-to-do", "the-slow_a-case-why", "what-to-do-1"]


def test_no_link_leads_to_a_page_that_is_not_served():
    page = render("[a](#here) [b](deploy.md#helm) [c](https://example.org/page)")
    assert re.findall(r'<a href="(.*?)"', page) == ["#here", "https://example.org/page"]
