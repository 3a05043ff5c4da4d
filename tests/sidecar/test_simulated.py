"""The sidecar and `probe` against the simulator, whose true timings are known."""

import subprocess
from statistics import median

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from pytest import approx

from tests.support.mock import Mock, stream_head
from tests.support.programs import free_port, program, tokenpulse, wait_for
from tests.support.sidecar import QUICK, get, probe, sidecar
from tests.support.simulator import simulator

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def shared_server():
    with simulator() as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.reset().wait_until_up()
    return shared_server


@pytest.mark.parametrize(("fault", "phase"), [("queue", "queue"), ("inference", "inference"), ("network", "outside")])
def test_an_injected_delay_shows_in_its_phase_alone(server, fault, phase):
    def typical():
        records = [
            record for api in ("generate", "chat") for record in probe(server.url, "--api", api, "--output-tokens", "4")
        ]
        assert [record["phase_source"] for record in records] == ["scrape", "headers"] * 2
        return {name: median(record["phases"][name] for record in records) for name in records[0]["phases"]}

    before = typical()
    server.faults(**{f"{fault}_delay_seconds": 0.2})
    growth = {name: seconds - before[name] for name, seconds in typical().items()}
    assert growth == approx({name: 0.2 * (name == phase) for name in before}, abs=0.06)


@pytest.mark.parametrize("version", ["1.4.4", "2.0.4", "2.4.1", "3.3.6"])
def test_every_route_of_every_version_matches_the_true_timings(version):
    with simulator("--tgi-version", version) as server:
        records = [
            r
            for api in ("generate", "chat", "completions")
            for r in probe(server.url, "--api", api, "--output-tokens", "5", "--top-p", "1")
        ]
        truth = {timing["trace_id"]: timing for timing in server.timings()}
    for record in records:
        true = truth[record["trace_id"]]
        assert (record["outcome"], record["output_tokens"]) == ("ok", 5)
        assert record["input_tokens"] in (true["input_tokens"], None)
        assert record["phases"]["inference"] == approx(true["inference_seconds"], abs=0.002)
        assert sum(record["phases"].values()) == approx(record["duration_seconds"])
        assert true["cached_tokens"] < 8  # only a chat template's opening may be cached


def test_the_waterfall(server):
    shown = tokenpulse("probe", server.url, "--prompt", "Why is the sky blue?").stdout
    expected = (
        "TGI 3.3.6",
        "queue",
        "inference",
        "outside",
        "█",
        "6 in, 32 out",
        "tokens/s",
        "finish reason: length",
        "first token",
    )
    assert [words for words in expected if words not in shown] == []


def test_a_stream_on_a_busy_server_gets_no_phases(server, tmp_path):
    users = tmp_path / "users.yml"
    users.write_text(f"url: {server.url}\ninterval: 1ms\noutput_tokens: 2\nprobes: [{{name: a}}, {{name: b}}]\n")
    with sidecar(tmp_path, "--config", users) as others:
        others.more("ok")
        assert [record["phase_source"] for record in probe(server.url, "--output-tokens", "60")] == [None, "headers"]


