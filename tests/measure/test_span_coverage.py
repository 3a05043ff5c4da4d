"""Spans that show only some of a server's requests are not taken for all of them."""

import pytest

from collector.base.logs import FaultLog
from collector.config.objectives import parse_objective
from collector.data.observation import RequestTraced, ScrapeFinished
from collector.data.request import PROBE_TRACE_PREFIX
from collector.data.snapshot import Histogram, Scrape, Snapshot
from collector.data.spans import TracedRequest
from collector.health.pace import Pace
from collector.sidecar.target_requests import TargetRequests


class Target:
    name, spans, slo = "t", ("127.0.0.1", 0), (parse_objective("latency.p99<1s"),)


def watch(monkeypatch, users, sampled, probes):
    """For two minutes, the server serves these requests each second, and their spans come 5 s later."""
    monkeypatch.setattr("collector.sidecar.target_requests.perf_counter", lambda: second)
    second = 0
    requests = TargetRequests(Target, Pace(300, 3600), FaultLog("t"))
    requests.emit = lambda observation: None
    for second in range(120):
        served = second * (users + probes)
        durations = Histogram(served, served / 2, ((1.0, served),))
        snapshot = Snapshot(requests={"ok": served}, histograms={"request_duration": durations})
        requests.observe(ScrapeFinished("t", Scrape(second, 0.01, snapshot)))
        for number, prefix in enumerate(["u"] * sampled + [PROBE_TRACE_PREFIX] * probes if second > 5 else ()):
            trace_id = f"{prefix} {second} {number}"
            traced = TracedRequest(trace_id=trace_id, parent_id=None, started_at=0, duration_seconds=0.5, outcome="ok")
            requests.observe(RequestTraced("t", traced))
        requests.tick()
    return requests


@pytest.mark.parametrize(
    ("users", "sampled", "probes", "ratio", "source"),
    [(20, 20, 0, 1, "users"), (1, 1, 3, 1, "users"), (20, 2, 1, 0.1, "server"), (0, 0, 3, None, "server")],
)
def test_a_sample_is_called_one_and_judges_no_objective(monkeypatch, users, sampled, probes, ratio, source):
    requests = watch(monkeypatch, users, sampled, probes)
    assert requests.coverage.ratio == pytest.approx(ratio, abs=0.02)
    assert requests.objectives.statuses()[0].source == source
    assert ("always_on" in requests.advice().get("span_coverage", "")) == (ratio == 0.1)
