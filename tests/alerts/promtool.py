"""Turn modelled servers and the alerts expected of them into a `promtool test rules` case, and run it."""

import json
import subprocess
from dataclasses import dataclass

import yaml

from tests.alerts.shorten import RULE_FILES
from tests.alerts.traffic import scrapes
from tests.support.programs import program

MINUTE = 60
USER_LABELS = {"job": "llm/monitoring", "cluster": "eu-1"}
SEVERITY = {
    rule["alert"]: rule["labels"]["severity"]
    for rule in yaml.safe_load(RULE_FILES[1].read_text())["groups"][0]["rules"]
}


@dataclass(frozen=True)
class Fires:
    """In seconds: silent up to `after`, firing at every evaluation from `by` to `until`, silent from `gone` on.

    Without `until` it fires to the end.
    """

    alert: str
    after: int
    by: int
    until: int | None = None
    gone: int | None = None


def selector(name, labels, *more):
    return name + "{" + ",".join([*(f'{key}="{value}"' for key, value in labels.items()), *more]) + "}"


def input_series(pages, labels):
    """As Prometheus stores them: a series that vanishes gets a stale marker."""
    for key in dict.fromkeys(key for page in pages for key in page):
        values, present = [], False
        for page in pages:
            values.append(f"{page[key]:.4f}" if key in page else "stale" if present else "_")
            present = key in page
        name, *own = key.split(",")
        # Prometheus renames a scraped label that one of the user's labels collides with.
        own = [f"exported_{pair}" if pair.partition("=")[0] in labels else pair for pair in own]
        series = selector("up", labels) if key == "up" else selector(f"tokenpulse_{name}", labels, 'target="llm"', *own)
        yield {"series": series, "values": " ".join(values)}


def expectations(expected, instances, labels, seconds, evaluation):
    """Checks that together fix the whole set of firing alerts, with their labels, over the whole time."""

    def silent(matcher, start, end):
        expr = f'max_over_time(ALERTS{{alertstate="firing",{matcher}}}[{end - start}s])'
        return {"expr": expr, "eval_time": f"{end}s", "exp_samples": []}

    yield silent(f'alertname!~"{"|".join(fires.alert for fires in expected)}"', 0, seconds)
    for alert in dict.fromkeys(fires.alert for fires in expected):
        name, quiet_from = f'alertname="{alert}"', 0
        own = {"alertname": alert, "alertstate": "firing", "severity": SEVERITY[alert]}
        own |= {} if alert == "SidecarDown" else {"target": "llm"}
        for fires in (fires for fires in expected if fires.alert == alert):
            if fires.after > quiet_from:
                yield silent(name, quiet_from, fires.after)
            until = fires.until or seconds
            count = until // evaluation - (fires.by - 1) // evaluation
            yield {
                "expr": f'count_over_time(ALERTS{{alertstate="firing",{name}}}[{until - fires.by}s1ms])',
                "eval_time": f"{until}s",
                "exp_samples": [
                    {"labels": selector("", {**labels, **own, "instance": instance}), "value": count}
                    for instance in instances
                ],
            }
            quiet_from = fires.gone or seconds
        if quiet_from < seconds:
            yield silent(name, quiet_from, seconds)


def run(folder, series, checks, scrape, evaluation, rule_files=RULE_FILES, alert_checks=()):
    case = {
        "rule_files": [str(path) for path in rule_files],
        "evaluation_interval": f"{evaluation}s",
        # The slower order: alerts see what was recorded one evaluation earlier.
        "group_eval_order": ["tokenpulse-alerts", "tokenpulse-rules"][: len(rule_files)],
        "tests": [
            {
                "interval": f"{scrape}s",
                "input_series": series,
                "promql_expr_test": list(checks),
                "alert_rule_test": list(alert_checks),
            }
        ],
    }
    (folder / "case.json").write_text(json.dumps(case))
    command = [program("promtool"), "test", "rules", folder / "case.json"]
    return subprocess.run(command, capture_output=True, text=True, timeout=280)


def modelled(servers, seconds, scrape, labels=USER_LABELS):
    """Series for `servers`, a mapping of instance name to (world, changes). The name is also the seed."""
    return [
        series
        for name, (world, changes) in servers.items()
        for series in input_series(scrapes(world, changes, seconds, scrape, name), {**labels, "instance": name})
    ]


def check(folder, servers, minutes, *expected, scrape=15, evaluation=15, labels=USER_LABELS, rules=RULE_FILES, also=()):
    """Assert that each of the servers raises the `expected` alerts and no others."""
    seconds = minutes * MINUTE
    checks = [*expectations(expected, servers, labels, seconds, evaluation), *also]
    result = run(folder, modelled(servers, seconds, scrape, labels), checks, scrape, evaluation, rules)
    assert result.returncode == 0, result.stdout + result.stderr
