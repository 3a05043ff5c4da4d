"""`tokenpulse run`: the sidecar."""

import signal
import sys
from typing import Any

import click

from collector.cli.flags import command_with_settings


@command_with_settings
@click.option("--check-config", is_flag=True, help="Check the settings and the files that they name, then exit.")
def run(check_config: bool, verbose: bool, **flags: Any) -> None:
    """Watch a server, and serve a live page and Prometheus metrics.

    URL is the server's root, its /v1, or a full endpoint. Several targets go in a --config file, which SIGHUP reloads.
    With --dns-sd or --file-sd, replicas are followed as they come and go.
    """
    # These come before the slow imports, so that an early signal does not kill the process.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    import asyncio
    import contextlib
    import gc
    import logging
    from pathlib import Path

    from collector.base import logs
    from collector.base.event_loop import raise_descriptor_limit, run_loop
    from collector.cli.signals import until_stopped
    from collector.config.options import default
    from collector.config.resolve import Config, resolve
    from collector.discovery.once import checked_names
    from collector.health.catalog import CONDITIONS
    from collector.sidecar.state_dir import StateDir, require_usable
    from collector.sidecar.supervisor import Supervisor
    from exporters.prometheus.page import MetricsPage
    from exporters.web.live.page import LivePage
    from exporters.web.server import SidecarView, serving

    logs.configure(logging.DEBUG if verbose else logging.INFO)

    def read_config() -> Config:
        config = resolve("run", flags)
        for origin in config.unused:
            logs.log.warning("%s is a setting of 'bench', and 'run' ignores it", origin.mention())
        return config

    config = read_config()

    def setting(key: str) -> Any:
        return config.layer.get(key) if key in config.layer else default(key)

    supervisor = Supervisor(config.targets, setting("drain_for"))
    state_folder = config.layer.get("state_dir")
    if state_folder:
        require_usable(Path(state_folder), config.layer.origins["state_dir"])
    if check_config:
        click.echo(f"The settings are valid. Targets: {', '.join(checked_names(config)) or 'none in this shard'}")
        return
    raise_descriptor_limit()
    page = MetricsPage(setting("max_tenants"))
    page.statuses = supervisor.statuses
    page.fleets = supervisor.fleets
    page.config_ok = lambda: supervisor.config_ok
    supervisor.stream.subscribe("metrics", page.observe)
    live = (
        None if setting("no_page") else LivePage(note=supervisor.fleet_warning, config_ok=lambda: supervisor.config_ok)
    )
    if live:
        supervisor.stream.subscribe("live page", live.observe)
    view = SidecarView(
        problem=supervisor.problem,
        is_stopping=lambda: supervisor.is_stopping,
        statuses=supervisor.statuses,
        verdicts=supervisor.verdicts,
        conditions=CONDITIONS,
        live=live,
    )

    def forget_removed() -> None:
        page.forget_removed()
        if live:
            live.keep_only(supervisor.statuses())

    supervisor.on_change = forget_removed

    async def reload_on_hangup() -> None:
        hangup = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)
        while True:
            await hangup.wait()
            hangup.clear()
            await supervisor.reload(lambda: read_config().targets)

    async def watch() -> None:
        with serving(setting("listen"), page.registry, view, config.layer.origins.mention("listen")) as url:
            logs.log.info("serving %s", url)
            if live:
                logs.log.info("the live page is at %s", url.removesuffix("metrics"))
            work = [supervisor.run(), reload_on_hangup()]
            if duration := config.layer.get("duration"):
                logs.log.info("stopping after %g s, as 'duration' asks", duration)
                work.append(asyncio.sleep(duration))
            await until_stopped(*work)

    with contextlib.ExitStack() as stack:
        if state_folder:
            state_dir = StateDir(Path(state_folder), config.layer.origins["state_dir"])
            stack.callback(state_dir.close)
            supervisor.keep_state_in(state_dir)
        run_loop(watch())
    gc.freeze()  # Otherwise the interpreter would spend its exit on collecting a whole fleet's objects.
