"""What an alert tells the person it wakes."""

import pytest

from collector.health.catalog import SYMPTOMS
from tests.alerts.pods import (
    GONE,
    UNREACHABLE,
    PerSecond,
    Pod,
    failing,
    far,
    healthy,
    holding,
    lagging,
    learning,
    loading,
    queue,
    slow,
)
from tests.alerts.promtool import USER_LABELS, input_series, run
from tests.alerts.rules import ALERTS, SEVERITY, groups, with_settings_twice, with_thresholds
from tests.alerts.stories import PEER, WELL
from tests.support.programs import ROOT

SUMMARY = {(rule["alert"], rule["labels"]["severity"]): rule["annotations"]["summary"] for rule in ALERTS}
ACTION = {alert: symptom.first_step for symptom in SYMPTOMS for alert in symptom.alerts.values()}
NO_USERS = "Possibly all its users. No tap has seen a request end in the last 5 minutes."
ON_DETAIL = (
    "QueueTimeHigh",
    "ServerMetricsUnavailable",
    "SidecarDown",
    "NotificationsFailing",
    "StateNotSaved",
    "SpansDropped",
)
ABOUT_DISCOVERY = ("FleetEmpty", "DiscoveryFailing")  # A fleet is in no menu, so these link to the whole job.
SERVER = " Model: llama. Version: 3.3.6."
HALVED = (
    "llm (a) is slow. A request gets 20.0 tokens/s. Usual at this load is 40.0 tokens/s. "
    "The speed is 50% of the usual one."
)
SLOWER = (
    "llm (a) is slower than this model has been in the last day. Without load a request gets 20.0 tokens/s. "
    "Peers or predecessors got 40.0 tokens/s."
)
LATE = {"first_token_seconds": 5.1, "expected_first_token_seconds": 0.11}
BUSY = {"load_ratio": 1.3, "queue_wait_seconds": 0.9, "prompt_size_tokens": 7500}
OPEN = {"server_requests_running": 8, "server_requests_waiting": 3}

