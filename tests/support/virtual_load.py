"""Run load tests in virtual time: the real plan, schedule, tally, search and verdicts, on a modelled server."""

import heapq
import math
from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from msgspec import structs

from collector.bench.plan import levels, log_of, make_step
from collector.bench.schedule import WorkerShare, schedule
from collector.bench.search import MOST_STEPS, Search
from collector.bench.sizing import SizingSearch
from collector.config.load_test import LoadSettings
from collector.config.objectives import parse_objective
from collector.data.record import Record
from collector.data.status import Identity
from collector.results.steps import summarise_step
from collector.results.store import Manifest
from collector.results.tally import Tally
from collector.results.verdicts.conclusion import conclude
from collector.workload.datasets import trace_scaling
from collector.workload.datasets.trace import TracedRequest

TIMEOUT = 120.0
_HORIZON = 200_000


@dataclass(frozen=True)
class Server:
    """It batches continuously: a step takes `base`, and `each` more for every request in it. Times are in seconds."""

    slots: float = math.inf
    queue: float = math.inf  # It refuses a request when this many are waiting.
    prefill: float = 0.05
    base: float = 0.02
    each: float = 0.0
    tokens: int = 50
    spread: float = 0.0  # This is the sigma of the logarithm of the replies' lengths.
    cold_for: float = 0.0  # For this long it works at a tenth of its speed.
    stall_every: float = 0.0  # It stalls about this often, for up to a second, and its speed wanders by 5%.
    dies_at: float = math.inf
    hangs: bool = False  # Once dead, it accepts requests and never answers.


class Served(NamedTuple):
    sent: float
    first_token: float | None  # This is None if the request was refused.
    end: float
    tokens: int


def _work_clock(server, rng):
    """Return matching times on the wall and on a clock that runs only as fast as the server works."""
    spans, speeds = [server.cold_for or 1e-9], [0.1]
    while sum(spans[:1]) + len(spans) / 2 * (server.stall_every or math.inf) < _HORIZON:
        spans += [rng.exponential(server.stall_every), rng.uniform(0.2, 1)]
        speeds += [rng.uniform(0.95, 1.05), 1e-6]
    spans, speeds = np.array([*spans, 1e9]), np.array([*speeds, 1])
    return np.append(0, spans.cumsum()), np.append(0, (spans * speeds).cumsum())


def _batch(server, arrivals, lengths, resend_until=None, most=math.inf):
    """Yield each request as it ends, on the work clock. In a closed loop, each that ends sends another."""
    arrivals, waiting, running = deque(arrivals), deque(), []
    now, generated, sent = arrivals[0], 0.0, len(arrivals)
    while arrivals or running:
        pace = server.base + server.each * len(running)
        next_end = now + (running[0][0] - generated) * pace if running else math.inf
        later = min(next_end, arrivals[0] if arrivals else math.inf)
        generated, now = generated + (later - now) / pace, later
        if later == next_end:
            _, arrived, started, tokens = heapq.heappop(running)
            yield Served(arrived, started + server.prefill, now, tokens)
            if resend_until is not None and now < resend_until and sent < most:
                arrivals.append(now)
                sent += 1
        elif len(running) >= server.slots and len(waiting) >= server.queue:
            yield Served(arrivals.popleft(), None, now + 0.001, 0)
        else:
            waiting.append(arrivals.popleft())
        if waiting and len(running) < server.slots:
            tokens = next(lengths)
            pace = server.base + server.each * (len(running) + 1)
            heapq.heappush(running, (generated + server.prefill / pace + tokens - 1, waiting.popleft(), now, tokens))


class Model:
    def __init__(self, server, seed):
        self.server, self.now = server, 0.0
        rng = np.random.default_rng(seed)
        self._wall, self._work = _work_clock(server, rng)
        draws = (server.tokens * rng.lognormal(-(server.spread**2) / 2, server.spread, 4096) for _ in count())
        self._lengths = (max(round(length), 8) for block in draws for length in block.tolist())

    def serve(self, dues, resend_for=None, most=math.inf):
        """Return the columns of Served, with times from the step's start, and move `now` to the step's end."""
        arrivals = np.interp(self.now + np.asarray(dues), self._wall, self._work)
        until = None if resend_for is None else np.interp(self.now + resend_for, self._wall, self._work)
        served = np.array(list(_batch(self.server, arrivals.tolist(), self._lengths, until, most)), dtype=float)
        sent, first_token, end = (np.interp(served[:, i], self._work, self._wall) - self.now for i in range(3))
        self.now += float(np.minimum(end, sent + TIMEOUT).max())
        return np.maximum(sent, 0), first_token, np.maximum(end, sent + 1e-4), served[:, 3]


