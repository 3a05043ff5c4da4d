"""Recorded traffic becomes a trace, which says what it had to estimate."""

import csv
import re
from types import SimpleNamespace

import pytest

from collector.base.errors import ConfigError
from collector.cli.recorded import read_traffic
from collector.config.settings import RequestSettings
from collector.data.request import ENCODER_ROUTES
from collector.history import thinning
from collector.history.traffic import Choice
from collector.servers import kinds
from collector.servers.api_choice import API_OF_ENDPOINT
from collector.servers.user_routes import ENCODER_PATHS, UserRoutes
from exporters.trace import as_trace
from tests.support.programs import tokenpulse
from tests.ui.stage import START, Stage

USUAL = {"input_tokens": 100, "output_tokens": 20, "duration_seconds": 0.5}


def recording(folder, arrivals, target="t", model="m"):
    """An arrival is its seconds from the start, its tenant, and the fields in which it differs from a usual one."""
    folder.mkdir(exist_ok=True)
    stage = Stage(folder)
    stage.judge(target, model)
    for at, tenant, fields in arrivals:
        stage.now = START + at + (USUAL | fields)["duration_seconds"]
        stage.request(None, tenant, target, **USUAL | fields)
    stage.request(target=target)
    assert stage.history.close()
    return folder


def traced(*folders, **choice):
    trace = as_trace(read_traffic(folders, Choice(**choice)))
    return [tuple(row) for row in csv.reader(trace.csv.splitlines()[1:])], " ".join(trace.notes)


def with_a_peak(folder):
    """An hour has a request every 10 s. From 1,800 s, tenant `b` adds one a second for a minute."""
    arrivals = [(at, "a", {}) for at in range(0, 3600, 10)] + [(1800.5 + at, "b", {}) for at in range(60)]
    return recording(folder, sorted(arrivals, key=lambda each: each[0]))


def test_the_shape_is_that_of_arrivals_and_not_of_ends(tmp_path):
    arrivals = [
        (2.5, "a", {"mode": "plain", "input_tokens": 300, "cached_tokens": 80}),
        (0, "a", {"duration_seconds": 60, "output_tokens": 999}),
    ]
    rows, notes = traced(recording(tmp_path, arrivals))
    assert rows == [("0", "100", "999", "0", "1"), ("2500", "300", "20", "80", "0")]
    assert "2 requests from 2027-01-15 08:00:00 UTC" in notes and "stands in" not in notes


def test_requests_without_lengths_still_arrive(tmp_path):
    unknown = {"input_tokens": None, "output_tokens": None}
    arrivals = [
        (0, "a", {"prompt_bytes": 200}),
        (1, "a", {**unknown, "outcome": "overloaded", "prompt_bytes": 1000}),
        (2, "a", {**unknown, "chunk_gaps_us": [1] * 6, "prompt_bytes": 80}),
        (3, "a", {"outcome": "cancelled", "output_tokens": 3}),
        (4, "b", {"outcome": "timeout", "output_tokens": 1}),
        (5, "a", {**unknown, "outcome": "unauthorized"}),
    ]
    rows, notes = traced(recording(tmp_path, arrivals))
    assert [row[1:3] for row in rows] == [("100", "20"), ("500", "20"), ("40", "7"), ("100", "3"), ("100", "14")]
    for words in (
        "3 requests had been refused",
        "2 requests had no count of the prompt",
        "1 request had no count of the reply",
    ):
        assert words in notes
    assert "2 requests had no known length" in notes and "1 request had a key that the server refused" in notes


@pytest.mark.parametrize("kind", kinds.NAMES)
def test_the_routes_that_are_not_replayed_are_those_that_the_tap_gives_encoders(kind):
    routes, server = UserRoutes(SimpleNamespace(path=""), RequestSettings()), SimpleNamespace(kind=kind)
    for endpoint in (*API_OF_ENDPOINT, "embedding", "reranking", "api/embeddings", "api/generate"):
        for path in (f"/{endpoint}", f"/v1/{endpoint}"):
            assert (routes.route_of(path, server) in ENCODER_ROUTES) == bool(re.fullmatch(ENCODER_PATHS, path)), path


