"""`tokenpulse probe`: one request for each mode, and where its time went."""

from typing import Any

import click

from collector.cli.flags import with_options
from collector.config import options


@click.command()
@with_options(options.PROBE_COMMAND)
@click.option("--json", "as_json", is_flag=True, help="Print a list of records instead.")
def probe(as_json: bool, verbose: bool, **flags: Any) -> int:
    """Show where one request's time goes.

    Sends one streamed and one plain request. URL is the server's root, its /v1, or a full endpoint.
    """
    import logging

    import msgspec
    from rich.console import Console

    from collector.base import logs
    from collector.base.event_loop import run_loop
    from collector.base.redact import printable
    from collector.config.resolve import resolve
    from collector.sidecar.once import look
    from exporters.terminal import waterfall

    logs.configure(logging.DEBUG if verbose else logging.WARNING)
    watches = resolve(options.PROBE_COMMAND, flags, {"timeout": 120.0}).watches
    records = []
    for index, watch in enumerate(watches):
        result = run_loop(look(watch))
        records += [item.record for item in result.probed]
        if as_json:
            for advice in result.advice:
                click.echo(printable(advice), err=True)
        elif any(item.record.outcome == "ok" for item in result.probed):
            click.echo("\n" * bool(index), nl=False)
            waterfall.show(result, Console(highlight=False))
        prefix = f"{watch.target.name}: " if len(watches) > 1 else ""
        for error in dict.fromkeys(item.record.error for item in result.probed if item.record.error):
            click.echo(f"tokenpulse: {prefix}{error}", err=True)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(records)))
    return int(any(record.outcome != "ok" for record in records))
