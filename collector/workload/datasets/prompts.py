"""Read rows that hold one prompt each, and llama-recipes' table of prompts by length."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from collector.workload.datasets.rows import PROMPT_FIELDS, Report, Row, fields_of, listed, plain_name, shown
from collector.workload.scripted import Script, Turn

_LENGTH_FIELDS = ("output_tokens", "output_length", "output_tokens_count", "max_tokens", "max_new_tokens")
_LENGTH_LABEL = re.compile(r"\d+(\.\d+)?k?")
_DEFAULT_LABEL = "25"


def own_length(row: Row, fields: dict[str, Any]) -> int | None:
    """Return the output length that the row asks for, if it asks for one."""
    for name in _LENGTH_FIELDS:
        if fields.get(name) in (None, ""):
            continue
        tokens = row.tokens(name, fields[name])
        if tokens == 0:
            raise row.error(f"{name} must be at least 1")
        return tokens
    return None


def _prompt_field(row: Row, fields: dict[str, Any], report: Report) -> str:
    found = [name for name in PROMPT_FIELDS if name in fields]
    if not found:
        raise row.error(f"no field is named 'prompt'; choose one with --dataset-field from {listed(row.value)}")
    if len(found) > 1:
        report.note(f"prompts come from {found[0]!r}, and {listed(found[1:])} is not sent; see --dataset-field")
    return found[0]


def prompt_scripts(rows: Iterable[Row], field: str | None, report: Report) -> Iterator[Script]:
    """A row is a string, or an object with the prompt in `field`. Without `field`, the first object settles it."""
    name = plain_name(field) if field else None
    for row in rows:
        text = row.value
        fields = fields_of(row.value)
        if isinstance(row.value, dict):
            name = name or _prompt_field(row, fields, report)
            if name not in fields:
                raise row.error(f"no field is named {shown(name)}; the row has {listed(row.value)}")
            text = fields[name]
        if not isinstance(text, str | None):
            raise row.error(f"the prompt must be text, not {shown(text)}")
        if text and text.strip():
            yield Script([Turn(text, own_length(row, fields))])
        else:
            report.drop(row, "an empty prompt")


def has_length_labels(value: object) -> bool:
    """Return whether the value is llama-recipes' object from lengths, such as "25" or "1k", to prompts."""
    names = fields_of(value).keys()
    return any(_LENGTH_LABEL.fullmatch(name) for name in names) and names.isdisjoint(PROMPT_FIELDS)


def labelled_scripts(rows: Iterable[Row], field: str | None, report: Report) -> Iterator[Script]:
    """Yield the prompt that each row has under the length label `field`."""
    label = plain_name(field or _DEFAULT_LABEL)
    for row in rows:
        prompts = fields_of(row.value)
        if label not in prompts:
            raise row.error(f"no prompt is labelled {shown(label)}; choose with --dataset-field from {listed(prompts)}")
        yield from prompt_scripts([Row(row.path, row.line, prompts[label])], None, report)
