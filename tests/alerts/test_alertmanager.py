"""One incident is one page."""

import itertools
import subprocess

import pytest

from collector.health.catalog import SYMPTOMS
from tests.alerts.alertmanager import CONFIG, alertmanager
from tests.alerts.rules import SEVERITY
from tests.alerts.stories import LABEL_OF
from tests.support.programs import program, wait_for
from tests.support.web import WEB

# By instance: what fires, as alert or alert@target, and what is sent.
INCIDENTS = {
    "hang": ("GenerationStalled TokenThroughputDrop QueueTimeHigh", "GenerationStalled"),
    "down": ("ProbesFailing TokenThroughputDrop ServerMetricsUnavailable", "ProbesFailing"),
    "slow": ("TokenThroughputDrop QueueTimeHigh", "TokenThroughputDrop"),
    "queue": ("QueueTimeHigh StreamsBuffered", "QueueTimeHigh StreamsBuffered"),
    "overload": ("ServerOverloaded QueueTimeHigh TokenThroughputDegraded", "ServerOverloaded"),
    "errors": ("UserRequestsFailing ProbesFailing", "ProbesFailing"),
    "replica": ("ReplicaSlow TokenThroughputDegraded", "ReplicaSlow"),
    "mild": ("TokenThroughputDegraded FirstTokenSlow", "FirstTokenSlow"),
    "two services": ("GenerationStalled ProbesFailing@search-path", "GenerationStalled ProbesFailing@search-path"),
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
        WEB.post(url, json=alerts).raise_for_status()
        wait_for(lambda: set(map(identity, received)) >= parse(1))
        active = WEB.get(url, params={"inhibited": "false"}).json()
    assert set(map(identity, active)) == parse(1)
    tickets = {alert["labels"]["alertname"] for alert in received if alert["receiver"] == "ticket"}
    assert tickets == {"QueueTimeHigh", "StreamsBuffered"}


def test_of_any_two_conditions_the_first_in_the_verdicts_order_is_sent(tmp_path):
    in_order = [
        (symptom.alerts[severity], label)
        for severity, label in LABEL_OF.items()
        for symptom in SYMPTOMS
        if severity in symptom.alerts
    ]
    pairs = {str(pair): pair for pair in itertools.combinations(in_order, 2)}
    alerts = [
        {"labels": {"job": "llm", "instance": place, "alertname": name, "target": "tgi", "severity": severity}}
        for place, pair in pairs.items()
        for name, severity in pair
    ]
    with alertmanager(tmp_path) as (address, _):
        url = f"http://{address}/api/v2/alerts"
        WEB.post(url, json=alerts).raise_for_status()

        def sent():
            active = [alert["labels"] for alert in WEB.get(url, params={"inhibited": "false"}).json()]
            return sorted((labels["instance"], (labels["alertname"], labels["severity"])) for labels in active)

        wait_for(lambda: len(sent()) <= len(pairs))
        assert sent() == sorted((place, first) for place, (first, _) in pairs.items())


def test_a_silenced_page_does_not_hold_back_its_services_objective(tmp_path):
    service = {"job": "llm", "target": "chat", "severity": "critical"}
    silence = {
        "matchers": [{"name": "instance", "value": "a", "isRegex": False}],
        "startsAt": "2000-01-01T00:00:00Z",
        "endsAt": "2100-01-01T00:00:00Z",
        "createdBy": "on call",
        "comment": "This replica is being mended.",
    }
    alerts = [service | {"alertname": "ReplicaSlow", "instance": "a"}, service | {"alertname": "ObjectiveBurning"}]
    with alertmanager(tmp_path) as (address, received):
        WEB.post(f"http://{address}/api/v2/silences", json=silence).raise_for_status()
        WEB.post(f"http://{address}/api/v2/alerts", json=[{"labels": each} for each in alerts]).raise_for_status()
        wait_for(lambda: received)
    assert {(got["labels"]["alertname"], got["receiver"]) for got in received} == {("ObjectiveBurning", "page")}


def test_an_objective_shares_a_notification_with_the_page_for_its_cause(tmp_path):
    service = {"job": "llm", "target": "chat", "severity": "critical"}
    alerts = [service | {"alertname": "ServerOverloaded", "instance": "a"}, service | {"alertname": "ObjectiveBurning"}]
    with alertmanager(tmp_path) as (address, _):
        url = f"http://{address}/api/v2/alerts"
        WEB.post(url, json=[{"labels": each} for each in alerts]).raise_for_status()
        wait_for(lambda: [len(group["alerts"]) for group in WEB.get(f"{url}/groups").json()] == [2])


@pytest.mark.parametrize("cause", ["ProbesFailing", "FleetEmpty"])
def test_a_fleets_pages_share_a_notification_with_its_objective(tmp_path, cause):
    fleet = {"job": "llm", "watched_fleet": "chat", "severity": "critical"}
    alerts = [{"labels": fleet | {"alertname": cause, "target": f"chat/{number}"}} for number in range(3)]
    alerts.append({"labels": fleet | {"alertname": "ObjectiveBurning", "target": "chat"}})
    with alertmanager(tmp_path) as (address, _):
        url = f"http://{address}/api/v2/alerts"
        WEB.post(url, json=alerts).raise_for_status()

        def groups():
            found = WEB.get(f"{url}/groups", params={"inhibited": "false"}).json()
            return [(group["receiver"]["name"], group["labels"], len(group["alerts"])) for group in found]

        wait_for(lambda: groups() == [("page", {"job": "llm", "watched_fleet": "chat"}, 4)])
