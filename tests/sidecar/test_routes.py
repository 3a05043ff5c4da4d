"""/api/status and /runbook."""

import json
import re

from collector.data.status import TargetStatus
from collector.health.catalog import CONDITIONS
from exporters.web.runbook import render
from exporters.web.status import status_document
from tests.support.programs import ROOT, free_port
from tests.support.sidecar import get, sidecar


def test_the_routes_of_a_sidecar_whose_server_has_never_answered(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with sidecar(tmp_path, f"http://me:hunter22@{address}/v1?key=sesame99", "--name", "t") as watching:
        pages = {link: get(f"{watching.url}/{link}") for link in re.findall(r'href="(.*?)"', get(watching.url))}
    [target] = json.loads(pages["api/status"])["targets"]
    assert target.items() >= {"name": "t", "identity": None, "status": "unknown"}.items()
    assert target["url"] == f"http://{address}/v1"
    assert not re.search("hunter22|sesame99", pages["api/status"])
    assert target["level"] in ("unknown", "suspect")
    assert target["headline"]
    assert target["evidence"]
    assert tuple(target["conditions"]) == CONDITIONS
    assert target["conditions"]["slow"]["holds"] is None
    assert target["conditions"]["slow"]["summary"].startswith("Cannot tell")
    assert set(target["readings"].values()) == {None}

    anchors = set(re.findall(r'id="(.*?)"', pages["runbook"]))
    linked = set(re.findall(r"\]\(#(.*?)\)", (ROOT / "docs/runbook.md").read_text()))
    assert "tokenthroughputdrop" in linked
    assert linked <= anchors
    assert "<table>" in pages["runbook"]


def test_a_target_without_a_verdict_has_every_field_and_is_unknown():
    status = TargetStatus(name="t", started_at=0, identity=None, server=None)
    [target] = json.loads(status_document([status], CONDITIONS, []))["targets"]
    assert target.items() >= {"level": "unknown", "status": "unknown", "starting": False}.items()
    assert tuple(target["conditions"]) == CONDITIONS
    assert target["conditions"]["slow"].items() >= dict.fromkeys(("holds", "since", "severity", "cause")).items()
    assert target["readings"]["speed"] is None


def test_headings_get_githubs_anchors():
    metrics = render("# What to do\n## The `slow_a` case: why?\n## What to do\n```\n# a comment\n```")
    assert re.findall(r'id="(.*?)"', metrics) == ["what-to-do", "the-slow_a-case-why", "what-to-do-1"]


def test_no_link_leads_to_a_page_that_is_not_served():
    metrics = render("[a](#here) [b](deploy.md#helm) [c](https://example.org/page)")
    assert re.findall(r'<a href="(.*?)"', metrics) == ["#here", "https://example.org/page"]
