"""What only a running sidecar knows reaches the verdict, and so every output."""

import pytest

from collector.config.resolve import resolve
from collector.measure import prober
from collector.sidecar.supervisor import Supervisor
from collector.sidecar.watcher import Watcher
from exporters.web.live.present import fleet_document
from tests.support.mock import Mock, chat, stream_head
from tests.support.supervised import supervise, until


def listed_when(level, server, **flags):
    """Return the target's row in the web UI's list, once it has this level."""
    flags = {"url": server.url, "api": "chat", "mode": "stream", "interval": "50ms", "metrics_url": "none", **flags}
    watching, rows = Supervisor(resolve("run", flags).targets), []

    def has_level():
        rows[:] = fleet_document(watching.statuses())
        return rows[0]["level"] == level

    supervise(watching, lambda: until(has_level))
    return rows[0]


def test_a_probe_that_hangs_is_suspect_before_its_deadline(monkeypatch):
    monkeypatch.setattr(prober, "_LEAST_OVERDUE", 0.2)
    turns = iter(range(1000))
    with Mock(lambda request: chat(request) if next(turns) < 3 else [stream_head(), 600]) as server:
        assert "A probe has been open for" in listed_when("suspect", server)["evidence"]


def test_the_list_says_that_an_objective_is_being_missed():
    with Mock() as server:
        row = listed_when("warning", server, slo=["latency.p99<1us"], learn_for="10s")
    assert row["headline"] == "An objective is being missed"
    assert row["evidence"].startswith("latency.p99<1us: ")


@pytest.mark.parametrize("flags", [{}, {"interval": "1s"}, {"metrics_url": "http://127.0.0.1:1/metrics"}])
def test_a_target_with_neither_probes_nor_metrics_names_the_flags(flags):
    [config] = resolve("run", {"url": "127.0.0.1:1", "interval": "0", "metrics_url": "none", **flags}).targets
    watcher = Watcher(config)
    watcher.judge()
    verdict = watcher.status().verdict
    assert verdict.level == "unknown"
    assert ("Give --interval or --metrics-url" in verdict.evidence[0]) == (not flags)