# Each row has an alert, with its severity if that is not the first of its name, the pods that raise it within
# 20 minutes, and its description.
TEXTS = [
    ("TokenThroughputDrop", [Pod({0: slow(0.5)})], HALVED + SERVER),
    ("TokenThroughputDrop", [Pod({0: slow(0.5)}, labels={"model": "mine", "version": "v1"})], HALVED + SERVER),
    (
        "TokenThroughputDrop",
        [Pod({0: learning(0) | {"speed_tokens_per_second": 4}})],
        "llm (a) is slow. A request gets 4.0 tokens/s. It is below the floor." + SERVER,
    ),
    (
        "TokenThroughputDegraded",
        [Pod({0: {key: value for key, value in slow(0.8).items() if "tokens_per" not in key}})],
        "llm (a) is slow. The speed is 80% of the usual one." + SERVER,
    ),
    (
        "FirstTokenSlow",
        [Pod({0: holding("first_token_slow") | LATE})],
        "First tokens of llm (a) are late, and neither the queue nor the size of the prompts explains it. "
        "A first token takes 5.1s. Usual is 110ms." + SERVER,
    ),
    (
        "GenerationStalled",
        [Pod({0: holding("stalled") | OPEN})],
        "llm (a) has requests open and makes no progress with all or some of them, for good or again and again. "
        "Requests running: 8. Requests waiting: 3." + SERVER,
    ),
    (
        "ServerOverloaded",
        [Pod({0: holding("overloaded") | BUSY | {'probe_failure_ratio,outcome="timeout"': 0.2}})],
        "Requests to llm (a) wait or are refused as overloaded. "
        "The load is 130% of what it can carry. Requests wait 900ms. Prompts average 7500 tokens. "
        "Of recent probes 20% failed, mostly as timeout." + SERVER,
    ),
    (
        "UserRequestsFailing",
        [Pod({0: holding("errors") | {'user_failure_ratio,outcome="server_error"': 0.8}})],
        "Users' requests to llm (a) fail. Of the recent ones, on all routes or on the worst, 80% failed, "
        "mostly as server_error." + SERVER,
    ),
    (
        "ProbesFailing",
        [Pod({0: failing(0.5, "timeout")})],
        "llm (a) cannot be reached, or fails its probes. Of recent probes 50% failed, mostly as timeout." + SERVER,
    ),
    (
        "ProbesFailing",
        [Pod(loading(0))],
        "llm (a) cannot be reached, or fails its probes. The server has never answered this sidecar.",
    ),
    (
        "RepliesWrong",
        [Pod({0: holding("wrong_output")})],
        "Replies of llm (a) succeed, but are empty, garbled or not what is expected, or their vectors are unusable. "
        "The sidecar's web UI says which, and how many." + SERVER,
    ),
    (
        "StreamsBuffered",
        [Pod({0: holding("buffered", version="")})],
        "Something between the sidecar and llm (a) holds tokens back. Model: llama.",
    ),
    ("ReplicaSlow", [Pod({0: healthy(20)}), PEER], SLOWER + SERVER),
    (
        "ReplicaSlow warning",
        [Pod({0: lagging(0.72, "warning")}), PEER],
        "llm (a) is slower than the other replicas that its sidecar watches. "
        "At a like load it has 72% of their speed." + SERVER,
    ),
    (
        "ReplicaSlow",
        [Pod({0: healthy(20), 12: GONE}), PEER, Pod(loading(12), "b")],
        SLOWER + " That is its last known speed, and no replacement has proved faster yet.",
    ),
    (
        "TargetVanished",
        [Pod({0: WELL, 10: GONE})],
        "No sidecar of llm is left in the job JOB. This alert ends by itself an hour after the last one went." + SERVER,
    ),
    (
        "FleetEmpty",
        [Pod({0: {"discovery_replicas": 0, "discovery_success": 1}})],
        "DNS or the files name no replica of llm, so its pods are gone or unready.",
    ),
    (
        "DiscoveryFailing",
        [Pod({0: {"discovery_replicas": 3, "discovery_success": 0, "discovery_unwatched_replicas": 0}})],
        "The sidecar at a cannot follow the replicas of llm. Its log says why.",
    ),
    (
        "DiscoveryFailing",
        [Pod({0: {"discovery_replicas": 1030, "discovery_success": 1, "discovery_unwatched_replicas": 6}})],
        "The sidecar at a cannot follow the replicas of llm. Its log says why. Found and not watched: 6.",
    ),
    (
        "TapTurnsUsersAway",
        [Pod({0: WELL | {"tap_turned_away_requests_total": PerSecond(1)}})],
        "The tap at a cannot open connections to llm, so users get a 503. "
        "The shortage is the sidecar's, and its log names it.",
    ),
    (
        "NotificationsFailing",
        [Pod({0: {"notifications_waiting": 2}}, labels={"receiver": "slack-1"})],
        "The sidecar at a cannot reach slack-1. Messages that wait: 2.",
    ),
    (
        "SpansDropped",
        [Pod({0: {"exported_requests_total": PerSecond(1)}}, labels={"result": "dropped"})],
        "The sidecar at a drops the spans that it should export, so traces lack them. Users are not affected.",
    ),
    (
        "StateNotSaved",
        [Pod({0: {"history_lost_rows_total": PerSecond(1)}})],
        "The sidecar at a cannot write all of its history and of what it has learned. It still watches.",
    ),
    ("QueueTimeHigh", [Pod({0: queue(2.5)})], "Requests to llm (a) wait 2.5s on average." + SERVER),
    ("QueueTimeHigh", [Pod({0: WELL | OPEN})], "Requests to llm (a) are always waiting." + SERVER),
    (
        "OutsideLatencyHigh warning",
        [Pod({0: far(0.5)})],
        "Time is lost on the way to llm (a). Probes spend 500ms outside the server. "
        "Likely cause: path. It is far. Move it." + SERVER,
    ),
    (
        "ServerMetricsUnavailable",
        [Pod({0: WELL | {"server_scrape_success": 0}})],
        "The sidecar at a cannot read the metrics of llm.",
    ),
    (
        "SidecarDown",
        [Pod({0: WELL | {"tap_open_requests": 2}, 10: UNREACHABLE})],
        "The sidecar at a does not answer. It had a tap, so users may not reach the server.",
    ),
    (
        "SidecarDown warning",
        [Pod({0: WELL, 10: UNREACHABLE})],
        "The sidecar at a does not answer, so nothing watches its targets.",
    ),
]


