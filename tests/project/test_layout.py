"""The layout is the one that docs/architecture.md describes."""

import re

from tests.support.programs import ROOT

TEXT = (ROOT / "docs/architecture.md").read_text()


def test_nothing_lies_loose_at_the_top_of_collector():
    assert {path.name for path in (ROOT / "collector").glob("*.py")} == {"__init__.py", "__main__.py"}


def test_the_manual_names_every_package():
    packages = {
        path.parent.name for top in ("collector", "exporters") for path in (ROOT / top).glob("*/**/__init__.py")
    }
    assert {name for name in packages if f"`{name}/`" not in TEXT} == set()


def test_every_file_that_the_manual_names_exists():
    named = re.findall(r"`([\w/]+/\w+\.py)`", TEXT)
    assert len(named) > 10
    assert [name for name in named if not ((ROOT / "collector" / name).exists() or (ROOT / name).exists())] == []
