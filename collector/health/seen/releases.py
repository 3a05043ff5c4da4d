"""When the server was restarted, or began to run another version or other settings."""

import math

from msgspec import Struct

from collector.data.snapshot import Snapshot
from collector.data.status import Identity
from collector.data.verdict import Release

_KEPT_CHANGES = 6
_SAME_NUMBER = 0.05  # A size that a server works out for itself differs a little at each start.


class Releases(Struct):
    """This is saved, because a rollout often restarts the sidecar too."""

    changes: list[Release] = []
    settings: dict[str, str] = {}
    process_started: float | None = None
    totals: dict[str, float] = {}

    def add_identity(self, at: float, before: Identity, now: Identity) -> None:
        if before.model and now.model != before.model:
            self._add(at, f"The model changed from {before.model} to {now.model}")
        if before.version and now.version != before.version:
            self._add(at, f"The version changed from {before.version} to {now.version}")
        if before.batch_limit and now.batch_limit and now.batch_limit != before.batch_limit:
            self._add(at, f"The batch limit changed from {before.batch_limit} to {now.batch_limit}")

    def add_snapshot(self, at: float, snapshot: Snapshot) -> None:
        totals, started = snapshot.counters, snapshot.process_started
        if started is not None and self.process_started is not None:
            has_restarted = started != self.process_started
        else:  # A damaged scrape loses some of its counts while the rest carry on.
            fallen = [totals[name] < count for name, count in self.totals.items() if count and name in totals]
            has_restarted = 2 * sum(fallen) > len(fallen)
        if has_restarted:
            self._add(at, "The server restarted")
        self.totals, self.process_started = totals or ({} if has_restarted else self.totals), started
        for name, value in snapshot.settings.items():
            if _differs(old := self.settings.get(name, value), value):
                self._add(at, f"The setting {name} changed from {old} to {value}")
        self.settings = snapshot.settings or self.settings

    def _add(self, at: float, what: str) -> None:
        self.changes = [*self.changes, Release(at, what)][-_KEPT_CHANGES:]


def _differs(old: str, new: str) -> bool:
    if old.isdecimal() and new.isdecimal():
        return not math.isclose(float(old), float(new), rel_tol=_SAME_NUMBER)
    return old != new
