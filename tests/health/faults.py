"""Faults that the modelled engine does not have. Each changes the observations of a run."""

import math
import random

from msgspec import structs

from collector.data.observation import ProbeFinished, ScrapeFinished, ServerDetected, time_of
from collector.data.record import Record
from collector.data.snapshot import Scrape
from tests.health.runs import END, FAULT_AT
from tests.modelled import views
from tests.modelled.observe import TARGET


def _records(observations, change, start, until):
    return views.with_records(observations, lambda at, record: change(record) if start <= at < until else {})


def _snapshots(observations, change, start, until):
    for each in observations:
        if isinstance(each, ScrapeFinished) and each.scrape.snapshot and start <= each.scrape.at < until:
            each = ScrapeFinished(TARGET, structs.replace(each.scrape, snapshot=change(each.scrape.snapshot)))
        yield each


def _snapshot_before(observations, at):
    return [each for each in observations if isinstance(each, ScrapeFinished) and each.scrape.at < at][
        -1
    ].scrape.snapshot


def _merged(observations, more):
    return sorted([*observations, *more], key=time_of)


def _failed_probe(at, outcome, mode, **fields):
    record = Record(started_at=at - 0.003, mode=mode, outcome=outcome, duration_seconds=0.003, **fields)
    return ProbeFinished(TARGET, at, "default", record)


def probes_fail(observations, outcome, start=FAULT_AT, until=math.inf, every=1):
    """With `every`, only one round in so many fails."""
    for each in observations:
        if isinstance(each, ProbeFinished) and start <= each.at < until and each.record.started_at // 10 % every == 0:
            each = _failed_probe(each.at, outcome, each.record.mode)
        yield each


def scrapes_fail(observations, start=FAULT_AT, until=math.inf, every=1):
    for each in observations:
        if isinstance(each, ScrapeFinished) and start <= each.scrape.at < until and each.scrape.at // 5 % every == 0:
            each = ScrapeFinished(TARGET, Scrape(each.scrape.at, 0.0, None, "refused"))
        yield each


def counters_reset(observations, at=FAULT_AT):
    observations = list(observations)
    before = _snapshot_before(observations, at)

    def change(snapshot):
        return structs.replace(
            snapshot,
            counters={name: value - before.counters[name] for name, value in snapshot.counters.items()},
            requests={name: value - before.requests[name] for name, value in snapshot.requests.items()},
            histograms={name: value.since(before.histograms[name]) for name, value in snapshot.histograms.items()},
        )

    return _snapshots(observations, change, at, math.inf)


def counters_withheld(observations, start=FAULT_AT, until=math.inf):
    """The sidecar leaves only the gauges while it suspects that several processes answer its scrapes."""
    return _snapshots(
        observations, lambda snapshot: structs.replace(snapshot, counters={}, requests={}, histograms={}), start, until
    )


def server_away(observations, start=FAULT_AT, until=math.inf):
    return scrapes_fail(probes_fail(observations, "unreachable", start, until), start, until)


def server_restarts(observations, seconds=30):
    return server_away(counters_reset(observations, FAULT_AT + seconds), until=FAULT_AT + seconds)


def maintenance(observations, seconds=3600):
    """The path answers 503 with a Retry-After of an hour, and the sidecar backs off to a probe every 45 s."""
    times = range(FAULT_AT + 45, FAULT_AT + seconds, 45)
    refusals = [_failed_probe(at, "overloaded", "stream", status=503, retry_after_seconds=3600) for at in times]
    return [*(each for each in observations if time_of(each) < FAULT_AT), *refusals]


def users_fail(observations, share=1.0, outcome="server_error", until=math.inf):
    """The server counts a share of the requests that are not probes under another outcome."""
    failed = users = probes = 0
    for each in observations:
        probes += isinstance(each, ProbeFinished)
        if isinstance(each, ScrapeFinished):
            snapshot = each.scrape.snapshot
            users_before, users = users, snapshot.requests["ok"] - probes
            if FAULT_AT <= each.scrape.at < until:
                failed += share * (users - users_before)
            requests = snapshot.requests | {"ok": snapshot.requests["ok"] - int(failed)}
            requests[outcome] = requests.get(outcome, 0) + int(failed)
            snapshot = structs.replace(snapshot, requests=requests)
            each = ScrapeFinished(TARGET, structs.replace(each.scrape, snapshot=snapshot))
        yield each


def _delayed(record, seconds, phase):
    fields = {"duration_seconds": record.duration_seconds + seconds}
    if record.ttft_seconds:
        fields["ttft_seconds"] = record.ttft_seconds + seconds
    if record.phases:
        fields["phases"] = record.phases | {phase: record.phases[phase] + seconds}
    return fields


def proxy_delay(observations, seconds, until=math.inf):
    return _records(observations, lambda record: _delayed(record, seconds, "outside"), FAULT_AT, until)


def late_first_tokens(observations, seconds, until=math.inf):
    return _records(observations, lambda record: _delayed(record, seconds, "inference"), FAULT_AT, until)


def queue_delay(observations, seconds, until=math.inf):
    """Probes wait in a queue, as on a server whose users do."""
    return _records(observations, lambda record: _delayed(record, seconds, "queue"), FAULT_AT, until)


def buffered(observations, until=math.inf):
    """A proxy holds each stream until it is complete."""

    def change(record):
        if not record.chunk_gaps_us:
            return {}
        gaps = [20] * len(record.chunk_gaps_us)
        return {"ttft_seconds": record.duration_seconds - 0.001, "tpot_seconds": None, "chunk_gaps_us": gaps}

    return _records(observations, change, FAULT_AT, until)


def _stretched(record, factor):
    if not record.chunk_gaps_us:
        return {}
    return {
        "tpot_seconds": record.tpot_seconds * factor,
        "chunk_gaps_us": [round(gap * factor) for gap in record.chunk_gaps_us],
        "duration_seconds": record.ttft_seconds + (record.duration_seconds - record.ttft_seconds) * factor,
    }


def noisy_steps(observations, deviation, seed=0):
    """Each probe's steps are longer or shorter by a log-normal factor, from the start of the run."""
    rng = random.Random(seed)
    return _records(observations, lambda record: _stretched(record, rng.lognormvariate(0, deviation)), 0, math.inf)


def one_slow_probe(observations):
    return _records(observations, lambda record: _stretched(record, 10), FAULT_AT, FAULT_AT + 10)


def only_non_streaming(observations):
    return (each for each in observations if not isinstance(each, ProbeFinished) or each.record.mode == "plain")


def becomes(observations, at=FAULT_AT, **identity):
    """The server reports another model or version."""
    first, *rest = observations
    return _merged([first, *rest], [ServerDetected(TARGET, at, structs.replace(first.identity, **identity))])


def between(observations, start, until=END):
    return (each for each in observations if start <= time_of(each) < until)


def later(observations, seconds):
    for each in observations:
        if isinstance(each, ScrapeFinished):
            yield structs.replace(each, scrape=structs.replace(each.scrape, at=each.scrape.at + seconds))
        else:
            yield structs.replace(each, at=each.at + seconds)