def test_a_long_recording_gives_its_busiest_stretch_and_a_part_can_be_chosen(tmp_path):
    folder = with_a_peak(tmp_path)
    rows, notes = traced(folder, seconds=60)
    assert len(rows) == 66 and "the busiest 1 min of 59 min" in notes and "from 2027-01-15 08:30:00 UTC" in notes
    assert len(traced(folder, seconds=60, tenant="a")[0]) == 6
    assert len(traced(folder, start=START + 95, end=START + 195)[0]) == 10


def test_folders_are_merged_and_the_peak_is_that_of_all(tmp_path):
    one = recording(tmp_path / "1", [(at, "a", {}) for at in (0, 1, 2, 500, 501)], "one")
    two = recording(tmp_path / "2", [(at, "a", {}) for at in (500.5, 501.5, 900)], "two")
    found = read_traffic([one, two, one], Choice(seconds=60))
    assert [each.at - START for each in found.arrivals] == [500, 500.5, 501, 501.5]
    assert (found.traffic.replicas, found.traffic.output_tokens) == (2, 160)


def test_servers_of_different_models_are_not_added_up(tmp_path):
    folders = [recording(tmp_path / name, [(0, "a", {})], name, model=f"{name}-model") for name in ("chat", "code")]
    with pytest.raises(ConfigError, match=r"--service, from chat \(chat-model\), code"):
        traced(*folders)
    assert len(traced(*folders, service="code")[0]) == 1


def test_the_mean_traffic_is_what_was_served_while_any_sidecar_ran(tmp_path):
    stage = Stage(tmp_path)
    for _ in range(2):
        stage.judge()
        for _ in range(100):
            stage.now += 1
            stage.request(None, "a", **USUAL)
            stage.request(None, "a", outcome="overloaded")
        stage.restart(after=500_000)
    stage.history.close()
    traffic = read_traffic([tmp_path], Choice(seconds=60, tenant="a")).traffic
    assert traffic.output_tokens / traffic.seconds == pytest.approx(20, rel=0.02) and traffic.of_one_tenant


def test_a_thinned_history_says_so(tmp_path):
    stage = Stage(with_a_peak(tmp_path), now=START + 3600)
    stage.history.writer._store.change(lambda connection: thinning.drop_expired(connection, (10, 1800), START + 1900))
    stage.history.close()
    assert "thinned before 2027-01-15 08:30:00 UTC" in traced(tmp_path, seconds=60)[1]


def test_the_file_has_no_tenant_model_or_date(tmp_path):
    folder = recording(tmp_path / "state", [(at, "secret-tenant", {"model": "secret-model"}) for at in (5, 6)])
    assert tokenpulse("trace", folder, "--out", tmp_path / "t.csv").returncode == 0
    expected = "offset_ms,input_tokens,output_tokens,cached_tokens,streamed\n0,100,20,0,1\n1000,100,20,0,1\n"
    assert (tmp_path / "t.csv").read_text() == expected


@pytest.mark.parametrize(
    ("arrivals", "flags", "words"),
    [
        ([], (), "--tap or --spans"),
        ([(0, "a", {})], ("--tenant", "nobody"), "goes with --tenant"),
        ([(0, "a", {})], ("--from", "1h", "--to", "2h"), "is not before"),
        ([(0, "a", {"output_tokens": None}), (1, "a", {"outcome": "cancelled"})], (), "known length of its reply"),
    ],
)
def test_nothing_to_replay_is_an_error_with_its_cause(tmp_path, arrivals, flags, words):
    folder = recording(tmp_path / "state", arrivals)
    for command in (("trace", folder), ("bench", "127.0.0.1:1", "--dataset", folder)):
        result = tokenpulse(*command, *flags, "--out", tmp_path / "out")
        assert result.returncode == 2 and words in result.stderr and not (tmp_path / "out").exists()
