"""The summary as CSV and Markdown. Text from a server or a dataset stays text."""

import csv
import io
import re
from typing import Any

import msgspec

from collector.base.redact import printable
from collector.data.record import OUTCOMES, PHASES
from collector.results.summary import Stat, StepSummary, Summary
from exporters.report.tables import heading, notes, tables

_STATS = tuple(field.name for field in msgspec.structs.fields(StepSummary) if field.type == Stat | None)
_STATISTICS = ("mean", "p50", "p90", "p99", "max")


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return "'" + text if (text := printable(value)).startswith(("=", "+", "-", "@")) else text


def _flat(summary: Summary, step: StepSummary) -> dict[str, Any]:
    """Every run has the same columns. Unknown is an empty cell."""
    row: dict[str, Any] = {}
    for name, value in msgspec.structs.asdict(step).items():
        if name in _STATS:
            row |= {f"{name}_{statistic}": getattr(value, statistic, None) for statistic in _STATISTICS}
        elif name == "requests":
            row |= msgspec.structs.asdict(value)
        elif name == "phases":
            row |= {f"{phase}_seconds_mean": getattr((value or {}).get(phase), "mean", None) for phase in PHASES}
        elif name == "errors":
            row |= {f"errors_{kind}": getattr(value.get(kind), "count", 0) for kind in OUTCOMES[1:-1]}
        elif not isinstance(value, list | dict):
            row[name] = value
    example = next((failures.example for failures in step.errors.values()), None)
    return {key: _cell(value) for key, value in {**row, "model": summary.server.model, "error": example}.items()}


def as_csv(summary: Summary) -> str:
    rows, output = [_flat(summary, step) for step in summary.steps], io.StringIO()
    writer = csv.DictWriter(output, rows[0] if rows else ["step"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


def _escaped(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|#!~$])", r"\\\1", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_markdown(summary: Summary) -> str:
    lines = ["# Load test", "", _escaped(heading(summary)), "", f"**{_escaped(printable(summary.conclusion))}**"]
    for table in tables(summary):
        rule = ["---:"] * (len(table.headers) - 1) + ["---" if table.prose else "---:"]
        rows = [map(_escaped, table.headers), rule, *(map(_escaped, row) for row in table.rows)]
        lines += ["", f"## {table.title}", "", *(f"| {' | '.join(row)} |" for row in rows)]
    if remarks := [f"- {_escaped(note)}" for note in notes(summary)]:
        lines += ["", "## Notes", "", *remarks]
    return "\n".join(lines) + "\n"
