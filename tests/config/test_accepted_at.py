"""The time at which a person has accepted a server's speed."""

from datetime import UTC, datetime, timedelta

import pytest

from collector.base.errors import ConfigError
from collector.config.resolve import resolve

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()


def accepted_at(**flags):
    return resolve("run", {"url": "h:1", **flags}).targets[0].target.accepted_at


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-01T12:00:00Z",
        "2024-03-01t12:00z",
        "2024-03-01T13:00+01:00",
        "2024-03-01 17:30:00+0530",
        "2024-03-01 12:00:00 Z",
        "2024-03-01 07:00:00.00 -5",
        "2024-03-01 17:30:00 +5:30",
    ],
)
def test_a_flag_a_variable_and_a_file_read_alike(text, tmp_path, monkeypatch):
    for written in (text, f"'{text}'", f"!!timestamp {text}"):
        (tmp_path / "config.yml").write_text(f"accepted_at: {written}")
        assert accepted_at(config=tmp_path / "config.yml") == NOON
    assert (accepted_at(), accepted_at(accepted_at=text)) == (None, NOON)
    monkeypatch.setenv("TOKENPULSE_ACCEPTED_AT", text)
    assert accepted_at() == NOON


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2024-03-01", "needs a time of day and a zone"),
        ("2024-03-01T12:00:00", "needs a time of day and a zone"),
        ("now", "is not a time"),
        ("2024-02-30T12:00Z", "is not a time"),
        ("9999-12-31T23:59-12:00", "in the future"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(ConfigError, match=f"--accepted-at.*{words}"):
        accepted_at(accepted_at=text)


def test_it_may_lie_up_to_a_day_ahead():
    soon = datetime.now(UTC) + timedelta(hours=23)
    assert accepted_at(accepted_at=soon.isoformat()) == soon.timestamp()
    with pytest.raises(ConfigError, match="in the future"):
        accepted_at(accepted_at=(soon + timedelta(hours=2)).isoformat())
