"""One recording for all the live tests: many targets, first healthy and then each with its own fault."""

import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import yaml

from collector.data.record import Record
from collector.data.status import StepStatus, TargetStatus
from exporters.prometheus.page import MetricsPage
from exporters.web.server import serving
from tests.alerts.shorten import shortened
from tests.dashboards.mocks import mock
from tests.dashboards.processes import load_test, sidecar
from tests.dashboards.reading import View
from tests.support.programs import free_port, wait_for
from tests.support.prometheus import prometheus
from tests.support.simulator import simulator

SPEEDUP, WINDOW = 30, 4
FAULTS = {
    "slow": {"decode_slowdown": 3},
    "queued": {"queue_delay_seconds": 0.5},
    "far": {"network_delay_seconds": 0.5},
    "hung": {"hang": True},
    "blind": {"metrics": "error"},
}
ALERTS = {
    "slow": "TokenThroughputDrop",
    "queued": "QueueTimeHigh",
    "far": "OutsideLatencyHigh",
    "hung": "GenerationStalled",
    "blind": "ServerMetricsUnavailable",
}
PACE = ("--scrape-interval", "500ms", "--output-tokens", 6, "--timeout", "2s")
ENGINE = ("--decode-base", "20ms", "--decode-per-request", "0")


@dataclass
class Recording:
    with_rules: str
    without_rules: str
    addresses: dict
    start: float
    moments: dict = field(default_factory=dict)
    """Times at which Prometheus held a condition, by name. A busy machine moves them, and nothing else."""

    @property
    def lasting(self):
        return f"{self.addresses['main']}|{self.addresses['kinds']}"

    def view(self, moment="end", seconds=None, rules=True, on=None, **menus):
        """The range is `seconds` long, or reaches back to the start. `on` names an address for the Instance menu."""
        end, url = self.moments[moment], self.with_rules if rules else self.without_rules
        menus |= {"instance": self.addresses[on]} if on else {}
        return View(url, self.start if seconds is None else end - seconds, end, 1, WINDOW, menus, SPEEDUP)

    def mark(self, any_time=False, **conditions):
        """Wait until each expression has held, and keep the time. It lags, so that every rule has run by then.

        On a busy machine a scrape can time out, so a moment counts only if none did in the window before it.
        """
        since = round(time.time()) - 2
        up = f'sum(min_over_time(up{{instance=~"{self.lasting}"}}[{WINDOW}s])) == 2'

        def times(url, expr):
            found = View(url, since, max(since, time.time() - 1.5), 0.5, WINDOW).run({"expr": expr, "instant": False})
            return {when for _, points in found for when, _ in points}

        def reached():
            for moment in conditions.keys() - self.moments.keys():
                held = times(self.with_rules, conditions[moment])
                if held and not any_time:
                    held &= times(self.with_rules, up) & times(self.without_rules, up)
                if held:
                    self.moments[moment] = min(held)
            return conditions.keys() <= self.moments.keys()

        try:
            wait_for(reached, 90, 0.5)
        except AssertionError:
            raise AssertionError(f"never true: {conditions.keys() - self.moments.keys()}") from None


@contextmanager
def made_up(address):
    """The real exporter, fed made-up records of what no test can wait for, such as a request of 700 seconds."""
    page, stop = MetricsPage(), threading.Event()
    step = StepStatus(index=0, concurrency=1, rate=None, in_flight=1)
    page.statuses = lambda: [TargetStatus(name="glacial-bench", started_at=1, identity=None, server=None, step=step)]

    def observe(target, probe="default", mode="stream", outcome="ok", seconds=700, **fields):
        page.add_record(
            target, probe, Record(started_at=0, mode=mode, outcome=outcome, duration_seconds=seconds, **fields)
        )

    def feed():
        while not stop.wait(0.2):
            for outcome in ("ok", "cancelled", "overloaded", "timeout"):
                observe("glacial", outcome=outcome, ttft_seconds=650, tpot_seconds=3, inconsistency="malformed")
                observe("glacial-bench", "bench", outcome=outcome, ttft_seconds=650, tpot_seconds=3, step=0)
            observe("mixed", mode="plain", seconds=3, phases={"queue": 2, "inference": 1}, phase_source="headers")
            observe("mixed", mode="stream", seconds=1, phases={"queue": 0, "inference": 1}, phase_source="scrape")

    with serving(("127.0.0.1", int(address.rpartition(":")[2])), page.registry):
        threading.Thread(target=feed, daemon=True).start()
        try:
            yield
        finally:
            stop.set()


