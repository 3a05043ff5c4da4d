"""Incidents whose cause is known. Each begins at FAULT_AT, and some have a harmless event beside them."""

import heapq
import itertools
import random
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from collector.data.observation import ScrapeFinished, ServerDetected
from tests.modelled import scenarios, traffic
from tests.modelled.engine import Engine, Speeds
from tests.modelled.gpu_readings import with_gpus
from tests.modelled.observe import observe

FAULT_AT, END = 900, 1320
_EVICTS_FROM = 0.6  # From this use of the KV cache, running requests take the room of cached prefixes.


class Incident(NamedTuple):
    """Pairs hold a value before FAULT_AT, and after it. `causes` are the right answers, and no cause is never wrong."""

    causes: tuple = ()
    speed: float = 1.0
    prefill: float = 1.0
    stalls: bool = False
    rate: float = 1.0
    prompts: float = 1.0
    hits: tuple | None = None
    tokens_a_step: tuple | None = None
    loses_cache: bool = False
    failing: float = 0.0
    transfers_fail: bool = False
    restart: float | None = None  # The server restarts this many seconds after FAULT_AT, with a new version.
    gpu: str = "healthy"

    @property
    def needs_vllm(self):
        return bool(self.hits or self.tokens_a_step or self.loses_cache or self.transfers_fail)


_SURGE = 5.0
INCIDENTS = {
    "A surge": Incident(("more_traffic",), rate=_SURGE),
    "A surge that evicts prefixes": Incident(("more_traffic",), rate=_SURGE, hits=(0.8, 0.8)),
    "A surge at a harmless rollout": Incident(("more_traffic",), rate=_SURGE, restart=-30, gpu="capped"),
    "Prompts 6 times as long": Incident(("longer_prompts",), prompts=6),
    "Prefix hits fall from 90% to 5%": Incident(("prefix_cache",), hits=(0.9, 0.05)),
    "Speculation falls from 3.0 to 1.1": Incident(("speculation",), tokens_a_step=(3.0, 1.1)),
    "The KV cache loses most of its room": Incident(("kv_cache_full",), loses_cache=True),
    "A fifth of KV transfers fail": Incident(("kv_transfer",), failing=0.2, transfers_fail=True),
    "A release is half as fast": Incident(("rollout",), speed=0.5, restart=0),
    "A GPU is throttled": Incident(("gpu_throttled",), speed=0.45, gpu="throttled"),
    "A GPU is throttled just after a rollout": Incident(("gpu_throttled",), speed=0.45, gpu="throttled", restart=-90),
    "A GPU fails": Incident(("gpu_fault",), failing=1.0, gpu="faulty"),
    "Slower, which fills the cache and evicts prefixes": Incident(speed=0.25, hits=(0.8, 0.8)),
    "Slower, with 30% more traffic and an old Xid error": Incident(speed=0.4, rate=1.3, gpu="stale xid"),
    "Slower, while speculation falls from 3.0 to 2.4": Incident(speed=0.4, tokens_a_step=(3.0, 2.4)),
    "Slower, 6 minutes after a harmless rollout": Incident(speed=0.5, restart=-360),
    "Slower, and restarted in vain": Incident(speed=0.5, restart=150),
    "Slow prefill, while hits fall from 80% to 65%": Incident(prefill=8.0, hits=(0.8, 0.65)),
    "Stalls": Incident(stalls=True, gpu="unreadable"),
    "Errors, and clients retry": Incident(failing=0.3, rate=1.4, gpu="application's xid"),
}  # fmt: skip


class _PagedEngine(Engine):
    """As vLLM does, this admits what fits now, preempts the latest request when it runs out, and evicts prefixes."""

    def __init__(self, hardware, rng, loses_cache):
        super().__init__(hardware, rng)
        self.totals["preemptions"] = 0
        self._loses_cache, self._context_seconds, self._counted_at = loses_cache, 0.0, 0.0

    def _admit(self):
        if self.now < FAULT_AT:
            self._context_seconds += self.context * (self.now - self._counted_at)
            self._counted_at = self.now
        elif self._loses_cache:
            self._loses_cache = False
            self.hardware = replace(self.hardware, kv_tokens=max(self._context_seconds / FAULT_AT / 2, 2000))
        while self.context > self.hardware.kv_tokens and len(self.decoding) > 1:
            self._preempt()
        if self.waiting and (head := self.waiting[0]).cached_tokens:
            room = (1 - self.context / self.hardware.kv_tokens) / (1 - _EVICTS_FROM)
            head.cached_tokens *= self.rng.random() < room
        self.reserved = self.context + sum(each.input_tokens - each.prefilled for each in self.prefilling)
        super()._admit()

    def _preempt(self):
        latest = max(self.decoding, key=lambda entry: entry[1])
        self.decoding.remove(latest)
        heapq.heapify(self.decoding)
        request, left = latest[2], latest[0] - self.steps
        request.input_tokens += request.output_tokens - left
        request.output_tokens, request.cached_tokens = left, 0
        self.context -= request.input_tokens
        self.watched = [other for other in self.watched if other is not request]
        self.waiting.appendleft(request)
        self.totals["preemptions"] += 1


