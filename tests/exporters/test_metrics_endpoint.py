"""What /metrics says of many targets with labels of their own, and what the exporters keep of one that leaves."""

import gzip
import socket
import subprocess
import threading
from types import SimpleNamespace
from urllib.parse import urlsplit
from urllib.request import Request as HttpRequest

import pytest
from msgspec import structs
from prometheus_client.exposition import choose_encoder
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from collector.data.observation import RequestSettled, VerdictReached
from collector.data.record import Record
from collector.data.request import Request
from collector.data.snapshot import Histogram, Scrape, ServerView, Snapshot
from collector.data.status import ProbeStatus, TapStatus, TargetStatus
from collector.data.verdict import NOT_JUDGED, Condition, Readings
from exporters.prometheus.endpoint import MetricsEndpoint
from exporters.web.server import serving
from tests.support.exposition import families
from tests.support.programs import program
from tests.support.replay import captured_snapshot
from tests.support.sidecar import OPENER, Metrics, get

OPENMETRICS = "application/openmetrics-text;version=1.0.0"
AWKWARD = {"Zone": 'a "b" \\ {c}\né', "l": "1", "le2": "2", "team": "search"}


def _condition(holds, level, severity=None, alert=None, cause=None):
    return Condition(holds=holds, level=level, headline="", summary="", severity=severity, alert=alert, cause=cause)


VERDICT = structs.replace(
    NOT_JUDGED,
    level="fault",
    status="path_slow",
    conditions={
        "path_slow": _condition(True, "fault", "page", "OutsideLatencyHigh", "path"),
        "probes_failing": _condition(True, "warning", "warning"),
        "slow": _condition(True, "warning", "warning", "TokenThroughputDegraded"),
        "overloaded": _condition(False, "suspect"),
        "stalled": _condition(False, "ok"),
        "errors": _condition(None, "unknown"),
    },
    readings=Readings(outside_seconds=6, peer_speed_ratio=0.9),
)


class Exporters:
    def __init__(self):
        self.statuses = {}
        self.metrics = MetricsEndpoint()
        self.metrics.statuses = lambda: list(self.statuses.values())

    def observe(self, observation):
        self.metrics.observe(observation)

    def add(self, name, snapshot=None, **labels):
        labels = tuple(sorted(labels.items()))
        self.statuses[name] = TargetStatus(
            name=name,
            labels=labels,
            started_at=1.8e9,
            identity=None,
            server=snapshot and ServerView(Scrape(0, 1, snapshot), 1, snapshot, 1, 0, False),
            probes=(ProbeStatus("default", 10, 0),),
            tap=TapStatus("", 0, 0, 0),
            verdict=VERDICT,
        )
        self.observe(VerdictReached(name, VERDICT, labels))

    def request(self, name, seconds=0.3):
        """Add a probe and a user's request."""
        record = Record(started_at=0, mode="plain", outcome="ok", duration_seconds=seconds, input_tokens=2_000_000)
        record = structs.replace(record, phases={"queue": seconds}, phase_source="headers", trace_id="ab" * 16)
        self.observe(RequestSettled(name, Request("probe", record, probe="default")))
        self.observe(RequestSettled(name, Request("tap", record, route="/generate")))

    def follow(self):
        self.metrics.forget_removed()

    def text(self, accept=""):
        return b"".join(self.metrics.registry.render(accept)).decode()

    def kept_of(self, name):
        metrics = Metrics(self.text())
        return tuple(metrics(metric, target=name) for metric in ("requests_total", "user_requests_total"))


@pytest.fixture
def fleet():
    fleet = Exporters()
    fleet.add("plain", captured_snapshot("tgi", "queueing_6_on_batch_2/metrics_after"))
    fleet.add("labelled", captured_snapshot("vllm", "five_requests/metrics_after"), **AWKWARD)
    for name in fleet.statuses:
        for seconds in (0.3, 0.31, 1000):
            fleet.request(name, seconds)
    return fleet


@pytest.mark.parametrize("accept", ["", "text/plain;version=1.0.0", OPENMETRICS])
def test_the_page_is_what_prometheus_client_would_write(fleet, accept):
    encode, _ = choose_encoder(accept)
    theirs = encode(SimpleNamespace(collect=lambda: families(fleet.metrics))).decode()
    assert fleet.text(accept).partition("# HELP process_")[0] == theirs.removesuffix("# EOF\n")


@pytest.mark.integration
def test_promtool_accepts_the_page(fleet):
    subprocess.run([program("promtool"), "check", "metrics"], input=fleet.text().encode(), check=True)


