"""The shape of the rules, and the values of the series that they record."""

import graphlib
import re

from tests.alerts.pods import PerSecond, Pod, healthy, holding, loading, phase, slow
from tests.alerts.promtool import USER_LABELS, input_series, run, sample_check
from tests.alerts.rules import ALERTS, RECORDS, groups
from tests.support.programs import ROOT

RECORDED_NAME = re.compile(r"\w+:tokenpulse_\w+:\w+")
RUNBOOK = (ROOT / "docs/runbook.md").read_text()


def test_no_rule_depends_on_its_own_result():
    reads = {rule["record"]: RECORDED_NAME.findall(rule["expr"]) for rule in RECORDS}
    graphlib.TopologicalSorter(reads).prepare()  # This raises on a cycle, and names it.
    assert [rule for rule in RECORDS + ALERTS if "ALERTS" in rule["expr"]] == []


def test_groups_fit_the_default_limit_of_mimir():
    assert max(len(group["rules"]) for group in groups()) <= 20


def test_every_series_that_is_read_is_recorded_or_exported():
    text = " ".join([rule["expr"] for rule in RECORDS + ALERTS] + [str(rule["annotations"]) for rule in ALERTS])
    assert set(RECORDED_NAME.findall(text + RUNBOOK)) == {rule["record"] for rule in RECORDS}
    exported = set(re.findall(r"`(\w+)[`{]", (ROOT / "docs/metrics.md").read_text()))
    assert set(re.findall(r"(?<![:\w])tokenpulse_(\w+?)(?:_sum|_count)?\b", text)) <= exported


def test_runbook_gives_every_threshold_and_its_default():
    thresholds = {rule["record"]: rule["expr"] for rule in RECORDS if rule["record"].startswith("threshold:")}
    listed = re.findall(r"^\| `(threshold:\S+)` \| ([\d.]+) \|", RUNBOOK, re.MULTILINE)
    assert {name: f"vector({value})" for name, value in listed} == thresholds


def traffic(speed):
    """Four streams run at this speed."""
    probe = 'probe="default",mode="stream"'
    return {
        "server_output_tokens_live": 1,
        "server_output_tokens_total": PerSecond(4 * speed),
        "server_running_seconds_total": PerSecond(4),
        f"time_per_output_token_seconds_count,{probe}": PerSecond(1),
        f"time_per_output_token_seconds_sum,{probe}": PerSecond(1 / speed),
        **phase("queue", 0.5),
        **phase("outside", 0.1),
    }


def test_documented_series(tmp_path):
    pods = [
        Pod({0: healthy() | traffic(40), 20: slow(0.5, 18) | traffic(20)}),
        Pod({0: holding("stalled", 0)}, "hung", "other"),
        Pod({40: loading(40)}, "new"),
    ]
    own = {"job": "job", "instance": "a", "target": "llm", **USER_LABELS}
    probe = own | {"probe": "default"}
    expected = {
        "target:tokenpulse_server_output_tokens:rate": [(own, 80)],
        "target:tokenpulse_server_output_tokens:baseline": [(own, 160)],
        'target:tokenpulse_stream_speed:rate2m{instance="a"}': [(own, 20)],
        'target:tokenpulse_stream_speed:baseline{instance="a"}': [(own, 40)],
        "probe:tokenpulse_stream_speed:rate2m": [(own, 20), (probe, 20)],
        "probe:tokenpulse_stream_speed:baseline": [(own, 40), (probe, 40)],
        "probe:tokenpulse_stream_speed:ratio": [(own, 0.5), (probe, 0.5)],
        "target:tokenpulse_drop:tokens_per_second": [(own, 20)],
        "target:tokenpulse_stalled:present": [(own | {"instance": "hung", "target": "other"}, 1)],
        "target:tokenpulse_starting:present": [(own | {"instance": "new"}, 1)],
        "target:tokenpulse_queue_seconds:mean2m": [(own, 0.5)],
        "target:tokenpulse_outside_seconds:mean2m": [(own, 0.1)],
    }
    checks = [sample_check(f"round({name}, 0.1)", 45, samples) for name, samples in expected.items()]
    checks.append(sample_check("target:tokenpulse_drop:tokens_per_second", 19))
    run(tmp_path, input_series("job", pods, 45), checks)
