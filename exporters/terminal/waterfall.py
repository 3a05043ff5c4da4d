"""Where one request's time went."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from collector.data.probe_result import ProbedRequest, ProbeResult
from collector.data.record import PHASES, Record
from collector.data.status import TargetStatus
from exporters.formatting import PHASE_COLOURS, bucket_quantile, number, seconds

_WIDTH = 40
_SOURCES = {
    "headers": "from the reply's headers",
    "body": "from the reply's body",
    "scrape": "from scrapes before and after it",
}


def _bar(start: float, length: float, whole: float, colour: str) -> Text:
    cells = round(_WIDTH * length / whole)
    return Text(" " * min(round(_WIDTH * start / whole), _WIDTH - max(cells, 1)) + ("█" * cells or "|"), colour)


def _rows(record: Record) -> Iterator[tuple[str, float, float, str]]:
    """Each row's name, start, length and colour."""
    start = 0.0
    for name in PHASES:
        if (length := (record.phases or {}).get(name)) is not None:
            yield name, start, length, PHASE_COLOURS[name]
            if name == "inference" and record.prefill_seconds is not None and record.decode_seconds is not None:
                yield "  prefill", start, record.prefill_seconds, "dim"
                yield "  decode", start + record.prefill_seconds, record.decode_seconds, "dim"
            start += length
    if record.phases is None and record.ttft_seconds is not None:
        yield "to first token", 0.0, record.ttft_seconds, "dim"
        yield "after it", record.ttft_seconds, record.duration_seconds - record.ttft_seconds, "dim"


def _facts(record: Record) -> Iterator[str]:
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


def _request(item: ProbedRequest) -> Iterator[RenderableType]:
    record = item.record
    name = record.mode if item.probe == "default" else f"{item.probe} {record.mode}"
    outcome = (record.outcome, "green" if record.outcome == "ok" else "bold red")
    source = f", phases {_SOURCES[record.phase_source]}" if record.phase_source else ""
    yield Text.assemble(
        "\n", (name, "bold"), f"  POST {item.path}  ", outcome, f" in {seconds(record.duration_seconds)}{source}"
    )
    if record.outcome != "ok":
        return
    table = Table.grid(padding=(0, 2))
    for justify in ("left", "right", "right", "left"):
        table.add_column(justify=justify, no_wrap=True)
    whole = record.duration_seconds
    for label, start, length, colour in _rows(record):
        table.add_row(label, seconds(length), f"{length / whole:.0%}", _bar(start, length, whole, colour))
    if table.rows:
        yield Padding(table, (0, 2), expand=False)
    for fact in _facts(record):
        yield Text(f"  {fact}")


def _heading(status: TargetStatus) -> Iterator[RenderableType]:
    yield Text.assemble(
        (status.name, "bold"), f": {status.identity.description if status.identity else 'not detected'}"
    )
    if not (status.server and (snapshot := status.server.snapshot)):
        return
    facts = [
        f"{number(snapshot.gauges[key])} {key[9:]}"
        for key in ("requests_running", "requests_waiting")
        if key in snapshot.gauges
    ]
    if (queue := snapshot.histograms.get("queue")) and queue.count:
        facts.append(
            f"queue time since it started: mean {seconds(queue.sum / queue.count)}, p99 {bucket_quantile(queue, 0.99)}"
        )
    yield Text(
        f"all traffic: {', '.join(facts)}" if facts else "all traffic: the metrics page is reachable, no metrics yet"
    )


def show(look: ProbeResult, console: Console) -> None:
    for part in (*_heading(look.status), *(part for item in look.requests for part in _request(item))):
        console.print(part, soft_wrap=isinstance(part, Text))
    if look.advice:
        console.print(Text("\nUnknown, and how to get it", "bold"))
        for advice in look.advice:
            console.print(Text(f"  {advice}"), soft_wrap=True)
