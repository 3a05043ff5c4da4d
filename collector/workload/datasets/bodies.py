"""Read whole request bodies: one a row, or one a file in a folder."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from collector.base.errors import ConfigError
from collector.workload.datasets.json_rows import json_rows
from collector.workload.datasets.rows import Report, Row, fields_of, listed, shown
from collector.workload.scripted import Script

# A row is a whole request body if it has one of these inputs and one of these settings.
_INPUTS = {"messages", "prompt", "inputs", "text_input", "text"}
_SETTINGS = {
    "model",
    "stream",
    "temperature",
    "top_p",
    "stop",
    "tools",
    "response_format",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "n_predict",
    "parameters",
    "sampling_params",
}
_COMMON_RESPONSES_FIELDS = {
    "model", "input", "instructions", "stream", "store", "temperature", "top_p", "tools", "tool_choice", "reasoning",
    "text", "include", "metadata", "truncation", "parallel_tool_calls", "previous_response_id", "user",
}  # fmt: skip
_ONLY_IN_MESSAGES_API = {"system", "stop_sequences"}
_MEDIA_FIELDS = ("image", "images", "image_url", "audio", "video")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


def _unwrapped(value: object) -> tuple[object, str | None]:
    """Return a row's request, and the last part of its path if the row is a line of a batch file.

    OpenAI's batch files hold the request under `body`, and Anthropic's under `params`.
    """
    if isinstance(value, dict) and "url" in value and "body" in value:
        return value["body"], str(value["url"]).partition("?")[0].rstrip("/").rpartition("/")[2]
    if isinstance(value, dict) and value.keys() == {"custom_id", "params"}:
        return value["params"], "messages"
    return value, None


def _is_for_responses(body: dict[str, object], endpoint: str | None) -> bool:
    """Tell a Responses body from a dataset's row with an `input`, which has fields that no request has."""
    if "input" not in body:
        return False
    if endpoint is not None:
        return endpoint == "responses"
    return "max_output_tokens" in body or ("model" in body and body.keys() <= _COMMON_RESPONSES_FIELDS)


def _is_for_messages(body: dict[str, object], endpoint: str | None) -> bool:
    """Tell a Messages body from a chat body: by its batch line, or by fields that only that API has."""
    if endpoint is not None:
        return endpoint == "messages"
    return {"messages", "max_tokens"} <= body.keys() and bool(_ONLY_IN_MESSAGES_API.intersection(body))


def request_settings(value: object) -> list[str]:
    """Return the settings that mark a row as a whole request, and not just a prompt."""
    body, endpoint = _unwrapped(value)
    if isinstance(body, dict) and (_INPUTS.intersection(body) or _is_for_responses(body, endpoint)):
        return sorted(_SETTINGS.intersection(body))
    return []


def noting_unsent(rows: Iterable[Row], report: Report, *, may_be_bodies: bool) -> Iterator[Row]:
    """Pass on rows that are read for their prompts, and note the settings and media that this leaves behind."""
    for row in rows:
        fields = fields_of(row.value)
        for name in _MEDIA_FIELDS:
            if fields.get(name):
                report.note(f"the rows' {name!r} is not sent; put it in a message's content, or in a whole body")
        for name in request_settings(row.value) if may_be_bodies else ():
            if name != "max_tokens":
                report.note(f"the rows' {name!r} is not sent; --dataset-format bodies sends whole rows")
        yield row


def folder_rows(folder: Path, report: Report) -> Iterator[Row]:
    """Yield the one JSON value of each file, in the order of the files' names."""
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 - a Path takes several times the memory of a name
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be read: {error.strerror}") from None
    skipped = []
    for name in names:
        path = folder / name
        if name.startswith(".") or name.lower() in _SYSTEM_FILES or not path.is_file():
            skipped.append(name)
            continue
        dropped = report.dropped.total()
        rows = list(itertools.islice(json_rows(path, report), 2))
        if (count := len(rows) + report.dropped.total() - dropped) != 1:
            found = "several" if count else "none"
            raise ConfigError(f"{path}: a file in a dataset folder holds one request body, not {found}")
        yield from rows
    if skipped:
        report.note(f"hidden files and inner folders are not read: {listed(skipped)}")


def body_scripts(rows: Iterable[Row]) -> Iterator[Script]:
    for row in rows:
        body, endpoint = _unwrapped(row.value)
        if not isinstance(body, dict) or not body:
            raise row.error(f"a request body must be a JSON object with fields, not {shown(body)}")
        yield Script(body=body, api="messages") if _is_for_messages(body, endpoint) else Script(body=body)
