"""Lay out the tables and notes of a run. The terminal, Markdown and HTML all show these."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

from collector.base.redact import printable
from collector.data.record import PHASES
from collector.data.replies import FINISH_LABELS
from collector.results.stored_run import StoredRun
from collector.results.summary import Plan, Stat, StepSummary, Summary, enough_samples
from exporters.formatting import UNKNOWN, in_unit, money, number, percent, seconds

_FEW_SAMPLES_MARK = "*"
_CLIENT_LIMITED_MARK = "!"
_CHECKS = {
    "empty": "no content",
    "repetitive": "repetitive",
    "bad_tool_call": "broken tool call",
    "bad_json": "not JSON",
    "bad_vector": "unusable vector",
}


class Cell(NamedTuple):
    text: str
    few_samples: bool = False
    bad: bool = False  # The cell shows a missed objective or a regression.


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[Cell]]
    prose: bool = False  # The last column holds sentences.
    names: int = 0  # So many of the first columns hold names, and not numbers.
    terms: str = ""  # This explains the headers to a reader of a report.


def pruned(
    title: str, headers: Sequence[str | None], rows: list[list[Cell]], names: int = 0, prose: bool = False
) -> Table:
    """Make a table without the columns whose header is None."""
    rows = [list(compress(row, headers)) for row in rows]
    return Table(title, list(filter(None, headers)), rows, prose, sum(map(bool, headers[:names])))


class Remark(NamedTuple):
    """A remark is a line of text under the tables."""

    text: str
    warning: bool = False


# This maps each column's header to the function that gives a step's cell.
Columns = dict[str, Callable[[StepSummary], Cell]]


def _number(value: float | None) -> Cell:
    return Cell(number(value))


def _time(stat: Stat | None, statistic: str) -> Cell:
    value = getattr(stat, statistic) if stat else None
    if stat and value is not None and not enough_samples(statistic, stat.count):
        return Cell(seconds(value) + _FEW_SAMPLES_MARK, few_samples=True)
    return Cell(seconds(value))


def _time_columns(title: str, field: str, *statistics: str) -> Columns:
    def column(statistic: str) -> Callable[[StepSummary], Cell]:
        return lambda step: _time(getattr(step, field), statistic)

    return {f"{title} {name.replace('p', 'P')}": column(name) for name in statistics}


def level_label(step: StepSummary) -> str:
    """Return the label of a step in a table or a chart."""
    label = number(step.level) if step.level else "trace"
    if step.client_limited:
        label += _CLIENT_LIMITED_MARK
    return f"{label} (cut short)" if step.partial else label


def _load_header(summary: Summary) -> str:
    if any(step.scale for step in summary.steps):
        return "peak's multiple"
    if any(step.speed for step in summary.steps):
        return "trace speed"
    return "concurrency" if any(step.concurrency for step in summary.steps) else "asked req/s"


def _only_if(condition: object, columns: Columns) -> Columns:
    return columns if condition else {}


def _by_step(summary: Summary, title: str, terms: str, columns: Columns) -> Table:
    rows = [[Cell(level_label(step)), *(cell(step) for cell in columns.values())] for step in summary.steps]
    return Table(title, [_load_header(summary), *columns], rows, terms=terms)


def _per_request(total: int | None, step: StepSummary) -> Cell:
    return _number(None if total is None else round(total / step.requests.ok, 1))


def _throughput(summary: Summary, generates: bool) -> Table:
    def each(step: StepSummary) -> Cell:
        return _number(step.request_tokens_per_second.mean if step.request_tokens_per_second else None)

    cancelled: Columns = {"cancelled": lambda step: _number(step.requests.cancelled)}
    columns: Columns = {
        "ok": lambda step: _number(step.requests.ok),
        "failed": lambda step: _number(step.requests.failed),
        **_only_if(any(step.requests.cancelled for step in summary.steps), cancelled),
        **_time_columns("latency", "request_duration_seconds", "p50", "p99"),
        "req/s": lambda step: _number(step.requests_per_second),
        **_only_if(generates, {"output tok/s": lambda step: _number(step.output_tokens_per_second)}),
        "input tok/s": lambda step: _number(step.input_tokens_per_second),
        **({"tok/s each": each} if generates else {"inputs/s": lambda step: _number(step.inputs_per_second)}),
    }
    if any(step.unsent for step in summary.steps):
        columns["never sent"] = lambda step: _number(step.unsent)
    if summary.config.get("hourly_cost") and generates:
        columns["cost of 1M out"] = lambda step: Cell(money(step.cost_per_million_output_tokens))
    elif summary.config.get("hourly_cost"):
        columns["cost of 1M in"] = lambda step: Cell(money(step.cost_per_million_input_tokens))
    if (threshold := summary.config.get("threshold_tps")) is not None:
        columns[f"below {threshold:g}"] = lambda step: _number(step.below_threshold)
    terms = (
        "Latency is the time to a whole answer. Half of the successful requests were within a P50, and 99 in 100 "
        "within a P99. A token is about three quarters of a word."
    )
    return _by_step(summary, "Throughput", terms, columns)


def _streaming(summary: Summary) -> Table:
    columns = _time_columns("TTFT", "ttft_seconds", "p50", "p99") | _time_columns("TPOT", "tpot_seconds", "p50", "p99")
    columns |= _time_columns("gap", "chunk_gap_seconds", "p50", "p99", "max")
    terms = "TTFT is the wait for an answer's first token, and TPOT the time for each further one. "
    return _by_step(summary, "Streaming", terms + "A gap is a pause in a stream.", columns)


def _from_due(summary: Summary, generates: bool) -> Table:
    columns = _time_columns("wait", "schedule_lag_seconds", "mean", "max")
    columns |= _time_columns("latency", "duration_from_due_seconds", "mean", "p50", "p99")
    columns |= _only_if(generates, _time_columns("TTFT", "ttft_from_due_seconds", "p50", "p99"))
    terms = "These count from when a request should have been sent, as a user's wait would."
    return _by_step(summary, "From the due time", terms, columns)


def _tokens(summary: Summary, generates: bool) -> Table:
    columns: Columns = {
        "input asked": lambda step: _per_request(step.asked_input_tokens, step),
        "input counted": lambda step: _per_request(step.input_tokens, step),
    }
    if generates:
        columns["output asked"] = lambda step: _per_request(step.asked_output_tokens, step)
        columns["output received"] = lambda step: _per_request(step.output_tokens, step)
        columns["cache hits"] = lambda step: Cell(percent(step.cache_hit_ratio))
    terms = "Cache hits are the share of the prompts that the server had read before."
    return _by_step(summary, "Tokens in a request, mean", terms, columns)


def _gpus(summary: Summary, generates: bool) -> Table:
    columns: Columns = {
        "GPUs": lambda step: _number(step.gpus),
        "use": lambda step: Cell(percent(step.gpu_utilization_ratio)),
        "total watts": lambda step: _number(step.gpu_watts),
        **_only_if(generates, {"joules a token": lambda step: _number(step.gpu_joules_per_output_token)}),
        "lowest MHz": lambda step: _number(step.gpu_lowest_clock_mhz),
        "highest °C": lambda step: _number(step.gpu_highest_celsius),
    }
    return _by_step(summary, "GPU use and energy", "Use is the share of the time in which a GPU was working.", columns)


def _phases(summary: Summary) -> Table:
    def phase(name: str, step: StepSummary) -> Cell:
        return _time((step.phases or {}).get(name), "mean")

    columns: Columns = {name: partial(phase, name) for name in PHASES}
    columns["total"] = lambda step: _time(step.lined_up_duration_seconds, "mean")
    sources = " or ".join(sorted({step.phase_source for step in summary.steps if step.phase_source}))
    terms = (
        "Queue is the wait for a place in the model, inference is the model's own work, and outside is the network "
        "and any proxy."
    )
    return _by_step(summary, f"Where the time went, mean (source: {sources})", terms, columns)


def _replies(summary: Summary) -> Table:
    def reason(label: str, step: StepSummary) -> Cell:
        return _number(step.finish_reasons.get(label, 0))

    def check(name: str, step: StepSummary) -> Cell:
        count = step.reply_checks.get(name)
        return Cell(f"{count.found:,} of {count.checked:,}", bad=count.found > 0) if count else Cell(UNKNOWN)

    labels = {label for step in summary.steps for label in step.finish_reasons}
    checked = {name for step in summary.steps for name in step.reply_checks}
    columns: Columns = {f"finish: {label}": partial(reason, label) for label in FINISH_LABELS if label in labels}
    columns |= {title: partial(check, name) for name, title in _CHECKS.items() if name in checked}
    terms = "These are the successful replies, by why they ended and by what was wrong with them."
    return _by_step(summary, "Replies", terms, columns)


def _objective_cell(index: int, step: StepSummary) -> Cell:
    result = step.slos[index]
    value = in_unit(result.value, result.unit)
    if result.few_samples:
        value += _FEW_SAMPLES_MARK
    if result.value is None:
        return Cell(f"{value} unknown")
    if not result.judged:
        return Cell(f"{value} not judged", result.few_samples)
    if result.met:
        return Cell(f"{value} met so far" if step.partial else f"{value} met", result.few_samples)
    return Cell(f"{value} MISSED", result.few_samples, bad=True)


def _verdict_cell(step: StepSummary) -> Cell:
    if step.verdict == "missed":
        return Cell("MISSED: backlog grows" if step.backlog_grows else "MISSED", bad=True)
    return Cell(f"inconclusive: {step.doubt}".replace("_", " ") if step.verdict == "inconclusive" else "met")


def _objectives(summary: Summary) -> Table:
    def purpose(step: StepSummary) -> Cell:
        is_overruled = any(later.level == step.level and not later.partial for later in summary.steps[step.step + 1 :])
        return Cell(("long" if step.confirming else "short") + (", run again" if is_overruled else ""))

    columns = _only_if(summary.config.get("search"), {"step": purpose})
    columns |= {result.rule: partial(_objective_cell, index) for index, result in enumerate(summary.steps[0].slos)}
    columns |= {"goodput req/s": lambda step: _number(step.goodput_per_second), "verdict": _verdict_cell}
    terms = (
        "A rule such as ttft.p90<500ms means that 9 in 10 first tokens must come within 500 ms. Goodput counts the "
        "requests that were within every limit. A step is inconclusive if it was too short or too close."
    )
    return _by_step(summary, "Objectives", terms, columns)


def _turns(summary: Summary) -> Table:
    rows = [
        [
            Cell(level_label(step)),
            Cell(str(turn.turn + 1)),
            _number(turn.request_duration_seconds.count if turn.request_duration_seconds else None),
            _time(turn.request_duration_seconds, "p50"),
            _time(turn.ttft_seconds, "p50"),
            _number(turn.mean_input_tokens),
            Cell(percent(turn.cache_hit_ratio)),
        ]
        for step in summary.steps
        for turn in step.turns
    ]
    headers = [_load_header(summary), "turn", "ok", "latency P50", "TTFT P50", "input tokens", "cache hits"]
    return Table("Turns", headers, rows)


def _errors(summary: Summary) -> Table:
    rows = [
        [Cell(level_label(step)), Cell(outcome), _number(failures.count), Cell(printable(failures.example))]
        for step in summary.steps
        for outcome, failures in step.errors.items()
    ]
    headers = [_load_header(summary), "outcome", "count", "example"]
    return Table("Requests that did not succeed", headers, rows, prose=True)


def plan_table(plan: Plan) -> Table:
    rows = [
        [
            Cell("today's" if each.growth == 1 else f"{each.growth:g} times"),
            _number(each.count),
            Cell(
                " to ".join(dict.fromkeys(map(number, (each.fewest, each.most))))
                if each.most
                else f"{each.fewest:,} or more"
            ),
            _number(each.with_spare),
            Cell(money(each.hourly_cost)),
        ]
        for each in plan.replicas
    ]
    terms = (
        "A replica is one copy of the server. Fewer than the range clearly missed the objectives, and its upper end "
        "clearly met them. Costs are in the currency of --hourly-cost."
    )
    headers = ["traffic", "replicas", "range", "with a spare", "cost an hour" if plan.replicas[0].hourly_cost else None]
    return pruned("Plan", headers, rows)._replace(terms=terms)


def tables(summary: Summary) -> Iterator[Table]:
    """A table with nothing known in it is left out; the notes say why."""
    steps = summary.steps
    generates = not any(step.task for step in steps)  # Only embeddings and reranking have a task.
    if steps:
        yield _throughput(summary, generates)
    if any(step.ttft_seconds for step in steps):
        yield _streaming(summary)
    if any(step.requests.ok and not step.concurrency for step in steps):
        yield _from_due(summary, generates)
    if any(step.requests.ok for step in steps):
        yield _tokens(summary, generates)
    if any(step.reply_checks for step in steps):
        yield _replies(summary)
    if any(step.phases for step in steps):
        yield _phases(summary)
    if any(step.gpu_utilization_ratio is not None or step.gpu_watts for step in steps):
        yield _gpus(summary, generates)
    if any(step.slos for step in steps):
        yield _objectives(summary)
    yield from (table for table in (_turns(summary), _errors(summary)) if table.rows)


def heading(summary: Summary) -> str:
    server, config = summary.server, summary.config
    how = f"{config.get('api')} API, {config.get('mode')}, seed {config.get('seed')}"
    return printable(f"{config.get('name')}: {server.description}; {how}")


def remarks(run: StoredRun) -> Iterator[Remark]:
    """Yield the run's notes, after those that explain the tables."""
    summary = run.summary
    if summary.partial:
        reason = summary.stopped_by or "it did not finish, or records are missing"
        yield Remark(printable(f"PARTIAL RUN: {reason}."), warning=True)
    if any(cell.few_samples for table in tables(summary) for row in table.rows for cell in row):
        yield Remark(f"A percentile marked {_FEW_SAMPLES_MARK} has too few samples.")
    for note in run.notes:
        if note.client_limited:
            yield Remark(printable(f"{_CLIENT_LIMITED_MARK} {note.text}"), warning=True)
        else:
            yield Remark(printable(note.text))
