"""The history that the dashboards are tested on: many targets, healthy at first and then each with its own fault."""

import itertools
from functools import partial
from typing import NamedTuple

from collector.data.observation import ProbeFinished
from collector.health.seen.peers import Peers
from tests.alerts.rules import SEVERITY
from tests.dashboards import changes, users
from tests.dashboards.scrapes import load_test_pages, sidecar_pages, time_of
from tests.modelled import traffic, views
from tests.modelled.engine import Speeds
from tests.modelled.hardware import SERVERS
from tests.modelled.observe import observe

# These are seconds from the start of the history. By the last of them, the rules have been unloaded.
FAULT, NOW, WITHOUT_RULES = 660, 1020, 1050
LOAD_TESTS = 600
MODEL = "llama-70b"
_RATE = 1.5  # This many requests a second are a light load for the modelled servers.


class Scene(NamedTuple):
    """This is one address that Prometheus scrapes. A fault's alert fires from 2 minutes after it until NOW."""

    instance: str
    pages: object
    alerts: tuple = ()  # Each is the labels of a firing alert, apart from the job and the instance.
    job: str = "tokenpulse"
    down_from: int | None = None
    labels: tuple = ()  # The scrape target has these pairs as labels of its own.


def _run(
    server="large-stalling",
    slowdown=1.0,
    later_rate=_RATE,
    later_prompts=600,
    share_over=0.0,
    slow_from=FAULT,
    **options,
):
    arrivals = itertools.chain(
        # The detector can take the load's effect out only if it has seen the load vary.
        traffic.arrivals(traffic.random_trace(), _RATE / 8, 0, 240, seed=0),
        traffic.arrivals(traffic.random_trace(), _RATE, 240, FAULT, seed=1),
        traffic.arrivals(traffic.random_trace(later_prompts), later_rate, FAULT, WITHOUT_RULES, seed=2),
    )

    def speeds(now):
        return Speeds(decode=slowdown, prefill=slowdown) if now >= slow_from else Speeds()

    observations = observe(SERVERS[server], arrivals, WITHOUT_RULES, speeds=speeds, **options)
    return changes.serving(changes.in_full(observations, share_over), (0, "3.3.5", MODEL))


def _sidecar(target, observations, *alerts, instance=None, start=0, end=WITHOUT_RULES, **options):
    pages = sidecar_pages(target, observations, start, end, **options)
    firing = tuple({"alertname": name, "target": target, "severity": SEVERITY.get(name, "")} for name in alerts)
    return Scene(instance or f"{target}:10108", pages, firing)


def _only_probes(observations, mode):
    return (each for each in observations if isinstance(each, ProbeFinished) and each.record.mode == mode)


def _faults(healthy):
    slow = changes.serving(_run(slowdown=1.8), (0, "3.3.5", MODEL), (FAULT, "3.3.6", MODEL))
    loading = changes.scrapes_fail(changes.probes_end_as(changes.serving(healthy), "unreachable", 0), 0)
    return [
        _sidecar("slow", slow, "TokenThroughputDrop"),
        _sidecar("degraded", _run(slowdown=1.22)),
        _sidecar("flooded", _run(later_rate=1.7, later_prompts=2400), "ServerOverloaded"),
        _sidecar("hung", _run(freezes=[(FAULT, WITHOUT_RULES)]), "GenerationStalled"),
        _sidecar("erring", changes.users_end_as(healthy, "server_error", FAULT)),
        _sidecar("refusing", changes.users_end_as(healthy, "overloaded", FAULT)),
        _sidecar("late", changes.first_tokens_late(views.no_metrics(healthy), 2.0, FAULT)),
        _sidecar("cut-off", changes.probes_end_as(healthy, "unreachable", FAULT)),
        _sidecar("buffered", views.in_lumps(views.no_metrics(healthy), 8, FAULT)),
        _sidecar("queued", changes.users_wait(healthy, 1.3, FAULT), "QueueTimeHigh"),
        _sidecar("far", changes.path_delayed(_only_probes(healthy, "plain"), 0.5, FAULT)),
        _sidecar("very-far", changes.path_delayed(_only_probes(healthy, "plain"), 6, FAULT)),
        _sidecar("blind", changes.scrapes_fail(healthy, FAULT)),
        _sidecar("loading", loading),
        _sidecar("silent", (each for each in views.no_metrics(healthy) if time_of(each) < FAULT)),
    ]


def _kinds(healthy, chunked):
    unprobed = list(views.no_probes(healthy))
    by_mode = {"plain": {"queue": 2, "inference": 1}, "stream": {"queue": 0, "inference": 1}}
    two_phases = {"inference": 0.9, "unexplained": 0.1}
    glacial = {"duration_seconds": 700, "ttft_seconds": 650, "tpot_seconds": 3, "inconsistency": "malformed"}
    return [
        _sidecar("path", _only_probes(healthy, "plain")),
        _sidecar("hosted", changes.probes_with(views.no_metrics(healthy), phases=None)),
        _sidecar("at-finish", changes.phases_by_mode(views.counted_at_finish(healthy), plain=two_phases)),
        _sidecar("no-tokens", changes.without_tokens_or_buckets(unprobed), probes=False),
        _sidecar("unmeasured", (), probes=False),
        _sidecar("chunked", chunked),
        _sidecar("streams-only", changes.phases_by_mode(_only_probes(chunked, "stream"), stream=by_mode["plain"])),
        _sidecar("mixed", changes.phases_by_mode(views.no_metrics(healthy), **by_mode)),
        _sidecar("long-tail", _run("large-chunked", share_over=0.2, probe_interval=0), probes=False),
        _sidecar(
            "all-tail", changes.speculating(_run("large-chunked", share_over=0.9, probe_interval=0)), probes=False
        ),
        _sidecar("glacial", changes.probes_with(views.no_metrics(healthy), **glacial)),
        _sidecar("cancelling", changes.probes_end_as(changes.users_end_as(healthy, "cancelled", 0), "cancelled", 0)),
        _sidecar("throttled", changes.probes_end_as(views.no_metrics(healthy), "overloaded", FAULT)),
    ]


