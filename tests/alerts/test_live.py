"""Simulator fault -> sidecar -> Prometheus -> Alertmanager -> webhook, all real, with the rules' clock sped up."""

from contextlib import ExitStack

import pytest

from tests.alerts.alertmanager import alertmanager
from tests.alerts.shorten import shortened
from tests.support.programs import ROOT, TOKENPULSE, free_port, running, wait_for
from tests.support.prometheus import prometheus
from tests.support.simulator import simulator

pytestmark = pytest.mark.alone
FACTOR = 30


def test_slow_generation_pages_once_and_recovery_resolves_it(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        server = stack.enter_context(simulator("--decode-base", "20ms"))
        flags = ["--listen", address, "--interval", "500ms", "--scrape-interval", "500ms", "--output-tokens", "8"]
        stack.enter_context(running([*TOKENPULSE, "run", server.url, *flags], tmp_path / "sidecar.log", cwd=ROOT))
        manager, received = stack.enter_context(alertmanager(tmp_path))
        monitor = stack.enter_context(prometheus(tmp_path, [address], shortened(tmp_path, FACTOR), manager, "500ms"))

        def pages(status):
            return [alert for alert in received if alert["receiver"] == "page" and alert["status"] == status]

        [(_, baseline)] = wait_for(lambda: monitor.query("target:tokenpulse_stream_speed:baseline"), 120, 0.5)
        assert 25 < baseline < 55
        assert pages("firing") == []

        server.faults(decode_slowdown=3)
        page = wait_for(lambda: pages("firing"), 90)[0]
        assert page["labels"] == {
            "alertname": "TokenThroughputDrop",
            "severity": "critical",
            "job": "tokenpulse",
            "instance": address,
            "target": server.url.removeprefix("http://"),
        }

        server.faults()
        wait_for(lambda: pages("resolved"), 90)
        assert {alert["labels"]["alertname"] for alert in pages("firing")} == {"TokenThroughputDrop"}
        rules = [rule for group in monitor.api("rules")["groups"] for rule in group["rules"]]
        assert [(rule["name"], rule.get("lastError")) for rule in rules if rule["health"] != "ok"] == []
