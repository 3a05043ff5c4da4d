"""Names that users' scripts and dashboards rely on. Add a line to public.txt for a new one; never remove a line."""

import re

import pytest

from collector.data.labels import OUR_LABELS
from tests.project import names, reference
from tests.support.programs import ROOT

PINNED = ROOT / "tests/project/public.txt"


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    return names.every_family(tmp_path_factory.mktemp("history"))


@pytest.fixture(scope="module")
def public(families):
    return {*names.flags(), *names.fields(), *names.metrics(families)}


def test_no_public_name_is_gone_or_changed(public):
    assert set(PINNED.read_text().splitlines()) - public == set()


def test_every_public_name_is_pinned(public):
    assert public - set(PINNED.read_text().splitlines()) == set()


def test_the_labels_that_users_cannot_have_are_those_of_our_series(public):
    used = {name for line in public if line.startswith("metric") for name in line.split()[-1].split(",")}
    assert used - {"receiver", "-"} | {"le"} == OUR_LABELS  # No series has both that label and the user's.


def test_the_tables_of_settings_and_metrics_are_what_the_code_gives(families):
    stale = [path.name for path, text in reference.rendered(families).items() if path.read_text() != text]
    assert stale == [], "run: make docs"


def test_the_manual_has_every_field_and_outcome(public):
    files = ("reference/json.md", "how-it-works/measurements.md", "how-it-works/detector.md")
    text = "".join((ROOT / "docs" / name).read_text() for name in files)
    documented = set(re.findall(r"`(\w+)`", text))
    assert {line.split()[-1] for line in public if line.startswith(("field", "outcome", "condition"))} <= documented
