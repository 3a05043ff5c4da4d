"""The manual's links lead somewhere, and its commands have real flags."""

import re

import pytest

from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_flags(page):
    public = (ROOT / "tests/project/public.txt").read_text().splitlines()
    for command, rest in re.findall(r"^tokenpulse (\w+) (.*)", page.read_text().replace("\\\n", ""), re.MULTILINE):
        assert {f"flag {command} {flag}" for flag in re.findall(r" (--[a-z-]+)", f" {rest}")} <= set(public)
