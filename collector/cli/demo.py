"""`tokenpulse demo`: the simulator, two tenants, and the sidecar with its web UI."""

import signal
import sys

import click

from collector.cli.types import DURATION, LISTEN
from collector.config.options import ALL, default

_REFRESH_SECONDS = 0.25


@click.command()
@click.option(
    "--listen",
    type=LISTEN,
    envvar="TOKENPULSE_LISTEN",
    help=f"Where to serve the web UI and /metrics. [{ALL['listen'].default}]",
)
@click.option("--duration", type=DURATION, envvar="TOKENPULSE_DURATION", help="End the tour after this long.")
def demo(listen: tuple[str, int] | None, duration: float | None) -> None:
    """Watch a simulated server go through some faults.

    It prints the web UI's address, and runs until it is stopped. It needs no network, model or GPU.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # This holds until the event loop takes over.
    import asyncio
    import logging
    from contextlib import ExitStack

    from rich.console import Console
    from rich.live import Live

    from collector.base import logs
    from collector.base.errors import ConfigError
    from collector.base.event_loop import run_loop
    from collector.cli import demo_stage as stage
    from collector.cli.signals import until_stopped
    from collector.cli.watching import connect
    from collector.history.keeper import History
    from collector.history.tables import STEPS
    from collector.history.thinning import Limits
    from collector.sidecar.supervisor import Supervisor
    from exporters.prometheus.endpoint import MetricsEndpoint
    from exporters.terminal.demo import DemoView
    from exporters.web.live.ui import WebUi
    from exporters.web.server import serving

    logs.configure(logging.ERROR)
    console = Console(highlight=False)

    def serve(address: tuple[str, int]) -> str:
        return stack.enter_context(serving(address, metrics.registry, sidecar)).removesuffix("metrics")

    async def play() -> None:
        while (tap := supervisor.statuses()[0].tap) is None:
            await asyncio.sleep(0.01)
        await stage.play(url, f"http://{tap.address}", view.verdict, lambda scene: view.begin_scene(scene.title))

    async def show_in_place() -> None:
        with Live(console=console, auto_refresh=False) as screen:
            while True:
                screen.update(view.render(ui_url, console.width, console.height), refresh=True)
                await asyncio.sleep(_REFRESH_SECONDS)

    async def show_as_lines() -> None:
        click.echo(view.introduction(ui_url))
        while True:
            for line in view.changes():
                click.echo(line)
            await asyncio.sleep(_REFRESH_SECONDS)

    async def tour() -> None:
        work = [supervisor.run(), play(), show_in_place() if console.is_terminal else show_as_lines()]
        if duration is not None:
            work.append(asyncio.sleep(duration))
        await until_stopped(*work)

    with ExitStack() as stack:
        spans = stage.spans_address()
        url = stack.enter_context(stage.simulator(spans))
        supervisor = Supervisor([stage.watched_target(url, spans)], drain_for=0)
        steps = tuple(step // stage.SPEED_UP for step in STEPS)
        history = History(None, Limits(default("keep_for"), default("keep_size")), 60 / stage.SPEED_UP, steps)
        history.writer.start()
        view = DemoView(lambda: supervisor.statuses()[0], history, stage.LEARN_FOR, stage.SPEED_UP)
        metrics = MetricsEndpoint()
        sidecar = connect(supervisor, history, metrics, WebUi(history, view.note))
        supervisor.stream.subscribe("terminal", view.observe)
        try:
            ui_url = serve(listen or default("listen"))
        except ConfigError:
            if listen:
                raise
            ui_url = serve(("127.0.0.1", 0))
        run_loop(tour())
    click.echo("That server was simulated. For one of your own: tokenpulse run http://localhost:8080")
