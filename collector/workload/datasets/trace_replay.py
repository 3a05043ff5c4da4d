"""Make the workload that replays a trace, with generated text of the recorded lengths."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain

import msgspec

from collector.config.workload import WorkloadSpec
from collector.data.prompt import Prompt
from collector.workload.datasets.rows import Report, Row
from collector.workload.datasets.trace import TracedRequest, requests_by_time
from collector.workload.datasets.trace_columns import columns_of
from collector.workload.datasets.trace_prefixes import PartsOfRequest, block_tokens_of, prompt_parts
from collector.workload.datasets.trace_times import due_seconds
from collector.workload.messages import single_turn_chat
from collector.workload.workload import Conversation, Workload
from collector.workload.writer import Passage, Writer


def _fingerprint(trace: Sequence[TracedRequest], parts_of: PartsOfRequest) -> str:
    """Stored runs are compared by this digest, so its fields keep their names."""
    digest = hashlib.sha256()
    for index, request in enumerate(trace):
        fields = {
            "blocks": [part for part, _ in parts_of(index, request)],
            "input_tokens": request.input_tokens,
            "milliseconds": request.time,
            "output_tokens": request.output_tokens,
        }
        if request.cached_tokens and not request.hash_ids:
            fields["cached_tokens"] = request.cached_tokens
        if request.mode == "plain":
            fields["mode"] = request.mode
        digest.update(msgspec.json.encode(fields))
    return digest.hexdigest()[:16]


def _conversations(
    trace: Sequence[TracedRequest], parts_of: PartsOfRequest, spec: WorkloadSpec, writer: Writer
) -> Callable[[int, int], Conversation]:
    outputs = spec.output_tokens

    def conversation(batch: int, index: int) -> Conversation:
        laps, row = divmod(index, len(trace))
        request = trace[row]
        # A trace that starts over gets new text too, because it would otherwise find every prompt in the cache.
        series = f"block of lap {laps}" if laps else "block"
        parts = parts_of(row, request)
        text = writer.write([Passage(series, tokens, batch, part) for part, tokens in parts if tokens])
        yield Prompt(
            text="" if spec.system_prompt else text,
            messages=single_turn_chat(spec.system_prompt, text) if spec.system_prompt else None,
            input_tokens=request.input_tokens,
            output_tokens=outputs.draw_for(spec.seed, "output", batch, index) if outputs else request.output_tokens,
            mode=request.mode,
        )

    return conversation


def trace_workload(
    rows: Iterator[Row], spec: WorkloadSpec, report: Report, make_writer: Callable[[], Writer]
) -> Workload:
    """Each batch has its own text, so that one step does not warm the cache for the next."""
    first = next(rows, None)
    if first is None:
        raise report.nothing_kept_error()
    columns = columns_of(first)
    trace = requests_by_time(chain([first], rows), columns, report)
    report.count_kept(len(trace))
    due = due_seconds(trace, columns, spec, report)
    block_tokens = block_tokens_of(trace, spec, report)
    parts_of = prompt_parts(trace, block_tokens, report)
    if "numimages" in columns.names:
        report.note("the trace's images are not sent")
    writer = make_writer()
    from collector.workload.datasets import trace_scaling  # It needs numpy, which the sidecar must not pay for.

    stretch_of = cache(partial(trace_scaling.busiest_stretch, trace, due))

    def scaled(scale: float, batch: int, seconds: float) -> Workload:
        requests = trace_scaling.scaled(stretch_of(seconds), seconds, scale, batch)
        conversation = _conversations(requests, prompt_parts(requests, block_tokens, Report(report.path)), spec, writer)
        return replace(whole, conversation=conversation, due_seconds=[each.time for each in requests])

    whole = Workload(
        _conversations(trace, parts_of, spec, writer),
        slow=writer.is_slow(max(request.input_tokens for request in trace)),
        needs_chat=bool(spec.system_prompt),
        rows=len(trace),
        due_seconds=due,
        scaled=scaled,
        traffic=partial(trace_scaling.traffic_of, trace, due),
        modes=tuple(sorted({each.mode or "stream" for each in trace})) if "streamed" in columns.names else (),
        fingerprint=_fingerprint(trace, parts_of),
        notes=report.notes + writer.vocabulary.notes,
    )
    return whole
