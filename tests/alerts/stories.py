"""What the rules must make of each situation, at the default thresholds. Every story lasts 35 minutes."""

from tests.alerts.pods import (
    GONE,
    SYMPTOM,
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
    loads,
    queue,
    slow,
    unjudged,
)
from tests.alerts.promtool import Fires, Story

MINUTES = 35
LABEL_OF = {"page": "critical", "warning": "warning"}
DROP, DEGRADED = "TokenThroughputDrop", "TokenThroughputDegraded"
WELL = healthy()
PEER = Pod({0: WELL}, "peer")
LOAD_TEST = {
    "up": 1,
    "server_scrape_success": 0,
    "server_requests_waiting": 9,
    'requests_total,probe="bench",mode="stream",outcome="timeout"': PerSecond(1),
}


def _conditions():
    for name, symptom in SYMPTOM.items():
        for severity, alert in symptom.alerts.items():
            holds, label = holding(name, severity), LABEL_OF[severity]
            yield (
                f"{name} as a {severity}",
                Story(Pod({0: WELL, 10: holds, 20: WELL}), Fires(alert, 10, 10.25, 19.75, 20.5, severity=label)),
            )
            # The new process has no state, and reports 0 until it has seen the fault for long enough.
            restart = {15: UNREACHABLE, 15.5: learning(15.5), 17.5: holding(name, severity, started=15.5)}
            yield (
                f"{name} as a {severity} across a restart",
                Story(Pod({0: WELL, 10: holds, **restart}), Fires(alert, 10, 10.25, severity=label)),
            )
    yield (
        "a warning becomes a page",
        Story(
            Pod({0: WELL, 10: far(0.6), 20: far(6)}),
            Fires("OutsideLatencyHigh", 10, 10.25, 19.75, 20.5, severity="warning"),
            Fires("OutsideLatencyHigh", 20, 20.25),
        ),
    )
    yield (
        "the sidecar closes a condition that it can no longer judge",
        Story(
            Pod({0: WELL, 10: holding("errors"), 20: unjudged(WELL, "errors")}),
            Fires("UserRequestsFailing", 10, 10.25, 19.75, 20.5),
        ),
    )
    yield (
        "a mild slowdown does not cancel the page for a queue",
        Story(
            Pod({0: WELL, 10: slow(0.85)}),
            Pod({0: WELL, 10: {key: 1 for key in holding("overloaded") if key.startswith("alert")}}),
            Fires(DEGRADED, 10, 10.25),
            Fires("ServerOverloaded", 10, 10.25),
        ),
    )
    yield (
        "a restart does not bring back what was over",
        Story(
            Pod({0: WELL, 10: holding("errors"), 14: WELL, 15: UNREACHABLE, 15.5: healthy(started=15.5)}),
            Fires("UserRequestsFailing", 10, 10.25, 13.75, 15),
        ),
    )


def _new_pod(start, speed, instance="b", **options):
    """Its model takes 8 minutes to load, and its speed is known 3 minutes later."""
    pages = {
        **loads(start, start + 8),
        start + 8: learning(start, **options),
        start + 11: healthy(speed, start, **options),
    }
    return Pod(pages, instance)


_SLOWDOWNS = {
    "healthy": Story(Pod({0: WELL})),
    "a low ratio without the condition": Story(Pod({0: WELL | {"speed_ratio": 0.5}})),
    "a deep loss that the sidecar no longer pages for": Story(
        Pod({0: WELL, 10: slow(0.5), 20: slow(0.5, severity="warning")}),
        Fires(DROP, 10, 10.5, 19.75, 20.5),
        Fires(DEGRADED, 20, 20.5),
    ),
    "a crawl that was learned as usual": Story(
        Pod({0: holding("slow", speed=0.5) | {"lowest_speed_ratio": 0.25}}), Fires(DROP, 0, 0.5)
    ),
    "a drop and its end": Story(Pod({0: WELL, 10: slow(0.5), 20: WELL}), Fires(DROP, 10, 10.5, 19.75, 21)),
    "a mild slowdown": Story(Pod({0: WELL, 10: slow(0.8), 20: WELL}), Fires(DEGRADED, 10, 10.5, 19.75, 21)),
    "a mild slowdown gets worse": Story(
        Pod({0: WELL, 10: slow(0.8), 20: slow(0.6)}),
        Fires(DEGRADED, 10, 10.5, 19.75, 20.5),
        Fires(DROP, 20, 20.5),
    ),
    "a drop pages until it has recovered": Story(
        Pod({0: WELL, 10: slow(0.5), 15: slow(0.8, 0.5, "page"), 25: slow(0.88, 0.5)}),
        Fires(DROP, 10, 10.5, 24.75, 25.5),
        Fires(DEGRADED, 25, 25.5),
    ),
    "a drop across a restart": Story(
        Pod({0: WELL, 10: slow(0.5), 15: UNREACHABLE, 15.5: learning(15.5), 17: slow(0.5, started=15.5)}),
        Fires(DROP, 10, 10.5),
    ),
}

