"""Know which targets are being watched, so that an exporter keeps nothing for one that has left."""

from collections.abc import Iterable

from collector.data.observation import Observation, VerdictReached
from collector.data.status import TargetStatus


class Roster:
    """Until the first update, every target counts as watched, and its first verdict tells its labels."""

    def __init__(self) -> None:
        self._labels: dict[str, tuple[tuple[str, str], ...]] = {}
        self._is_complete = False

    def admits(self, observation: Observation) -> bool:
        """A target that has left may still have requests on their way, which must not bring it back."""
        if self._is_complete:
            return observation.target in self._labels
        if isinstance(observation, VerdictReached):
            self._labels.setdefault(observation.target, observation.labels)
        return True

    def update(self, statuses: Iterable[TargetStatus]) -> list[TargetStatus]:
        """Take all present targets, and return those whose past still counts. Other labels make another target."""
        present = list(statuses)
        before, self._labels = self._labels, {status.name: status.labels for status in present}
        self._is_complete = True
        return [status for status in present if before.get(status.name, status.labels) == status.labels]
