"""Follow which kinds of users' requests get tokens, and which wait while later ones are served."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from collector.data.record import Record
from collector.data.users import KindWaits, RequestKind, Unanswered

_MOST_KINDS = 64
_EXAMPLES = 3  # A kind reports this many of its open requests, and as many that have ended.
_REMEMBERED_WAITS = 32
_LONG_SAMPLES = 10  # A wait of fewer samples, which are seconds, is too short to matter.
_IDLE_SAMPLES = 150  # A kind that nobody has asked for in this time is no longer known to fail.
_FEWEST_TOKENS = 16  # The duration of a shorter reply says little about the time of a token.


class Waiting(NamedTuple):
    since: float
    kind: RequestKind
    prompt_tokens: int
    output_limit: int | None


class _Ended(NamedTuple):
    request: Waiting
    at: float
    newest: tuple[float, float]


@dataclass(slots=True)
class _Kind:
    asked_at: float
    served_at: float | None = None
    newest_answered: float = -math.inf
    waits: deque[float] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_WAITS))
    ended: deque[_Ended] = field(default_factory=lambda: deque(maxlen=_EXAMPLES))


class KindsWatch:
    def __init__(self) -> None:
        self.sample_seconds = 1.0
        self.newest_answered = -math.inf  # The newest request that has had a token came at this time.
        self._kinds: dict[RequestKind, _Kind] = {}  # The one that has been idle for longest comes first.
        self._token_seconds: deque[float] = deque(maxlen=_REMEMBERED_WAITS)

    def _touch(self, kind: RequestKind, now: float) -> _Kind:
        state = self._kinds[kind] = self._kinds.pop(kind) if kind in self._kinds else _Kind(now)
        if now - state.asked_at > _IDLE_SAMPLES * self.sample_seconds:
            state.ended.clear()
        state.asked_at = now
        if len(self._kinds) > _MOST_KINDS:
            del self._kinds[next(iter(self._kinds))]
        return state

    def serve(self, kind: RequestKind, since: float, now: float) -> None:
        """A request that came at `since` has just had tokens."""
        state = self._touch(kind, now)
        state.served_at, state.newest_answered = now, max(state.newest_answered, since)
        state.ended.clear()
        self.newest_answered = max(self.newest_answered, since)

    def learn(self, kind: RequestKind, record: Record, now: float) -> None:
        """Take a request that was served and has ended."""
        self._touch(kind, now).waits.append(record.ttft_seconds or record.duration_seconds)
        if record.outcome == "ok" and (tokens := record.output_tokens or 0) >= _FEWEST_TOKENS:
            self._token_seconds.append(record.tpot_seconds or record.duration_seconds / tokens)

    def give_up(self, request: Waiting, now: float) -> None:
        """Take a request that has ended with no token."""
        if now - request.since >= _LONG_SAMPLES * self.sample_seconds:
            self._touch(request.kind, now).ended.append(_Ended(request, now, self._newest(request.kind)))

    def _newest(self, kind: RequestKind) -> tuple[float, float]:
        of_model = [state.newest_answered for other, state in self._kinds.items() if other.model == kind.model]
        return self.newest_answered, max(of_model, default=-math.inf)

    @property
    def token_seconds(self) -> float | None:
        return round(sum(self._token_seconds) / len(self._token_seconds), 6) if self._token_seconds else None

    def report(self, waiting: Iterable[Waiting], now: float) -> tuple[KindWaits, ...]:
        """Take the open requests that have had no token. Return nothing if none has waited long."""
        by_kind: defaultdict[RequestKind, list[Waiting]] = defaultdict(list)
        for request in sorted(waiting, key=lambda request: request.since):
            if now - request.since >= _LONG_SAMPLES * self.sample_seconds:
                by_kind[request.kind].append(request)
        for kind in list(by_kind)[: _MOST_KINDS // 2]:  # The kinds that are served must keep their places too.
            self._touch(kind, now)
        oldest = now - _IDLE_SAMPLES * self.sample_seconds
        recent = {kind: state for kind, state in self._kinds.items() if state.asked_at >= oldest}
        if not (by_kind or any(state.ended for state in recent.values())):
            return ()
        return tuple(self._waits_of(kind, state, by_kind[kind], now) for kind, state in recent.items())

    def _waits_of(self, kind: RequestKind, state: _Kind, waiting: list[Waiting], now: float) -> KindWaits:
        still_open = [request for request in waiting if request.since > state.newest_answered][:_EXAMPLES]
        examples = [_Ended(request, now, self._newest(kind)) for request in still_open]
        examples += [each for each in state.ended if each.request.since > state.newest_answered]
        unanswered = []
        for request, at, newest in sorted(examples, key=lambda each: each.request.since):
            age, waited, overtaken, in_model = (round(max(end - request.since, 0), 3) for end in (now, at, *newest))
            unanswered.append(Unanswered(age, waited, overtaken, in_model, request.prompt_tokens, request.output_limit))
        served_ago = None if state.served_at is None else round(now - state.served_at, 3)
        return KindWaits(kind, served_ago, round(max(state.waits, default=0), 3), tuple(unanswered))
