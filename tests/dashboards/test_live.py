"""Simulators, a real sidecar and a real load test, scraped by a real Prometheus with the shipped rules."""

import threading
import time
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import yaml

from tests.dashboards.reading import View, find
from tests.support.programs import ROOT, TOKENPULSE, free_port, running, wait_for
from tests.support.prometheus import prometheus
from tests.support.sidecar import sidecar
from tests.support.simulator import simulator

STATUS, ALERTS = find("overview", "Status", "stat"), find("overview", "Alerts")
RULES = [ROOT / "deploy/prometheus" / name for name in ("rules.yml", "alerts.yml")]
# A prefill this long keeps a busy machine's noise small beside the time to a first token.
ENGINE = ("--prefill-base", "100ms", "--decode-base", "20ms", "--decode-per-request", "0")
PACE = (
    "--learn-for",
    "10s",
    "--interval",
    "500ms",
    "--scrape-interval",
    "250ms",
    "--output-tokens",
    8,
    "--timeout",
    "4s",
)
_MOST_USER_REQUESTS = 1500

# Each target is named for its fault, and has the value of that fault and the status that it should get.
FAULTS = {
    "decode_slowdown": (3, "Generation is slower than usual"),
    "network_delay_seconds": (0.9, "The path to the server is slow (warning)"),
    "validation_delay_seconds": (1, "First tokens are late"),
    "inference_delay_seconds": (1, "First tokens are late"),
    "queue_delay_seconds": (1.5, "Users are kept waiting"),
    "overload": (True, "Users are kept waiting"),
    "hang": (True, "Generation has stalled"),
    "error_after_tokens": (10, "Users' requests are failing"),  # Probes ask for fewer tokens, and pass.
    "cut_after_tokens": (2, "Probes are failing"),
    "metrics": ("error", "Metrics unreadable"),
}


def now(url, **menus):
    end = round(time.time())
    return View(url, end - 120, end, 1, 20, menus)


@contextmanager
def users(*servers):
    """Send each server a few requests a second, each of them longer than a probe."""
    stop = threading.Event()

    def send(server):
        for _ in range(_MOST_USER_REQUESTS):
            if stop.wait(0.1):
                return
            server.generate(max_new_tokens=12)

    threads = [threading.Thread(target=send, args=(server,)) for server in servers]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.fixture(scope="module")
def addresses():
    return {name: f"127.0.0.1:{free_port()}" for name in ("sidecar", "load test")}


@pytest.fixture(scope="module")
def url(tmp_path_factory, addresses):
    with prometheus(tmp_path_factory.mktemp("live"), addresses.values(), RULES) as server:
        yield server.url


def test_each_simulator_fault_turns_ok_into_the_right_status(tmp_path, addresses, url):
    def chosen(target):
        return now(url, instance=addresses["sidecar"], target=target)

    def wait_until_each(look, expected):
        """Each target may take its own time, so that a busy machine cannot spoil a common moment."""
        wrong = dict.fromkeys(expected)

        def all_seen():
            for target in list(wrong):
                wrong[target] = look(chosen(target))
                if wrong[target] == expected[target]:
                    del wrong[target]
            return not wrong

        try:
            wait_for(all_seen, 90, 1)
        except AssertionError:
            pytest.fail(f"these targets never showed what was expected: {wrong}")

    def status(view):
        """TGI times inference from admission. So a wait before the prefill may also count as slow, which leads."""
        shown = view.tile(STATUS)
        is_also_slow = view.menus["target"] == "inference_delay_seconds" and shown == [FAULTS["decode_slowdown"][1]]
        has_found_it = "inference_delay_seconds: first_token_slow:" in (tmp_path / "sidecar.log").read_text()
        return ["First tokens are late"] if is_also_slow and has_found_it else shown

    def knows_usual_speed(view):
        [speed_ratio] = view.tile(find("overview", "Of usual"))
        return isinstance(speed_ratio, float)

    def knows_usual_first_token(view):
        return any(name.startswith("usual") for name in view.lines(find("overview", "First token without")))

    with ExitStack() as stack:
        servers = {name: stack.enter_context(simulator(*ENGINE)) for name in FAULTS}
        targets = [{"name": name, "url": server.url} for name, server in servers.items()]
        (tmp_path / "config.yml").write_text(yaml.safe_dump({"targets": targets}))
        command = [*TOKENPULSE, "run", "--config", tmp_path / "config.yml", "--listen", addresses["sidecar"], *PACE]
        stack.enter_context(running(command, tmp_path / "sidecar.log", cwd=ROOT))

        wait_until_each(knows_usual_speed, {"decode_slowdown": True})
        wait_until_each(knows_usual_first_token, {"validation_delay_seconds": True, "inference_delay_seconds": True})
        wait_until_each(lambda view: view.tile(STATUS), {name: ["OK"] for name in FAULTS})
        for name, (value, _) in FAULTS.items():
            servers[name].faults(**{name: value})
        stack.enter_context(users(servers["overload"], servers["error_after_tokens"]))
        wait_until_each(status, {name: [text] for name, (_, text) in FAULTS.items()})
        wait_until_each(lambda view: view.tile(ALERTS), {"hang": ["GenerationStalled"]})
        assert now(url).menu("overview", "target") == set(FAULTS)


def test_a_load_test_is_on_its_own_dashboard_only(tmp_path, addresses, url):
    def succeeded():
        _, rows = now(url).table(find("bench", "Steps"))
        return rows and rows[0].get("Succeeded") and rows[0].get("Output tok/s")

    with simulator(*ENGINE) as server:
        load = ("--concurrency", 2, "--duration", "60s", "--output-tokens", 8)
        command = [
            *TOKENPULSE,
            "bench",
            server.url,
            "--listen",
            addresses["load test"],
            "--out",
            tmp_path / "run",
            *load,
        ]
        with running(command, tmp_path / "bench.log", cwd=ROOT):
            wait_for(succeeded, interval=0.5)
            assert now(url).menu("bench", "instance") == {addresses["load test"]}
            assert addresses["load test"] not in now(url).menu("overview", "instance")


def test_requests_through_a_real_tap_reach_the_users_dashboard(tmp_path):
    flags = ("--tap", "127.0.0.1:0", "--tenant-header", "X-Tenant", "--slo", "ttft.p99<50ms")
    body = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 8, "stream": True}
    with (
        simulator(*ENGINE) as server,
        sidecar(tmp_path, server.url, *flags) as watcher,
        prometheus(tmp_path, [watcher.url.removeprefix("http://")], RULES) as monitor,
        httpx.Client(base_url=watcher.listener("tap"), headers={"X-Tenant": "shop"}, trust_env=False) as client,
    ):

        def burn_after_a_request():
            client.post("/v1/chat/completions", json=body).raise_for_status()
            return monitor.query('job:tokenpulse_objective_burn:ratio{window="5m"}')

        [(_, burn)] = wait_for(burn_after_a_request, 90, 0.3)
        assert burn == pytest.approx(100)  # The prefill alone takes twice the limit.
        view = now(monitor.url)
        assert view.tile(find("users", "Users' requests are seen")) == ["Tap"]
        assert set(view.lines(find("users", "Requests in flight"))) == {"shop"}
        assert "p99 /v1/chat/completions" in view.lines(find("users", "Time to first token, by route"))
        _, [row] = view.table(find("users", "Error budget"))
        assert row["Objective"] == "ttft.p99<50ms"
        assert row["Bad"] == pytest.approx(1)
