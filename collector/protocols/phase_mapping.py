"""Apply `--phase` rules, which read an in-house server's own headers or JSON fields as its timings."""

from collections.abc import Iterable, Mapping
from typing import Any

from collector.config.reply_mapping import JsonPath, PhaseRule
from collector.data.lineup import ServerTiming
from collector.protocols import server_timing
from collector.protocols.decoder import DONE
from collector.protocols.json_values import parse_json, to_seconds


def mapped_timing(
    rules: Iterable[PhaseRule], headers: Mapping[str, str], events: Iterable[bytes]
) -> ServerTiming | None:
    """Return the timing, if the reply has every value that the rules name.

    `events` is the body of a non-streaming reply, or the last events of a stream.
    A reply that the rules cannot be applied to raises ValueError or ReplyError.
    """
    documents = [parse_json(data) for data in events if data != DONE]
    times: dict[str, Any] = {}
    source = "headers"
    for rule in rules:
        if isinstance(rule.source, JsonPath):
            source = "body"
            value = _last_match(rule.source, documents)
        elif rule.entry:
            value = server_timing.durations(headers.get(rule.source, "")).get(rule.entry)
        else:
            value = headers.get(rule.source)
        seconds = to_seconds(value, rule.unit_seconds)
        if seconds is None:
            return None
        times[rule.name] = seconds
    if "inference" not in times and "prefill" in times and "decode" in times:
        times["inference"] = times["prefill"] + times["decode"]
    return ServerTiming(source=source, **times)


def _last_match(path: JsonPath, documents: list[Any]) -> Any:
    found = [value for document in documents for value in path.find(document)]
    return found[-1] if found else None
