"""Find a kind of request that never gets a token while the rest are served: a kind of users' request, or one probe.

A queue serves requests in turn, so the proof is that requests which came much later were answered first.
Much later is 15 s, plus three times the larger of the request's work and its kind's longest recent wait for a token.
The work is the prefill and, without a stream, the limit of output tokens at the present speed.
A kind hangs after 90 s and three such requests, and a probe after 90 s and three timeouts in a row.
"""

import math
from typing import NamedTuple

from msgspec import structs

from collector.data.observation import ProbeFinished, UsersOpen
from collector.data.users import KindWaits, RequestKind, Unanswered
from collector.health.learning.rows import Rows
from collector.health.pace import Pace
from collector.health.seen.prompts import PromptCosts
from collector.health.words import clock, duration

_SILENT_MINUTES = 1.5  # This is as long as for a hang of the whole server.
_OVERTAKEN_MINUTES = 0.25  # Schedulers reorder requests by less than this, and most clients wait for longer.
_OTHERS_SERVED_MINUTES = 2.5
_FRESH_MINUTES = 0.5
_FEWEST_REQUESTS = 3
_MARGIN = 3  # A request may take this many times as long as its work, or its kind's longest wait, suggests.
_LONGEST_REPLY_TOKENS = 16_384  # This stands in where a request sets no limit.
_KEPT_PROBES = 256

Trait = tuple[str, object]
_WORDS: dict[Trait, str] = {
    ("stream", True): "that ask for a stream",
    ("stream", False): "that do not ask for a stream",
    ("tools", True): "with tools",
    ("tools", False): "without tools",
    ("schema", True): "with a schema",
    ("schema", False): "without a schema",
    ("model", None): "with no model's name",
}


class Starved(NamedTuple):
    since: float
    sentence: str


def _traits(kind: RequestKind) -> list[Trait]:
    return list(structs.asdict(kind).items())


def _name(traits: list[Trait]) -> str:
    words = {"route": "to {}", "model": "for the model {}"}
    return " ".join(_WORDS.get(trait) or words[trait[0]].format(trait[1]) for trait in sorted(traits, key=_is_clause))


def _is_clause(trait: Trait) -> bool:
    return trait[0] == "stream"


def _telling_traits(group: list[RequestKind], served: list[RequestKind]) -> list[Trait]:
    """Return what sets the group apart from every kind that is served, which may be nothing."""
    common = [trait for trait in _traits(group[0]) if all(trait in _traits(kind) for kind in group)]
    others = [set(_traits(kind)) for kind in served]
    if any(other.issuperset(common) for other in others):
        return []
    if not others:
        return [trait for trait in common if trait[1] or _is_clause(trait)]
    alone = [trait for trait in common if not any(trait in other for other in others)]
    return alone or [trait for trait in common if not all(trait in other for other in others)]


