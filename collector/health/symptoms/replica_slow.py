"""A replica is much slower than its peers in this sidecar would be at its load.

Its own baseline cannot show that if it has been slow from its start.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from statistics import median
from typing import Any

from collector.health.learning.evidence import Evidence
from collector.health.learning.learner import MOST_DOUBT, Learner, margin_for, vote_on
from collector.health.learning.model import Expectation
from collector.health.learning.regression import Sample
from collector.health.seen.peers import MOST_PEERS
from collector.health.seen.target import Event, Measured, Seen
from collector.health.symptom import Finding, Symptom, fine, suspected, unknown
from collector.health.words import clock, counted

_PAGES_BELOW = 0.7
_BETWEEN_REPLICAS = 0.12  # Healthy replicas differ by up to this much, on top of what one may differ from itself.


class _Standing:
    """How one signal of this replica compares with the same signal of its peers."""

    def __init__(self) -> None:
        self.evidence = Evidence()
        self.shares: deque[float] = deque(maxlen=9)
        self.peers = 0


class ReplicaSlow(Symptom):
    name = "replica_slow"
    rank = 40
    headline = "It is slower than the other replicas"
    alerts = {"page": "ReplicaSlow", "warning": "ReplicaSlow"}
    first_step = "Move traffic off the replica, and check its node. If it is of a new rollout, roll that back."
    pages_below = _PAGES_BELOW
    depends_on_load = delays_probes = True

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self._standings: dict[tuple[int, str], _Standing] = {}

    def observe(self, event: Event) -> None:
        if not isinstance(event, Measured) or event.learner.signal.tells != "speed" or event.measure.use != "judge":
            return
        signal, measure = event.learner.signal, event.measure
        sample = measure.sample
        by_peers = list(islice(self._expected_by_peers(event.learner, sample), MOST_PEERS))
        if not by_peers or self.seen.answers.warm_in(sample.at):
            return
        seconds = median(each.seconds for each in by_peers) / self._accepted_share
        doubt = median(each.doubt for each in by_peers) + _BETWEEN_REPLICAS
        expected = Expectation(seconds, doubt, median(each.noise for each in by_peers))
        standing = self._standings.setdefault((signal.rank, measure.key), _Standing())
        vote = vote_on(signal, sample, expected, margin_for(signal, measure, expected), standing.evidence.is_open)
        if vote > 0 and not standing.evidence.score:
            standing.shares.clear()
        standing.evidence.add(sample.at, min(vote, 1.0), self.seen.pace)
        standing.shares.append(seconds / sample.seconds)
        standing.peers = len(by_peers)

    @property
    def _accepted_share(self) -> float:
        return self.seen.accepted_shares.get(self.name, 1.0)

    def _expected_by_peers(self, own: Learner, sample: Sample) -> Iterator[Expectation]:
        """Yield what each peer would take at this load, as fast as it is now. So a slow fleet blames no replica."""
        for learners in self.seen.peers.of(self.seen.identity, self.seen.learners, round(1000 * sample.at)):
            peer = learners.find(own.signal.name, own.key)
            if peer is None or peer.latest is None:
                continue
            is_fresh = sample.at - peer.latest.at <= 2 * self.minute or peer.is_judging(sample.at)
            usual = peer.baseline.expect(sample.features) if is_fresh else None
            if usual and usual.doubt <= MOST_DOUBT:
                latest = [each.ratio for each in peer.recent(sample.at)[:1] if each.vote > 0]
                slowdown = max([peer.ratio(sample.at) or 1.0, *latest])
                yield Expectation(usual.seconds * slowdown, usual.doubt, usual.noise)

    def _deciding(self, now: float) -> _Standing | None:
        fresh = [
            (rank, each) for (rank, _), each in self._standings.items() if each.evidence.is_fresh(now, self.seen.pace)
        ]
        order = [(not each.evidence.is_open, rank, median(each.shares)) for rank, each in fresh]
        return fresh[order.index(min(order))][1] if fresh else None

    def judge(self, now: float) -> Finding:
        standing = self._deciding(now)
        if standing is None:
            return unknown("no other replica in this sidecar has been timed at a like load")
        evidence, share = standing.evidence, median(standing.shares)
        peers = counted(standing.peers, "peer")
        speed = f"{self.seen.timed[0]} get {share * self._accepted_share:.0%} of the speed of {peers}"
        if evidence.is_open:
            summary = f"{speed} at a like load, since {clock(evidence.since)}."
            return Finding(True, lambda: summary, evidence.since, evidence.good_since, share=share)
        is_suspected = evidence.score > 0 and share < _PAGES_BELOW
        return (suspected if is_suspected else fine)(f"{speed} at a like load.")

    def readings(self, now: float) -> dict[str, Any]:
        standing = self._deciding(now)
        return {"peer_speed_ratio": median(standing.shares) * self._accepted_share} if standing else {}
