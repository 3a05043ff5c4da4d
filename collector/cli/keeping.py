"""Set up what the sidecar keeps and whom it tells, from its settings."""

import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec import structs

from collector.base.errors import ConfigError
from collector.base.logs import log
from collector.config.receivers import receiver_urls
from collector.config.resolve import Config
from collector.health.pace import Pace
from collector.history.keeper import History
from collector.history.place import default_folder
from collector.history.thinning import Limits
from collector.sidecar.state_dir import InUse, StateDir, first_free, once_free, require_usable

if TYPE_CHECKING:
    from exporters.notify.receivers import Receiver


def check_state_settings(config: Config, must_be_writable: bool) -> None:
    layer = config.layer
    if layer.get("no_state"):
        layer.origins.require_at_most_one("state_dir", "no_state")
    elif "state_dir" in layer:
        require_usable(Path(layer.get("state_dir")), layer.origins["state_dir"], must_be_writable)


def open_state_dir(config: Config) -> StateDir | None:
    layer = config.layer
    if layer.get("no_state"):
        return None
    if "state_dir" in layer:
        try:
            return StateDir(Path(layer.get("state_dir")))
        except InUse as error:
            raise layer.origins.error("state_dir", f"{error.strerror}; give each its own folder") from None
    only_target, port = config.targets[0].target.name if config.targets else "", config.setting("listen")[1]
    folder = default_folder(None if config.is_narrowed else config.file, only_target, config.setting("shard"), port)
    try:
        return once_free(folder) if port else first_free(folder)
    except InUse as error:
        raise ConfigError(f"{error.strerror}; give this one another --listen port, or its own --state-dir") from None


def open_history(config: Config, state_dir: StateDir | None, stack: ExitStack) -> History:
    """The history goes at the pace of the slowest detector."""
    paces = [Pace(each.target.learn_for, each.target.accept_after) for each in config.targets]
    minute = max((pace.minute for pace in paces), default=60.0)
    limits = Limits(config.setting("keep_for"), config.setting("keep_size"))
    history = History(state_dir.folder if state_dir else None, limits, minute)
    if state_dir:
        history.problem = state_dir.problem

    def close() -> None:
        if not history.close():
            log.warning("the disk does not answer, so the last of the history may be lost")

    stack.callback(close)
    history.writer.start()
    return history


def receivers_in(config: Config) -> list["Receiver"]:
    if not (urls := receiver_urls(config.layer)):
        return []
    from exporters.notify.receivers import receivers_of

    return receivers_of(urls)


def ui_url_of(config: Config, port: int) -> str | None:
    """Return where people reach the web UI, as well as that can be known."""
    if config.setting("no_page"):
        return None
    host = config.setting("listen")[0]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return config.setting("external_url") or f"http://{host}:{port}"


def send_test(config: Config, receivers: Sequence["Receiver"]) -> int:
    """Return the exit code. A pager's alert is closed again at once."""
    from exporters.notify.message import trial_message
    from exporters.notify.receivers import NotSent

    if not receivers:
        raise click.UsageError("--test-notify needs --notify or --notify-file.")
    names = [each.target.name for each in config.targets]
    message = trial_message(names, ui_url_of(config, config.setting("listen")[1]), time.time())
    failures = 0
    for receiver in receivers:
        try:
            receiver.send(structs.replace(message, state="firing") if receiver.is_pager else message)
            if receiver.is_pager:
                receiver.send(structs.replace(message, state="resolved"))
        except NotSent as error:
            failures += 1
            click.echo(f"{receiver.name}: not sent: {error}", err=True)
        else:
            click.echo(f"{receiver.name}: sent")
    return 1 if failures else 0