class Kinds:
    def __init__(self, pace: Pace) -> None:
        self._minute = pace.minute
        self._successes = Rows(2, _KEPT_PROBES)  # Each has when a probe began, and how long it took.
        self._last_start = self._last_end = -math.inf
        self._probe_token_seconds = 0.0
        self._timeouts: dict[tuple[str, str], tuple[float, float, int]] = {}  # The first start, last end and count.
        self._first_overdue: dict[RequestKind, float] = {}
        self._users: Starved | None = None
        self._users_at = 0.0

    def starved(self, now: float) -> Starved | None:
        if self._users and now - self._users_at <= _FRESH_MINUTES * self._minute:
            return self._users
        return self._starved_probe(now)

    def add_probe(self, probe: ProbeFinished, costs: PromptCosts) -> None:
        """A timeout counts if the probes that succeed show that there was ample time for its queue and its work."""
        record, key = probe.record, (probe.probe, probe.record.mode)
        start = probe.at - record.duration_seconds
        if record.outcome == "cancelled":
            return
        before = self._timeouts.pop(key, (start, start, 0))
        if record.outcome == "ok":
            self._successes.append(start, record.duration_seconds)
            self._last_start, self._last_end = start, probe.at
            self._probe_token_seconds = record.tpot_seconds or record.duration_seconds / (record.output_tokens or 1)
        elif record.outcome == "timeout" and record.asked_output_tokens:
            others = [took for began, took in self._successes if began + took >= start - self._minute]
            work = costs.most_seconds_for(record.asked_input_tokens or 0, 1)
            work += record.asked_output_tokens * self._probe_token_seconds
            if others and _MARGIN * max(*others, work) < record.duration_seconds:
                self._timeouts[key] = (before[0], probe.at, before[2] + 1)

    def _starved_probe(self, now: float) -> Starved | None:
        for (probe, mode), (since, last, count) in self._timeouts.items():
            is_proven = count >= _FEWEST_REQUESTS and last - since >= _SILENT_MINUTES * self._minute
            # Probes that hang back off, so they have stopped only after several times their usual gap.
            is_fresh = now - last <= _MARGIN * max(self._minute, (last - since) / count)
            if is_proven and is_fresh and self._probes_succeed(now) and self._last_start > since:
                how = "streaming" if mode == "stream" else "non-streaming"
                sentence = f"The {how} probe {probe} has timed out {count} times in a row since {clock(since)}"
                return Starved(since, f"{sentence}, while other probes succeed.")
        return None

    def _probes_succeed(self, now: float) -> bool:
        return now - self._last_end <= _OTHERS_SERVED_MINUTES * self._minute

    def add_users(self, users: UsersOpen, costs: PromptCosts) -> None:
        now, silence = users.at, _SILENT_MINUTES * self._minute
        served = [each.kind for each in users.kinds if each.served_ago is not None and each.served_ago < silence]
        token_seconds = max(users.token_seconds or 0, self._probe_token_seconds)
        typical_costs = PromptCosts(None, token_seconds)  # Nothing may have been learned.

        def allowance(waits: KindWaits, request: Unanswered) -> float:
            work = max(each.most_seconds_for(request.prompt_tokens, 1) for each in (costs, typical_costs))
            if not waits.kind.stream:
                work += (request.output_limit or _LONGEST_REPLY_TOKENS) * (token_seconds or float("inf"))
            return _OVERTAKEN_MINUTES * self._minute + _MARGIN * max(work, waits.longest_wait)

        # Each model may have its own queue. While one may be at work, only its own requests can overtake.
        busy = {kind.model for kind in served}
        for waits in users.kinds:
            oldest = next((each for each in waits.unanswered if each.waited == each.age), None)
            if oldest and oldest.waited < allowance(waits, oldest) and oldest.age >= silence:
                busy.add(waits.kind.model)
        overdue: dict[RequestKind, list[Unanswered]] = {}
        for waits in users.kinds:
            is_busy = waits.kind.model in busy
            late = [each for each in waits.unanswered if self._lead(each, is_busy, now) >= allowance(waits, each)]
            if late and waits.kind not in served:
                overdue[waits.kind] = late
        first = self._first_overdue
        self._first_overdue = {kind: first.get(kind, now - late[0].age) for kind, late in overdue.items()}
        others_are_served = bool(served) or self._probes_succeed(now)
        self._users, self._users_at = self._starved_users(overdue, served, now) if others_are_served else None, now

    def _lead(self, request: Unanswered, is_busy: bool, now: float) -> float:
        """Return how much later than this request one came that was answered while it waited."""
        if is_busy:
            return request.overtaken_in_model
        start = now - request.age
        by_probes = (began - start for began, took in self._successes if began + took <= start + request.waited)
        return max(request.overtaken_by, max(by_probes, default=0))

    def _starved_users(
        self, overdue: dict[RequestKind, list[Unanswered]], served: list[RequestKind], now: float
    ) -> Starved | None:
        """Name the largest group of kinds that one description covers."""
        shared = dict.fromkeys(trait for kind in overdue for trait in _traits(kind))
        groups = [[kind for kind in overdue if trait in _traits(kind)] for trait in shared]
        for group in sorted([*groups, *([kind] for kind in overdue)], key=len, reverse=True):
            requests = [request for kind in group for request in overdue[kind]]
            since = min(self._first_overdue[kind] for kind in group)
            is_proven = len(requests) >= _FEWEST_REQUESTS and now - since >= _SILENT_MINUTES * self._minute
            if is_proven and (traits := _telling_traits(group, served)):
                longest = duration(max(each.waited for each in requests))
                sentence = (
                    f"Requests {_name(traits)} have had no token since {clock(since)}, while "
                    f"{'other requests' if served else 'probes'} are served. "
                    f"At least {len(requests)} have waited, for up to {longest}."
                )
                return Starved(since, sentence)
        return None