_REPLACED = Pod({0: WELL, 10: slow(0.5), 13: GONE})
_ACCEPTED = {"accepted_timestamp_seconds": 15 * 60}
_REPLICAS = {
    "a slow replica among peers": Story(Pod({0: healthy(20)}), PEER, Fires("ReplicaSlow", 5, 9)),
    "both the sidecar and the rules find a replica slow": Story(
        Pod({0: healthy(20), 15: lagging(0.5, "page")}), PEER, Fires("ReplicaSlow", 5, 9)
    ),
    "the sidecar only warns of a replica, and the rules do not overrule it": Story(
        Pod({0: lagging(0.72, "warning")}), PEER, Fires("ReplicaSlow", 0, 0.5, severity="warning")
    ),
    "the sidecar has compared a replica and found no fault": Story(
        Pod({0: healthy(29) | {"peer_speed_ratio": 0.73}}), PEER
    ),
    "a replica is slow from its start, and then a little slower": Story(
        Pod({0: healthy(20), 15: slow(0.85) | {"unloaded_speed_tokens_per_second": 17}}),
        PEER,
        Fires("ReplicaSlow", 5, 9),
        Fires(DEGRADED, 15, 15.5),
    ),
    "a replica has been slower than its peer for days": Story(
        Pod({0: healthy(20, started=-3000)}), PEER, Fires("ReplicaSlow", 5, 9, severity="warning")
    ),
    "a person has accepted the slower speed": Story(
        Pod({0: WELL, 10: slow(0.5), 15: learning(0) | _ACCEPTED, 18: healthy(20) | _ACCEPTED}),
        PEER,
        Fires(DROP, 10, 10.5, 14.75, 15.5),
    ),
    "a slow replica gets well": Story(Pod({0: healthy(20), 20: WELL}), PEER, Fires("ReplicaSlow", 5, 9, 19.75, 21.5)),
    "a slow replica is scaled away and another is added later": Story(
        Pod({0: healthy(20), 12: GONE}), PEER, _new_pod(20, 40), Fires("ReplicaSlow", 5, 9, 12, 17)
    ),
    "a slow pod is replaced by a slow one": Story(
        _REPLACED,
        _new_pod(14, 20),
        Fires(DROP, 10, 10.5, 16.5, 18),
        Fires("ReplicaSlow", 13, 16.5, 27.75, 30),
        Fires("ReplicaSlow", 25, 27.75, instance="b"),
    ),
    "a slow pod among peers is replaced by a fast one": Story(
        _REPLACED, PEER, _new_pod(14, 40), Fires(DROP, 10, 10.5, 16.5, 18), Fires("ReplicaSlow", 13, 16.5, 25, 30)
    ),
    "a slow pod is replaced by another model": Story(
        _REPLACED,
        _new_pod(14, 10, model="larger"),
        Fires(DROP, 10, 10.5, 16.5, 18),
        Fires("ReplicaSlow", 13, 16.5, 21.75, 23),
    ),
    "a slow server's sidecar forgets what it had learned": Story(
        Pod({0: WELL, 10: slow(0.5), 15: UNREACHABLE, 15.5: learning(15.5), 18.5: healthy(20, 15.5)}),
        Fires(DROP, 10, 10.5, 18.5, 20),
        Fires("ReplicaSlow", 15, 18.5),
    ),
    "a release is half as fast": Story(
        Pod({0: WELL, 19: GONE}), _new_pod(10, 20, version="4"), Fires("ReplicaSlow", 21, 24, instance="b")
    ),
    "a rolling update": Story(Pod({0: WELL, 19: GONE}), _new_pod(10, 38, version="4")),
    "a peer serves another model": Story(Pod({0: healthy(20, model="larger")}), PEER),
    "a peer serves another model under a model label of the user's": Story(
        Pod({0: healthy(20, model="larger")}, labels={"model": "chat"}),
        Pod({0: WELL}, "peer", labels={"model": "chat"}),
    ),
    "a slow replica under a model label of the user's": Story(
        Pod({0: healthy(20)}, labels={"model": "chat"}),
        Pod({0: WELL}, "peer", labels={"model": "chat"}),
        Fires("ReplicaSlow", 5, 9),
    ),
    "another target is faster": Story(Pod({0: healthy(20)}), Pod({0: WELL}, "b", "other")),
    "speeds are noisy": Story(
        Pod({minute: healthy((34, 46, 40, 28, 43)[minute % 5]) for minute in range(MINUTES)}),
        Pod({0: WELL, 10: healthy(80), 12: WELL}, "peer"),
    ),
}