def test_the_exported_metrics(server, tmp_path):
    with sidecar(tmp_path, server.url, *QUICK, "--output-tokens", "6") as watching:
        exposition = watching.until(
            lambda exposition: (
                (exposition("server_requests_total") or 0) > 5 and exposition("reported_time_per_token_seconds_count")
            )
        )
        openmetrics = get(f"{watching.url}/metrics", Accept="application/openmetrics-text; version=1.0.0")
        assert [get(watching.url + path)[:2] for path in ("/-/healthy", "/-/ready", "/")] == ["OK", "OK", "<!"]
    assert watching.process.returncode == 0
    ours = [sample for sample in exposition.samples if sample.name.startswith("tokenpulse_")]
    own = ("tokenpulse_history_", "tokenpulse_state_saved")  # These are about the sidecar, and not about a target.
    assert {sample.labels["target"] for sample in ours if not sample.name.startswith(own)} == {
        server.url.removeprefix("http://")
    }
    assert len({(sample.name, *sorted(sample.labels.items())) for sample in ours}) == len(ours)
    assert exposition("output_tokens_total") == approx(6 * exposition("requests_total", outcome="ok"), abs=6)
    assert exposition.mean("time_per_output_token_seconds") == approx(0.0105, rel=0.6)
    assert (exposition("server_output_tokens_live"), exposition("time_to_first_token_seconds_count", mode="plain")) == (
        1,
        None,
    )
    exemplars = {
        s.exemplar.labels["trace_id"]
        for family in text_string_to_metric_families(openmetrics)
        for s in family.samples
        if s.exemplar
    }
    assert exemplars and exemplars <= {timing["trace_id"] for timing in server.timings()}
    check = subprocess.run(
        [program("promtool"), "check", "metrics"], input=exposition.text, capture_output=True, text=True
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_a_backend_without_the_live_counter(tmp_path):
    with simulator("--no-live-tokens") as server, sidecar(tmp_path, server.url, *QUICK) as watching:
        exposition = watching.until(lambda exposition: exposition("server_output_tokens_total"))
    assert (exposition("server_output_tokens_total") % 32, exposition("server_output_tokens_live")) == (0, 0)
    assert (exposition("server_requests_running"), exposition("server_running_seconds_total")) == (None, None)


def test_an_empty_scrape_is_not_zero_and_later_series_are_picked_up(server, tmp_path):
    with sidecar(tmp_path, server.url, "--interval", "0", "--scrape-interval", "100ms") as watching:
        assert (
            watching.until(lambda exposition: exposition("server_scrape_success"))("server_output_tokens_total") is None
        )
        server.generate()
        watching.until(lambda exposition: exposition("server_output_tokens_total") == 3)


def test_it_waits_for_a_server_that_starts_later(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with sidecar(tmp_path, address, *QUICK, "--output-tokens", "2") as watching:
        exposition = watching.more("unreachable", 4)
        assert (
            exposition("target_info"),
            exposition("server_scrape_success"),
            exposition("request_duration_seconds_count"),
        ) == (
            None,
            0,
            None,
        )
        assert get(f"{watching.url}/-/ready") == "OK\n"
        with simulator("--listen", address):
            watching.until(
                lambda exposition: exposition("target_info", server="tgi") and exposition("server_output_tokens_total")
            )
    assert watching.log.count("connection refused") <= 4  # once while waiting; the rest as the server stops


def test_a_restart_as_another_model(tmp_path):
    with simulator() as server, sidecar(tmp_path, server.url, *QUICK, "--output-tokens", "2") as watching:
        watching.until(lambda exposition: (exposition("server_requests_total") or 0) > 10)
        server.restart(1.5, model="another")
        down = watching.until(lambda exposition: exposition("server_scrape_success") == 0)
        assert (down("server_output_tokens_total"), down("server_requests_running")) == (None, None)
        exposition = watching.until(
            lambda exposition: exposition("target_info", model="another") and exposition("server_output_tokens_total")
        )
    assert (
        exposition("target_info"),
        exposition("server_restarts_total"),
        exposition("server_multiple_processes"),
    ) == (1, 1, 0)


def test_a_hang_ends_probes_at_their_deadline(server, tmp_path):
    server.faults(hang=True)
    with sidecar(tmp_path, server.url, *QUICK, "--timeout", "300ms") as watching:
        exposition = watching.more("timeout", 2)
    assert (exposition("server_scrape_success"), exposition("probe_last_success_timestamp_seconds")) == (1, None)


def test_a_hanging_metrics_page_holds_up_nothing(server, tmp_path):
    with sidecar(tmp_path, server.url, *QUICK, "--output-tokens", "2") as watching:
        watching.until(lambda exposition: exposition("server_output_tokens_total"))
        server.faults(metrics="hang")
        exposition = watching.until(lambda exposition: exposition("server_scrape_success") == 0)
        assert (exposition("server_output_tokens_total"), 3 <= exposition("server_scrape_age_seconds") < 10) == (
            None,
            True,
        )
        assert watching.more("ok", 4)("requests_total", outcome="timeout") == 0


def test_overload_backs_probes_off(server, tmp_path):
    server.faults(overload=True)
    with sidecar(tmp_path, server.url, *QUICK) as watching:
        exposition = watching.until(lambda exposition: (exposition("probe_backoff_seconds") or 0) >= 0.8)
    assert exposition("requests_total") == exposition("requests_total", outcome="overloaded") <= 6


def test_one_failing_target_does_not_touch_the_others(server, tmp_path):
    with Mock([stream_head(), 600]) as stuck, Mock(pages={"/info": [600]}) as mute:
        config = tmp_path / "config.yml"
        targets = [
            f"- {{name: {name}, url: '{url}'}}\n"
            for name, url in (("stuck", stuck.url), ("mute", mute.url), ("good", server.url))
        ]
        config.write_text("output_tokens: 2\ntimeout: 10m\ntargets:\n" + "".join(targets))
        with sidecar(tmp_path, "--config", config, *QUICK) as watching:
            wait_for(lambda: stuck.posts)
            exposition = watching.more("ok", 10, target="good")
        assert (exposition("requests_total", target="stuck"), len(stuck.posts)) == (None, 1)
