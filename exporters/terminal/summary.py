"""Print a run's tables, or the comparison of two runs."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from collector.base.redact import printable
from collector.results.compare import Comparison
from collector.results.stored_run import StoredRun
from exporters.report.comparison import conclusion, remarks_on, table_of
from exporters.report.tables import Table, heading, plan_table, remarks, tables
from exporters.report.words import answer

_UNLIMITED_WIDTH = 1000


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def _show_table(console: Console, table: Table, stack_headers: bool = True) -> None:
    """A value is never cut short to fit: on a narrow terminal the lines wrap instead."""
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), header_style="dim")
    for index, header in enumerate(table.headers):
        prose = table.prose and index == len(table.headers) - 1
        text = Text(header.replace(" ", "\n", 1) if stack_headers else header)
        grid.add_column(text, justify="left" if prose else "right", no_wrap=not prose, max_width=70 if prose else None)
    for row in table.rows:
        grid.add_row(*(Text(cell.text, "red" if cell.bad else "") for cell in row))
    console.print()
    _say(console, table.title, "bold")
    width = console.width
    console.width = _UNLIMITED_WIDTH
    console.print(grid)
    console.width = width


def show_summary(run: StoredRun, console: Console) -> None:
    summary = run.summary
    _say(console, heading(summary))
    for table in tables(summary):
        _show_table(console, table)
    console.print()
    for remark in remarks(run):
        _say(console, remark.text, "yellow" if remark.warning else "dim")
    if summary.plan:
        _show_table(console, plan_table(summary.plan))
        console.print()
        for assumption in summary.plan.assumptions:
            _say(console, assumption, "dim")
    for sentence in (*answer(run), summary.conclusion):
        _say(console, sentence, "bold")


def show_comparison(comparison: Comparison, console: Console) -> None:
    for step in comparison.steps:
        _show_table(console, table_of(step), stack_headers=False)
        for remark in remarks_on(step):
            _say(console, remark)
    console.print()
    for reason in comparison.reasons:
        _say(console, reason)
    _say(console, conclusion(comparison), "bold")
