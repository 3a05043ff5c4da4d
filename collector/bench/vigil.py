"""Notice when a load test cannot go on: its settings cannot work, or its server has gone or become another."""

from collector.base.event_loop import run_loop
from collector.config.settings import Target
from collector.data.record import Record
from collector.measure.detection import detect
from collector.net.upstream import Upstream
from collector.servers.registry import identity
from collector.servers.server_info import ServerInfo

_SETTINGS_FAILURES = ("unreachable", "unauthorized", "invalid", "bad_reply")  # Load cannot explain these outcomes.
_GIVE_UP_AFTER = 20
_GONE_AFTER = 3


class Vigil:
    def __init__(self, target: Target, server: ServerInfo) -> None:
        self._upstream = Upstream(target)
        self._server = server
        self._settings_can_work = False
        self._settings_failures = 0
        self._unreachable_in_a_row = 0

    def add(self, records: list[Record]) -> None:
        for record in records:
            if record.outcome in _SETTINGS_FAILURES:
                self._settings_failures += 1
            else:
                self._settings_can_work = True
            self._unreachable_in_a_row = self._unreachable_in_a_row + 1 if record.outcome == "unreachable" else 0

    @property
    def is_hopeless(self) -> bool:
        """Tell whether many requests have ended, and all failed in a way that load cannot explain."""
        return not self._settings_can_work and self._settings_failures >= _GIVE_UP_AFTER

    @property
    def is_gone(self) -> bool:
        return self._settings_can_work and self._unreachable_in_a_row >= _GONE_AFTER

    def other_server(self) -> str | None:
        """Detect the server again, and describe it if its model or version changed. An unknown one is no change."""
        found, recognised, *_ = run_loop(detect(self._upstream, self._server.kind))
        pairs = ((self._server.model, found.model), (self._server.version, found.version))
        changed = recognised and any(before and after and before != after for before, after in pairs)
        return identity(found).description if changed else None
