"""Read rows that hold one prompt each, and llama-recipes' table of prompts by length."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from collector.data.prompt import Message
from collector.workload.datasets.rows import PROMPT_FIELDS, Report, Row, fields_of, listed, plain_name, shown
from collector.workload.messages import message, system_messages
from collector.workload.scripted import Script, Turn

# A row's own output length is the first of these that it fills in.
_LENGTH_FIELDS = ("output_tokens", "output_length", "output_tokens_count", "max_tokens", "max_new_tokens")
_CONTEXT_FIELDS = ("context", "passage")
_CHOICE_FIELDS = ("choices", "options")
_SYSTEM_FIELDS = ("system", "system_prompt")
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
    if left_out := [name for name in found[1:] if name not in _prompt_parts(found[0])]:
        report.note(f"prompts come from {found[0]!r}, and {listed(left_out)} is not sent; see --dataset-field")
    return found[0]


def _prompt_parts(name: str) -> tuple[str, ...]:
    """Return the fields that make up a prompt, in order. An instruction leads its material, and a question follows."""
    if name == "instruction":
        return (name, *_CONTEXT_FIELDS, "input", *_CHOICE_FIELDS)
    return (*_CONTEXT_FIELDS, name, *_CHOICE_FIELDS)


def _as_text(value: object) -> str | None:
    """Return a string, a number or a list of them as text, and None for anything else."""
    items = value if isinstance(value, list) else [value]
    return "\n".join(map(str, items)) if all(isinstance(item, str | int | float) for item in items) else None


def _whole_prompt(fields: dict[str, Any], name: str, report: Report) -> str:
    """Join the prompt with the context, input or choices that the row has for it."""
    texts = []
    for part in _prompt_parts(name):
        if fields.get(part) is None:
            continue
        text = _as_text(fields[part])
        if text is None:
            report.note(f"{part!r} is not sent where it is not text")
        elif text.strip():
            texts.append(text)
            if part != name:
                report.note(f"{part!r} is sent with {name!r}; --dataset-field {name} sends that alone")
    return "\n\n".join(texts)


def _earlier_messages(fields: dict[str, Any], report: Report) -> list[Message]:
    """Return the row's system prompt and, in Alpaca's form, its history of questions and answers."""
    system = next((fields[name] for name in _SYSTEM_FIELDS if isinstance(fields.get(name), str)), "")
    messages = system_messages(system if system.strip() else None)
    history = fields.get("history") or []
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        report.note("'history' is not sent where it is not a list of pairs of a question and its answer")
        return messages
    for question, answer in history:
        messages += [message("user", question), message("assistant", answer)]
    return messages


def prompt_scripts(rows: Iterable[Row], field: str | None, report: Report) -> Iterator[Script]:
    """A row is a string, or an object with the prompt in `field`.

    Without `field`, the first object settles it, and the fields that belong to the prompt are sent with it.
    """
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
        earlier = []
        if name and not field and fields and (name == "instruction" or (text or "").strip()):
            text = _whole_prompt(fields, name, report)
            earlier = _earlier_messages(fields, report)
        if text and text.strip():
            content = [*earlier, message("user", text)] if earlier else text
            yield Script([Turn(content, own_length(row, fields))])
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
