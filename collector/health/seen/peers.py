"""The replicas that one sidecar watches, so that each can be compared with the others."""

import math
from collections.abc import Iterator
from weakref import WeakValueDictionary

from collector.data.status import Identity
from collector.health.learning.learners import Learners

MOST_PEERS = 7  # The median of these is sound with three of them slow, and a large fleet costs no more.


class Peers:
    """Targets are peers if they have one group and one model. A target leaves when its detector is dropped."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str | None], WeakValueDictionary[str, Learners]] = {}
        # A new replica's embedding of the fixed text is held against these. A key is a group, a model and a digest.
        self.vectors: dict[tuple[str, str | None, int], tuple[float, ...]] = {}

    def join(self, target: str, identity: Identity, learners: Learners) -> None:
        for members in self._groups.values():
            members.pop(target, None)
        self._groups = {key: members for key, members in self._groups.items() if members}
        if identity.group:
            self._groups.setdefault((identity.group, identity.model), WeakValueDictionary())[target] = learners

    def of(self, identity: Identity | None, own: Learners, turn: int) -> Iterator[Learners]:
        """Yield the peers in another order at each turn, spread out, because replicas on one node join together."""
        members = self._groups.get((identity.group, identity.model)) if identity and identity.group else None
        peers = [peer for peer in members.values() if peer is not own] if members else []
        stride = math.ceil(len(peers) / MOST_PEERS)
        for offset in range(stride):
            yield from peers[(turn + offset) % stride :: stride]
