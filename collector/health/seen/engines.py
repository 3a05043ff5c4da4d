"""The data-parallel engines that hold requests and do nothing, while others of the same server work."""

from dataclasses import dataclass, field

from collector.data.observation import ProbeFinished
from collector.data.snapshot import Engine, Scrape
from collector.health.pace import Pace
from collector.health.words import clock, counted, duration

_SHORTEST_MINUTES = 0.25
_LEAST_SECONDS = 2  # However short the detector's minute is, an engine's step takes real time.
_MOST_NAMED = 4


class Prefill:
    """A prompt may be counted only when it is done. Until then each chunk shows as more of the KV cache in use."""

    def __init__(self) -> None:
        self._running = 0.0
        self._highest: float | None = None

    def has_advanced(self, running: float, cache_usage: float | None) -> bool:
        """Only a new high counts, so that a scheduler which admits and evicts in circles is not excused for ever."""
        highest, has_admitted, self._running = self._highest, running > self._running, running
        if cache_usage is None:
            return False
        self._highest = max(cache_usage, highest or 0.0)
        return highest is not None and cache_usage > highest and running > 0 and not has_admitted


@dataclass
class Silence:
    """An engine has had requests, and has made no progress, from one scrape to a later one."""

    name: str
    engine: Engine
    since: float
    until: float
    first_requests: float
    # An idle engine's gauges stay stale until its next request. This says that a request must have reached it.
    is_proven: bool = False
    is_alone: bool = False  # Another engine has worked well into this silence.
    is_stuck: bool = False
    prefill: Prefill = field(default_factory=Prefill)

    @property
    def seconds(self) -> float:
        return self.until - self.since


class Engines:
    def __init__(self, pace: Pace) -> None:
        self._shortest = max(_SHORTEST_MINUTES * pace.minute, _LEAST_SECONDS)
        self._engines: dict[str, Engine] = {}
        self._silences: dict[str, Silence] = {}
        self._is_readable = False

    def add_scrape(self, scrape: Scrape) -> None:
        snapshot = scrape.snapshot
        self._is_readable = bool(snapshot and snapshot.counters)
        if not (snapshot and self._is_readable):  # A restart would not show in a count that is still 0.
            self._silences = {name: each for name, each in self._silences.items() if each.engine.tokens}
            return
        before, self._engines = self._engines, snapshot.engines
        pairs = [(before[name], engine) for name, engine in self._engines.items() if name in before]
        has_any_worked = any(now.tokens > then.tokens for then, now in pairs)
        # A balancer that lets any engine grow past the silent one would have given that one a request by now.
        grown_to = max((_requests(now) for then, now in pairs if _requests(now) > _requests(then)), default=0.0)
        silences = [self._follow(name, each, scrape.at) for name, each in self._engines.items() if _requests(each)]
        self._silences = {each.name: each for each in silences}
        for silence in silences:
            silence.is_proven |= silence.seconds > 0 and grown_to > silence.first_requests
            silence.is_alone |= has_any_worked and silence.seconds >= self._shortest

    def _follow(self, name: str, engine: Engine, at: float) -> Silence:
        silence = self._silences.get(name)
        is_same = silence is not None and engine.tokens == silence.engine.tokens
        if silence is None or not is_same:
            silence = Silence(name, engine, at, at, _requests(engine))
        if silence.prefill.has_advanced(engine.running, engine.cache_usage):
            silence = Silence(name, engine, at, at, _requests(engine), prefill=silence.prefill)
        silence.engine, silence.until = engine, at
        return silence

    def add_probe(self, probe: ProbeFinished) -> None:
        if probe.record.outcome == "timeout":
            for silence in self._silences.values():
                silence.is_proven = True

    @property
    def silent(self) -> list[Silence]:
        """A silence of all the engines is the whole server's, and is not among these."""
        return [each for each in self._silences.values() if each.is_alone] if self._is_readable else []

    @property
    def hold_requests_up(self) -> bool:
        return any(each.is_proven for each in self.silent)

    def describe(self, silences: list[Silence]) -> str:
        names = [each.name for each in silences]
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        has, holds = ("has", "It holds") if len(silences) == 1 else ("have", "They hold")
        last = max(silences, key=lambda each: each.since)
        requests = counted(sum(_requests(each.engine) for each in silences), "request")
        return (
            f"Of {len(self._engines)} engines, {listed} {has} generated nothing for {duration(last.seconds)}, "
            f"since {clock(last.since)}, while others worked. {holds} {requests}."
        )


def _requests(engine: Engine) -> float:
    return engine.running + engine.waiting
