"""Make the workload for `--dataset`."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from collector.base.errors import ConfigError, suggest
from collector.data.prompt import Workload
from collector.workload.datasets.bodies import body_scripts, folder_rows, without_settings
from collector.workload.datasets.chats import chat_scripts
from collector.workload.datasets.detect import detect_format
from collector.workload.datasets.json_rows import json_rows
from collector.workload.datasets.mooncake import read_trace, trace_workload
from collector.workload.datasets.prompts import labelled_scripts, prompt_scripts
from collector.workload.datasets.rows import Report, Row
from collector.workload.datasets.text_rows import line_rows, table_rows
from collector.workload.scripted import Script, scripted_workload
from collector.workload.spec import WorkloadSpec
from collector.workload.tokenizer import Tokenizer
from collector.workload.writer import Writer

FORMATS = ("auto", "text", "jsonl", "json", "csv", "tsv", "messages", "sharegpt", "bodies", "mooncake", "llama-recipes")


def _format(path: Path, spec: WorkloadSpec, report: Report) -> str:
    name = spec.dataset_format.lower()
    if name not in FORMATS:
        raise ConfigError(f"--dataset-format {spec.dataset_format!r} is unknown; {suggest(name, FORMATS)}")
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises where access is denied
        raise ConfigError(f"{path}: cannot be read: there is no such file or folder")
    if not path.is_file() and not path.is_dir():
        raise ConfigError(f"{path}: a dataset is read more than once, so it must be a file or folder, not a pipe")
    return detect_format(path, spec, report) if name == "auto" else name


def _check_flags(path: Path, name: str, spec: WorkloadSpec) -> None:
    if path.is_dir() and name != "bodies":
        raise ConfigError(f"{path}: a folder holds request bodies, so it cannot have --dataset-format {name}")
    if spec.turns > 1 and name not in ("messages", "sharegpt"):
        raise ConfigError(f"--turns needs a messages or sharegpt dataset, and {path} is read as {name}")
    if spec.dataset_field and name in ("text", "bodies", "mooncake"):
        raise ConfigError(f"--dataset-field has no use with {path}, which is read as {name}")
    if spec.system_prompt and name == "bodies":
        raise ConfigError(f"--system-prompt cannot be added to {path}, whose request bodies are sent as they are")


def _rows(path: Path, report: Report) -> Iterator[Row]:
    """The JSON rows that can be encoded again. Scraped text that was cut inside an emoji cannot."""
    for row in folder_rows(path, report) if path.is_dir() else json_rows(path):
        try:
            msgspec.json.encode(row.value)
        except UnicodeEncodeError:
            report.drop(row, "half of a surrogate pair")
        else:
            yield row


def _scripts(path: Path, name: str, spec: WorkloadSpec, report: Report) -> Iterator[Script]:
    field = spec.dataset_field
    match name:
        case "text":
            return prompt_scripts(line_rows(path), None, report)
        case "csv" | "tsv":
            return prompt_scripts(table_rows(path, field, report), field, report)
        case "messages" | "sharegpt":
            rows = without_settings(_rows(path, report), report)
            return chat_scripts(rows, spec, report, sharegpt=name == "sharegpt")
        case "bodies":
            return body_scripts(_rows(path, report))
        case "llama-recipes":
            return labelled_scripts(_rows(path, report), field, report)
        case _:
            return prompt_scripts(without_settings(_rows(path, report), report), field, report)


def _described(workload: Workload, rows: Sequence[object], notes: tuple[str, ...]) -> Workload:
    """The fingerprint covers what was read, so saving the file another way does not change it."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(msgspec.json.encode(row, order="sorted"))
    return replace(workload, rows=len(rows), fingerprint=digest.hexdigest()[:16], notes=notes + workload.notes)


def dataset_workload(
    path: Path, spec: WorkloadSpec, tokenizer: Tokenizer | None, make_writer: Callable[[], Writer]
) -> Workload:
    """`make_writer` is called only for a trace, whose text is generated."""
    report = Report(path)
    name = _format(path, spec, report)
    _check_flags(path, name, spec)
    if name == "mooncake":
        trace = read_trace(_rows(path, report), report)
        notes = report.finish(trace)
        return _described(trace_workload(spec, trace, make_writer()), trace, notes)
    scripts = list(_scripts(path, name, spec, report))
    notes = report.finish(scripts)
    return _described(scripted_workload(spec, scripts, tokenizer), scripts, notes)