_FAILED = Pod({**loading(0), 20: GONE})
_OUTAGES = {
    "a model loads for ten minutes": Story(Pod({**loads(0, 10), 10: WELL})),
    "a loading pod is deleted": Story(Pod({**loads(0, 10), 10: GONE}), PEER),
    "a server never starts": Story(Pod(loading(0)), Fires("ProbesFailing", 15, 15.5)),
    "a pod that never started is replaced": Story(
        _FAILED,
        Pod(loading(21), "b"),
        Fires("ProbesFailing", 15, 15.5, 23, 25),
        Fires("ProbesFailing", 21, 22, instance="b"),
    ),
    "a pod that never started is replaced while a peer works": Story(
        _FAILED, PEER, Pod(loading(21), "b"), Fires("ProbesFailing", 15, 15.5, 19.75, 25)
    ),
    "an outage was over before the pod was replaced": Story(
        Pod({0: WELL, 5: failing(1), 10: WELL, 20: GONE}),
        Pod(loading(21), "b"),
        Fires("ProbesFailing", 5, 5.5, 9.75, 11),
    ),
    "the sidecar of a dead server restarts while a peer works": Story(
        Pod({0: WELL, 10: failing(1), 15: UNREACHABLE, **loading(15.5)}),
        PEER,
        Fires("ProbesFailing", 10, 10.5),
    ),
    "the outcome and the version change": Story(
        Pod({0: WELL, 10: failing(1), 15: failing(0.5, "timeout", version="4")}), Fires("ProbesFailing", 10, 10.5)
    ),
    "few probes fail": Story(Pod({0: failing(0.1)})),
}

_PATHS = {
    "a server and its path fail together": Story(
        Pod({0: WELL, 10: holding("overloaded"), 20: WELL}),
        Pod({0: WELL, 10.5: failing(1), 21: WELL}, target="llm-path"),
        Fires("ServerOverloaded", 10, 10.25, 19.75, 21),
    ),
    "another service's path fails": Story(
        Pod({0: WELL, 10: holding("stalled")}),
        Pod({0: WELL, 11: failing(1)}, target="search-path"),
        Fires("GenerationStalled", 10, 10.25),
        Fires("ProbesFailing", 11, 11.5, target="search-path"),
    ),
    "a warning does not hide the path's outage": Story(
        Pod({0: WELL, 10: slow(0.8)}),
        Pod({0: WELL, 11: failing(1)}, target="llm-path"),
        Fires(DEGRADED, 10, 10.5),
        Fires("ProbesFailing", 11, 11.5, target="llm-path"),
    ),
}


def _tap(turned_away_a_second):
    return WELL | {"tap_open_requests": 0, "tap_turned_away_requests_total": PerSecond(turned_away_a_second)}


def _fleet(replicas, success=1, unwatched=0):
    values = {"replicas": replicas, "success": success, "unwatched_replicas": unwatched}
    return {"up": 1, **{f"discovery_{name}": value for name, value in values.items()}}


def _sidecar_warns(*times):
    return Fires("SidecarDown", *times, target=None, severity="warning")


