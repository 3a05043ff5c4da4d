"""One incident is one page."""

import subprocess

import httpx

from tests.alerts.alertmanager import CONFIG, alertmanager
from tests.alerts.promtool import SEVERITY
from tests.support.programs import program, wait_for

# By instance: what fires, as alert or alert@target, and what is sent.
INCIDENTS = {
    "hang": ("GenerationStalled TokenThroughputDrop ProbesFailing QueueTimeHigh", "GenerationStalled"),
    "down": ("ProbesFailing TokenThroughputDrop ServerMetricsUnavailable", "ProbesFailing"),
    "slow": ("TokenThroughputDrop QueueTimeHigh", "TokenThroughputDrop"),
    "overload": ("ProbesFailing QueueTimeHigh", "ProbesFailing QueueTimeHigh"),
    "pod": ("GenerationStalled GenerationStalled@tgi-path", "GenerationStalled"),
    "service": ("ProbesFailing@tgi-path", "ProbesFailing@tgi-path"),
    "watcher": ("GenerationStalled TokenThroughputDrop@other", "GenerationStalled TokenThroughputDrop@other"),
}


def parse(column):
    return {
        (instance, name.partition("@")[0], name.partition("@")[2] or "tgi")
        for instance, columns in INCIDENTS.items()
        for name in columns[column].split()
    }


def identity(alert):
    return tuple(alert["labels"][key] for key in ("instance", "alertname", "target"))


def test_config_is_valid_as_shipped():
    subprocess.run([program("amtool"), "check-config", CONFIG], check=True)


def test_causes_silence_their_effects_and_only_critical_alerts_page(tmp_path):
    alerts = [
        {"labels": {"job": "llm", "instance": place, "alertname": name, "target": target, "severity": SEVERITY[name]}}
        for place, name, target in sorted(parse(0))
    ]
    with alertmanager(tmp_path) as (address, received):
        url = f"http://{address}/api/v2/alerts"
        httpx.post(url, json=alerts, trust_env=False).raise_for_status()
        wait_for(lambda: set(map(identity, received)) >= parse(1))
        active = httpx.get(url, params={"inhibited": "false"}, trust_env=False).json()
    assert set(map(identity, active)) == parse(1)
    assert {alert["labels"]["alertname"] for alert in received if alert["receiver"] == "ticket"} == {"QueueTimeHigh"}
