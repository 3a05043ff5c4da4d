"""Streams arrive in lumps."""

from collector.data.observation import ProbeFinished
from collector.health.learning.evidence import Evidence
from collector.health.seen.streams import is_buffered, tokens_per_lump
from collector.health.seen.target import Event, Seen
from collector.health.symptom import Finding, Symptom, fine, suspected, unknown
from collector.health.words import amount, clock


class Buffered(Symptom):
    name = "buffered"
    rank = 80
    needs_generation = True
    headline = "Streams arrive in lumps"
    alerts = {"warning": "StreamsBuffered"}
    first_step = "Turn off buffering and compression for event streams in the ingress, mesh or gateway."

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self._evidence = Evidence()
        self._lump = 1.0

    def observe(self, event: Event) -> None:
        if not isinstance(event, ProbeFinished):
            return
        record = event.record
        is_telling = record.mode == "stream" and record.outcome == "ok" and record.timings_trusted
        if is_telling and (lump := tokens_per_lump(record)) is not None:
            is_lumpy = is_buffered(record)
            self._lump = lump if is_lumpy else self._lump
            self._evidence.add(event.at, 1.0 if is_lumpy else -1.0, self.seen.pace)

    def judge(self, now: float) -> Finding:
        evidence = self._evidence
        if not evidence.is_fresh(now, self.seen.pace):
            return unknown("no streaming probe of late has had enough tokens to show it")
        if not evidence.suspicious:
            return fine("Tokens arrive as the server sends them.")
        lumps = f"Streams arrive in lumps of about {amount(self._lump)} tokens since {clock(evidence.since)}."
        if not evidence.is_open:
            return suspected(lumps)
        summary = f"{lumps} Something on the path, such as a proxy, holds them back."
        return Finding(True, lambda: summary, evidence.since, evidence.good_since)
