"""What the rules must make of each situation, at the default thresholds. Every story lasts 35 minutes."""

from tests.alerts.pods import (
    GONE,
    UNREACHABLE,
    PerSecond,
    Pod,
    condition,
    failing,
    healthy,
    holding,
    learning,
    loading,
    phase,
    slow,
)
from tests.alerts.promtool import Fires, Story

MINUTES = 35
ALERT_OF = {
    "stalled": "GenerationStalled",
    "errors": "UserRequestsFailing",
    "first_token_slow": "FirstTokenSlow",
    "overloaded": "ServerOverloaded",
    "probes_failing": "ProbesFailing",
    "buffered": "StreamsBuffered",
}
DROP, DEGRADED = "TokenThroughputDrop", "TokenThroughputDegraded"
WELL = healthy()
PEER = Pod({0: WELL}, "peer")
LOAD_TEST = {
    "up": 1,
    "server_scrape_success": 0,
    "server_requests_waiting": 9,
    'requests_total,probe="bench",mode="stream",outcome="timeout"': PerSecond(1),
}


def _bare(name, value, **more):
    return {condition(name): value, **more}


def _conditions():
    for name, alert in ALERT_OF.items():
        yield (
            f"{name} from the condition alone",
            Story(Pod({0: _bare(name, 0), 10: _bare(name, 1), 20: _bare(name, 0)}), Fires(alert, 10, 10.5, 19.75, 21)),
        )
        # The new process reports 0 until it has seen the fault for long enough.
        restart = {15: UNREACHABLE, 15.5: learning(15.5), 17.5: holding(name, 15.5, started=15.5)}
        yield (
            f"{name} across a restart",
            Story(Pod({0: WELL, 10: holding(name, 9), **restart}), Fires(alert, 10, 10.5)),
        )
    yield (
        "a restart does not bring back what was over",
        Story(
            Pod({0: WELL, 10: holding("errors", 9), 14: WELL, 15: UNREACHABLE, 15.5: healthy(started=15.5)}),
            Fires("UserRequestsFailing", 10, 10, 13.75, 15),
        ),
    )


def _new_pod(start, speed, instance="b", **options):
    """Its model takes 8 minutes to load, and its speed is known 3 minutes later."""
    pages = {
        start: loading(start, failing=False),
        start + 1: loading(start),
        start + 8: learning(start, **options),
        start + 11: healthy(speed, start, **options),
    }
    return Pod(pages, instance)


_SLOWDOWNS = {
    "healthy": Story(Pod({0: WELL})),
    "a drop from the condition and the ratio alone": Story(
        Pod({0: _bare("slow", 0, speed_ratio=1), 10: _bare("slow", 1, speed_ratio=0.5)}), Fires(DROP, 10, 10.5)
    ),
    "a low ratio without the condition": Story(Pod({0: _bare("slow", 0, speed_ratio=0.5)})),
    "a drop and its end": Story(Pod({0: WELL, 10: slow(0.5, 8), 20: WELL}), Fires(DROP, 10, 10.5, 19.75, 21)),
    "a mild slowdown": Story(Pod({0: WELL, 10: slow(0.8, 8), 20: WELL}), Fires(DEGRADED, 10, 10.5, 19.75, 21)),
    "a mild slowdown gets worse": Story(
        Pod({0: WELL, 10: slow(0.8, 8), 20: slow(0.6, 8)}),
        Fires(DEGRADED, 10, 10.5, 19.75, 20.5),
        Fires(DROP, 20, 20.5),
    ),
    "a drop pages until it has recovered": Story(
        Pod({0: WELL, 10: slow(0.5, 8), 15: slow(0.8, 8, 0.5), 25: slow(0.88, 8, 0.5)}),
        Fires(DROP, 10, 10.5, 24.75, 25.5),
        Fires(DEGRADED, 25, 25.5),
    ),
    "a drop across a restart": Story(
        Pod({0: WELL, 10: slow(0.5, 8), 15: UNREACHABLE, 15.5: learning(15.5), 17: slow(0.5, 8, started=15.5)}),
        Fires(DROP, 10, 10.5),
    ),
}

