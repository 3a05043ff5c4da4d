"""`tokenpulse status`: a running sidecar's verdicts."""

import click

from collector.base.errors import ConfigError, root_cause
from collector.cli.types import Parsed
from collector.config.address import Address, parse_address
from collector.config.options import ALL

_TIMEOUT_SECONDS = 15.0
_EXIT_CODES = {"fault": 1, "warning": 1, "ok": 0}  # Any other level is not known to be good.
_NOT_KNOWN = 3


@click.command()
@click.argument("url", type=Parsed("url", parse_address), default=ALL["listen"].default)
@click.option("--json", "as_json", is_flag=True, help="Print /api/status as it is.")
@click.option("--all", "shows_all", is_flag=True, help="List the targets that are OK too, however many there are.")
def status(url: Address, as_json: bool, shows_all: bool) -> int:
    """Print a running sidecar's verdicts, the worst first.

    URL is the sidecar's own address, which is 127.0.0.1:10108 by default. The exit code is 0 if every target is OK,
    1 if any has a fault or a warning, 3 if that cannot be told yet, and 2 if the sidecar gives no answer.

    \b
    Examples:
      tokenpulse status
      tokenpulse status http://gpu-1:10108 --json
    """
    import msgspec
    import requests
    from rich.console import Console

    from exporters.terminal.status import Status, show_status

    root = url.origin_with_credentials + url.path.rstrip("/").removesuffix("/metrics").removesuffix("/api/status")
    try:
        with requests.Session() as session:
            session.trust_env = False
            reply = session.get(f"{root}/api/status", timeout=_TIMEOUT_SECONDS, allow_redirects=False)
        reply.raise_for_status()
        document = msgspec.json.decode(reply.content, type=Status)
    except (requests.HTTPError, msgspec.DecodeError, UnicodeError):
        raise ConfigError(f"{url.shown} does not answer as a sidecar does; give the address of its web UI") from None
    except requests.RequestException as error:
        raise ConfigError(f"no sidecar answers at {url.shown}: {root_cause(error)}") from None
    if as_json:
        click.echo(reply.content, nl=False)
    else:
        show_status(document, shows_all, Console(highlight=False, soft_wrap=True))
    codes = {_EXIT_CODES.get(target.level, _NOT_KNOWN) for target in document.targets} or {_NOT_KNOWN}
    return 1 if 1 in codes else max(codes)
