"""Tell a dataset's format from its suffix or, where that says nothing, from its first rows."""

import itertools
import re
from pathlib import Path

from collector.base.errors import ConfigError
from collector.workload.datasets.bodies import request_settings
from collector.workload.datasets.chats import chat_items
from collector.workload.datasets.json_rows import json_rows
from collector.workload.datasets.mooncake import is_trace_row
from collector.workload.datasets.prompts import has_length_labels
from collector.workload.datasets.rows import Report, fields_of, listed
from collector.workload.datasets.text_rows import Header, find_header
from collector.workload.spec import WorkloadSpec

_SAMPLE_CHARS = 1 << 16
_SAMPLE_ROWS = 100
_JSON_START = re.compile(r'[\s\ufeff]*(\{\s*"|\[\s*[\[{"])')
# A comma, a space and three words in a row belong to a sentence rather than to a list of column names.
_CLAUSE = re.compile(r"[,;] [^\s,;]+ [^\s,;]+ [^\s,;]")


def detect_format(path: Path, text: str, spec: WorkloadSpec, report: Report) -> str:
    """Return the name of the file's format, as `--dataset-format` spells it."""
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json_format(path, text, spec, report)
    if suffix in (".csv", ".tsv"):
        return "csv"

    starts_like_json = _JSON_START.match(text) is not None
    # Plain text has no fields, so a user who names one has said that the file is something else.
    if spec.dataset_field:
        return _json_format(path, text, spec, report) if starts_like_json else "csv"
    if starts_like_json and suffix == ".txt":
        _refuse_json_as_text(path, text, spec, report)
        return "text"
    if starts_like_json:
        return _json_format(path, text, spec, report)

    header = _possible_header(text)
    if header is None:
        return "text"
    if suffix == ".txt" or _CLAUSE.search(header.text):
        report.note(f"every line is sent whole; if line {header.line} is a table's header, add --dataset-format csv")
        return "text"
    report.note(f"line {header.line} is read as a table's header; --dataset-format text sends every line")
    return "csv"


def _json_format(path: Path, text: str, spec: WorkloadSpec, report: Report) -> str:
    """Tell the JSON formats apart by the fields of the first rows."""
    rows = list(itertools.islice(json_rows(path, text), _SAMPLE_ROWS))
    if not rows:
        return "jsonl"
    if is_trace_row(rows[0].value):
        return "mooncake"
    if has_length_labels(rows[0].value):
        return "llama-recipes"

    settings = sorted({name for row in rows for name in request_settings(row.value)})
    if settings and not spec.dataset_field and spec.turns == 1:
        report.note(f"the rows have {listed(settings)}, so each is sent as a whole request body; see --dataset-format")
        return "bodies"

    candidates = [chat_items(row, spec.dataset_field) for row in rows]
    chats = [items for items in candidates if isinstance(items, list)]
    if not chats:
        return "jsonl"
    messages = [item for chat in chats for item in chat]
    if messages and "role" in fields_of(messages[0]):
        return "messages"
    return "sharegpt"


def _possible_header(text: str) -> Header | None:
    """Find a line that could head a table. Only a table with tabs may have a title above it."""
    header = find_header(text[:_SAMPLE_CHARS].split("\n"), None)
    if header and (header.line == 1 or header.delimiter == "\t"):
        return header
    return None


def _refuse_json_as_text(path: Path, text: str, spec: WorkloadSpec, report: Report) -> None:
    """Refuse a .txt file that holds JSON. One that only starts like JSON gets a note."""
    try:
        name = _json_format(path, text, spec, report)
    except ConfigError:
        report.note("it starts like JSON, but every line is sent as it is; see --dataset-format")
        return
    raise ConfigError(
        f"{path}: a .txt file is read as one prompt a line, but this one holds JSON; "
        f"add --dataset-format {name}, or --dataset-format text to send every line as it is"
    )
