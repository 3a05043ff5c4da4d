"""The first lines of `run`, after detection's own: what is being learned, and what to do next."""

import asyncio
import contextlib

from collector.base.logs import log
from collector.config.resolve import Config
from collector.sidecar.supervisor import Supervisor

_PATIENCE_SECONDS = 15.0
_POLL_SECONDS = 0.25


def _about_learning(supervisor: Supervisor) -> str | None:
    verdicts = [status.verdict for status in supervisor.statuses() if status.identity and status.verdict]
    if seconds := max((each.readings.learning_seconds_left or 0 for each in verdicts), default=0):
        wait = f"{seconds / 60:.0f} minutes" if seconds >= 90 else f"{seconds:.0f} seconds"
        return f"learning the usual speed at each load, for about {wait}; failures and stalls are reported from now on"
    if any(each.readings.speed_ratio for each in verdicts):
        return "the usual speed is known from an earlier run, so slowdowns are reported from now on"
    return None


def _next_steps(config: Config, ui_url: str | None, notifies: bool) -> str:
    steps = [f"open {ui_url}/" if ui_url else "run 'tokenpulse status'"]
    if not notifies:
        steps.append("add --notify URL to be told of incidents")
    if not any(each.target.tap or each.target.spans or each.fleet for each in config.targets):
        steps.append("add --tap PORT to measure users' own requests")
    return "next: " + "; ".join(steps)


async def introduce(config: Config, supervisor: Supervisor, ui_url: str | None, notifies: bool) -> None:
    """This never returns, because the sidecar stops when any of its tasks ends."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not (learning := _about_learning(supervisor)):
                await asyncio.sleep(_POLL_SECONDS)
            log.info("%s", learning)
    log.info("%s", _next_steps(config, ui_url, notifies))
    await asyncio.Event().wait()
