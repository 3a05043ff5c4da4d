"""Read whole request bodies: one a row, or one a file in a folder."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from collector.base.errors import ConfigError
from collector.base.textfile import read_unlimited_text
from collector.workload.datasets.json_rows import json_rows
from collector.workload.datasets.rows import Report, Row, listed, shown
from collector.workload.scripted import Script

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
    "n_predict",
    "parameters",
    "sampling_params",
}
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


def _unwrapped(value: object) -> object:
    """A line of an OpenAI batch file holds its request under `body`."""
    if isinstance(value, dict) and "url" in value and "body" in value:
        return value["body"]
    return value


def request_settings(value: object) -> list[str]:
    """Return the settings that mark a row as a whole request, and not just a prompt."""
    body = _unwrapped(value)
    if isinstance(body, dict) and _INPUTS.intersection(body):
        return sorted(_SETTINGS.intersection(body))
    return []


def without_settings(rows: Iterable[Row], report: Report) -> Iterator[Row]:
    """Pass on rows that are read for their prompts, and note the request settings that this leaves behind."""
    for row in rows:
        for name in request_settings(row.value):
            if name != "max_tokens":
                report.note(f"the rows' {name!r} is not sent; --dataset-format bodies sends whole rows")
        yield row


def folder_rows(folder: Path, report: Report) -> Iterator[Row]:
    """Yield the one JSON value of each file, in the order of the files' names."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be read: {error.strerror}") from None
    skipped = []
    for path in paths:
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES or not path.is_file():
            skipped.append(path.name)
            continue
        text = read_unlimited_text(path)
        rows = list(itertools.islice(json_rows(path, text), 2))
        if len(rows) != 1:
            found = "several" if rows else "none"
            raise ConfigError(f"{path}: a file in a dataset folder holds one request body, not {found}")
        yield rows[0]
    if skipped:
        report.note(f"hidden files and inner folders are not read: {listed(skipped)}")


def body_scripts(rows: Iterable[Row]) -> Iterator[Script]:
    for row in rows:
        body = _unwrapped(row.value)
        if not isinstance(body, dict) or not body:
            raise row.error(f"a request body must be a JSON object with fields, not {shown(body)}")
        yield Script(body=body)
