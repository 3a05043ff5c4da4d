"""The replicas that one sidecar watches, so that each can be compared with the others."""

from collections.abc import Iterator
from weakref import WeakValueDictionary

from collector.data.status import Identity
from collector.health.learning.learners import Learners


class Peers:
    """Targets are peers if they have one group and one model. A target leaves when its detector is dropped."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str | None], WeakValueDictionary[str, Learners]] = {}

    def join(self, target: str, identity: Identity, learners: Learners) -> None:
        for members in self._groups.values():
            members.pop(target, None)
        self._groups = {key: members for key, members in self._groups.items() if members}
        if identity.group:
            self._groups.setdefault((identity.group, identity.model), WeakValueDictionary())[target] = learners

    def of(self, identity: Identity | None, own: Learners) -> Iterator[Learners]:
        members = self._groups.get((identity.group, identity.model)) if identity and identity.group else None
        return (peer for peer in (members.values() if members else ()) if peer is not own)