def test_the_verdict_is_shown_as_it_is():
    exporters = Exporters()
    exporters.add("t")
    found = {family.name.removeprefix("tokenpulse_"): family.samples for family in families(exporters.metrics)}

    def by_condition(name):
        return {sample.labels.get("condition"): sample.value for sample in found[name]}

    assert by_condition("level") == {None: 5}
    assert by_condition("first_condition") == {"path_slow": 1}
    assert by_condition("condition") == {"path_slow": 1, "probes_failing": 1, "slow": 1, "overloaded": 0, "stalled": 0}
    levels = {"path_slow": 5, "probes_failing": 4, "slow": 4, "overloaded": 3, "stalled": 0, "errors": 2}
    assert by_condition("condition_level") == levels
    assert [[sample.labels[name] for name in ("alert", "severity", "cause")] for sample in found["alert"]] == [
        ["OutsideLatencyHigh", "page", "path"],
        ["TokenThroughputDegraded", "warning", ""],
    ]
    assert (by_condition("outside_seconds"), by_condition("peer_speed_ratio")) == ({None: 6}, {None: 0.9})
    assert "learning_seconds_left" not in found


def test_a_bucket_includes_its_bound_and_has_its_last_exemplar(fleet):
    parsed = {family.name: family.samples for family in text_string_to_metric_families(fleet.text(OPENMETRICS))}
    samples = [each for each in parsed["tokenpulse_request_duration_seconds"] if each.labels["target"] == "plain"]
    found = {each.labels["le"]: (each.value, each.exemplar.value) for each in samples if each.exemplar}
    assert found == {"0.3": (1, 0.3), "0.4": (2, 0.31), "+Inf": (3, 1000)}
    assert [each.value for each in samples[-2:]] == [3, pytest.approx(1000.61)]


def test_a_servers_negative_bucket_does_not_spoil_the_page(fleet):
    fleet.add("odd", Snapshot(histograms={"queue": Histogram(2, 1, ((-1.0, 0), (1.0, 2)))}))
    assert list(text_string_to_metric_families(fleet.text(OPENMETRICS)))


def test_every_series_has_the_labels_of_its_own_target(fleet):
    samples = [sample for sample in Metrics(fleet.text()).samples if not sample.name.startswith("process_")]
    assert any(sample.name.startswith("tokenpulse_user_") for sample in samples)
    for sample in samples:
        own = {name: value for name, value in sample.labels.items() if name in AWKWARD}
        assert own == (AWKWARD if sample.labels["target"] == "labelled" else {})


def test_a_target_that_has_left_is_forgotten_and_starts_at_zero_if_it_returns(fleet):
    del fleet.statuses["plain"]
    fleet.follow()
    fleet.request("plain")
    assert fleet.kept_of("plain") == (None, None)
    fleet.add("plain")
    fleet.follow()
    fleet.request("plain")
    assert fleet.kept_of("plain") == (1, 1)
    assert fleet.kept_of("labelled") == (3, 3)


@pytest.mark.parametrize("earlier_changes", [0, 1])
def test_other_labels_make_another_target(fleet, earlier_changes):
    for _ in range(earlier_changes):
        fleet.follow()
    fleet.add("labelled", team="ads")
    fleet.follow()
    assert fleet.kept_of("labelled") == (None, None)
    assert "search" not in fleet.text()
    fleet.request("labelled")
    assert Metrics(fleet.text())("requests_total", team="ads") == 1


def test_a_large_page_arrives_whole_with_and_without_gzip(fleet):
    for number in range(20):
        fleet.add(f"replica {number}", fleet.statuses["plain"].server.snapshot)
    with serving(("127.0.0.1", 0), fleet.metrics.registry) as url:
        plain = get(url)
        with OPENER.open(HttpRequest(url, headers={"Accept-Encoding": "gzip"}), timeout=30) as reply:
            unzipped = gzip.decompress(reply.read()).decode()
    assert len({text.partition("# HELP process_")[0] for text in (plain, unzipped, fleet.text())}) == 1
    assert "process_open_fds" in plain


def test_the_port_answers_while_no_thread_can_be_started(monkeypatch, caplog):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with serving(("127.0.0.1", 0), MetricsEndpoint().registry) as url:
        monkeypatch.setattr(threading.Thread, "start", refuse)
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)):
            assert get(url.replace("metrics", "-/healthy")) == "OK\n"
            assert "process_open_fds" in get(url)
    assert not caplog.records
