"""No refusal can keep a probe away for long."""

import pytest

from collector.sources.probes import extra_wait


@pytest.mark.parametrize(
    ("interval", "rest", "backoff", "retry_after", "whole_wait"),
    [
        (10, 9, 10, None, 19),
        (10, 9, 10, 30, 30),
        (10, 9, 10, 3600, 45),
        (10, 9, 45, None, 45),
        (10, 0, 10, 3600, 45),
        (120, 119, 45, 3600, 120),
    ],
)
def test_the_whole_wait_is_at_most_the_interval_or_45_seconds(interval, rest, backoff, retry_after, whole_wait):
    assert rest + extra_wait(interval, rest, backoff, retry_after) == whole_wait
