"""Replies succeed, but are empty, garbled, or not what was expected."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field, structs

from collector.data.observation import ProbeFinished, UsersCounted
from collector.data.probe_text import MISFITS, Misfit, ReplyCheck
from collector.health.learning.rarity import Count, Rarity
from collector.health.learning.vocabulary import Reader, Vocabulary
from collector.health.seen.load import Interval
from collector.health.seen.target import Event, Seen
from collector.health.symptom import Finding, Symptom, fine, suspected, unknown, when_all_were_good
from collector.health.words import clock

# So many of each pass as usual. A condition takes a lasting share of about four times as many.
_FLAWED_PROBES = 0.05
_EMPTY_FOR_USERS = 0.02
_CORRUPTED = 0.002
_ABSENT_SECONDS = 7 * 86_400  # By then a probe has been removed from the settings.
_FLAWS = {
    "empty": "were empty",
    "textless": "had tokens but no text",
    "repetitive": "repeated one short piece of text",
    "symbols": "were mostly symbols",
    "incoherent": "had almost nothing in common with one another",
    "garbled": "were garbled, with far less than usual in common with earlier ones",
    "bad_vector": "had a vector or a score that was missing, not finite, all zeros or of another length",
    "moved": "gave our fixed text another vector than before, so a search index of the earlier ones no longer fits",
}
_LEAST_MOVE = 0.14  # This share of a vector's length is a cosine of 0.99. Batching and half precision move it far less.


class _Probe(Struct):
    asked: int
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    flawed: Rarity = field(default_factory=lambda: Rarity(_FLAWED_PROBES))
    unexpected: Rarity = field(default_factory=lambda: Rarity(_FLAWED_PROBES, learns=False))
    flaws: list[str] = []  # These kinds are in the run of `flawed`.
    misfits: list[Misfit] = []  # These are in the run of `unexpected`.
    is_compared: bool = False  # Its latest sound reply was held against the vocabulary.
    vector: tuple[float, ...] = ()  # This is the first sound embedding of our fixed text.


class _State(Struct):
    probes: dict[str, _Probe] = {}
    empty: Rarity = field(default_factory=lambda: Rarity(_EMPTY_FOR_USERS))
    corrupted: Rarity = field(default_factory=lambda: Rarity(_CORRUPTED, learns=False))


class _Sign(NamedTuple):
    rarity: Rarity
    counted: str
    wrong: str
    is_of_probes: bool = False  # Users can bring about the other signs, and must not get the server restarted.
    is_of_weights: bool = False  # The model is another one. That pages from the start, and no restart cures it.

    def describe(self) -> str:
        rarity, run = self.rarity, self.rarity.run or Count()
        found = f"{run.bad:,.0f} of {run.total:,.0f} {self.counted} since {clock(rarity.since)} {self.wrong}."
        if self.is_of_weights:
            return found
        if not rarity.was_rare:
            return f"{found} The sidecar has not known them to be sound, so this does not page."
        usual = rarity.usual if rarity.learns else None
        return f"{found} Before, {usual.bad / usual.total:.0%} were wrong." if usual else found


class WrongOutput(Symptom):
    """Each probe, the tap and the server's own count are judged apart. Speed is judged whatever the replies say."""

    name = "wrong_output"
    rank = 25
    headline = "Replies are wrong"
    alerts = {"page": "RepliesWrong", "warning": "RepliesWrong"}
    first_step = (
        "Send the server a request and read the reply. Roll back a recent rollout, or else restart the replica."
    )

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self.start_over()

    def start_over(self) -> None:
        self._state = _State()
        self._readers: dict[str, Reader] = {}

    def state(self) -> Any:
        return msgspec.json.decode(msgspec.json.encode(self._state))  # This is how `resume` gets it from a file.

    def resume(self, saved: Any) -> None:
        self._state = msgspec.convert(saved, _State)

    def accept(self, at: float) -> None:
        if any(sign.rarity.is_open and sign.rarity.since <= at for sign in self._signs()):
            for key in filter(None, map(self._shared_as, self._state.probes.values())):
                self.seen.peers.vectors.pop(key, None)
            self.start_over()

    def _probe(self, name: str, reply: ReplyCheck) -> _Probe:
        """A probe that asks for something else starts over."""
        probes = self._state.probes
        if name not in probes or probes[name].asked != reply.asked:
            probes[name] = _Probe(reply.asked)
            self._readers.pop(name, None)
        return probes[name]

    def rated(self, event: ProbeFinished) -> ProbeFinished:
        if event.reply is None:
            return event
        probe = self._probe(event.probe, event.reply)
        if event.record.task:
            has_moved = event.reply.vector and self._has_moved(probe, event.reply.vector)
            return structs.replace(event, reply=structs.replace(event.reply, flaw="moved")) if has_moved else event
        reader = self._readers.setdefault(event.probe, Reader(probe.vocabulary))
        may_learn = probe.flawed.run is None and not probe.unexpected.suspicious
        return structs.replace(event, reply=reader.rated(event.reply, may_learn))

    def _shared_as(self, probe: _Probe) -> tuple[str, str | None, int] | None:
        identity = self.seen.identity
        return (identity.group, identity.model, probe.asked) if identity and identity.group else None

    def _has_moved(self, probe: _Probe, vector: tuple[float, ...]) -> bool:
        """Replicas fill one index, so a new one has to give the vector that its peers and predecessors gave."""
        key, shared = self._shared_as(probe), self.seen.peers.vectors
        first = probe.vector or (shared.get(key) if key else None) or tuple(float(f"{each:.4g}") for each in vector)
        probe.vector = first
        if key:
            shared.setdefault(key, first)
        return len(vector) != len(first) or math.dist(vector, first) > _LEAST_MOVE * math.hypot(*first)

    def observe(self, event: Event) -> None:
        state, pace = self._state, self.seen.pace
        if isinstance(event, ProbeFinished) and event.reply:
            self._add_reply(event.at, self._probe(event.probe, event.reply), event.reply)
            oldest = event.at - _ABSENT_SECONDS
            state.probes = {
                name: each for name, each in state.probes.items() if (each.flawed.latest or oldest) >= oldest
            }
        elif isinstance(event, UsersCounted) and event.empty_replies is not None:
            if served := event.total("ok"):
                state.empty.add(event.at, min(event.empty_replies, served), served, pace)
        elif isinstance(event, Interval) and "corrupted_requests" in event.before.counters:
            corrupted = max(event.added("corrupted_requests"), 0)
            if ended := max(sum(map(event.added_requests, event.after.requests)), corrupted):
                state.corrupted.add(event.end, corrupted, ended, pace)

    def _add_reply(self, at: float, probe: _Probe, reply: ReplyCheck) -> None:
        if reply.is_expected is not None:
            earlier = probe.misfits if probe.unexpected.run else []
            probe.misfits = [*dict.fromkeys([*earlier, reply.misfit])] if reply.misfit else earlier
            probe.unexpected.add(at, not reply.is_expected, 1, self.seen.pace)
        if reply.unchecked and not reply.flaw:  # It is not known to be sound either.
            return
        if reply.flaw == "textless" and not probe.flawed.was_rare:  # Some servers never show text to such a probe.
            return
        if reply.flaw == "incoherent":  # Only now is it known that the first replies were not sound either.
            probe.flawed.usual = None
        flaw = reply.flaw or ("garbled" if reply.is_garbled else None)
        if probe.flawed.run is None:
            probe.flaws = []
        if flaw is None:
            probe.is_compared = reply.least_familiarity is not None
        elif flaw not in probe.flaws:
            probe.flaws.append(flaw)
        probe.flawed.add(at, bool(flaw), 1, self.seen.pace)

    def _signs(self) -> Iterator[_Sign]:
        state = self._state
        yield _Sign(state.empty, "users' replies", _FLAWS["empty" if self.seen.task == "generation" else "bad_vector"])
        for name, probe in state.probes.items():
            replies = "replies to probes" if name == "default" else f"replies to the probe '{name}'"
            flaws = ", or ".join(_FLAWS[flaw] for flaw in probe.flaws)
            yield _Sign(probe.flawed, replies, flaws, is_of_probes=True, is_of_weights=probe.flaws == ["moved"])
            misfits = ", or ".join(f"had {MISFITS[misfit]}" for misfit in probe.misfits)
            yield _Sign(probe.unexpected, replies, misfits or "did not match what is expected", is_of_probes=True)
        yield _Sign(state.corrupted, "requests", "had NaNs in their logits, by the server's own count")

    def judge(self, now: float) -> Finding:
        fresh = [sign for sign in self._signs() if sign.rarity.is_fresh(now, self.seen.pace)]
        if opened := [sign for sign in fresh if sign.rarity.is_open]:
            since = min(sign.rarity.since for sign in opened)
            severity = "page" if any(sign.rarity.was_rare or sign.is_of_weights for sign in opened) else "warning"
            good_since = when_all_were_good(sign.rarity.good_since for sign in opened)
            finding = Finding(
                True, lambda: " ".join(sign.describe() for sign in opened), since, good_since, severity=severity
            )
            # An expectation that was never met may be a slip in the settings.
            has_changed = any(sign.is_of_probes and sign.rarity.was_seen_rare for sign in opened)
            is_of_weights = any(sign.is_of_weights for sign in opened)
            return finding._replace(
                restart_may_cure=has_changed and not is_of_weights,
                may_be_of_requests=not (has_changed or is_of_weights),
            )
        if doubted := [sign for sign in fresh if sign.rarity.suspicious]:
            return suspected(doubted[0].describe())
        probes = [probe for probe in self._state.probes.values() if probe.flawed.is_fresh(now, self.seen.pace)]
        if any(sign.rarity.score and not sign.rarity.is_known for sign in fresh):
            return unknown("some replies look wrong, and too few have been seen to know what is usual")
        if any(probe.vector for probe in probes):
            return fine("Vectors are finite, and that of our fixed text has not moved.")
        if self.seen.task != "generation" and (probes or self._state.empty.is_fresh(now, self.seen.pace)):
            return fine("Replies hold finite numbers.")
        if any(probe.is_compared for probe in probes):
            return fine("Replies to probes resemble the earlier ones. Mild damage would not show.")
        if any(probe.unexpected.is_fresh(now, self.seen.pace) for probe in probes):
            return fine("Replies to probes match what is expected.")
        if probes or self._state.empty.is_fresh(now, self.seen.pace):
            return fine("No more replies are empty than usual. Probes have had too little text to show garbled ones.")
        return unknown("no probe has had text of late, and a tap has seen no reply")
