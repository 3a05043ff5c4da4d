"""Tell a dataset's format from its name and its first rows."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from collector.base.errors import ConfigError
from collector.base.textfile import open_text
from collector.workload.datasets.bodies import request_settings
from collector.workload.datasets.chats import chat_items
from collector.workload.datasets.json_rows import json_rows
from collector.workload.datasets.mooncake import is_trace_row
from collector.workload.datasets.prompts import has_length_labels
from collector.workload.datasets.rows import Report, Row, fields_of, listed
from collector.workload.datasets.text_rows import find_header
from collector.workload.spec import WorkloadSpec

_SAMPLE_CHARS = 1 << 16
_SAMPLE_ROWS = 100
_JSON_START = re.compile(r'[\s\ufeff]*(\{\s*"|\[\s*[\[{"])')
_BINARY_SUFFIXES = (".parquet", ".arrow", ".xlsx", ".xls", ".ods", ".gz", ".zip", ".zst", ".bz2", ".xz")


def _json_format(rows: Sequence[Row], spec: WorkloadSpec, report: Report) -> str:
    first = rows[0]
    if is_trace_row(first.value):
        return "mooncake"
    if has_length_labels(first.value):
        return "llama-recipes"
    settings = sorted({name for row in rows for name in request_settings(row.value)})
    if settings and not spec.dataset_field and spec.turns == 1:
        report.note(f"the rows have {listed(settings)}, so each is sent as a whole request body; see --dataset-format")
        return "bodies"
    chats = [items for row in rows if isinstance(items := chat_items(row, spec.dataset_field), list)]
    if not chats:
        return "jsonl"
    first_message = next((items[0] for items in chats if items), None)
    return "messages" if "role" in fields_of(first_message) else "sharegpt"


def detect_format(path: Path, spec: WorkloadSpec, report: Report) -> str:
    suffix = path.suffix.lower()
    if path.is_dir():
        return "bodies"
    if suffix in _BINARY_SUFFIXES:
        raise ConfigError(f"{path}: a {suffix} file cannot be read; unpack it, or export it as JSONL or CSV")
    with open_text(path) as file:
        start = file.read(_SAMPLE_CHARS)
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(start):
        rows = list(itertools.islice(json_rows(path), _SAMPLE_ROWS))
        return _json_format(rows, spec, report) if rows else "jsonl"
    if suffix in (".csv", ".tsv") or spec.dataset_field:
        return "csv"
    header = find_header(start.split("\n"), None)
    if header and (header.line == 1 or header.delimiter == "\t"):
        report.note(f"line {header.line} is read as a table's header; --dataset-format text sends every line")
        return "csv"
    return "text"
