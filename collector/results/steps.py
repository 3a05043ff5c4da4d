"""Work out a step's metrics from its records and the scrapes around it."""

from typing import NamedTuple

from collector.data import lineup
from collector.data.objective import Objective
from collector.data.record import PHASES
from collector.data.snapshot import Snapshot
from collector.results.client_limit import client_limit
from collector.results.energy import with_gpu_figures
from collector.results.store import Manifest, StoredScrape
from collector.results.summary import (
    Counts,
    ObjectiveResult,
    Stat,
    StepSummary,
    TurnSummary,
    cost_of_a_million,
    enough_samples,
)
from collector.results.tally import Successes, Tally
from collector.results.verdicts.outage import final_silence
from collector.results.verdicts.step import judged


class _Phases(NamedTuple):
    stats: dict[str, Stat] | None = None
    source: str | None = None
    duration: Stat | None = None
    inconsistency: str | None = None


class _Window(NamedTuple):
    before: Snapshot
    after: Snapshot
    timing: lineup.ServerTiming


def _window(tally: Tally, scrapes: list[StoredScrape]) -> _Window | None:
    """Return the scrapes around the step, if they show that our requests were the only ones."""
    by_role = {scrape.role: scrape.snapshot for scrape in scrapes}
    before, after = by_role.get("before"), by_role.get("after")
    if before is None or after is None:
        return None
    timing = lineup.timing_between(before, after, tally.ok.count, tally.ok.tokens("output_tokens"), tally.token_sources)
    return _Window(before, after, timing) if timing else None


def _phases(tally: Tally, timing: lineup.ServerTiming | None, plausible_share: float) -> _Phases:
    """Use the requests' own phases if all have them, else the scrapes' means, else those of the requests that do."""
    series, count = tally.ok.series, tally.ok.count
    inconsistency = None
    mean = series["latency"].statistic("mean")
    if timing and mean and len(series["lined_up"]) < count:
        means, inconsistency = lineup.split(mean, timing, plausible_share)
        if means:
            stats = {name: Stat(seconds, count=count) for name, seconds in means.items()}
            return _Phases(stats, "scrape", Stat(mean, count=count), inconsistency)
    if not tally.phase_sources:
        return _Phases(inconsistency=inconsistency)
    stats = {name: stat for name in PHASES if (stat := series[name].stat())}
    [(commonest_source, _)] = tally.phase_sources.most_common(1)
    return _Phases(stats, commonest_source, series["lined_up"].stat(), inconsistency)


def _scraped_hit_ratio(before: Snapshot, after: Snapshot) -> float | None:
    names = ("cache_hit_tokens", "cache_lookup_tokens")
    if not after.counters.keys() >= set(names):
        return None
    hits, lookups = (after.counters[name] - before.counters.get(name, 0) for name in names)
    return hits / lookups if lookups else None


def _judge(objective: Objective, tally: Tally, whole_step: dict[str, float | None], phases: _Phases) -> ObjectiveResult:
    """This goes by the value alone, and the verdict weighs its noise. An unknown value meets no objective."""
    few_samples = False
    phase = (phases.stats or {}).get(objective.metric)
    if objective.statistic is None:
        value = whole_step[objective.metric]
    elif objective.statistic == "mean" and phase:
        value = phase.mean
    else:
        series = tally.ok.series[tally.series_name(objective.metric)]
        value = series.statistic(objective.statistic)
        few_samples = value is not None and not enough_samples(objective.statistic, len(series))
    met = value is not None and objective.holds(value)
    return ObjectiveResult(objective.text, value, objective.unit, met, few_samples)


def _turn(turn: int, successes: Successes) -> TurnSummary:
    input_tokens = successes.tokens("input_tokens")
    return TurnSummary(
        turn=turn,
        request_duration_seconds=successes.series["latency"].stat(),
        ttft_seconds=successes.series["ttft"].stat(),
        mean_input_tokens=None if input_tokens is None else input_tokens / successes.count,
        cache_hit_ratio=successes.cache_hit_ratio(),
    )


def _counts(tally: Tally) -> Counts:
    cancelled = tally.errors["cancelled"].count if "cancelled" in tally.errors else 0
    unsuccessful = sum(failures.count for failures in tally.errors.values())
    return Counts(ok=tally.ok.count, failed=unsuccessful - cancelled, cancelled=cancelled)


def _goodput_is_known(tally: Tally, results: list[ObjectiveResult]) -> bool:
    """Goodput judges each request, so it needs each request's own value of any phase that has an objective."""
    if not results or any(result.value is None for result in results):
        return False
    phases = [objective.metric for objective in tally.objectives if objective.metric in PHASES]
    return all(len(tally.ok.series[phase]) == tally.ok.count for phase in phases)


