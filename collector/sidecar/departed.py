"""What was learned of targets that have just left. Discovery drops a replica for as little as a failed health check."""

from typing import NamedTuple

from collector.base import limits
from collector.health.detector import DetectorState

_KEPT_SECONDS = 900.0


class _Kept(NamedTuple):
    left_at: float
    state: DetectorState


class Departed:
    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}  # The first has been away for longest.

    def keep(self, target: str, state: DetectorState, now: float) -> None:
        self._kept.pop(target, None)
        self._kept[target] = _Kept(now, state)

    def take(self, target: str) -> DetectorState | None:
        kept = self._kept.pop(target, None)
        return kept.state if kept else None

    def forget_old(self, watched: int, now: float) -> None:
        """Those that are kept and those that are watched never take more memory than a full sidecar does."""
        while self._kept:
            target, oldest = next(iter(self._kept.items()))
            if now - oldest.left_at <= _KEPT_SECONDS and len(self._kept) + watched <= limits.TARGETS:
                break
            del self._kept[target]
