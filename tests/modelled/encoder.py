"""An embedding server in virtual time. As on TEI, it takes waiting inputs into batches of up to 16,384 tokens."""

import heapq
import random
from collections import deque
from dataclasses import dataclass

from collector.data.observation import ProbeFinished, ScrapeFinished, ServerDetected
from collector.data.probe_text import ReplyCheck
from collector.data.record import Record
from collector.data.snapshot import Histogram, Scrape, Snapshot
from collector.data.status import Identity

BATCH_TOKENS, BATCH_SECONDS, TOKEN_SECONDS = 16_384, 0.015, 5e-5


def detected(at=0, model="bge", target="t", group=None):
    return ServerDetected(target, at, Identity("tei", "TEI", model, "1", group=group, task="embeddings"))


def probe(at, seconds=0.05, tokens=50, vector=(1.0, 0.0), phases=None):
    sizes = {"task": "embeddings", "inputs": 2, "input_tokens": tokens, "output_tokens": 0, "phases": phases}
    record = Record(started_at=at - seconds, mode="plain", outcome="ok", duration_seconds=seconds, **sizes)
    return ProbeFinished("t", at, "default", record, ReplyCheck(vector=vector))


@dataclass
class _Request:
    kind: str
    at: float
    tokens: int
    left: int


def observations(end, clients=0, clients_from=0, rate=0, slower_from=None, hangs_from=None, metrics=True, seed=0):
    """Each client indexes 32 texts at a time, without a pause. Searches come at random, `rate` a second."""
    rng, queue, batch, now = random.Random(seed), deque(), None, 0.0
    events = [(at + rng.random(), "probe") for at in range(10, end, 10)]
    events += [(at + 0.5, "scrape") for at in range(5, end, 5) if metrics]
    events += [(clients_from + rng.random(), "client") for _ in range(clients)]
    events += [(rng.uniform(0, end), "search") for _ in range(rate * end)]
    heapq.heapify(events)
    tokens = successes = durations = 0
    yield detected()
    while events and now < end:
        if batch and batch[0] <= events[0][0]:
            (now, began, inputs), batch = batch, None
            for request, size in inputs:
                request.left, tokens = request.left - 1, tokens + size
                if request.left:
                    continue
                successes, durations = successes + 1, durations + now - request.at
                if request.kind == "client":
                    heapq.heappush(events, (now + 0.01, "client"))
                elif request.kind == "probe":
                    phases = {"queue": began - request.at, "inference": now - began}
                    yield probe(now, now - request.at, request.tokens, phases=phases)
        else:
            now, kind = heapq.heappop(events)
            if kind == "scrape":
                snapshot = Snapshot(
                    gauges={"requests_waiting": len(queue)},
                    counters={"input_tokens": tokens, "output_tokens": 0},
                    requests={"ok": successes},
                    histograms={"request_duration": Histogram(successes, durations)},
                    live=True,
                )
                yield ScrapeFinished("t", Scrape(now, 0.002, snapshot))
            else:
                count, least, most = {"probe": (2, 24, 27), "search": (1, 100, 400), "client": (32, 200, 300)}[kind]
                sizes = [rng.randint(least, most) for _ in range(count)]
                request = _Request(kind, now, sum(sizes), count)
                queue.extend((request, size) for size in sizes)
        if queue and not batch and now < (hangs_from or end):
            inputs, size = [], 0
            while queue and size + queue[0][1] <= BATCH_TOKENS:
                inputs.append(queue.popleft())
                size += inputs[-1][1]
            seconds = (BATCH_SECONDS + size * TOKEN_SECONDS) * rng.lognormvariate(0, 0.03)
            batch = (now + seconds * (2 if now > (slower_from or end) else 1), now, inputs)