def expected_alert(alert, job, pod, description):
    name, _, severity = alert.partition(" ")
    severity = severity or SEVERITY[name]
    place = {"job": job, "instance": pod.instance, "target": pod.target}
    if name in ("TargetVanished", "FleetEmpty"):
        del place["instance"]
    if name == "SidecarDown":
        del place["target"]
    dashboard = "detail" if name in ON_DETAIL else "overview"
    variables = "&".join(f"var-{key}={value}" for key, value in place.items())
    if name in ABOUT_DISCOVERY:
        variables = f"var-job={job}"
    facts = {"server": "", "since": "", "incident": "", "users": NO_USERS, "action": ACTION.get(name)}
    return {
        "exp_labels": place | USER_LABELS | pod.labels | {"severity": severity},
        "exp_annotations": {
            "summary": SUMMARY[name, severity],
            "description": description.replace("JOB", job),
            "runbook": f"https://wiki.example.com/llm#{name.lower()}",
            "dashboard": f"https://example.com/grafana/d/tokenpulse-{dashboard}?{variables}",
            **(facts if name in ACTION else {}),
        },
    }


def test_texts_and_links(tmp_path):
    rules = with_thresholds(floor=5)
    rules[0]["rules"][0]["labels"] = {
        "grafana": "https://example.com/grafana",
        "runbook": "https://wiki.example.com/llm",
    }
    series, expected = [], {name: [] for name in SEVERITY}
    del expected["ObjectiveBurning"]  # test_objectives.py has its texts.
    for number, (name, pods, description) in enumerate(TEXTS):
        series += input_series(f"job{number}", pods, 20)
        expected[name.split()[0]].append(expected_alert(name, f"job{number}", pods[0], description))
    assert all(expected.values())
    checks = [{"alertname": name, "eval_time": "20m", "exp_alerts": alerts} for name, alerts in expected.items()]
    run(tmp_path, series, alert_checks=checks, rules=with_settings_twice(rules))


def test_links_are_absolute_and_escaped_without_the_rule_that_has_their_addresses(tmp_path):
    pod = Pod({0: {'alert,condition="errors",severity="page"': 1}}, "[::1]:10108", "a&b c")
    alert = expected_alert("UserRequestsFailing", "ns/llm", pod, "Users' requests to a&b c ([::1]:10108) fail.")
    alert["exp_annotations"] |= {
        "runbook": "http://localhost:10108/runbook#userrequestsfailing",
        "dashboard": "http://localhost:3000/d/tokenpulse-overview"
        "?var-job=ns%2Fllm&var-instance=%5B%3A%3A1%5D%3A10108&var-target=a%26b+c",
    }
    checks = [{"alertname": "UserRequestsFailing", "eval_time": "0s", "exp_alerts": [alert]}]
    run(tmp_path, input_series("ns/llm", [pod], 1), alert_checks=checks, rules=groups()[1:])


def test_an_alert_has_the_facts_of_the_sidecars_own_message(tmp_path):
    page = {
        'alert,condition="errors",severity="page"': 1,
        "level": 5,
        'incident_info,condition="errors",incident_url="http://page/#incident=abc",server_url="http://llm:8080"': 1,
        'condition_start_timestamp_seconds,condition="errors"': 1_800_000_000.25,
        'condition_recovering_timestamp_seconds,condition="errors"': 1_800_000_060,
        'user_requests_total,tenant="a\\"}",outcome="ok"': PerSecond(1),
        'user_requests_total,tenant="a\\"}",outcome="timeout"': PerSecond(1),
        'user_requests_total,tenant="calm",outcome="ok"': PerSecond(0.2),
    }
    pod = Pod({0: page})
    alert = expected_alert("UserRequestsFailing", "llm", pod, "Users' requests to llm (a) fail. It is recovering.")
    alert["exp_annotations"] |= {
        "server": "http://llm:8080",
        "since": "2027-01-15 08:00:00 UTC",
        "users": 'In the last 5 minutes: a"} sent 600 and 300 failed. calm sent 60.',
        "incident": "http://page/#incident=abc",
        "runbook": "http://localhost:10108/runbook#userrequestsfailing",
        "dashboard": "http://localhost:3000/d/tokenpulse-overview?var-job=llm&var-instance=a&var-target=llm",
    }
    checks = [{"alertname": "UserRequestsFailing", "eval_time": "10m", "exp_alerts": [alert]}]
    run(tmp_path, input_series("llm", [pod], 10), alert_checks=checks)


@pytest.mark.parametrize("name", SEVERITY)
def test_runbook_has_a_section_for_the_alert(name):
    assert f"\n### {name}\n" in (ROOT / "docs/runbook.md").read_text()
