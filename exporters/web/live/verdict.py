"""Put a target's state into plain words. Nothing is called healthy while something looks wrong or cannot be judged."""

from msgspec import Struct, structs

from collector.data.status import TargetStatus
from collector.data.verdict import Verdict as Health
from collector.results.backtest import ALERTS, DROP_ALERT, DROP_RATIO
from exporters.formatting import seconds
from exporters.web.live.context import where_time_grew, whose_requests
from exporters.web.live.doubts import doubts_about
from exporters.web.live.history import TargetHistory
from exporters.web.live.path import SLOW_PATH

LEVELS = ("fault", "warning", "suspect", "unknown", "partial", "ok")  # The worst comes first.
HEADLINES = {
    "stalled": "Generation has stalled",
    "errors": "Users' requests are failing",
    "slow": "Generation is slower than usual",
    "first_token_slow": "First tokens are late",
    "overloaded": "Traffic is making users wait",
    "probes_failing": "Probes are failing",
    "buffered": "Streams arrive in lumps",
    SLOW_PATH: "The path to the server is slow",
}
_EXPLAINED_BY_PHASES = ("slow", "first_token_slow", "overloaded")


class Check(Struct, frozen=True):
    name: str
    level: str
    summary: str


class Verdict(Struct, frozen=True, kw_only=True):
    level: str
    headline: str
    evidence: list[str]
    condition: str | None = None
    since: float | None = None
    alert: str | None = None  # The runbook has a section of this name.


def verdict_of(target: TargetStatus, history: TargetHistory, now: float) -> Verdict:
    health = target.verdict
    if health is None:
        return Verdict(level="unknown", headline="Starting to watch", evidence=["Nothing has been measured yet."])
    if findings := _findings(health, history, now):
        worst = min(findings, key=lambda finding: LEVELS.index(finding.level))
        others = [f"Also: {other.headline.lower()}. {other.evidence[0]}" for other in findings if other is not worst]
        return structs.replace(worst, evidence=worst.evidence + others)
    doubts = doubts_about(target, health.readings, history, now)
    if health.status == "unknown":
        return _without_answer(target, health, list(doubts.values()))
    if doubts:
        headline = "Something looks wrong, but is not confirmed"
        return Verdict(level="suspect", headline=headline, evidence=list(doubts.values()))
    slow = health.conditions["slow"]
    if slow.holds is None:
        headline = "It answers, but its speed cannot be judged yet"
        return Verdict(level="partial", headline=headline, evidence=[slow.summary])
    return Verdict(level="ok", headline="No fault found", evidence=[slow.summary])


def explained_verdict(target: TargetStatus, history: TargetHistory, now: float) -> Verdict:
    """Add what the history says of the trouble. This reads all of it, so a list of targets does without."""
    verdict = verdict_of(target, history, now)
    growth = where_time_grew(history, verdict.since, now) if verdict.condition in _EXPLAINED_BY_PHASES else None
    context = [sentence for sentence in (growth, whose_requests(history, verdict.condition, now)) if sentence]
    return structs.replace(verdict, evidence=verdict.evidence + context)


def _findings(health: Health, history: TargetHistory, now: float) -> list[Verdict]:
    findings = []
    for name in health.conditions:
        condition = health.conditions[name]
        if not condition.holds:
            continue
        is_drop = name == "slow" and (health.readings.lowest_speed_ratio or 1) < DROP_RATIO
        alert, severity = DROP_ALERT if is_drop else ALERTS[name]
        level = "fault" if severity == "page" else "warning"
        findings.append(_finding(name, level, condition.summary, condition.since, alert))
    path = history.path.latest(now)
    if path and path.slow_since:
        outside, since = seconds(path.outside_seconds), history.start_of(SLOW_PATH) or path.slow_since
        evidence = f"Probes spend {outside} outside the server: in the network, a proxy or a gateway."
        findings.append(_finding(SLOW_PATH, "warning", evidence, since, "OutsideLatencyHigh"))
    return findings


def _finding(name: str, level: str, evidence: str, since: float | None, alert: str) -> Verdict:
    return Verdict(
        level=level, headline=HEADLINES.get(name, name), evidence=[evidence], condition=name, since=since, alert=alert
    )


def _without_answer(target: TargetStatus, health: Health, doubts: list[str]) -> Verdict:
    scrape = target.server.last if target.server else None
    if not doubts and scrape and scrape.error:
        doubts = [f"The last scrape failed: {scrape.error}."]
    if doubts:
        loading = ["It has never answered this sidecar, and may be loading its model."] if health.starting else []
        return Verdict(level="suspect", headline="The server gives no good answer", evidence=doubts + loading)
    if not target.probes and target.server is None:
        evidence = "Probes are off, and there are no server metrics. Give --interval or --metrics-url."
        return Verdict(level="unknown", headline="Its health is not being watched", evidence=[evidence])
    return Verdict(level="unknown", headline="Waiting for an answer", evidence=["No recent probe or scrape has ended."])


def checks_of(target: TargetStatus, history: TargetHistory, now: float) -> list[Check]:
    """Give each condition and the path a level of its own, which agrees with the verdict."""
    health = target.verdict
    if health is None:
        return []
    checks = {
        name: Check(name, "unknown" if condition.holds is None else "ok", condition.summary)
        for name, condition in health.conditions.items()
    }
    if path := history.path.latest(now):
        checks[SLOW_PATH] = Check(SLOW_PATH, "ok", f"Probes spend {seconds(path.outside_seconds)} outside the server.")
    else:
        reason = "Cannot tell, because that takes a probe whose whole time in the server is known."
        checks[SLOW_PATH] = Check(SLOW_PATH, "unknown", reason)
    for name, doubt in doubts_about(target, health.readings, history, now).items():
        checks[name] = Check(name, "suspect", doubt)
    for finding in _findings(health, history, now):
        name = str(finding.condition)
        checks[name] = Check(name, finding.level, finding.evidence[0])
    return list(checks.values())
