"""Recognise a trace by its field names."""

from collections.abc import Collection
from dataclasses import dataclass

from collector.workload.datasets.rows import PROMPT_FIELDS, Row, fields_of, listed, plain_name

# Each name of a time field maps to the unit that it states, if it states one.
TIME_FIELDS = {
    "timestamp": None,
    "offset_ms": "ms",
    "timestamp_ms": "ms",
    "arrival_ms": "ms",
    "offset_s": "s",
    "timestamp_s": "s",
    "arrival_s": "s",
    "arrived_at": None,
    "arrival_time": None,
    "time": None,
}
INPUT_FIELDS = (
    *("input_length", "input_tokens", "contexttokens", "context_tokens"),
    *("request_tokens", "prompt_tokens", "num_prefill_tokens"),
)
OUTPUT_FIELDS = (
    *("output_length", "output_tokens", "generatedtokens", "generated_tokens"),
    *("response_tokens", "completion_tokens", "num_decode_tokens"),
)
_TEXT_FIELDS = (*PROMPT_FIELDS, "messages", "conversations")


@dataclass(frozen=True)
class Columns:
    """These are a trace's own names for its fields."""

    time: str
    input: str
    output: str
    names: frozenset[str]


def columns_of(row: Row) -> Columns:
    names = fields_of(row.value)

    def first_of(choices: Collection[str]) -> str:
        for name in choices:
            if name in names:
                return name
        raise row.error(f"a trace needs one of the fields {listed(choices)}; the row has {listed(names)}")

    return Columns(first_of(TIME_FIELDS), first_of(INPUT_FIELDS), first_of(OUTPUT_FIELDS), frozenset(names))


def is_trace(names: Collection[str], field: str | None) -> bool:
    """Tell whether the fields give a prompt's length in place of the prompt. `field` is the one that the user named."""
    if "hash_ids" in names:
        return True
    if field and plain_name(field) not in (*TIME_FIELDS, *INPUT_FIELDS, *OUTPUT_FIELDS):
        return False
    return any(name in names for name in INPUT_FIELDS) and not any(name in names for name in _TEXT_FIELDS)
