"""Each function changes a modelled server's observations, to stage a fault or another kind of server."""

from msgspec import structs

from collector.data.observation import ScrapeFinished, ServerDetected
from collector.data.snapshot import Histogram, Scrape
from collector.data.status import Identity
from tests.dashboards.scrapes import time_of
from tests.modelled.views import with_records

TOP_BUCKET = 30.0
_NO_TIMINGS = dict.fromkeys(("ttft_seconds", "tpot_seconds", "chunk_gaps_us", "phases", "output_tokens"))


def _with_scrapes(observations, change, start=0):
    for observation in observations:
        if isinstance(observation, ScrapeFinished) and observation.scrape.at >= start:
            observation = structs.replace(observation, scrape=change(observation.scrape))
        yield observation


def _with_snapshots(observations, change, start=0):
    """`change` takes the first snapshot from `start` on and the present one, and returns the fields to replace."""
    first = None

    def change_scrape(scrape):
        nonlocal first
        first = first or scrape.snapshot
        return structs.replace(scrape, snapshot=structs.replace(scrape.snapshot, **change(first, scrape.snapshot)))

    return _with_scrapes(observations, change_scrape, start)


def _with_records_from(observations, change, start=0):
    return with_records(observations, lambda at, record: change(record) if at >= start else {})


def in_full(observations, share_over=0.0):
    """Add what real servers report and the model leaves out. `share_over` of the requests exceed the top bucket."""

    def with_buckets(histogram):
        under = round(histogram.count * (1 - share_over))
        return structs.replace(histogram, buckets=((5.0, under // 2), (TOP_BUCKET, under)))

    def change_snapshot(_, snapshot):
        finished = snapshot.requests["ok"]
        more = {"validation": Histogram(finished, finished * 0.001)}
        more["reported_time_per_token"] = Histogram(finished, finished * 0.04)
        histograms = {name: with_buckets(each) for name, each in (snapshot.histograms | more).items()}
        return {"histograms": histograms, "requests": {"server_error": 0} | snapshot.requests}

    def change_record(record):
        if not record.phases:
            return {}
        phases = record.phases | {"validation": 0.001, "unexplained": 0.001}
        return {"phases": phases, "phase_source": "headers", "duration_seconds": sum(phases.values())}

    return _with_records_from(_with_snapshots(observations, change_snapshot), change_record)


def speculating(observations):
    """Add the figures of an engine that speculates and is disaggregated, by every server's way of giving them."""

    def change(_, snapshot):
        counts = dict.fromkeys(("speculative_steps", "speculative_accepted_tokens"), snapshot.counters["output_tokens"])
        counts |= {"preemptions": 0, "kv_transfer_failures": 0}
        return {"counters": snapshot.counters | counts, "gauges": snapshot.gauges | {"speculative_tokens_per_step": 2}}

    return _with_snapshots(observations, change)


def serving(observations, *releases):
    """Each release is a time, a version and a model. They replace the server's identity, but not its batch limit."""
    observations = list(observations)
    limit = next((each.identity.batch_limit for each in observations if isinstance(each, ServerDetected)), None)
    detections = [
        ServerDetected("t", at, Identity("tgi", "TGI", model, version, limit)) for at, version, model in releases
    ]
    others = [observation for observation in observations if not isinstance(observation, ServerDetected)]
    return sorted(detections + others, key=time_of)


def in_group(observations, target, group):
    for each in observations:
        more = {"identity": structs.replace(each.identity, group=group)} if isinstance(each, ServerDetected) else {}
        yield structs.replace(each, target=target, **more)


def users_end_as(observations, outcome, start):
    """From `start` on, as many requests have this outcome as succeed."""

    def change(first, snapshot):
        return {"requests": snapshot.requests | {outcome: snapshot.requests["ok"] - first.requests["ok"]}}

    return _with_snapshots(observations, change, start)


def users_wait(observations, seconds, start):
    def change(first, snapshot):
        histograms = dict(snapshot.histograms)
        waited = seconds * (snapshot.requests["ok"] - first.requests["ok"])
        for name in ("queue", "request_duration"):
            histograms[name] = structs.replace(histograms[name], sum=histograms[name].sum + waited)
        return {"histograms": histograms}

    return _with_snapshots(observations, change, start)


def without_tokens_or_buckets(observations):
    def change(_, snapshot):
        histograms = {name: structs.replace(each, buckets=()) for name, each in snapshot.histograms.items()}
        return {"counters": {}, "histograms": histograms}

    return _with_snapshots(observations, change)


def scrapes_fail(observations, start):
    return _with_scrapes(observations, lambda scrape: Scrape(scrape.at, 0.0, None, "HTTP 500"), start)


def probes_end_as(observations, outcome, start):
    return _with_records_from(observations, lambda _: {"outcome": outcome, **_NO_TIMINGS}, start)


def probes_with(observations, **fields):
    return _with_records_from(observations, lambda _: fields)


def first_tokens_late(observations, seconds, start):
    def change(record):
        if record.mode != "stream":
            return {}
        return {"ttft_seconds": record.ttft_seconds + seconds, "duration_seconds": record.duration_seconds + seconds}

    return _with_records_from(observations, change, start)


def path_delayed(observations, seconds, start):
    def change(record):
        phases = record.phases | {"outside": record.phases["outside"] + seconds}
        return {"phases": phases, "duration_seconds": record.duration_seconds + seconds}

    return _with_records_from(observations, change, start)


def phases_by_mode(observations, **phases):
    """Give every probe of a mode these phases, and the duration that they add up to."""

    def change(record):
        own = phases.get(record.mode)
        if own is None:
            return {}
        return {"phases": own, "phase_source": "body", "duration_seconds": sum(own.values())}

    return _with_records_from(observations, change)
