"""Make the workload for `--dataset`."""

import ctypes
import os
import platform
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from collector.base.errors import ConfigError
from collector.base.limits import MIB
from collector.config.workload import WorkloadSpec
from collector.workload.datasets.bodies import body_scripts, folder_rows, noting_unsent
from collector.workload.datasets.chats import chat_scripts
from collector.workload.datasets.detect import format_of, syntax_of
from collector.workload.datasets.json_rows import json_rows
from collector.workload.datasets.prompts import labelled_scripts, prompt_scripts
from collector.workload.datasets.rows import Report, Row
from collector.workload.datasets.source import suffix_of
from collector.workload.datasets.spool import Spool
from collector.workload.datasets.text_rows import line_rows, table_rows
from collector.workload.datasets.trace_replay import trace_workload
from collector.workload.scripted import Script, Survey, scripted_workload
from collector.workload.tokenizer import Tokenizer
from collector.workload.workload import Workload
from collector.workload.writer import Writer

_BINARY_SUFFIXES = (".parquet", ".arrow", ".xlsx", ".xls", ".ods", ".tar", ".zip", ".zst", ".bz2", ".xz")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _return_large_blocks() -> None:
    """Left to itself, glibc keeps up to 64 MiB of freed memory once it has seen a large row."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 4 * MIB)


def _check_path(path: Path, spec: WorkloadSpec) -> None:
    """Refuse a path that cannot be read as a dataset, and say which setting named it."""

    def error(problem: str) -> ConfigError:
        return spec.origins.error("dataset", f"{path}: {problem}")

    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises where access is denied
        raise error("cannot be read: there is no such file or folder")
    needed_access = os.R_OK | os.X_OK if path.is_dir() else os.R_OK
    if not os.access(path, needed_access):
        raise error("cannot be read: Permission denied")
    if path.is_dir():
        return
    if not path.is_file():
        raise error("a dataset is read more than once, so it must be a file or folder, not a pipe")
    suffix = suffix_of(path)
    if spec.dataset_format == "auto" and suffix in _BINARY_SUFFIXES:
        raise error(f"a {suffix} file cannot be read; unpack it, or export it as JSONL or CSV")


def _check_settings(path: Path, name: str, spec: WorkloadSpec) -> None:
    """Refuse the settings that have no meaning for the format called `name`."""
    mention = spec.origins.mention
    if path.is_dir() and name != "bodies":
        raise ConfigError(f"{path}: a folder holds request bodies, so it cannot have {mention('dataset_format', name)}")
    if spec.turns > 1 and name not in ("messages", "sharegpt"):
        raise ConfigError(f"{mention('turns')} needs a messages or sharegpt dataset, and {path} is read as {name}")
    if spec.dataset_field and name in ("text", "bodies", "trace"):
        raise ConfigError(f"{mention('dataset_field')} has no use with {path}, which is read as {name}")
    for key in ("trace_time_unit", "trace_block_tokens"):
        if getattr(spec, key) and name != "trace":
            raise ConfigError(f"{mention(key)} is for a trace, and {path} is read as {name}")
    if spec.system_prompt and name == "bodies":
        raise ConfigError(
            f"{mention('system_prompt')} cannot be added to {path}, whose request bodies are sent as they are"
        )


def _rows(path: Path, syntax: str, field: str | None, report: Report) -> Iterator[Row]:
    if syntax == "text":
        return line_rows(path)
    return table_rows(path, field, report) if syntax == "table" else json_rows(path, report)


def _scripts(rows: Iterable[Row], name: str, spec: WorkloadSpec, report: Report) -> Iterator[Script]:
    if name == "bodies":
        return body_scripts(rows)
    if name == "llama-recipes":
        return labelled_scripts(rows, spec.dataset_field, report)
    rows = noting_unsent(rows, report, may_be_bodies=name not in ("csv", "tsv"))
    if name in ("messages", "sharegpt"):
        return chat_scripts(rows, spec, report, sharegpt=name == "sharegpt")
    return prompt_scripts(rows, spec.dataset_field, report)


def _read(
    path: Path, spec: WorkloadSpec, report: Report, tokenizer: Tokenizer | None, make_writer: Callable[[], Writer]
) -> Workload:
    if path.is_dir():
        name = "bodies" if spec.dataset_format == "auto" else spec.dataset_format
        rows = folder_rows(path, report)
    else:
        syntax = syntax_of(path, spec, report)
        name = format_of(_rows(path, syntax, spec.dataset_field, Report(path)), syntax, spec, report)
        rows = _rows(path, syntax, spec.dataset_field, report)
    _check_settings(path, name, spec)
    if name == "trace":
        return trace_workload(rows, spec, report, make_writer)
    survey = Survey()
    scripts = Spool(Script, map(survey.add, _scripts(rows, name, spec, report)))
    report.count_kept(len(scripts))
    workload = scripted_workload(spec, scripts, survey, tokenizer)
    return replace(workload, notes=report.notes + workload.notes)


def dataset_workload(
    path: Path, spec: WorkloadSpec, report: Report, tokenizer: Tokenizer | None, make_writer: Callable[[], Writer]
) -> Workload:
    """Check every row of a file or folder, and keep it on disk. `make_writer` is called only for a trace."""
    _check_path(path, spec)
    _return_large_blocks()
    try:
        return _read(path, spec, report, tokenizer, make_writer)
    except MemoryError:
        raise ConfigError(f"{path}: a row needs more memory than this process may have") from None
    except (OSError, sqlite3.OperationalError) as error:
        folder = tempfile.tempdir or "a temporary folder"
        raise ConfigError(f"{path}: its rows cannot be kept in {folder}: {error}; TMPDIR names another") from None
