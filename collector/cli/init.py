"""`tokenpulse init`: write the files for Prometheus, Alertmanager and Grafana."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from collector.cli.types import Parsed
from collector.config.address import Address
from collector.config.values import receiver_url
from collector.stack.locations import Locations, base_url, parse_base_url, parse_sidecar_url


def _parse_path(text: str) -> Path:
    """An empty path is usually an unset shell variable, and would mean the working directory."""
    if not text or not text.isprintable():
        raise ValueError("is empty or holds a character that cannot be printed")
    return Path(text).absolute()


def _parse_name(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("is empty or holds a character that cannot be printed")
    return text.strip()


def _url_option(
    flag: str, default: str | None, meaning: str, parse: Callable[[str], Address] = parse_base_url
) -> Callable[[Any], Any]:
    return click.option(flag, type=Parsed("url", parse), default=default, show_default=True, help=meaning)


_PATH = Parsed("path", _parse_path)


@click.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@_url_option("--server-url", "http://localhost:8080", "The inference server, for the printed command.")
@_url_option("--sidecar-url", "http://localhost:10108", "Where Prometheus reaches the sidecar.", parse_sidecar_url)
@_url_option("--prometheus-url", "http://localhost:9090", "Where Grafana reaches Prometheus.")
@_url_option("--alertmanager-url", "http://localhost:9093", "Where Prometheus reaches Alertmanager.")
@_url_option("--grafana-url", "http://localhost:3000", "Where alerts link to for dashboards.")
@_url_option("--runbook-url", None, "Where alerts link to for the runbook.  [default: the sidecar's /runbook]")
@click.option(
    "--dashboards-path", type=_PATH, help="Where Grafana finds the dashboards.  [default: DIR/grafana/dashboards]"
)
@click.option(
    "--datasource",
    type=Parsed("name", _parse_name),
    help="A data source of your Grafana for the dashboards to open on.  [default: add one, called tokenpulse]",
)
@click.option(
    "--notify",
    type=Parsed("url", receiver_url),
    multiple=True,
    envvar="TOKENPULSE_NOTIFY",
    help="Where Alertmanager sends alerts, as for 'run': Slack, PagerDuty, Teams, mail, a webhook and more.",
)
@click.option("--notify-file", type=_PATH, envvar="TOKENPULSE_NOTIFY_FILE", help="File with such URLs, one a line.")
def init(
    folder: Path,
    server_url: Address,
    sidecar_url: Address,
    prometheus_url: Address,
    alertmanager_url: Address,
    grafana_url: Address,
    runbook_url: Address | None,
    dashboards_path: Path | None,
    datasource: str | None,
    notify: tuple[str, ...],
    notify_file: Path | None,
) -> None:
    """Write the files for Prometheus, Alertmanager and Grafana.

    They include the rules and dashboards, and the commands that start them are printed. Nothing is overwritten: if
    one of the files is in DIR with other contents, none is written.

    \b
    Examples:
      tokenpulse init monitoring --server-url http://localhost:8080
      tokenpulse init monitoring --datasource Mimir --notify-file urls.txt
    """
    from collector.config.receivers import urls_in_file
    from collector.stack.contents import ALERTMANAGER_FILE, contents
    from collector.stack.folder import write_missing
    from collector.stack.steps import next_steps
    from exporters.notify.alertmanager import as_configs
    from exporters.notify.receivers import receivers_of

    locations = Locations(
        server=server_url,
        sidecar=sidecar_url,
        prometheus=prometheus_url,
        alertmanager=alertmanager_url,
        grafana=grafana_url,
        runbook=base_url(runbook_url) if runbook_url else f"{base_url(sidecar_url)}/runbook",
        dashboards=dashboards_path or folder / "grafana/dashboards",
        datasource=datasource,
    )
    urls = dict.fromkeys(notify, "--notify") | dict(urls_in_file(notify_file) if notify_file else ())
    files = contents(locations, as_configs(receivers_of(urls)))
    written = write_missing(folder, files, secret=[ALERTMANAGER_FILE] if urls else [])
    for name in files:
        click.echo(f"{'Wrote' if name in written else 'Up to date:'} {folder / name}", err=True)
    click.echo("\nRun each of these in a terminal of its own.\n", err=True)
    click.echo(next_steps(folder, locations, bool(urls)))