_ABSENCES = {
    "all pods go": Story(
        Pod({0: WELL, 10: GONE}),
        Pod({0: WELL, 8: GONE}, "b"),
        Pod({0: WELL, 10: GONE}, target="llm-path"),
        Fires("TargetVanished", 12, 14, instance=None),
    ),
    "the pods come back": Story(
        Pod({0: WELL, 10: GONE}), _new_pod(20, 40), Fires("TargetVanished", 12, 14, 19.75, 21, instance=None)
    ),
    "a pod is recreated after two minutes": Story(Pod({0: WELL, 10: GONE}), _new_pod(12, 40)),
    "a target is taken out of the config": Story(Pod({0: WELL, 10: {"up": 1}})),
    "a fleet has no replica for a while": Story(
        Pod({0: _fleet(2), 10: _fleet(0), 20: _fleet(1)}),
        Pod({0: _fleet(2), 10: _fleet(0), 20: _fleet(1)}, "another shard"),
        Fires("FleetEmpty", 12, 12.5, 19.75, 21, instance=None),
    ),
    "a fleet's only pod is replaced": Story(Pod({0: _fleet(1), 10: _fleet(0), 11: _fleet(1)})),
    "lookups fail": Story(
        Pod({0: _fleet(2), 5: _fleet(2, success=0), 5.5: _fleet(2), 10: _fleet(2, success=0)}),
        Fires("DiscoveryFailing", 12, 14),
    ),
    "a fleet outgrows its sidecar": Story(
        Pod({0: _fleet(1000), 10: _fleet(1030, unwatched=6)}), Fires("DiscoveryFailing", 12, 14)
    ),
    "the tap keeps turning users away": Story(
        Pod({0: _tap(0), 10: _tap(1), 20: _tap(0)}), Fires("TapTurnsUsersAway", 12.5, 13.5, 21, 22.5)
    ),
    "the tap turns users away for a moment": Story(Pod({0: _tap(0), 10: _tap(1), 10.25: _tap(0)})),
    "the sidecar is down": Story(Pod({0: WELL, 10: UNREACHABLE}), _sidecar_warns(12, 13)),
    "with-a-tap/tokenpulse": Story(Pod({0: _tap(0), 10: UNREACHABLE}), Fires("SidecarDown", 11, 11.5, target=None)),
    "a sidecar with a tap restarts": Story(Pod({0: _tap(0), 10: UNREACHABLE, 10.5: _tap(0)})),
    "the tap was taken away before": Story(Pod({0: _tap(0), 5: WELL, 10: UNREACHABLE}), _sidecar_warns(12, 13)),
    "something else is down": Story(Pod({0: UNREACHABLE})),
    "never-answered/tokenpulse": Story(Pod({0: UNREACHABLE}), _sidecar_warns(2, 2)),
    "a load test ends": Story(Pod({0: LOAD_TEST, 10: UNREACHABLE}), Pod({0: LOAD_TEST, 10: GONE}, "b", "other")),
}


def _drops(rate):
    return {"exported_requests_total": PerSecond(rate)}


_WARNINGS = {
    "a receiver is down": Story(
        Pod({0: WELL, 5: WELL | {"notifications_waiting": 1}, 6: WELL, 10: WELL | {"notifications_waiting": 1}}),
        Fires("NotificationsFailing", 15, 15.5),
    ),
    "the receiver of spans is down for a moment, and then for good": Story(
        Pod({0: _drops(0), 2: _drops(1), 3: _drops(0), 10: _drops(1)}, labels={"result": "dropped"}),
        Fires("SpansDropped", 20, 21),
    ),
    "the disk is full": Story(
        Pod({0: WELL | {"state_saved": 1}, 10: WELL | {"state_saved": 0}}), Fires("StateNotSaved", 15, 15.5)
    ),
    "a long queue": Story(Pod({0: queue(0.1), 10: queue(5)}), Fires("QueueTimeHigh", 12, 14)),
    "a queue of unknown length": Story(
        Pod({0: WELL, 10: WELL | {"server_requests_waiting": 3}}), Fires("QueueTimeHigh", 12, 14)
    ),
    "one slow request": Story(Pod({0: queue(0.01), 10: queue(20), 10.5: queue(0.01)})),
    "the server's metrics break": Story(
        Pod({0: WELL | {"server_scrape_success": 1}, 10: WELL | {"server_scrape_success": 0}}),
        Fires("ServerMetricsUnavailable", 12, 14),
    ),
    "the metrics of a loading server": Story(
        Pod({0: loading(0)[1] | {"server_scrape_success": 0}, 10: WELL | {"server_scrape_success": 1}})
    ),
}

STORIES = dict(_conditions()) | _SLOWDOWNS | _REPLICAS | _OUTAGES | _PATHS | _ABSENCES | _WARNINGS
