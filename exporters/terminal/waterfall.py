"""Print the result of `tokenpulse probe`, with a waterfall of where each request's time went."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from collector.base.redact import printable
from collector.data.probe_result import ProbedRequest, ProbeResult
from collector.data.record import PHASES, Record
from collector.data.snapshot import Snapshot
from collector.data.status import TargetStatus
from exporters.formatting import PHASE_COLOURS, bucket_quantile, number, seconds

_BAR_CELLS = 40
_PHASE_SOURCES = {
    "headers": "from the reply's headers",
    "body": "from the reply's body",
    "scrape": "from scrapes before and after it",
}


@dataclass(frozen=True)
class _Row:
    """A row is one part of a request. Its start and length are in seconds."""

    label: str
    start: float
    length: float
    colour: str = "dim"


def _bar(row: _Row, duration: float) -> Text:
    """Draw a row to scale. One that is too short to fill a cell is drawn as a line."""
    cells = round(_BAR_CELLS * row.length / duration)
    bar = "█" * cells if cells > 0 else "|"
    indent = min(round(_BAR_CELLS * row.start / duration), _BAR_CELLS - len(bar))
    return Text(" " * indent + bar, row.colour)


def _rows(record: Record) -> Iterator[_Row]:
    """Yield the request's phases or, if it has none, the time before and after its first token."""
    if record.phases is None:
        if record.ttft_seconds is not None:
            yield _Row("to first token", 0.0, record.ttft_seconds)
            yield _Row("after it", record.ttft_seconds, record.duration_seconds - record.ttft_seconds)
        return
    start = 0.0
    for phase in PHASES:
        length = record.phases.get(phase)
        if length is None:
            continue
        yield _Row(phase, start, length, PHASE_COLOURS[phase])
        if phase == "inference" and record.prefill_seconds is not None and record.decode_seconds is not None:
            yield _Row("  prefill", start, record.prefill_seconds)
            yield _Row("  decode", start + record.prefill_seconds, record.decode_seconds)
        start += length


def _waterfall(record: Record) -> Table:
    table = Table.grid(padding=(0, 2))
    for justify in ("left", "right", "right", "left"):
        table.add_column(justify=justify, no_wrap=True)
    duration = record.duration_seconds
    for row in _rows(record):
        table.add_row(row.label, seconds(row.length), f"{row.length / duration:.0%}", _bar(row, duration))
    return table


def _detail_lines(record: Record) -> Iterator[str]:
    if record.task:
        read = record.input_tokens / record.duration_seconds if record.input_tokens else None
        yield f"inputs: {number(record.inputs)}, with {number(record.input_tokens)} tokens; {number(read)} tokens/s"
        return
    source = f" ({record.token_source})" if record.token_source else ""
    cached = f", {record.cached_tokens} cached" if record.cached_tokens else ""
    yield (
        f"tokens: {number(record.input_tokens)} in{cached}, {number(record.output_tokens)} out{source}; "
        f"{number(record.tokens_per_second)} tokens/s overall; finish reason: {record.finish_reason or '-'}"
    )
    if record.mode == "stream":
        answer = f", first answer text {seconds(record.first_answer_seconds)}" if record.first_answer_seconds else ""
        speed = f" ({number(1 / record.tpot_seconds)} tokens/s)" if record.tpot_seconds else ""
        yield f"first token {seconds(record.ttft_seconds)}{answer}; then {seconds(record.tpot_seconds)} a token{speed}"
    if record.reported_time_per_token_seconds is not None:
        yield f"x-time-per-token {seconds(record.reported_time_per_token_seconds)} (includes prefill)"


def _request_heading(request: ProbedRequest) -> Text:
    record = request.record
    kind = record.task or record.mode
    name = kind if request.probe == "default" else f"{request.probe} {kind}"
    outcome = "not judged" if request.is_unchecked else "wrong reply" if request.problem else record.outcome
    source = f", phases {_PHASE_SOURCES[record.phase_source]}" if record.phase_source else ""
    return Text.assemble(
        "\n",
        (name, "bold"),
        f"  POST {printable(request.path)}  ",
        (outcome, "green" if outcome == "ok" else "bold red"),
        f" in {seconds(record.duration_seconds)}{source}",
    )


def _all_traffic_line(snapshot: Snapshot) -> str:
    facts = []
    for state in ("running", "waiting"):
        requests = snapshot.gauges.get(f"requests_{state}")
        if requests is not None:
            facts.append(f"{number(requests)} {state}")
    queue = snapshot.histograms.get("queue")
    if queue and queue.count:
        mean = seconds(queue.sum / queue.count)
        facts.append(f"queue time since it started: mean {mean}, p99 {bucket_quantile(queue, 0.99)}")
    if not facts:
        return "all traffic: the metrics endpoint is reachable, no metrics yet"
    return f"all traffic: {', '.join(facts)}"


def _show_target(status: TargetStatus, console: Console) -> None:
    description = status.identity.description if status.identity else "not detected"
    console.print(Text.assemble((status.name, "bold"), f": {description}"), soft_wrap=True)
    if status.server and status.server.snapshot:
        console.print(Text(_all_traffic_line(status.server.snapshot)), soft_wrap=True)


def _show_request(request: ProbedRequest, console: Console) -> None:
    console.print(_request_heading(request), soft_wrap=True)
    if request.record.outcome != "ok":
        return
    table = _waterfall(request.record)
    if table.rows:
        console.print(Padding(table, (0, 2), expand=False), soft_wrap=False)
    for line in _detail_lines(request.record):
        console.print(Text(f"  {line}"), soft_wrap=True)


def show(result: ProbeResult, console: Console) -> None:
    """Print the target, each of its requests, and advice on what could not be measured."""
    _show_target(result.status, console)
    for request in result.requests:
        _show_request(request, console)
    if result.advice:
        console.print(Text("\nUnknown, and how to get it", "bold"))
        for advice in result.advice:
            console.print(Text(f"  {advice}"), soft_wrap=True)
