"""The tables of a run, as text. The terminal, Markdown and HTML all show these."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from collector.base.redact import printable
from collector.data.record import PHASES
from collector.results.summary import Stat, StepSummary, Summary, enough_samples
from exporters.formatting import in_unit, number, percent, seconds

FEW = "*"
Columns = dict[str, Callable[[StepSummary], str]]


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]
    prose: bool = False  # the last column is a sentence


def _time(stat: Stat | None, statistic: str) -> str:
    value = getattr(stat, statistic) if stat else None
    return seconds(value) + (FEW if stat and value is not None and not enough_samples(statistic, stat.count) else "")


def _times(title: str, field: str, *statistics: str) -> Columns:
    def column(statistic: str) -> Callable[[StepSummary], str]:
        return lambda step: _time(getattr(step, field), statistic)

    return {f"{title} {name.replace('p', 'P')}": column(name) for name in statistics}


def level(step: StepSummary) -> str:
    return (number(step.level) if step.level else "trace") + "!" * step.client_limited


def _load_header(summary: Summary) -> str:
    return "concurrency" if any(step.concurrency for step in summary.steps) else "asked req/s"


def _by_step(summary: Summary, title: str, columns: Columns) -> Table:
    rows = [[level(step), *(cell(step) for cell in columns.values())] for step in summary.steps]
    return Table(title, [_load_header(summary), *columns], rows)


def _each(total: int | None, step: StepSummary) -> str:
    return number(None if total is None else round(total / step.requests.ok, 1))


def _throughput(summary: Summary) -> Columns:
    columns: Columns = {
        "ok": lambda s: number(s.requests.ok),
        "failed": lambda s: number(s.requests.failed),
        **_times("latency", "request_duration_seconds", "p50", "p99"),
        "req/s": lambda s: number(s.requests_per_second),
        "output tok/s": lambda s: number(s.output_tokens_per_second),
        "input tok/s": lambda s: number(s.input_tokens_per_second),
        "tok/s each": lambda s: number(s.request_tokens_per_second.mean if s.request_tokens_per_second else None),
    }
    if (threshold := summary.config.get("threshold_tps")) is not None:
        columns[f"below {threshold:g}"] = lambda s: number(s.below_threshold)
    return columns


_STREAMING = {
    **_times("TTFT", "ttft_seconds", "p50", "p99"),
    **_times("TPOT", "tpot_seconds", "p50", "p99"),
    **_times("gap", "chunk_gap_seconds", "p50", "p99", "max"),
}
_FROM_DUE = {
    **_times("wait", "schedule_lag_seconds", "mean", "max"),
    **_times("latency", "duration_from_due_seconds", "mean", "p50", "p99"),
    **_times("TTFT", "ttft_from_due_seconds", "p50", "p99"),
}
_TOKENS: Columns = {
    "input asked": lambda s: _each(s.asked_input_tokens, s),
    "input counted": lambda s: _each(s.input_tokens, s),
    "output asked": lambda s: _each(s.asked_output_tokens, s),
    "output received": lambda s: _each(s.output_tokens, s),
    "cache hits": lambda s: percent(s.cache_hit_ratio),
}


def _phases() -> Columns:
    def column(name: str) -> Callable[[StepSummary], str]:
        return lambda step: _time((step.phases or {}).get(name), "mean")

    return {
        **{name: column(name) for name in PHASES},
        "total": lambda s: _time(s.lined_up_duration_seconds, "mean"),
    }


def _objectives(summary: Summary) -> Columns:
    def column(index: int) -> Callable[[StepSummary], str]:
        def cell(step: StepSummary) -> str:
            verdict = step.slos[index]
            word = "unknown" if verdict.value is None else "met" if verdict.met else "MISSED"
            return f"{in_unit(verdict.value, verdict.unit)}{FEW * verdict.few_samples} {word}"

        return cell

    rules = {verdict.rule: column(index) for index, verdict in enumerate(summary.steps[0].slos)}
    return {**rules, "goodput req/s": lambda s: number(s.goodput_per_second)}


def _turns(summary: Summary) -> Table:
    rows = [
        [
            level(step),
            str(turn.turn + 1),
            number(turn.request_duration_seconds.count if turn.request_duration_seconds else None),
            _time(turn.request_duration_seconds, "p50"),
            _time(turn.ttft_seconds, "p50"),
            number(turn.mean_input_tokens),
            percent(turn.cache_hit_ratio),
        ]
        for step in summary.steps
        for turn in step.turns
    ]
    headers = [_load_header(summary), "turn", "ok", "latency P50", "TTFT P50", "input tokens", "cache hits"]
    return Table("Turns", headers, rows)


def _errors(summary: Summary) -> Table:
    rows = [
        [level(step), outcome, number(failures.count), printable(failures.example)]
        for step in summary.steps
        for outcome, failures in step.errors.items()
    ]
    return Table("Requests that did not succeed", [_load_header(summary), "outcome", "count", "example"], rows, True)


def tables(summary: Summary) -> Iterator[Table]:
    """A table with nothing known in it is left out; the notes say why."""
    steps = summary.steps
    if steps:
        yield _by_step(summary, "Throughput", _throughput(summary))
    if any(step.ttft_seconds for step in steps):
        yield _by_step(summary, "Streaming", _STREAMING)
    if any(step.requests.ok and not step.concurrency for step in steps):
        yield _by_step(summary, "From the due time", _FROM_DUE)
    if any(step.requests.ok for step in steps):
        yield _by_step(summary, "Tokens in a request, mean", _TOKENS)
    if any(step.phases for step in steps):
        sources = " or ".join(sorted({step.phase_source for step in steps if step.phase_source}))
        yield _by_step(summary, f"Where the time went, mean (source: {sources})", _phases())
    if any(step.slos for step in steps):
        yield _by_step(summary, "Objectives", _objectives(summary))
    yield from (table for table in (_turns(summary), _errors(summary)) if table.rows)


def heading(summary: Summary) -> str:
    server, config = summary.server, summary.config
    how = f"{config.get('api')} API, {config.get('mode')}, seed {config.get('seed')}"
    return printable(f"{config.get('name')}: {server.description}; {how}")


def notes(summary: Summary) -> Iterator[str]:
    if summary.partial:
        yield printable(f"PARTIAL RUN: {summary.stopped_by or 'it did not finish, or records are missing'}.")
    cells = [cell for table in tables(summary) if not table.prose for row in table.rows for cell in row]
    if any(FEW in cell for cell in cells):
        yield f"A percentile marked {FEW} has too few samples."
    for note in summary.notes:
        yield printable(("! " if "tokenpulse itself was a limit" in note else "") + note)
