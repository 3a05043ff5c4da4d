"""`tokenpulse probe`: one request for each mode, and where its time went."""

from typing import Any

import click

from collector.cli.flags import command_with_settings


@command_with_settings(common="model prompt expect api_key_file as_json config")
@click.option("--json", "as_json", is_flag=True, help="Print a list of records instead.")
def probe(as_json: bool, verbose: bool, **flags: Any) -> int:
    """Show where one request's time goes.

    Sends one streaming and one non-streaming request. URL is the server's root, its /v1, or a full endpoint.

    \b
    Examples:
      tokenpulse probe http://localhost:8080
      tokenpulse probe http://localhost:8080 --prompt 'What is the capital of France?' --expect Paris
      tokenpulse probe http://localhost:8080/v1/embeddings
    """
    import logging

    import msgspec
    from rich.console import Console

    from collector.base import logs
    from collector.base.event_loop import run_loop
    from collector.base.redact import printable
    from collector.config.resolve import resolve
    from collector.discovery.once import with_replicas
    from collector.measure.probe_once import probe_once
    from exporters.terminal import waterfall

    logs.configure(logging.DEBUG if verbose else logging.WARNING)
    targets = with_replicas(resolve("probe", flags)).targets
    all_records = []
    has_wrong_reply = False
    for index, config in enumerate(targets):
        result = run_loop(probe_once(config))
        records = [request.record for request in result.requests]
        all_records += records
        if as_json:
            for advice in result.advice:
                click.echo(printable(advice), err=True)
        elif result.found_a_server:
            if index:
                click.echo()
            waterfall.show(result, Console(highlight=False))

        prefix = f"{config.target.name}: " if len(targets) > 1 else ""
        has_wrong_reply |= any(request.problem for request in result.requests)
        errors = (request.record.error or request.problem for request in result.requests)
        for error in dict.fromkeys(filter(None, errors)):
            click.echo(f"tokenpulse: {prefix}{error}", err=True)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(all_records)))
    return 0 if all(record.outcome == "ok" for record in all_records) and not has_wrong_reply else 1
