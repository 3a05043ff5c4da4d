"""The series of a sidecar, written directly. Times are in minutes from the start of a test."""

from dataclasses import dataclass, field

from collector.data.verdict import LEVEL_NUMBERS
from collector.health.catalog import SYMPTOMS

SYMPTOM = {symptom.name: symptom for symptom in SYMPTOMS}
GONE = {}  # The pod has left service discovery.
UNREACHABLE = {"up": 0}


@dataclass(frozen=True)
class PerSecond:
    """This is the value of a counter that rises at this rate."""

    rate: float


def condition(name, level):
    """Return the series of a condition at this level."""
    own = f'condition="{name}"'
    series = {f"condition_level,{own}": LEVEL_NUMBERS[level]}
    return series if level == "unknown" else series | {f"condition,{own}": int(level in ("fault", "warning"))}


def unjudged(page, name):
    return {key: value for key, value in page.items() if f'condition="{name}"' not in key} | condition(name, "unknown")


def info(model="llama", version="3.3.6"):
    return f'target_info,server="tgi",model="{model}",version="{version}"'


def healthy(speed=40, started=0, model="llama", version="3.3.6"):
    """A page maps a metric's name, without the prefix and followed by its own labels, to its value."""
    return {
        "up": 1,
        "ok": 1,
        "level": 0,
        "server_starting": 0,
        "start_time_seconds": started * 60,
        info(model, version): 1,
        **{key: value for name in SYMPTOM for key, value in condition(name, "ok").items()},
        "speed_tokens_per_second": speed,
        "expected_speed_tokens_per_second": speed,
        "unloaded_speed_tokens_per_second": speed,
        "speed_ratio": 1,
    }


def holding(name, severity=None, **options):
    """The default is the condition's usual severity."""
    symptom = SYMPTOM[name]
    severity = severity or next(iter(symptom.alerts))
    level = "fault" if severity == "page" else "warning"
    cause = "path" if name == "path_slow" else ""
    grading = f'alert="{symptom.alerts[severity]}",severity="{severity}",cause="{cause}"'
    verdict = {"ok": 0, "level": LEVEL_NUMBERS[level], f'alert,condition="{name}",{grading}': 1}
    if cause:
        verdict[f'cause_info,condition="{name}",cause="{cause}",evidence="It is far.",advice="Move it."'] = 1
    return healthy(**options) | condition(name, level) | verdict


def slow(ratio, lowest=None, severity=None, **options):
    return holding("slow", severity or ("page" if ratio < 0.75 else "warning"), **options) | {
        "speed_tokens_per_second": 40 * ratio,
        "unloaded_speed_tokens_per_second": 40 * ratio,
        "speed_ratio": ratio,
        "lowest_speed_ratio": lowest or ratio,
    }


def lagging(ratio, severity):
    """The sidecar has found this replica slower than its peers."""
    return holding("replica_slow", severity, speed=40 * ratio) | {"peer_speed_ratio": ratio}


def far(seconds):
    page = healthy() if seconds <= 0.25 else holding("path_slow", "warning" if seconds <= 5 else "page")
    return page | {"outside_seconds": seconds}


def failing(ratio, outcome="server_error", **options):
    page = holding("probes_failing", **options) if ratio >= 0.25 else healthy(**options)
    return page | {f'probe_failure_ratio,outcome="{outcome}"': ratio}


def loading(started):
    """Return the pages of a sidecar whose server never answers, by time. It pages after 15 minutes."""
    page = {"up": 1, "ok": 0, "server_starting": 1, "start_time_seconds": started * 60}
    for name in SYMPTOM:
        page |= condition(name, "unknown")
    alert = 'alert,condition="probes_failing",alert="ProbesFailing",severity="page",cause=""'
    return {
        started: page | condition("probes_failing", "suspect") | {"level": 3},
        started + 1: page | condition("probes_failing", "warning") | {"level": 4},
        started + 15: page | condition("probes_failing", "fault") | {"level": 5, alert: 1},
    }


def loads(started, until):
    return {start: page for start, page in loading(started).items() if start < until}


def learning(started, **options):
    """The server answers, and no speed is known yet."""
    page = unjudged(healthy(started=started, **options), "slow") | {"level": 1}
    return {key: value for key, value in page.items() if "speed" not in key}


def queue(seconds):
    return healthy() | {"queue_wait_seconds": seconds}


@dataclass(frozen=True)
class Pod:
    """`pages` maps a time to what Prometheus scrapes from then on."""

    pages: dict
    instance: str = "a"
    target: str = "llm"
    labels: dict = field(default_factory=dict)
    own_labels: dict = field(default_factory=dict)  # The sidecar puts these on the series, so `up` lacks them.

    def scrapes(self, minutes, interval):
        totals = {}
        for now in range(0, minutes * 60 + 1, interval):
            start = max((start for start in self.pages if start * 60 <= now), default=None)
            page = dict(self.pages.get(start, GONE))
            for key, value in page.items():
                if isinstance(value, PerSecond):
                    page[key] = totals[key] = totals.get(key, 0) + value.rate * interval
            yield page
