"""The manual's links lead somewhere, and its commands have real flags."""

import re

import pytest

from tests.support.programs import ROOT

FILES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
pytestmark = pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)


def anchors(file):
    titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links(file):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", file.read_text()):
        target = file.parent / name if name else file
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_flags(file):
    public = (ROOT / "tests/project/public.txt").read_text().splitlines()
    for command, rest in re.findall(r"^tokenpulse (\w+) (.*)", file.read_text().replace("\\\n", ""), re.MULTILINE):
        assert {f"flag {command} {flag}" for flag in re.findall(r" (--[a-z-]+)", f" {rest}")} <= set(public)