_REPLACED = Pod({0: WELL, 10: slow(0.5, 8), 13: GONE})
_REPLICAS = {
    "a slow replica among peers": Story(Pod({0: healthy(20)}), PEER, Fires("ReplicaSlow", 5, 9)),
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
        Pod({0: WELL, 10: slow(0.5, 8), 15: UNREACHABLE, 15.5: learning(15.5), 18.5: healthy(20, 15.5)}),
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

_FAILED = Pod({0: loading(0), 20: GONE})
_OUTAGES = {
    "a model loads for ten minutes": Story(
        Pod({0: loading(0), 10: failing(0.9, 0, "unreachable"), 11.25: WELL}),
    ),
    "a loading pod is deleted": Story(Pod({0: loading(0), 10: GONE}), PEER),
    "a server never starts": Story(Pod({0: loading(0)}), Fires("ProbesFailing", 15, 15.5)),
    "a pod that never started is replaced": Story(
        _FAILED,
        Pod({21: loading(21, failing=False), 22: loading(21)}, "b"),
        Fires("ProbesFailing", 15, 15.5, 23, 25),
        Fires("ProbesFailing", 21, 22, instance="b"),
    ),
    "a pod that never started is replaced while a peer works": Story(
        _FAILED, PEER, Pod({21: loading(21)}, "b"), Fires("ProbesFailing", 15, 15.5, 19.75, 25)
    ),
    "an outage was over before the pod was replaced": Story(
        Pod({0: WELL, 5: failing(1, 4), 10: WELL, 20: GONE}),
        Pod({21: loading(21)}, "b"),
        Fires("ProbesFailing", 5, 5.5, 9.75, 11),
    ),
    "the sidecar of a dead server restarts while a peer works": Story(
        Pod({0: WELL, 10: failing(1, 9), 15: UNREACHABLE, 15.5: loading(15.5, False), 16.5: loading(15.5)}),
        PEER,
        Fires("ProbesFailing", 10, 10.5),
    ),
    "the outcome and the version change": Story(
        Pod({0: WELL, 10: failing(1, 9), 15: failing(0.5, 9, "timeout", version="4")}), Fires("ProbesFailing", 10, 10.5)
    ),
    "few probes fail": Story(Pod({0: failing(0.1, 0)})),
    "probes time out in a stall, and are counted for a while after it": Story(
        Pod({0: WELL, 10: holding("stalled", 8) | {condition("probes_failing"): 1}, 20: failing(0.8, 8), 21.25: WELL}),
        Fires("GenerationStalled", 10, 10, 19.75, 21),
    ),
}

_PATHS = {
    "a server and its path fail together": Story(
        Pod({0: WELL, 10: holding("overloaded", 9), 20: WELL}),
        Pod({0: WELL, 10.5: failing(1, 9), 21: WELL}, target="llm-path"),
        Fires("ServerOverloaded", 10, 10, 19.75, 21),
    ),
    "another service's path fails": Story(
        Pod({0: WELL, 10: holding("stalled", 8)}),
        Pod({0: WELL, 11: failing(1, 9)}, target="search-path"),
        Fires("GenerationStalled", 10, 10),
        Fires("ProbesFailing", 11, 11.5, target="search-path"),
    ),
    "a warning does not hide the path's outage": Story(
        Pod({0: WELL, 10: slow(0.8, 8)}),
        Pod({0: WELL, 11: failing(1, 9)}, target="llm-path"),
        Fires(DEGRADED, 10, 10.5),
        Fires("ProbesFailing", 11, 11.5, target="llm-path"),
    ),
}


def _tap(turned_away_a_second):
    return WELL | {"tap_turned_away_requests_total": PerSecond(turned_away_a_second)}


def _fleet(replicas, success=1, unwatched=0):
    values = {"replicas": replicas, "success": success, "unwatched_replicas": unwatched}
    return {"up": 1, **{f"discovery_{name}": value for name, value in values.items()}}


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
    "the sidecar is down": Story(Pod({0: WELL, 10: UNREACHABLE}), Fires("SidecarDown", 12, 13, target=None)),
    "something else is down": Story(Pod({0: UNREACHABLE})),
    "never-answered/tokenpulse": Story(Pod({0: UNREACHABLE}), Fires("SidecarDown", 2, 2, target=None)),
    "a load test ends": Story(Pod({0: LOAD_TEST, 10: UNREACHABLE}), Pod({0: LOAD_TEST, 10: GONE}, "b", "other")),
}

_WARNINGS = {
    "a long queue": Story(
        Pod({0: WELL | phase("queue", 0.1), 10: WELL | phase("queue", 5)}), Fires("QueueTimeHigh", 12, 14)
    ),
    "a queue of unknown length": Story(
        Pod({0: WELL, 10: WELL | {"server_requests_waiting": 3}}), Fires("QueueTimeHigh", 12, 14)
    ),
    "a slow path": Story(
        Pod({0: WELL | phase("outside", 0.01), 10: WELL | phase("outside", 0.6)}), Fires("OutsideLatencyHigh", 12, 15)
    ),
    "one slow request": Story(
        Pod({0: WELL | phase("outside", 0.01), 10: WELL | phase("outside", 20), 10.25: WELL | phase("outside", 0.01)})
    ),
    "the server's metrics break": Story(
        Pod({0: WELL | {"server_scrape_success": 1}, 10: WELL | {"server_scrape_success": 0}}),
        Fires("ServerMetricsUnavailable", 12, 14),
    ),
    "the metrics of a loading server": Story(
        Pod({0: loading(0) | {"server_scrape_success": 0}, 10: WELL | {"server_scrape_success": 1}})
    ),
}

STORIES = dict(_conditions()) | _SLOWDOWNS | _REPLICAS | _OUTAGES | _PATHS | _ABSENCES | _WARNINGS
