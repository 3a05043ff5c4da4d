"""`tokenpulse trace`: the shape of recorded traffic, as a small file."""

from pathlib import Path

import click

from collector.cli.types import PAST_TIME, Parsed
from collector.config import options, values

_FILE = "tokenpulse-trace.csv"


@click.command()
@click.argument("folders", metavar="[DIR]...", type=Path, nargs=-1)
@click.option("--from", "start", type=PAST_TIME, help=options.ALL["from"].help)
@click.option("--to", "end", type=PAST_TIME, help=options.ALL["to"].help)
@click.option("--tenant", metavar="NAME", help=options.ALL["tenant"].help)
@click.option("--service", metavar="NAME", help=options.ALL["service"].help)
@click.option(
    "--duration",
    type=Parsed("duration", values.positive_duration),
    help="Take the busiest stretch of this length. [5m; with --from and --to, all]",
)
@click.option("--out", type=Path, metavar="FILE", default=_FILE, help=f"The trace. [{_FILE}]")
def trace(
    folders: tuple[Path, ...],
    start: float | None,
    end: float | None,
    tenant: str | None,
    service: str | None,
    duration: float | None,
    out: Path,
) -> None:
    """Write recorded traffic as a trace for 'bench --dataset'.

    The file has each request's time from the first, its lengths, and whether it was streamed. It has no text, tenant,
    model or date. Several sidecars' state folders are merged. DIR can be left out if this user has only one sidecar.

    \b
    Examples:
      tokenpulse trace STATE_DIR --from 1d --out peak.csv
    """
    from collector.base.files import write_output
    from collector.cli.period import only_state_folder
    from collector.cli.recorded import read_traffic
    from collector.config.load_test import STRETCH_SECONDS
    from collector.history.traffic import Choice
    from exporters.terminal.progress import show_notes
    from exporters.trace import as_trace

    seconds = duration or (None if start and end else STRETCH_SECONDS)
    written = as_trace(read_traffic(folders or [only_state_folder()], Choice(start, end, tenant, service, seconds)))
    write_output(out, written.csv)
    show_notes(written.notes)
    click.echo(f"Trace: {out}", err=True)
