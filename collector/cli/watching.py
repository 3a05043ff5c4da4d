"""Wire the supervisor to the history and the exporters, and run it until it is stopped."""

import asyncio
import gc
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from collector.base.event_loop import raise_descriptor_limit, run_loop
from collector.base.logs import log
from collector.cli import keeping
from collector.cli.introduction import introduce
from collector.cli.signals import until_stopped
from collector.config.resolve import Config
from collector.health.catalog import CONDITIONS, OUTAGES
from collector.history.keeper import History
from collector.sidecar.supervisor import Supervisor
from exporters.prometheus.endpoint import MetricsEndpoint
from exporters.web.live.ui import WebUi
from exporters.web.server import SidecarView, serving

if TYPE_CHECKING:
    from exporters.notify.receivers import Receiver
    from exporters.otel.destination import Destination


def connect(supervisor: Supervisor, history: History, metrics: MetricsEndpoint, live: WebUi | None) -> SidecarView:
    """Have the history and /metrics follow the supervisor, and return what the web routes show."""
    metrics.statuses = supervisor.statuses
    metrics.fleets = supervisor.fleets
    metrics.config_ok = lambda: supervisor.config_ok
    metrics.history = history
    supervisor.stream.subscribe("metrics", metrics.observe)
    supervisor.stream.subscribe("history", history.observe)

    def follow_targets() -> None:
        metrics.forget_removed()
        history.follow(supervisor.statuses())

    supervisor.on_change = follow_targets
    supervisor.on_beat = history.tick
    return SidecarView(
        problem=supervisor.problem,
        is_stopping=lambda: supervisor.is_stopping,
        statuses=supervisor.statuses,
        verdicts=supervisor.verdicts,
        conditions=CONDITIONS,
        history=history,
        receivers=lambda: metrics.receivers(),
        export=lambda: metrics.export(),
        live=live,
    )


async def _reload_on_hangup(supervisor: Supervisor, read_config: Callable[[], Config]) -> None:
    hangup = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)
    while True:
        await hangup.wait()
        hangup.clear()
        await supervisor.reload(lambda: read_config().targets)


def watch(
    config: Config,
    supervisor: Supervisor,
    receivers: Sequence["Receiver"],
    read_config: Callable[[], Config],
    traces_to: "Destination | None" = None,
) -> None:
    async def work() -> None:
        with serving(config.setting("listen"), metrics.registry, view, config.layer.origins.mention("listen")) as url:
            log.info("serving %s%s", url, f", and the web UI at {url.removesuffix('metrics')}" if live else "")
            if state_dir:
                log.info("the state is kept in %s", state_dir.folder)
            metrics.ui_url = keeping.ui_url_of(config, urlsplit(url).port or 0)
            if receivers:
                from exporters.notify.notifier import Notifier

                notifier = Notifier(receivers, history, supervisor.statuses, CONDITIONS, OUTAGES, metrics.ui_url)
                metrics.receivers = notifier.receivers
                stack.callback(notifier.close)
                notifier.start()
                log.info("incidents are sent to %s", ", ".join(receiver.name for receiver in receivers))
            if traces_to:
                from exporters.otel.exporter import TraceExporter

                exporter = TraceExporter(traces_to, supervisor.statuses)
                metrics.export = exporter.status
                supervisor.stream.subscribe("traces", exporter.observe)
                exporter.start()
                stack.callback(exporter.close)
            tasks = [supervisor.run(), _reload_on_hangup(supervisor, read_config)]
            tasks.append(introduce(config, supervisor, metrics.ui_url, bool(receivers)))
            if duration := config.layer.get("duration"):
                log.info("stopping after %g s, as 'duration' asks", duration)
                tasks.append(asyncio.sleep(duration))
            await until_stopped(*tasks)

    raise_descriptor_limit()
    with ExitStack() as stack:
        if state_dir := keeping.open_state_dir(config):
            stack.callback(state_dir.close)
            supervisor.keep_state_in(state_dir)
        history = keeping.open_history(config, state_dir, stack)
        metrics = MetricsEndpoint(config.setting("max_tenants"))
        live = (
            None
            if config.setting("no_page")
            else WebUi(history, supervisor.fleet_warning, lambda: supervisor.config_ok)
        )
        view = connect(supervisor, history, metrics, live)
        run_loop(work())
    gc.freeze()  # Otherwise the interpreter would spend its exit on collecting a whole fleet's objects.
