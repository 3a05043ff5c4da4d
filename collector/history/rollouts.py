"""Find the rollouts of a period, and compare the speed before and after each at a like load.

A rollout is a restart, a new version, model or setting, or replicas that replace others.
Buckets are sorted by running requests, and each load that both sides have gives a median speed.
The speed is that of the probes, or else of users' streams, or else of the server's counters.
A change is clear if it is over 5% and over twice its standard error. Longer contexts are not allowed for.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from collector.history.events import Event, find_events
from collector.history.past import Buckets, Past, Period, ceiling, floor, mean, of_targets
from collector.history.tables import SERVER, TRAFFIC

_TOGETHER_SECONDS = 900.0  # Changes to one service that follow one another this closely are one rollout.
_WARM_UP_SECONDS = 60.0  # The speed in this time after a rollout is left out.
_BUCKETS_ON_A_SIDE = 720  # This is a day of the middle length, so that a load of every hour can be matched.
_LIKE_LOAD = 1.25  # Loads are alike if they fall into the same one of ranges that grow by this factor.
_FEWEST_AT_A_LOAD = 2
_FEWEST_PAIRS = 5  # With fewer pairs of buckets, no comparison is given.
_NOTICEABLE = 0.05
_ERROR_OF_A_MEDIAN = 1.86  # This turns a median absolute deviation into the standard error of one sample's median.

_SpeedsByLoad = dict[int, list[float]]


class Comparison(NamedTuple):
    """Speeds are those of one stream, in tokens a second."""

    before: float
    after: float
    margin: float  # The ratio of the two may be off by this share.
    source: str
    lowest_load: float
    highest_load: float

    @property
    def change(self) -> float:
        return self.after / self.before - 1

    @property
    def is_clear(self) -> bool:
        return abs(self.change) > max(self.margin, _NOTICEABLE)


class Rollout(NamedTuple):
    service: str
    period: Period
    changes: list[str]
    old: list[str]  # These targets ran before it, and the next ones after it.
    new: list[str]
    comparison: Comparison | None = None
    why_not: str | None = None


def _clusters(events: list[Event]) -> Iterator[list[Event]]:
    """Take one service's events, the oldest first."""
    cluster: list[Event] = []
    for event in events:
        if cluster and event.at - cluster[-1].at > _TOGETHER_SECONDS:
            yield cluster
            cluster = []
        cluster.append(event)
    yield from [cluster] if cluster else []


def _rollout_of(cluster: list[Event]) -> Rollout | None:
    """Replicas that only join or only leave are scaling, and one that leaves and comes back has not been replaced."""
    changed, joined, left = (
        {each.target for each in cluster if each.kind == kind} for kind in ("release", "joined", "left")
    )
    gone, come = left - joined, joined - left
    is_replaced = bool(gone and come)
    if not changed and not is_replaced:
        return None
    events = [each for each in cluster if each.kind == "release" or is_replaced]
    changes = list(dict.fromkeys(each.text for each in events if each.kind == "release"))
    changes += [f"Replicas were replaced: {len(gone):,} left and {len(come):,} joined"] if is_replaced else []
    old, new = (changed | gone, changed | come) if is_replaced else (changed, changed)
    return Rollout(cluster[0].service, Period(events[0].at, events[-1].at), changes, sorted(old), sorted(new))


def _speeds(past: Past, buckets: Buckets, targets: Sequence[str]) -> dict[str, _SpeedsByLoad]:
    """Return the logarithms of each source's speeds by load. The source that is most alike over time comes first."""
    where, by = of_targets(targets), ["target", "at"]
    server = past.grouped(SERVER, buckets, where, by, SERVER.sums)
    paces = {
        "probes": past.grouped(TRAFFIC, buckets, where.also("source = 'probe'"), by, ["paced", "tpot"]),
        "users' streams": past.grouped(TRAFFIC, buckets, where.also("source != 'probe'"), by, ["paced", "tpot"]),
    }
    found: dict[str, _SpeedsByLoad] = {source: defaultdict(list) for source in (*paces, "the server's counters")}
    for key, values in server.items():
        if (load := mean(values, "running", "with_running")) is None:
            continue
        speeds = [
            *(mean(each.get(key, {}), "paced", "tpot") for each in paces.values()),
            mean(values, "output_tokens", "stream_seconds"),
        ]
        for by_load, speed in zip(found.values(), speeds, strict=True):
            if speed:
                by_load[round(math.log(max(load, 1), _LIKE_LOAD))].append(math.log(speed))
    return found


def _compared(source: str, before: _SpeedsByLoad, after: _SpeedsByLoad) -> Comparison | None:
    """Each load counts by the side that has seen less of it."""
    pairs = {load: min(len(before[load]), len(after[load])) for load in before.keys() & after.keys()}
    pairs = {load: count for load, count in pairs.items() if count >= _FEWEST_AT_A_LOAD}
    if sum(pairs.values()) < _FEWEST_PAIRS:
        return None
    speeds, errors = [], []
    for side in (before, after):
        middles = {load: median(side[load]) for load in pairs}
        speeds.append(math.exp(fmean(middles.values(), pairs.values())))
        deviations = [abs(each - middles[load]) for load in pairs for each in side[load]]
        errors.append(_ERROR_OF_A_MEDIAN * median(deviations) / math.sqrt(len(deviations)))
    margin = 2 * math.hypot(*errors)
    return Comparison(speeds[0], speeds[1], margin, source, _LIKE_LOAD ** min(pairs), _LIKE_LOAD ** max(pairs))


def _with_comparison(past: Past, rollout: Rollout, earliest: float, latest: float) -> Rollout:
    """Short buckets are noisy, so they are used only where there are too few long ones."""
    has_speeds = False
    for step in (past.steps[1], past.steps[0]):
        last_before = floor(rollout.period.start, step)
        first_after = ceiling(rollout.period.end + _WARM_UP_SECONDS, step)
        reach = _BUCKETS_ON_A_SIDE * step
        before = _speeds(
            past, Buckets(step, max(last_before - reach, ceiling(earliest, step)), last_before), rollout.old
        )
        after = _speeds(past, Buckets(step, first_after, min(first_after + reach, floor(latest, step))), rollout.new)
        for source in before:
            has_speeds |= bool(before[source] and after[source])
            if comparison := _compared(source, before[source], after[source]):
                return rollout._replace(comparison=comparison)
    if has_speeds:
        return rollout._replace(why_not="too little was measured at a like load")
    return rollout._replace(why_not="the history lacks the speed or the load on one side")


def find_rollouts(past: Past, period: Period) -> list[Rollout]:
    """Return those that began in the period, the oldest first. Neither side reaches over another rollout."""
    by_service = defaultdict(list)
    for event in reversed(find_events(past, Period(0, period.end), None)):
        by_service[event.service].append(event)
    found = []
    for events in by_service.values():
        rollouts = [rollout for cluster in _clusters(events) if (rollout := _rollout_of(cluster))]
        earliest = [0.0, *(each.period.end + _WARM_UP_SECONDS for each in rollouts)]
        latest = [*(each.period.start for each in rollouts[1:]), period.end]
        for rollout, start, end in zip(rollouts, earliest, latest, strict=False):
            if rollout.period.end >= period.start:
                found.append(_with_comparison(past, rollout, start, end))
    return sorted(found, key=lambda rollout: rollout.period.start)
