"""Print a run's tables, or the comparison of two runs."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from collector.base.redact import printable
from collector.results.compare import Comparison, Difference
from collector.results.stored_run import StoredRun
from exporters.formatting import UNKNOWN, in_unit
from exporters.report.tables import Cell, Table, heading, remarks, tables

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
    _say(console, summary.conclusion, "bold")


def _row(difference: Difference) -> list[Cell]:
    def change(amount: float) -> str:
        if difference.unit == "ratio":
            return f"{amount * 100:+.1f} pt"
        return f"{amount / difference.first:+.1%}" if difference.first else UNKNOWN

    low, high = difference.low, difference.high
    texts = [
        difference.metric,
        in_unit(difference.first, difference.unit),
        in_unit(difference.second, difference.unit),
        change(difference.change),
        UNKNOWN if low is None or high is None else f"{change(low)} to {change(high)}",
    ]
    caveat = f", but may be the {difference.caveat}" if difference.caveat else ""
    verdict: str = difference.verdict or "not judged"
    if difference.limit is not None and difference.ruled_out and difference.verdict in ("unclear", ""):
        verdict = f"no worse than {change(difference.limit)}"
    return [*map(Cell, texts), Cell(verdict + caveat, bad=difference.verdict == "worse")]


def show_comparison(comparison: Comparison, console: Console) -> None:
    for step in comparison.steps:
        headers = ["", "first", "second", "change", "95% interval", "verdict"]
        _show_table(console, Table(f"At {step.load}", headers, list(map(_row, step.differences))), stack_headers=False)
        if any(abs(each.second - each.first - each.change) > 0.001 * each.first for each in step.differences):
            _say(console, "The changes leave out the luck of which lengths each run drew.")
        if step.moved:
            _say(console, f"What moved is {step.moved}.")
    console.print()
    beyond = f"beyond the tolerance of {comparison.tolerance * 100:g}%"
    for reason in comparison.reasons:
        _say(console, reason)
    conclusions = {
        "pass": f"Pass: a regression {beyond} is ruled out. Tails have the wider limits that their rows give.",
        "regression": f"Regression {beyond}.",
        "inconclusive": f"Inconclusive: a regression {beyond} is neither shown nor ruled out.",
    }
    _say(console, conclusions[comparison.verdict], "bold")
