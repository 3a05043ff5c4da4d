"""`tokenpulse report`: a period of a sidecar's history, or a stored run's summary and reports."""

from pathlib import Path

import click

from collector.base.errors import ConfigError
from collector.cli.types import PAST_TIME, Parsed
from collector.config.options import HOURLY_COST

_PERIOD_FILE = "tokenpulse-report.html"
_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}


def rebuild(folder: Path, keeps_earlier: bool = False, junit: Path | None = None, markdown: Path | None = None) -> int:
    """Write a run's reports and return its exit code. The files come first, so a closed pipe loses nothing."""
    import msgspec
    from rich.console import Console

    from collector.base.files import write_output
    from collector.results.cautions import Note
    from collector.results.earlier_reports import SUMMARY, keep_earlier, note_on_changes
    from collector.results.store import write_file
    from collector.results.stored_run import open_run
    from exporters.report.html import as_html
    from exporters.report.junit import of_run
    from exporters.report.text import as_csv, as_markdown
    from exporters.terminal.summary import show_summary

    run = open_run(folder)
    if keeps_earlier and (changes := note_on_changes(folder, run.summary)):
        run = run.with_note(Note(changes))
    try:
        reports = {
            SUMMARY: msgspec.json.format(msgspec.json.encode(run.summary)) + b"\n",
            "summary.csv": as_csv(run.summary).encode(),
            "summary.md": as_markdown(run).encode(),
            "report.html": as_html(run).encode(),
        }
        if keeps_earlier and (archive := keep_earlier(folder, reports)):
            click.echo(f"The earlier reports are kept in {archive}", err=True)
        for name, data in reports.items():
            write_file(folder / name, data)
        if junit:
            write_output(junit, of_run(run.summary))
        if markdown:
            write_output(markdown, reports["summary.md"].decode())
    finally:
        show_summary(run, Console(highlight=False))
    click.echo(f"Report: {folder / 'report.html'}", err=True)
    return 1 if run.summary.partial else _EXIT_CODES[run.summary.verdict]


def _report_period(
    folder: Path, start: float | None, end: float | None, out: Path, csv: Path | None, hourly_cost: float | None
) -> None:
    from collector.base.redact import printable
    from collector.cli.period import chosen_period, history_in
    from collector.history.files import write_private
    from exporters.report.period import report, tables

    with history_in(folder) as past:
        found = report.gather(past, chosen_period(past, start, end), hourly_cost)
        write_private(out, report.as_html(past, found, past.last_run() or found.period.end).encode())
        sentences = [*report.answer(found), *report.notes(past, found)]
    if csv:
        write_private(csv, tables.usage_csv(found.usage).encode("utf-8-sig"))
    for sentence in sentences:
        click.echo(printable(sentence))
    click.echo(f"Report: {out}", err=True)


@click.command()
@click.argument("folder", metavar="[DIR]", type=Path, required=False)
@click.option(
    "--from", "start", type=PAST_TIME, help="Start of the period: 2026-03-01T14:30 in UTC, or 12h for that long ago."
)
@click.option("--to", "end", type=PAST_TIME, help="End of the period, in the same forms.")
@click.option("--out", type=Path, metavar="FILE", help=f"The period's HTML file. [{_PERIOD_FILE}]")
@click.option("--csv", type=Path, metavar="FILE", help="Also write the period's usage by tenant and model here.")
@click.option(
    "--hourly-cost",
    type=Parsed("number", HOURLY_COST.parse),
    help="What one replica cost an hour, in place of the sidecar's own setting.",
)
def report(
    folder: Path | None,
    start: float | None,
    end: float | None,
    out: Path | None,
    csv: Path | None,
    hourly_cost: float | None,
) -> None:
    """Report on a period of history, or on a stored load test.

    For a state folder, this writes one HTML file with the incidents, objectives, usage and rollouts. The sidecar may be
    running. DIR can be left out if this user has only one sidecar.

    For a load test's folder, this also works on a run that was killed. Reports that would change are first copied to
    DIR/earlier-N, and a note names the figures that differ.

    \b
    Examples:
      tokenpulse report --from 7d --csv usage.csv
      tokenpulse report STATE_DIR --from 2026-03-01T22:00 --to 2026-03-02T06:00 --out night.html
    """
    from collector.cli.period import is_state_folder, only_state_folder

    folder = folder or only_state_folder()
    if is_state_folder(folder):
        _report_period(folder, start, end, out or Path(_PERIOD_FILE), csv, hourly_cost)
    elif any(each is not None for each in (start, end, out, csv, hourly_cost)):
        raise ConfigError(f"{folder}: is not a sidecar's state folder, which all of report's options are for")
    else:
        rebuild(folder, keeps_earlier=True)
