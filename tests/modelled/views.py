"""What a sidecar would observe of the same server if it could see less. Each view filters a run's observations."""

from msgspec import structs

from collector.data.observation import ProbeFinished, ScrapeFinished

_STEP_TIMINGS = ("decode_step", "prefill_step", "inter_token", "time_to_first_token")


def _with_snapshots(observations, change):
    for observation in observations:
        if isinstance(observation, ScrapeFinished) and observation.scrape.snapshot:
            scrape = structs.replace(observation.scrape, snapshot=change(observation.scrape.snapshot))
            observation = structs.replace(observation, scrape=scrape)
        yield observation


def with_records(observations, change):
    """`change` takes a time and a record, and returns the fields to replace."""
    for observation in observations:
        if isinstance(observation, ProbeFinished):
            record = structs.replace(observation.record, **change(observation.at, observation.record))
            observation = structs.replace(observation, record=record)
        yield observation


def everything(observations):
    return observations


def no_step_timings(observations):
    def change(snapshot):
        histograms = {name: found for name, found in snapshot.histograms.items() if name not in _STEP_TIMINGS}
        gauges = {name: value for name, value in snapshot.gauges.items() if name != "batch_tokens"}
        return structs.replace(snapshot, histograms=histograms, gauges=gauges)

    return _with_snapshots(observations, change)


def no_probes(observations):
    return (observation for observation in observations if not isinstance(observation, ProbeFinished))


def counters_only(observations):
    return no_probes(no_step_timings(observations))


def no_metrics(observations):
    return (observation for observation in observations if not isinstance(observation, ScrapeFinished))


def counted_at_finish(observations):
    def change(snapshot):
        counters = snapshot.counters | {"output_tokens": snapshot.counters["finished_output_tokens"]}
        return structs.replace(snapshot, counters=counters, live=False)

    return _with_snapshots(no_step_timings(observations), change)


def in_lumps(observations, size=2, start=0.0):
    def change(at, record):
        gaps = record.chunk_gaps_us
        if not gaps or at < start:
            return {}
        lumped = [40] * len(gaps)
        for last in range(2 * size - 2, len(gaps), size):
            lumped[last - size + 1] = sum(gaps[last - size + 1 : last + 1])
        return {"chunk_gaps_us": lumped}

    return with_records(observations, change)
