"""`tokenpulse run`: the sidecar."""

import signal
import sys
from typing import Any

import click

from collector.cli.flags import with_options
from collector.config import options

DEFAULT_LISTEN = ("127.0.0.1", 10108)


@click.command()
@with_options(options.RUN_COMMAND)
@click.option("--check-config", is_flag=True, help="Check the settings and the files that they name, then exit.")
def run(check_config: bool, verbose: bool, **flags: Any) -> None:
    """Watch a server and serve Prometheus metrics.

    URL is the server's root, its /v1, or a full endpoint. Several targets go in a --config file, which SIGHUP reloads.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    import asyncio
    import logging

    from collector.base import logs
    from collector.base.event_loop import raise_descriptor_limit, run_loop
    from collector.cli.signals import until_stopped
    from collector.config.resolve import resolve
    from collector.sidecar.supervisor import Supervisor, prepare
    from exporters.prometheus.page import MetricsPage
    from exporters.web.server import serving

    logs.configure(logging.DEBUG if verbose else logging.INFO)
    config = resolve(options.RUN_COMMAND, flags)
    watchers = prepare(config.watches)
    if check_config:
        click.echo(f"The settings are valid. Targets: {', '.join(watcher.name for watcher in watchers)}")
        return
    raise_descriptor_limit()
    page = MetricsPage()
    supervisor = Supervisor(watchers, page.observe)
    page.statuses = supervisor.statuses

    async def reload_on_hangup() -> None:
        asked = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, asked.set)
        while await asked.wait():
            asked.clear()
            await supervisor.reload(lambda: resolve(options.RUN_COMMAND, flags).watches)
            page.forget_removed()

    async def watch() -> None:
        with serving(config.values.get("listen", DEFAULT_LISTEN), page.registry, supervisor.problem) as url:
            logs.log.info("serving %s", url)
            limit = []
            if duration := config.values.get("duration"):
                logs.log.info("stopping after %g s, as 'duration' asks", duration)
                limit.append(asyncio.sleep(duration))
            await until_stopped(supervisor.run(), reload_on_hangup(), *limit)

    run_loop(watch())
