"""A stream's decode step is read through other requests' prefills, and through our own late reads."""

import pytest
from pytest import approx

from collector.data.record import Record
from collector.health.seen.streams import step_seconds


@pytest.mark.parametrize(
    ("gaps_ms", "stall_ms"),
    [
        ([20, 31, 9, 20, 32, 8, 20], 12),
        ([34, 6, 20, 20, 33, 7, 20], 29),
        ([20, 150, 20, 150, 150, 20, 150], 0),
        ([20, 150, 20, 150, 150, 20, 150], 90),
        ([20, 50, 20, 50, 50, 20, 50], 1),
    ],
    ids=["two late reads", "two very late reads", "prefills", "prefills and a long stall", "short prefills"],
)
def test_the_step_is_the_true_one(gaps_ms, stall_ms):
    record = Record(
        started_at=0,
        mode="stream",
        outcome="ok",
        duration_seconds=1,
        output_tokens=len(gaps_ms) + 1,
        chunk_gaps_us=[1000 * gap for gap in gaps_ms],
        client_stall_seconds=stall_ms / 1000,
    )
    assert step_seconds(record) == approx(0.02)
