"""Mooncake traces: arrival times, lengths, and the ids of the 512-token blocks that requests share."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from collector.config.workload import WorkloadSpec
from collector.data.prompt import Prompt
from collector.workload.datasets.rows import Report, Row, as_number, fields_of, listed, shown
from collector.workload.messages import single_turn_chat
from collector.workload.workload import Conversation, Workload
from collector.workload.writer import Passage, Writer

BLOCK_TOKENS = 512
_REQUIRED = ("timestamp", "input_length", "output_length")


class TracedRequest(Struct, frozen=True):
    milliseconds: float
    input_tokens: int
    output_tokens: int
    blocks: list[int]  # These are the trace's hash ids, renumbered from 0.


def is_trace_row(value: object) -> bool:
    names = fields_of(value).keys()
    return "hash_ids" in names or names >= {"timestamp", "input_length"}


def _milliseconds(row: Row, value: object) -> float:
    number = as_number(value)
    if number is None or not 0 <= number < 1e15:
        raise row.error(f"timestamp must be a number of milliseconds, not {shown(value)}")
    return float(number)


def _hash_ids(row: Row, ids: object, input_tokens: int) -> list[object]:
    """Return an id for each block. A block that the row does not name is shared with no other."""
    if not isinstance(ids, list) or not all(isinstance(item, int | float | str) for item in ids):
        raise row.error(f"hash_ids must be a list of block ids, not {shown(ids)}")
    blocks = math.ceil(input_tokens / BLOCK_TOKENS)
    if len(ids) > blocks:
        raise row.error(f"{len(ids)} hash_ids are too many for {input_tokens} tokens in blocks of {BLOCK_TOKENS}")
    return ids + [object() for _ in range(blocks - len(ids))]


def read_trace(rows: Iterable[Row], report: Report) -> list[TracedRequest]:
    """Return the trace's requests in time order."""
    numbers: dict[object, int] = {}
    trace = []
    for row in rows:
        fields = fields_of(row.value)
        for name in _REQUIRED:
            if name not in fields:
                raise row.error(f"no field is named {name!r}; the row has {listed(fields)}")
        input_tokens = row.tokens("input_length", fields["input_length"])
        output_tokens = row.tokens("output_length", fields["output_length"])
        if not input_tokens or not output_tokens:
            report.drop(row, "a length of 0")
            continue
        ids = _hash_ids(row, fields.get("hash_ids") or [], input_tokens)
        blocks = [numbers.setdefault(item, len(numbers)) for item in ids]
        trace.append(TracedRequest(_milliseconds(row, fields["timestamp"]), input_tokens, output_tokens, blocks))
    ordered = sorted(trace, key=lambda request: request.milliseconds)
    if ordered != trace:
        report.note("the rows are not in time order, and are sent by timestamp")
    return ordered


def trace_workload(spec: WorkloadSpec, trace: Sequence[TracedRequest], writer: Writer) -> Workload:
    """Each batch has its own text for a block, so that one step does not warm the cache for the next."""
    outputs = spec.output_tokens

    def conversation(batch: int, index: int) -> Conversation:
        request = trace[index % len(trace)]
        tokens = request.input_tokens
        text = writer.write(
            [
                Passage("block", min(BLOCK_TOKENS, tokens - place * BLOCK_TOKENS), batch, block)
                for place, block in enumerate(request.blocks)
            ]
        )
        output_tokens = outputs.draw_for(spec.seed, "output", batch, index) if outputs else request.output_tokens
        if spec.system_prompt:
            messages = single_turn_chat(spec.system_prompt, text)
            yield Prompt(messages=messages, input_tokens=tokens, output_tokens=output_tokens)
        else:
            yield Prompt(text=text, input_tokens=tokens, output_tokens=output_tokens)

    return Workload(
        conversation,
        slow=writer.count is not None,
        needs_chat=bool(spec.system_prompt),
        due_seconds=[(request.milliseconds - trace[0].milliseconds) / 1000 for request in trace],
        notes=writer.vocabulary.notes,
    )
