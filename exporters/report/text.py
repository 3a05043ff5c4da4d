"""Write the summary as CSV and Markdown. Text from a server or a dataset stays text."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from collector.base.redact import printable
from collector.data.record import OUTCOMES, PHASES
from collector.data.replies import FINISH_LABELS, REPLY_CHECKS
from collector.results.stored_run import StoredRun
from collector.results.summary import Stat, StepSummary, Summary
from exporters.report import words
from exporters.report.tables import Table, heading, plan_table, remarks, tables

_STATS = tuple(field.name for field in msgspec.structs.fields(StepSummary) if field.type == Stat | None)
_FAILURES = tuple(outcome for outcome in OUTCOMES if outcome not in ("ok", "cancelled"))
# These come after the first release's columns, so that none of those moves.
_LAST_COLUMNS = StepSummary.__struct_fields__[StepSummary.__struct_fields__.index("speed") :]
_STATISTICS = ("mean", "p50", "p90", "p99", "max")


def csv_value(value: Any) -> Any:
    """Put a quote before text that starts like a formula, because a spreadsheet would run it."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text


def _csv_row(summary: Summary, step: StepSummary) -> dict[str, Any]:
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
            row |= {f"errors_{kind}": getattr(value.get(kind), "count", 0) for kind in _FAILURES}
        elif not isinstance(value, list | dict):
            row[name] = value
    examples = [failures.example for failures in step.errors.values()]
    row["model"] = summary.server.model
    row["error"] = examples[0] if examples else None
    row.update([(name, row.pop(name)) for name in _LAST_COLUMNS if name in row])
    row |= {f"finish_{label}": step.finish_reasons.get(label, 0) for label in FINISH_LABELS}
    for name in (*REPLY_CHECKS, "degenerate"):
        row |= {f"{name}_{part}": getattr(step.reply_checks.get(name), part, None) for part in ("found", "checked")}
    row.update([(name, row.pop(name)) for name in _LAST_COLUMNS[_LAST_COLUMNS.index("scale") :]])
    return {key: csv_value(value) for key, value in row.items()}


def as_csv(summary: Summary) -> str:
    rows = [_csv_row(summary, step) for step in summary.steps]
    output = io.StringIO()
    writer = csv.DictWriter(output, rows[0] if rows else ["step"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


def _escaped(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|#!~$])", r"\\\1", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown_table(table: Table) -> list[str]:
    alignments = ["---:"] * len(table.headers)
    if table.prose:
        alignments[-1] = "---"
    rows = [[_escaped(header) for header in table.headers], alignments]
    rows += [[_escaped(cell.text) for cell in row] for row in table.rows]
    return [f"| {' | '.join(row)} |" for row in rows]


def markdown(title: str, subject: str | None, answer: list[str], shown: Iterable[Table], notes: list[str]) -> str:
    first, *rest = map(_escaped, answer)
    blocks = [f"# {title}", *([_escaped(subject)] if subject else []), f"**{first}**", *rest]
    for table in shown:
        blocks += [f"## {_escaped(table.title)}", _escaped(table.terms), "\n".join(_markdown_table(table))]
    if notes:
        blocks += ["## Notes", "\n".join(f"- {_escaped(note)}" for note in notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_markdown(run: StoredRun) -> str:
    summary, plan = run.summary, run.summary.plan
    shown = [*([plan_table(plan)] if plan else []), *tables(summary)]
    notes = [*(plan.assumptions if plan else ()), *(remark.text for remark in remarks(run))]
    return markdown("Load test", heading(summary), [*words.answer(run), printable(summary.conclusion)], shown, notes)