def _record(sent, first_token, end, tokens, dead_from, hangs):
    common = {"started_at": sent, "offset_seconds": sent, "mode": "stream"}
    if end - sent > TIMEOUT or (end > dead_from and hangs):
        return Record(outcome="timeout", duration_seconds=TIMEOUT, **common)
    if end > dead_from:
        outcome = "unreachable" if sent > dead_from else "truncated"
        return Record(outcome=outcome, error="connection refused", duration_seconds=0.001, **common)
    if math.isnan(first_token):
        return Record(outcome="overloaded", duration_seconds=0.001, **common)
    timings = {"ttft_seconds": first_token - sent, "tpot_seconds": (end - first_token) / (tokens - 1)}
    return Record(outcome="ok", duration_seconds=end - sent, output_tokens=int(tokens), **timings, **common)


def _cut_off(record, at):
    if record.started_at + record.duration_seconds <= at:
        return record
    return structs.replace(
        record, outcome="cancelled", cancelled_by="interruption", duration_seconds=at - record.started_at
    )


def _requests(trace):
    return [TracedRequest(0, time, False, 1, 1, 0, ()) for time in trace]


def _run_step(model, step, seed, trace):
    dead_from = model.server.dies_at - model.now
    if step.concurrency:
        most = step.requests or math.inf
        columns = model.serve([0.0] * min(step.concurrency, most), step.duration or 1e8, most)
    elif step.scale:
        stretch = trace_scaling.busiest_stretch(_requests(trace), trace, step.duration)
        columns = model.serve(
            [each.time for each in trace_scaling.scaled(stretch, step.duration, step.scale, step.batch)]
        )
    else:
        columns = model.serve([due for _, _, due in schedule(step, WorkerShare(0, 1), 1, seed, None)])
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [_record(*row, dead_from, model.server.hangs) for row in rows]


class Run(NamedTuple):
    conclusion: object
    steps: list
    seconds: float


def load_test(server, *slo, seed=0, trace=None, **settings):
    """`trace` has the times of arrival, for --scale."""
    load = LoadSettings(slo=tuple(map(parse_objective, slo)), **settings)
    config = {"search": load.search}
    manifest = Manifest(started_at=0, versions={}, host={}, config=config, server=Identity("tgi", "TGI", "m", None))
    model, steps, tallies = Model(server, seed), [], []

    deadline = load.search_for or math.inf
    if load.scale:
        manifest.traffic = traffic = trace_scaling.traffic_of(_requests(trace), trace, load.duration)

    def measure(step, hurried=False):
        tally, log = Tally(load.slo, None, open_loop=not step.concurrency), log_of(step, hurried)
        left = deadline - model.now
        records = _run_step(model, step, seed, trace)
        if model.now > deadline:
            records = [_cut_off(record, left) for record in records if record.started_at < left]
            model.now, manifest.out_of_time = deadline, True
        for record in records:
            tally.add(record)
        log.finished, log.records = not manifest.out_of_time, len(records)
        manifest.steps.append(log)
        tallies.append(tally)
        steps.append(summarise_step(manifest, step.index, tally, []))
        return steps[-1]

    planned = levels(load, timed_trace=False)
    if load.search:
        search = SizingSearch(planned[0], load.search_max, traffic) if load.scale else Search(load, planned[0])
        while (trial := search.next_trial(deadline - model.now)) and len(steps) < MOST_STEPS:
            summary = measure(make_step(load, len(steps), *trial[:3]), trial.hurried)
            search.record(trial, summary, tallies[-1])
            if manifest.out_of_time:
                break
        manifest.finished = trial is None or manifest.out_of_time
        manifest.out_of_time |= search.is_out_of_time
    else:
        for level in planned:
            measure(make_step(load, len(steps), level))
        manifest.finished = True
    return Run(conclude(manifest, steps, tallies), steps, model.now)
