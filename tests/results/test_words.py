"""Objectives in plain words."""

import pytest

from collector.config.objectives import parse_objective
from exporters.report.words import objective_in_words


@pytest.mark.parametrize(
    ("rule", "value", "words"),
    [
        ("ttft.p90<300ms", None, "9 in 10 answers starting within 0.3 s"),
        ("ttft.p90<300ms", 0.2812, "9 in 10 answers starting within 0.29 s"),
        ("latency.p99.9<20s", None, "999 in 1,000 answers finishing within 20 s"),
        ("latency.p50<2s", None, "half of the answers finishing within 2 s"),
        ("latency.mean<2s", None, "answers finishing within 2 s on average"),
        ("tpot.max<50ms", None, "all answers taking at most 0.05 s for each further token"),
        ("gap.p99<1s", None, "99 in 100 pauses in a stream lasting at most 1 s"),
        ("tps.p10>20", None, "9 in 10 answers coming at 20 tokens a second or more"),
        ("errors<1%", None, "at most 1% of requests failing"),
        ("throughput>1000", None, "at least 1,000 tokens a second in all"),
    ],
)
def test_an_objective_in_words(rule, value, words):
    assert objective_in_words(parse_objective(rule), value) == words
