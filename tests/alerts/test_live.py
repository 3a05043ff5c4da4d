"""A fault in the simulator goes through the sidecar, a real ruler and Alertmanager to a webhook, on a faster clock."""

from contextlib import ExitStack, contextmanager
from urllib.parse import parse_qs, urlsplit

from tests.alerts.alertmanager import alertmanager
from tests.alerts.shorten import shortened
from tests.support.programs import wait_for
from tests.support.prometheus import prometheus, vmalert
from tests.support.sidecar import sidecar
from tests.support.simulator import simulator
from tests.support.web import WEB

FACTOR = 15  # This is how much faster a detector runs that learns for 20 seconds.
PACE = ("--learn-for", "20s", "--interval", "500ms", "--scrape-interval", "500ms", "--output-tokens", "8")


@contextmanager
def ruler(start, folder, address):
    """Yield the ruler, and the list of what its own Alertmanager has posted."""
    folder.mkdir()
    with (
        alertmanager(folder) as (manager, received),
        start(folder, [address], shortened(folder, FACTOR), manager, "500ms") as monitor,
    ):
        yield monitor, received


def pages(received, status):
    return [alert for alert in received if alert["receiver"] == "page" and alert["status"] == status]


def check_page(page, address, target, identity):
    place = {"job": "tokenpulse", "instance": address, "target": target}
    labels = {name: value for name, value in page["labels"].items() if name != "alertgroup"}  # vmalert adds this.
    assert labels == {"alertname": "TokenThroughputDrop", "severity": "critical", **place}

    description = page["annotations"]["description"]
    assert description.startswith(f"{target} ({address}) is slow. A request gets ")
    assert " Usual at this load is " in description
    assert "% of the usual one. " in description
    assert "Could not be seen: a GPU error, a throttled GPU" in description
    assert description.endswith(f". Model: {identity['model']}. Version: {identity['version']}.")
    assert page["annotations"]["runbook"] == "http://localhost:10108/runbook#tokenthroughputdrop"
    dashboard = page["annotations"]["dashboard"]
    assert dashboard.startswith("http://localhost:3000/d/tokenpulse-overview?")
    assert parse_qs(urlsplit(dashboard).query) == {f"var-{name}": [value] for name, value in place.items()}


def test_slow_generation_pages_once_from_prometheus_and_from_vmalert_and_recovery_resolves_it(tmp_path):
    with ExitStack() as stack:
        server = stack.enter_context(simulator("--decode-base", "20ms"))
        watcher = stack.enter_context(sidecar(tmp_path, server.url, *PACE))
        address, target = watcher.url.removeprefix("http://"), server.url.removeprefix("http://")
        rulers = [
            stack.enter_context(ruler(start, tmp_path / start.__name__, address)) for start in (prometheus, vmalert)
        ]
        for monitor, received in rulers:
            [(_, usual)] = wait_for(lambda m=monitor: m.query("tokenpulse_expected_speed_tokens_per_second"), 120, 0.5)
            assert 25 < usual < 55
            assert pages(received, "firing") == []

        server.faults(decode_slowdown=3)
        [info] = watcher.metrics().find("target_info")
        for _, received in rulers:
            page = wait_for(lambda r=received: pages(r, "firing"), 90)[0]
            check_page(page, address, target, info.labels)

        server.faults()
        for monitor, received in rulers:
            wait_for(lambda r=received: pages(r, "resolved"), 90)
            assert {alert["labels"]["alertname"] for alert in pages(received, "firing")} == {"TokenThroughputDrop"}
            groups = WEB.get(monitor.rules_url).json()["data"]["groups"]
            rules = [rule for group in groups for rule in group["rules"]]
            assert rules
            assert [(rule["name"], rule["lastError"]) for rule in rules if rule["health"] != "ok"] == []


def test_a_missed_objective_pages_from_prometheus_and_from_vmalert_and_recovery_resolves_it(tmp_path):
    """No first token is in time while prefill is slow. The sidecar is still learning, so no condition pages."""
    flags = ("--interval", "250ms", "--metrics-url", "none", "--output-tokens", "2", "--slo", "ttft.p99<400ms")
    with ExitStack() as stack:
        server = stack.enter_context(simulator())
        server.faults(validation_delay_seconds=0.5)
        watcher = stack.enter_context(sidecar(tmp_path, server.url, *flags))
        address = watcher.url.removeprefix("http://")
        rulers = [
            stack.enter_context(ruler(start, tmp_path / start.__name__, address)) for start in (prometheus, vmalert)
        ]
        for _, received in rulers:
            page = wait_for(lambda r=received: pages(r, "firing"), 120)[0]
            assert page["labels"]["alertname"] == "ObjectiveBurning"
            description = page["annotations"]["description"]
            assert "is missing its objective ttft.p99<400ms. It allows 1% of requests to be bad." in description
            assert "The last 5 minutes had 100.0 times that share." in description
            assert description.endswith("It is judged by probes.")

        server.faults()
        for _, received in rulers:
            wait_for(lambda r=received: pages(r, "resolved"), 120)
