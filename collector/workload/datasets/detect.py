"""Tell how a dataset's file is written, and what its rows hold.

A file with no telling suffix is JSON if it starts like JSON, a table if a header names a known column, and else text.
A header that could also be a prompt stops the run if it lies under a title, or in a .txt file without tabs.
Rows are a trace, llama-recipes' table, whole bodies, chats or prompts: the first of these that their fields fit.
"""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from collector.config.workload import WorkloadSpec
from collector.workload.datasets.bodies import request_settings
from collector.workload.datasets.chats import chat_items
from collector.workload.datasets.prompts import has_length_labels
from collector.workload.datasets.rows import Report, Row, fields_of, line_error, listed
from collector.workload.datasets.source import suffix_of
from collector.workload.datasets.text_rows import find_header, top_lines
from collector.workload.datasets.trace_columns import OUTPUT_FIELDS, is_trace

_SAMPLE_ROWS = 100
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')
_SYNTAX_OF = {"text": "text", "csv": "table", "tsv": "table", "json": "json", "jsonl": "json", "ndjson": "json"}


def syntax_of(path: Path, spec: WorkloadSpec, report: Report) -> str:
    """Return "text", "table" or "json". The format that the user named decides, then the suffix, then the first row."""
    stated, suffix = spec.dataset_format, suffix_of(path).lstrip(".")
    if stated not in ("auto", "trace"):
        return _SYNTAX_OF.get(stated, "json")
    if suffix in _SYNTAX_OF and suffix != "text":
        return _SYNTAX_OF[suffix]
    if _JSON_START.match("".join(line for _, line in top_lines(path))):
        return "json"
    if stated != "auto" or spec.dataset_field:  # Plain text has no fields.
        return "table"
    header = find_header(path, None)
    if header and is_trace(header.names, None) and set(OUTPUT_FIELDS).intersection(header.names):
        return "table"
    if header is None or not (header.is_terse or header.delimiter == "\t"):
        return "text"
    is_from_a_spreadsheet = header.is_terse and header.delimiter == "\t"  # Excel saves such a table as .txt.
    if not is_from_a_spreadsheet and (header.has_title or suffix == "txt"):
        raise line_error(path, header.line, "may be a prompt or a table's header; give --dataset-format text or csv")
    report.note(f"line {header.line} is read as a table's header; --dataset-format text sends every line")
    return "table"


def format_of(rows: Iterable[Row], syntax: str, spec: WorkloadSpec, report: Report) -> str:
    """Return the format as `--dataset-format` spells it. The fields of the first rows tell the JSON formats apart."""
    stated, field = spec.dataset_format, spec.dataset_field
    if stated not in ("auto", "csv", "tsv", "json", "jsonl"):
        return stated
    if syntax == "text":
        return "text"
    settings: set[str] = set()
    chat_format, has_lists = None, False
    for number, row in enumerate(islice(rows, _SAMPLE_ROWS)):
        if number == 0 and is_trace(fields_of(row.value), field):
            return "trace"
        if syntax == "table" or stated != "auto":
            break
        if number == 0 and has_length_labels(row.value):
            return "llama-recipes"
        settings.update(request_settings(row.value))
        if isinstance(items := chat_items(row, field), list):
            has_lists = True
            if items and not chat_format:
                chat_format = "messages" if "role" in fields_of(items[0]) else "sharegpt"
    if settings and not field and spec.turns == 1:
        names = listed(sorted(settings))
        report.note(f"the rows have {names}, so each is sent as a whole request body; see --dataset-format")
        return "bodies"
    if has_lists:
        return chat_format or "sharegpt"
    return "csv" if syntax == "table" else "jsonl"