def summarise_step(manifest: Manifest, index: int, tally: Tally, scrapes: list[StoredScrape]) -> StepSummary:
    """Summarise the step with that index. `scrapes` holds the scrapes taken just before and after it."""
    log = manifest.steps[index]
    ok = tally.ok
    series = ok.series
    counts = _counts(tally)
    answered = counts.ok + counts.failed
    complete = log.finished and log.records == answered + counts.cancelled
    elapsed = tally.course.elapsed()
    cut_off_at = 0 if log.finished else log.ran_seconds or 0  # A killed run has no record of its requests in flight.
    elapsed = max(elapsed, cut_off_at)
    if complete and log.duration and (log.rate or log.concurrency or log.scale):
        elapsed = max(elapsed, log.duration)

    def per_second(amount: int | None) -> float | None:
        return amount / elapsed if amount is not None and ok.count and elapsed else None

    window = _window(tally, scrapes)
    phases = _phases(tally, window.timing if window else None, manifest.plausible_share)
    inconsistencies = dict(tally.inconsistencies)
    if phases.inconsistency:
        inconsistencies[phases.inconsistency] = ok.count
    hit_ratio = ok.cache_hit_ratio()
    if hit_ratio is None and window:
        hit_ratio = _scraped_hit_ratio(window.before, window.after)
    read = per_second(ok.tokens("input_tokens"))
    throughput = None if tally.task else per_second(ok.tokens("output_tokens"))
    whole_step = {
        "errors": counts.failed / answered if answered else None,
        "throughput": read if tally.task else throughput,
    }
    results = [_judge(objective, tally, whole_step, phases) for objective in tally.objectives]
    limited_by = client_limit(tally, log.cpu_share, log.finished)
    step = StepSummary(
        step=index,
        concurrency=log.concurrency,
        rate=log.rate,
        partial=not complete,
        requests=counts,
        errors=tally.errors,
        elapsed_seconds=elapsed,
        request_duration_seconds=series["latency"].stat(),
        ttft_seconds=series["ttft"].stat(),
        tpot_seconds=series["tpot"].stat(),
        chunk_gap_seconds=ok.gaps.stat(),
        schedule_lag_seconds=tally.schedule_lag.stat(),
        duration_from_due_seconds=series["latency_from_due"].stat(),
        ttft_from_due_seconds=series["ttft_from_due"].stat(),
        phases=phases.stats,
        phase_source=phases.source,
        lined_up_duration_seconds=phases.duration,
        inconsistencies=inconsistencies,
        no_tpot_reasons=dict(tally.no_tpot_reasons),
        input_tokens=ok.tokens("input_tokens"),
        output_tokens=ok.tokens("output_tokens"),
        asked_input_tokens=ok.tokens("asked_input_tokens"),
        asked_output_tokens=ok.tokens("asked_output_tokens"),
        cache_hit_ratio=hit_ratio,
        requests_per_second=per_second(ok.count),
        input_tokens_per_second=read,
        output_tokens_per_second=throughput,
        request_tokens_per_second=series["tps"].stat(),
        below_threshold=tally.below_threshold if tally.threshold is not None and throughput is not None else None,
        slos=results,
        goodput_per_second=per_second(tally.within_objectives) if _goodput_is_known(tally, results) else None,
        turns=[_turn(turn, successes) for turn, successes in sorted(tally.turns.items())],
        reconnects=tally.reconnects,
        client_lag_seconds=tally.client_lag.statistic("mean"),
        client_stall_seconds=tally.stalls.statistic("max"),
        client_limited=limited_by is not None,
        client_limited_by=limited_by,
        speed=log.speed,
        scale=log.scale,
        cost_per_million_output_tokens=cost_of_a_million(manifest.config.get("hourly_cost"), throughput),
        task=tally.task,
        inputs_per_second=per_second(tally.inputs),
        cost_per_million_input_tokens=cost_of_a_million(manifest.config.get("hourly_cost"), read)
        if tally.task
        else None,
        confirming=log.confirming,
        unsent=log.unsent,
        empty_replies=tally.empty_replies,
        finish_reasons=dict(tally.finish_reasons),
        reply_checks=dict(tally.reply_checks),
        silent_seconds=final_silence(tally.course, cut_off_at if log.records is None and log.concurrency else 0),
    )
    if log.gpu:
        step = with_gpu_figures(step, log.gpu, scrapes)
    return judged(step, log, tally, manifest.config)
