"""Work out a step's figures from its records and the scrapes around it."""

from typing import NamedTuple

from collector.config.objectives import Objective
from collector.data import lineup
from collector.data.record import PHASES
from collector.data.snapshot import Snapshot
from collector.results.client_limit import client_limit
from collector.results.store import Manifest, StoredScrape
from collector.results.summary import Counts, Stat, StepSummary, TurnSummary, Verdict, enough_samples
from collector.results.tally import Figures, Tally


class _Phases(NamedTuple):
    stats: dict[str, Stat] | None = None
    source: str | None = None
    duration: Stat | None = None
    inconsistency: str | None = None


def _window(tally: Tally, scrapes: list[StoredScrape]) -> tuple[Snapshot, Snapshot, lineup.ServerTiming] | None:
    """The scrapes around the step, if they show that our requests were the only ones."""
    ends = {scrape.role: scrape.snapshot for scrape in scrapes}
    before, after = ends.get("before"), ends.get("after")
    if before is None or after is None:
        return None
    timing = lineup.timing_between(before, after, tally.ok.count, tally.ok.tokens("output_tokens"), tally.token_sources)
    return (before, after, timing) if timing else None


def _phases(tally: Tally, timing: lineup.ServerTiming | None, plausible_share: float) -> _Phases:
    """The requests' own phases if all have them, else the scrapes' means, else those of the requests that do."""
    series, count = tally.ok.series, tally.ok.count
    inconsistency = None
    if timing and len(series["lined_up"]) < count and (mean := series["latency"].statistic("mean")):
        means, inconsistency = lineup.split(mean, timing, plausible_share)
        if means:
            stats = {name: Stat(seconds, count=count) for name, seconds in means.items()}
            return _Phases(stats, "scrape", Stat(mean, count=count), inconsistency)
    if not tally.phase_sources:
        return _Phases(inconsistency=inconsistency)
    stats = {name: stat for name in PHASES if (stat := series[name].stat())}
    return _Phases(stats, tally.phase_sources.most_common(1)[0][0], series["lined_up"].stat(), inconsistency)


def _scraped_hit_ratio(before: Snapshot, after: Snapshot) -> float | None:
    names = ("cache_hit_tokens", "cache_lookup_tokens")
    if not after.counters.keys() >= set(names):
        return None
    hits, lookups = (after.counters[name] - before.counters.get(name, 0) for name in names)
    return hits / lookups if lookups else None


def _verdict(objective: Objective, tally: Tally, whole_step: dict[str, float | None], phases: _Phases) -> Verdict:
    """An objective whose figure is unknown is not met."""
    few = False
    if objective.statistic is None:
        value = whole_step[objective.metric]
    elif objective.statistic == "mean" and (phase := (phases.stats or {}).get(objective.metric)):
        value = phase.mean
    else:
        series = tally.ok.series[tally.series_name(objective.metric)]
        value = series.statistic(objective.statistic)
        few = value is not None and not enough_samples(objective.statistic, len(series))
    return Verdict(objective.text, value, objective.unit, value is not None and objective.holds(value), few)


def _turn(turn: int, figures: Figures) -> TurnSummary:
    total = figures.tokens("input_tokens")
    mean = None if total is None else total / figures.count
    return TurnSummary(
        turn, figures.series["latency"].stat(), figures.series["ttft"].stat(), mean, figures.cache_hit_ratio()
    )


def summarise_step(manifest: Manifest, index: int, tally: Tally, scrapes: list[StoredScrape]) -> StepSummary:
    log, ok, series = manifest.steps[index], tally.ok, tally.ok.series
    cancelled = tally.errors["cancelled"].count if "cancelled" in tally.errors else 0
    counts = Counts(ok.count, sum(failures.count for failures in tally.errors.values()) - cancelled, cancelled)
    complete = log.finished and log.records == counts.ok + counts.failed + cancelled
    elapsed = max(tally.last_end, (log.duration or 0) if complete and (log.rate or log.concurrency) else 0)

    def per_second(amount: int | None) -> float | None:
        return amount / elapsed if amount is not None and ok.count and elapsed else None

    window = _window(tally, scrapes)
    phases = _phases(tally, window[2] if window else None, manifest.plausible_share)
    hit_ratio = ok.cache_hit_ratio()
    throughput = per_second(ok.tokens("output_tokens"))
    failed_share = counts.failed / (counts.ok + counts.failed) if counts.ok + counts.failed else None
    verdicts = [
        _verdict(o, tally, {"errors": failed_share, "throughput": throughput}, phases) for o in tally.objectives
    ]
    errors_allowed = any(objective.metric == "errors" for objective in tally.objectives)
    per_request = all(len(series[o.metric]) == ok.count for o in tally.objectives if o.metric in PHASES)
    judged = per_request and all(verdict.value is not None for verdict in verdicts)
    limited_by = client_limit(tally, log.cpu_share, log.finished)
    return StepSummary(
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
        inconsistencies={**tally.inconsistencies, **({phases.inconsistency: ok.count} if phases.inconsistency else {})},
        input_tokens=ok.tokens("input_tokens"),
        output_tokens=ok.tokens("output_tokens"),
        asked_input_tokens=ok.tokens("asked_input_tokens"),
        asked_output_tokens=ok.tokens("asked_output_tokens"),
        cache_hit_ratio=_scraped_hit_ratio(*window[:2]) if hit_ratio is None and window else hit_ratio,
        requests_per_second=per_second(ok.count),
        input_tokens_per_second=per_second(ok.tokens("input_tokens")),
        output_tokens_per_second=throughput,
        request_tokens_per_second=series["tps"].stat(),
        below_threshold=tally.below_threshold if tally.threshold is not None and throughput is not None else None,
        slos=verdicts,
        goodput_per_second=per_second(tally.good) if verdicts and judged else None,
        passed=bool(ok.count)
        and not cancelled
        and (errors_allowed or not counts.failed)
        and all(v.met for v in verdicts),
        turns=[_turn(turn, figures) for turn, figures in sorted(tally.turns.items())],
        reconnects=tally.reconnects,
        client_lag_seconds=tally.client_lag.statistic("mean"),
        client_stall_seconds=tally.stalls.statistic("max"),
        client_limited=limited_by is not None,
        client_limited_by=limited_by,
    )