def _deployments(healthy):
    """These scenes are about sidecars and alerts, and need only the server's metrics."""
    unprobed = list(views.no_probes(healthy))

    def sidecar(target, *alerts, releases=((0, "3.3.5", MODEL),), **options):
        return _sidecar(target, changes.serving(unprobed, *releases), *alerts, probes=False, **options)

    down = {"alerts": ({"alertname": "SidecarDown", "severity": "warning"},)}
    other_model = ((0, "3.3.5", MODEL), (FAULT, "3.3.5", "qwen"))
    return [
        sidecar("healthy", instance="twin:10108", end=FAULT)._replace(down_from=FAULT, **down),
        sidecar("in-path", end=FAULT)._replace(
            down_from=FAULT, alerts=({"alertname": "SidecarDown", "severity": "critical"},)
        ),
        Scene("never:10108", (), job="other/tokenpulse", down_from=0, **down),
        sidecar("gone", end=FAULT)._replace(
            alerts=({"alertname": "TargetVanished", "target": "gone", "instance": "", "severity": "critical"},)
        ),
        sidecar("rolled", instance="old:10108", end=FAULT + 30),
        sidecar("rolled", instance="new:10108", start=FAULT, releases=[(FAULT, "3.4.0", MODEL)]),
        sidecar("rolled", instance="newer:10108", start=FAULT + 120, releases=[(FAULT + 120, "3.4.0", MODEL)]),
        sidecar("swapped", releases=other_model)._replace(labels=(("model", "chat"), ("version", "blue"))),
        sidecar("pool/1")._replace(
            labels=(("watched_fleet", "pool"), ("team", "search")),
            alerts=({"alertname": "ObjectiveBurning", "target": "pool", "instance": "", "severity": "critical"},),
        ),
        sidecar("floored", "TokenThroughputDrop"),
        sidecar("lagging", "ReplicaSlow"),
        sidecar("custom", "SomeoneElsesAlert"),
    ]


def _with_users(healthy):
    def burning(target, severity):
        return ({"alertname": "ObjectiveBurning", "target": target, "instance": "", "severity": severity},)

    tapped = _sidecar("tapped", healthy, users=partial(users.flood, fault=FAULT), slo=("ttft.p99<500ms", "errors<1%"))
    probed = _sidecar("probed", views.no_metrics(healthy), slo=("errors<0.1%",))
    replica = _sidecar("strict/1", views.no_metrics(healthy), slo=("latency.p99<1ms",))
    return [
        tapped._replace(alerts=burning("tapped", "critical")),
        probed._replace(alerts=burning("probed", "warning")),
        replica._replace(labels=(("watched_fleet", "strict"),)),
        _sidecar("odd", views.no_probes(healthy), probes=False, users=users.oddities),
        _sidecar("stuck", views.no_probes(healthy), probes=False, users=users.glacial),
    ]


def _group():
    """One sidecar compares these two. Their pages are made in step, so that each sees the other as it then is."""
    peers = Peers()

    def pages(target, **options):
        observations = changes.in_group(_run(**options), target, "pair")
        return sidecar_pages(target, observations, 0, WITHOUT_RULES, peers=peers)

    in_step = zip(pages("brisk"), pages("born-slow", slowdown=1.8, slow_from=0), strict=True)
    brisk, slow = zip(*in_step, strict=True)
    return [Scene("brisk:10108", brisk), Scene("born-slow:10108", slow)]


def _load_tests(healthy):
    first = load_test_pages("rerun", (), LOAD_TESTS, [(None, 2), (None, 3)])
    second = load_test_pages("rerun", (), LOAD_TESTS + 150, [(None, 5)])
    outcomes = ("ok", "cancelled", "overloaded", "timeout")
    return [
        Scene("sweep:10109", load_test_pages("sweep", healthy, LOAD_TESTS, [(1, None), (4, None)]), job="bench"),
        Scene("rerun:10109", itertools.chain(first, second), job="bench"),
        Scene("awful:10109", load_test_pages("awful", (), LOAD_TESTS, [(1, None)], outcomes, 1400), job="bench"),
    ]


def scenes():
    healthy, chunked = _run(), _run("large-chunked")
    return [
        _sidecar("healthy", healthy),
        *_group(),
        *_faults(healthy),
        *_kinds(healthy, chunked),
        *_deployments(healthy),
        *_with_users(healthy),
        *_load_tests(healthy),
    ]
