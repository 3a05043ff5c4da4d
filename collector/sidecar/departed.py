"""What was learned of targets that have just left. Discovery drops a replica for as little as a failed health check."""

from collector.base import limits
from collector.health.detector import DetectorState

_KEPT_SECONDS = 900.0


class Departed:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[float, DetectorState]] = {}  # Each has the time it left. The oldest comes first.

    def keep(self, target: str, state: DetectorState, now: float) -> None:
        self._kept.pop(target, None)
        self._kept[target] = (now, state)

    def take(self, target: str) -> DetectorState | None:
        return self._kept.pop(target)[1] if target in self._kept else None

    def forget_old(self, watched: int, now: float) -> None:
        """Those that are kept and those that are watched never take more memory than a full sidecar does."""
        while self._kept:
            target, (left_at, _) = next(iter(self._kept.items()))
            if now - left_at <= _KEPT_SECONDS and len(self._kept) + watched <= limits.TARGETS:
                break
            del self._kept[target]
