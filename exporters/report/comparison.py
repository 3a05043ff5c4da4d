"""Lay out the comparison of two runs. The terminal, Markdown and HTML all show this."""

from collections.abc import Iterator

from collector.base.redact import printable
from collector.results.compare import Comparison, Difference, StepComparison
from collector.results.stored_run import StoredRun
from exporters.formatting import UNKNOWN, in_unit, moment
from exporters.report import run_charts, tables, words
from exporters.report.html import settings_of
from exporters.report.rendering import render
from exporters.report.tables import Cell, Table
from exporters.report.text import markdown

_TERMS = (
    "Latency is the time to a whole answer, TTFT to its first token, and TPOT for each further token. 99 in 100 "
    "requests were within a P99. The true change lies in its interval 19 times in 20."
)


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


def table_of(step: StepComparison) -> Table:
    headers = ["figure", "first", "second", "change", "95% interval", "verdict"]
    return Table(f"At {step.load}", headers, list(map(_row, step.differences)), names=1, terms=_TERMS)


def remarks_on(step: StepComparison) -> Iterator[str]:
    if any(abs(each.second - each.first - each.change) > 0.001 * each.first for each in step.differences):
        yield "The changes leave out the luck of which lengths each run drew."
    if step.moved:
        yield f"What moved is {step.moved}."


def conclusion(comparison: Comparison) -> str:
    beyond = f"beyond the tolerance of {comparison.tolerance * 100:g}%"
    return {
        "pass": f"Pass: a regression {beyond} is ruled out. Tails have the wider limits that their rows give.",
        "regression": f"Regression {beyond}.",
        "inconclusive": f"Inconclusive: a regression {beyond} is neither shown nor ruled out.",
    }[comparison.verdict]


def _answer(comparison: Comparison) -> list[str]:
    plain = {
        "pass": f"On average the second run is no more than {comparison.tolerance * 100:g}% worse than the first. "
        "Its slowest requests are held only to the wider limits in the table.",
        "regression": "The second run is worse than the first.",
        "inconclusive": "These runs cannot show whether the second is as good as the first.",
    }
    return [plain[comparison.verdict], *map(printable, comparison.reasons)]


def _notes(comparison: Comparison) -> list[str]:
    of_steps = [f"At {step.load}: {remark}" for step in comparison.steps for remark in remarks_on(step)]
    return [printable(note) for note in (*comparison.warnings, *of_steps)]


def as_markdown(comparison: Comparison) -> str:
    tables_of_steps = map(table_of, comparison.steps)
    return markdown("Comparison of two load tests", None, _answer(comparison), tables_of_steps, _notes(comparison))


def _side_by_side(title: str, first: dict[str, str], second: dict[str, str], only_different: bool) -> Table:
    rows = [
        [Cell(name), Cell(first.get(name, UNKNOWN)), Cell(second.get(name, UNKNOWN))]
        for name in first | second
        if not only_different or first.get(name) != second.get(name)
    ]
    return Table(title, ["what", "first", "second"], rows, names=3)


def _about(run: StoredRun) -> dict[str, str]:
    return {
        "server": tables.heading(run.summary),
        "began": moment(run.summary.started_at),
        "result": " ".join(words.answer(run)) or printable(run.summary.conclusion),
    }


def as_html(comparison: Comparison, first: StoredRun, second: StoredRun) -> str:
    runs = {"1st run": first, "2nd run": second}
    settings = (settings_of(run.summary) for run in runs.values())
    return render(
        "comparison",
        verdict=comparison.verdict,
        answer=_answer(comparison),
        conclusion=conclusion(comparison),
        notes=_notes(comparison),
        runs=_side_by_side("The runs", _about(first), _about(second), only_different=False),
        tables=[table_of(step) for step in comparison.steps],
        step_charts=run_charts.step_charts(runs),
        timeline_charts=list(run_charts.timeline_charts(runs)),
        settings=_side_by_side("Settings that differ", next(settings), next(settings), only_different=True),
    )
