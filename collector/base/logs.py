"""Logging that cannot leak a secret, stall a measurement or repeat itself."""

import atexit
import contextlib
import logging
import os
import queue
import threading
import time

from collector.base.redact import printable, redact

log = logging.getLogger("collector")
_QUIET_SECONDS = 600.0


class _QueuedHandler(logging.Handler):
    """This handler writes from its own thread, and drops lines if nobody reads standard error."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[str | None] = queue.Queue(1000)
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()
        atexit.register(self._drain)

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(redact(text) if record.exc_info else printable(text))

    def _write(self) -> None:
        while (line := self._lines.get()) is not None:
            with contextlib.suppress(OSError):
                os.write(2, line.encode(errors="replace") + b"\n")

    def _drain(self) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(None)
        self._writer.join(1)


def configure(level: int) -> None:
    handler = _QueuedHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    log.setLevel(level)


class FaultLog:
    """This logs a fault when it starts and when it ends. One that comes and goes is logged once in ten minutes."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._active: dict[str, set[str]] = {}
        self._logged: dict[tuple[str, str], float] = {}

    def report(self, activity: str, kind: str, message: str) -> None:
        """`activity` and `kind` must come from a fixed set; the message may vary."""
        now = time.monotonic()
        active = self._active.setdefault(activity, set())
        last_logged = self._logged.get((activity, kind), -_QUIET_SECONDS)
        if kind not in active and now - last_logged >= _QUIET_SECONDS:
            active.add(kind)
            self._logged[activity, kind] = now
            log.warning("%s: %s: %s", self._subject, activity, message)

    def clear(self, activity: str) -> None:
        if self._active.pop(activity, None):
            log.info("%s: %s: working again", self._subject, activity)
