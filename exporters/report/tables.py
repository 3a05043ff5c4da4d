"""Lay out the tables and notes of a run. The terminal, Markdown and HTML all show these."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from collector.base.redact import printable
from collector.data.record import PHASES
from collector.data.replies import FINISH_LABELS
from collector.results.stored_run import StoredRun
from collector.results.summary import ObjectiveResult, Plan, Stat, StepSummary, Summary, enough_samples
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

_OF_GENERATION = ("output", "tok/s each", "TTFT", "cache hits", "joules")  # An encoder has no columns that start so.
_TERMS = {
    "Throughput": "Latency is the time to a whole answer. Half of the successful requests were within a P50, and 99 in "
    "100 within a P99. A token is about three quarters of a word.",
    "Streaming": "TTFT is the wait for an answer's first token, and TPOT the time for each further one. A gap is a "
    "pause in a stream.",
    "From the due time": "These count from when a request should have been sent, as a user's wait would.",
    "Tokens in a request": "Cache hits are the share of the prompts that the server had read before.",
    "Replies": "These are the successful replies, by why they ended and by what was wrong with them.",
    "Where the time went": "Queue is the wait for a place in the model, inference is the model's own work, and outside "
    "is the network and any proxy.",
    "GPU use and energy": "Use is the share of the time in which a GPU was working.",
    "Objectives": "A rule such as ttft.p90<500ms means that 9 in 10 first tokens must come within 500 ms. Goodput "
    "counts the requests that were within every limit. A step is inconclusive if it was too short or too close.",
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

    def without(self, *headers: str) -> "Table":
        kept = [index for index, each in enumerate(self.headers) if each not in headers]
        return self._replace(
            headers=[self.headers[index] for index in kept],
            rows=[[row[index] for index in kept] for row in self.rows],
            names=sum(index < self.names for index in kept),
        )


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


def _encodes(summary: Summary) -> bool:
    return any(step.task for step in summary.steps)


def _by_step(summary: Summary, title: str, columns: Columns) -> Table:
    if _encodes(summary):
        columns = {header: cell for header, cell in columns.items() if not header.startswith(_OF_GENERATION)}
    rows = [[Cell(level_label(step)), *(cell(step) for cell in columns.values())] for step in summary.steps]
    return Table(title, [_load_header(summary), *columns], rows, terms=_TERMS[title.partition(",")[0]])


def _per_request(total: int | None, step: StepSummary) -> Cell:
    return _number(None if total is None else round(total / step.requests.ok, 1))


def _throughput(summary: Summary) -> Columns:
    cancelled: Columns = {"cancelled": lambda step: _number(step.requests.cancelled)}
    columns: Columns = {
        "ok": lambda step: _number(step.requests.ok),
        "failed": lambda step: _number(step.requests.failed),
        **(cancelled if any(step.requests.cancelled for step in summary.steps) else {}),
        **_time_columns("latency", "request_duration_seconds", "p50", "p99"),
        "req/s": lambda step: _number(step.requests_per_second),
        "output tok/s": lambda step: _number(step.output_tokens_per_second),
        "input tok/s": lambda step: _number(step.input_tokens_per_second),
        "tok/s each": lambda step: _number(
            step.request_tokens_per_second.mean if step.request_tokens_per_second else None
        ),
    }
    if _encodes(summary):
        columns["inputs/s"] = lambda step: _number(step.inputs_per_second)
    if any(step.unsent for step in summary.steps):
        columns["never sent"] = lambda step: _number(step.unsent)
    if summary.config.get("hourly_cost") and _encodes(summary):
        columns["cost of 1M in"] = lambda step: Cell(money(step.cost_per_million_input_tokens))
    elif summary.config.get("hourly_cost"):
        columns["cost of 1M out"] = lambda step: Cell(money(step.cost_per_million_output_tokens))
    threshold = summary.config.get("threshold_tps")
    if threshold is not None:
        columns[f"below {threshold:g}"] = lambda step: _number(step.below_threshold)
    return columns


_STREAMING = {
    **_time_columns("TTFT", "ttft_seconds", "p50", "p99"),
    **_time_columns("TPOT", "tpot_seconds", "p50", "p99"),
    **_time_columns("gap", "chunk_gap_seconds", "p50", "p99", "max"),
}
_FROM_DUE = {
    **_time_columns("wait", "schedule_lag_seconds", "mean", "max"),
    **_time_columns("latency", "duration_from_due_seconds", "mean", "p50", "p99"),
    **_time_columns("TTFT", "ttft_from_due_seconds", "p50", "p99"),
}
_TOKENS: Columns = {
    "input asked": lambda step: _per_request(step.asked_input_tokens, step),
    "input counted": lambda step: _per_request(step.input_tokens, step),
    "output asked": lambda step: _per_request(step.asked_output_tokens, step),
    "output received": lambda step: _per_request(step.output_tokens, step),
    "cache hits": lambda step: Cell(percent(step.cache_hit_ratio)),
}


_GPUS: Columns = {
    "GPUs": lambda step: _number(step.gpus),
    "use": lambda step: Cell(percent(step.gpu_utilization_ratio)),
    "total watts": lambda step: _number(step.gpu_watts),
    "joules a token": lambda step: _number(step.gpu_joules_per_output_token),
    "lowest MHz": lambda step: _number(step.gpu_lowest_clock_mhz),
    "highest °C": lambda step: _number(step.gpu_highest_celsius),
}


def _phases() -> Columns:
    def column(name: str) -> Callable[[StepSummary], Cell]:
        return lambda step: _time((step.phases or {}).get(name), "mean")

    return {
        **{name: column(name) for name in PHASES},
        "total": lambda step: _time(step.lined_up_duration_seconds, "mean"),
    }


def _replies(steps: list[StepSummary]) -> Columns:
    def reason(label: str) -> Callable[[StepSummary], Cell]:
        return lambda step: _number(step.finish_reasons.get(label, 0))

    def check(name: str) -> Callable[[StepSummary], Cell]:
        def cell(step: StepSummary) -> Cell:
            count = step.reply_checks.get(name)
            return Cell(f"{count.found:,} of {count.checked:,}", bad=count.found > 0) if count else Cell(UNKNOWN)

        return cell

    labels = [label for label in FINISH_LABELS if any(label in step.finish_reasons for step in steps)]
    return {
        **{f"finish: {label}": reason(label) for label in labels},
        **{title: check(name) for name, title in _CHECKS.items() if any(name in step.reply_checks for step in steps)},
    }


def _objective_cell(result: ObjectiveResult, partial: bool) -> Cell:
    value = in_unit(result.value, result.unit)
    if result.few_samples:
        value += _FEW_SAMPLES_MARK
    if result.value is None:
        return Cell(f"{value} unknown")
    if not result.judged:
        return Cell(f"{value} not judged", result.few_samples)
    if result.met:
        return Cell(f"{value} met so far" if partial else f"{value} met", result.few_samples)
    return Cell(f"{value} MISSED", result.few_samples, bad=True)


def _verdict_cell(step: StepSummary) -> Cell:
    if step.verdict == "missed":
        return Cell("MISSED: backlog grows" if step.backlog_grows else "MISSED", bad=True)
    return Cell(f"inconclusive: {step.doubt}".replace("_", " ") if step.verdict == "inconclusive" else "met")


def _objectives(summary: Summary) -> Columns:
    def column(index: int) -> Callable[[StepSummary], Cell]:
        return lambda step: _objective_cell(step.slos[index], step.partial)

    rules = {result.rule: column(index) for index, result in enumerate(summary.steps[0].slos)}

    def purpose(step: StepSummary) -> Cell:
        is_overruled = any(later.level == step.level and not later.partial for later in summary.steps[step.step + 1 :])
        return Cell(("long" if step.confirming else "short") + (", run again" if is_overruled else ""))

    return {
        **({"step": purpose} if summary.config.get("search") else {}),
        **rules,
        "goodput req/s": lambda step: _number(step.goodput_per_second),
        "verdict": _verdict_cell,
    }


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
    table = Table("Plan", ["traffic", "replicas", "range", "with a spare", "cost an hour"], rows, terms=terms)
    return table if plan.replicas[0].hourly_cost else table.without("cost an hour")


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
    if any(step.reply_checks for step in steps):
        yield _by_step(summary, "Replies", _replies(steps))
    if any(step.phases for step in steps):
        sources = " or ".join(sorted({step.phase_source for step in steps if step.phase_source}))
        yield _by_step(summary, f"Where the time went, mean (source: {sources})", _phases())
    if any(step.gpu_utilization_ratio is not None or step.gpu_watts for step in steps):
        yield _by_step(summary, "GPU use and energy", _GPUS)
    if any(step.slos for step in steps):
        yield _by_step(summary, "Objectives", _objectives(summary))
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