def _rules(folder):
    """Sped up, and with a lower queue threshold, so that a probe in a long queue still fits in a window."""
    files = shortened(folder, SPEEDUP)
    document = yaml.safe_load(files[0].read_text())
    rules = [rule for group in document["groups"] for rule in group["rules"]]
    [rule] = [rule for rule in rules if rule.get("record") == "threshold:tokenpulse_queue:seconds"]
    rule["expr"] = "vector(0.25)"
    files[0].write_text(yaml.safe_dump(document))
    return files


def _other_kinds(enter):
    triton = enter(mock("triton"))
    return [
        {"name": "streams-only", "url": enter(mock("vllm")), "mode": "stream"},
        {"name": "long-tail", "url": enter(mock("vllm", 0.2)), "interval": 0},
        {"name": "all-tail", "url": enter(mock("vllm", 0.9)), "interval": 0},
        {"name": "llamacpp", "url": enter(mock("llamacpp", 12))},
        {"name": "hosted", "url": enter(mock("hosted"))},
        {"name": "triton", "url": triton, "metrics_url": f"{triton}/metrics", "model": "mock", "interval": 0},
    ]


def _firing(alert, matcher):
    return f'ALERTS{{alertname="{alert}", alertstate="firing", {matcher}}}'


@contextmanager
def recording(folder):
    """Yields once the recording is complete. By then only the two Prometheus servers still run."""
    at = {name: f"127.0.0.1:{free_port()}" for name in ("main", "kinds", "twin", "made-up", "sweep", "rerun", "never")}
    with ExitStack() as lasting:
        urls = [
            lasting.enter_context(prometheus(folder, at.values(), _rules(folder), interval="500ms")).url,
            lasting.enter_context(prometheus(folder, [at["main"], at["kinds"], at["twin"]])).url,
        ]
        taken = Recording(*urls, at, round(time.time()))
        with ExitStack() as stack:
            enter = stack.enter_context
            servers = {name: enter(simulator(*ENGINE)) for name in ("healthy", *FAULTS)}
            own = [{"name": name, "url": server.url} for name, server in servers.items()]
            pace = {"interval": "500ms"}
            for name, targets in (("main", own), ("kinds", _other_kinds(enter))):  # one page is too slow for this pace
                enter(sidecar(folder, at[name], [pace | target for target in targets], *PACE))
            twin = enter(sidecar(folder, at["twin"], [pace | {"name": "healthy", "url": enter(mock("hosted"))}], *PACE))
            enter(made_up(at["made-up"]))
            taken.mark(scraping="vector(1)")
            loaded = enter(simulator(*ENGINE, "--max-batch-size", 2)).url
            sweep = ("--concurrency", "1,4", "--duration", "7s", "--mode", "plain", "--output-tokens", 6)
            enter(load_test(folder / "sweep", at["sweep"], loaded, *sweep))
            hosted = enter(mock("hosted"))
            first = enter(load_test(folder / "first", at["rerun"], hosted, "--rate", "2,3", "--duration", "5s"))
            taken.mark(
                any_time=True,
                first_run='tokenpulse_bench_rate{step="1"}',
                sweep='tokenpulse_requests_total{step="1", outcome="ok", mode="plain"} > 30',
            )
            assert first.wait(60) == 0
            enter(load_test(folder / "second", at["rerun"], hosted, "--rate", 5, "--duration", "6s"))
            names = "|".join(servers)
            baselines = f'probe:tokenpulse_stream_speed:baseline{{probe="default", target=~"{names}"}}'
            taken.mark(total_baseline="target:tokenpulse_server_output_tokens:baseline")
            taken.mark(healthy=f"count({baselines}) == {len(servers) + 1}")
            for name, faults in FAULTS.items():
                servers[name].faults(**faults)
            twin.terminate()
            taken.mark(
                twin=_firing("SidecarDown", f'instance="{at["twin"]}"'),
                **{name: _firing(alert, f'target="{name}"') for name, alert in ALERTS.items()},
            )
            taken.mark(end=f"vector(time()) > {max(taken.moments.values()) + WINDOW}")
        yield taken
