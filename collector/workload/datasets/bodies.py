"""Whole request bodies: one a row, or one a file in a folder."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from collector.base.errors import ConfigError
from collector.workload.datasets.json_rows import json_rows
from collector.workload.datasets.rows import Report, Row, listed, shown
from collector.workload.scripted import Script

_INPUTS = {"messages", "prompt", "inputs", "text_input", "text"}
_SETTINGS = {
    *("model", "stream", "temperature", "top_p", "stop", "tools", "response_format"),
    *("max_tokens", "max_completion_tokens", "n_predict", "parameters", "sampling_params"),
}
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


def _unwrapped(value: object) -> object:
    """A line of an OpenAI batch file holds its request under `body`."""
    return value["body"] if isinstance(value, dict) and value.keys() >= {"url", "body"} else value


def request_settings(value: object) -> list[str]:
    """The settings that mark a row as a whole request, and not just a prompt."""
    body = _unwrapped(value)
    return sorted(_SETTINGS.intersection(body)) if isinstance(body, dict) and _INPUTS.intersection(body) else []


def without_settings(rows: Iterable[Row], report: Report) -> Iterator[Row]:
    """Pass on rows that are read for their prompts, and note the request settings that this leaves behind."""
    for row in rows:
        for name in request_settings(row.value):
            if name != "max_tokens":
                report.note(f"the rows' {name!r} is not sent; --dataset-format bodies sends whole rows")
        yield row


def folder_rows(folder: Path, report: Report) -> Iterator[Row]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be read: {error.strerror}") from None
    skipped = []
    for path in paths:
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES or not path.is_file():
            skipped.append(path.name)
            continue
        rows = list(itertools.islice(json_rows(path), 2))
        if len(rows) != 1:
            raise ConfigError(
                f"{path}: a file in a dataset folder holds one request body, not {'several' if rows else 'none'}"
            )
        yield rows[0]
    if skipped:
        report.note(f"hidden files and inner folders are not read: {listed(skipped)}")


def body_scripts(rows: Iterable[Row]) -> Iterator[Script]:
    for row in rows:
        body = _unwrapped(row.value)
        if not isinstance(body, dict) or not body:
            raise row.error(f"a request body must be a JSON object with fields, not {shown(body)}")
        yield Script(body=body)
