"""`tokenpulse backtest`: what would have paged?"""

from collections.abc import Callable
from typing import Any

import click

from collector.cli.types import Parsed
from collector.config.options import ALL


def _as_in_run(key: str) -> Callable[[Any], Any]:
    option = ALL[key]
    kind = Parsed(option.metavar.lower(), option.parse)
    return click.option(
        option.flag, type=kind, default=option.default, envvar=option.variable, help=option.help_for("run")
    )


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@_as_in_run("learn_for")
@_as_in_run("accept_after")
@_as_in_run("accepted_at")
@click.option("--json", "as_json", is_flag=True, help="Print the incidents as JSON instead.")
def backtest(
    files: tuple[str, ...], learn_for: float, accept_after: float, accepted_at: float | None, as_json: bool
) -> None:
    """Show what would have paged in recordings, and why.

    FILE is a recording, or a sidecar's state folder. The sidecar's own detector reads each from a fresh start.

    \b
    Examples:
      tokenpulse backtest STATE_DIR
    """
    import msgspec

    from collector.base.redact import printable
    from collector.health.pace import Pace
    from collector.history.backtest import Incident, run_backtest
    from exporters.terminal.backtest import backtest_lines

    incidents: list[Incident] = []
    for file in files:
        result = run_backtest(file, Pace(learn_for, accept_after, accepted_at))
        notes = list(result.notes)
        if as_json:
            for target in result.targets:
                incidents += target.incidents
                if target.why_unjudged:
                    notes.append(f"{file}: the speed of {target.name} was never judged. {target.why_unjudged}")
        else:
            for line in backtest_lines(result):
                click.echo(line)
        for note in notes:
            click.echo(f"Note: {printable(note)}", err=True)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(incidents)))
