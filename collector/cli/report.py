"""`tokenpulse report`: rebuild a stored run's summary and reports."""

from pathlib import Path

import click

_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}


def rebuild(folder: Path, keeps_earlier: bool = False) -> int:
    """Write a run's reports and return its exit code. The files come first, so a closed pipe loses nothing."""
    import msgspec
    from rich.console import Console

    from collector.results.cautions import Note
    from collector.results.earlier_reports import SUMMARY, keep_earlier, note_on_changes
    from collector.results.store import write_file
    from collector.results.stored_run import open_run
    from exporters.report.html import as_html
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
    finally:
        show_summary(run, Console(highlight=False))
    click.echo(f"Report: {folder / 'report.html'}", err=True)
    return 1 if run.summary.partial else _EXIT_CODES[run.summary.verdict]


@click.command()
@click.argument("folder", metavar="DIR", type=Path)
def report(folder: Path) -> None:
    """Rebuild a stored run's summary and reports.

    This also works on a run that was killed. Reports that would change are first copied to DIR/earlier-N, and a note
    names the figures that differ.
    """
    rebuild(folder, keeps_earlier=True)