def _rows(trace, incident, is_later):
    """A reply that is speculated takes fewer steps, which is what the engine counts."""
    longer = incident.prompts if is_later else 1
    tokens_a_step = incident.tokens_a_step[is_later] if incident.tokens_a_step else 1

    def changed(row):
        size = min(round(longer * row.input_tokens), 128_000)
        cached = round(size * incident.hits[is_later]) if incident.hits else row.cached_tokens
        return traffic.Row(row.at, size, round(row.output_tokens / tokens_a_step), cached)

    return tuple(map(changed, trace))


def _speculating(observations, tokens_a_step, rng):
    steps = accepted = 0
    for each in observations:
        if isinstance(each, ScrapeFinished):
            snapshot = each.scrape.snapshot
            added = snapshot.histograms["inter_token"].count - steps
            steps += added
            accepted += added * (tokens_a_step[each.scrape.at >= FAULT_AT] - 1) * rng.lognormvariate(0, 0.1)
            counters = {"speculative_steps": steps, "speculative_accepted_tokens": accepted}
            counters["output_tokens"] = snapshot.counters["output_tokens"] + accepted
            each = _with(each, counters=snapshot.counters | counters)
        yield each


def _failing(observations, incident, rng):
    finished = failed = 0
    for each in observations:
        if isinstance(each, ScrapeFinished):
            snapshot = each.scrape.snapshot
            share = incident.failing if each.scrape.at >= FAULT_AT else 0.002
            failed += sum(rng.random() < share for _ in range(snapshot.requests["ok"] - finished))
            finished = snapshot.requests["ok"]
            counters = snapshot.counters | ({"kv_transfer_failures": failed} if incident.transfers_fail else {})
            requests = snapshot.requests | {"ok": finished - failed, "server_error": failed}
            each = _with(each, counters=counters, requests=requests)
        yield each


def _restarted(observations, at):
    old = None
    for each in observations:
        if isinstance(each, ServerDetected):
            detected = each
        elif isinstance(each, ScrapeFinished) and each.scrape.at >= at:
            now = each.scrape.snapshot
            if old is None:
                old = now
                yield ServerDetected(each.target, each.scrape.at, structs.replace(detected.identity, version="2"))
            each = _with(
                each,
                counters={name: count - old.counters[name] for name, count in now.counters.items()},
                requests=now.requests_since(old),
                histograms={name: times.since(old.histograms[name]) for name, times in now.histograms.items()},
            )
        yield each


def _with(observation, **fields):
    snapshot = structs.replace(observation.scrape.snapshot, **fields)
    return structs.replace(observation, scrape=structs.replace(observation.scrape, snapshot=snapshot))


def run(hardware, trace, load, incident, seed=0, end=END):
    """`load` is a share of what the server can carry before the incident."""
    before, after, rng = _rows(trace, incident, False), _rows(trace, incident, True), random.Random(seed)
    rate = load * traffic.capacity(hardware, before)
    arrivals = itertools.chain(
        traffic.arrivals(before, rate, 0, FAULT_AT, seed),
        traffic.arrivals(after, rate * incident.rate, FAULT_AT, end, seed + 1),
    )
    slower = Speeds(decode=1 / incident.speed, prefill=incident.prefill / incident.speed)
    seen = observe(
        hardware,
        arrivals,
        end,
        seed=seed,
        speeds=lambda now: slower if now >= FAULT_AT else Speeds(),
        freezes=scenarios.freezes(FAULT_AT, seed) if incident.stalls else (),
        engine_type=partial(_PagedEngine, loses_cache=incident.loses_cache) if hardware.kind == "vllm" else Engine,
    )
    if incident.tokens_a_step:
        seen = _speculating(seen, incident.tokens_a_step, rng)
    if incident.failing:
        seen = _failing(seen, incident, rng)
    if incident.restart is not None:
        seen = _restarted(seen, FAULT_AT + incident.restart)
    return with_gpus(seen, incident.gpu, FAULT_AT, share=incident.speed, seed=seed)
