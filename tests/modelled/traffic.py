"""Arrivals for a modelled server: from a production trace, or at random."""

import csv
import functools
import gzip
import itertools
import random
from typing import NamedTuple

from tests.modelled.engine import Engine, Request


class Row(NamedTuple):
    at: float
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0


@functools.cache
def read_trace(path):
    with gzip.open(path, "rt") as file:
        rows = list(csv.reader(file))[1:]
    return tuple(Row(int(at) / 1000, *map(int, lengths)) for at, *lengths in rows)


def random_trace(input_tokens=600, output_tokens=200, seed=0):
    """Return an hour of Poisson arrivals with log-normal lengths around these medians, for tests that need no file."""
    rng = random.Random(seed)
    times = itertools.accumulate(rng.expovariate(1.0) for _ in range(3600))

    def length(median):
        return max(round(median * rng.lognormvariate(0, 0.5)), 2)

    return tuple(Row(at, length(input_tokens), length(output_tokens)) for at in times)


def _request(at, row):
    input_tokens = max(row.input_tokens, 1)
    return Request(at, input_tokens, max(row.output_tokens, 1), min(row.cached_tokens, input_tokens - 1))


@functools.cache
def capacity(hardware, trace):
    """Return the requests a second that a server finishes while it always has more waiting."""
    rng = random.Random(0)
    engine, count = Engine(hardware, rng), 4000
    half_way = None
    while engine.totals["finished"] < count:
        while len(engine.waiting) < 50:
            engine.submit(_request(engine.now, rng.choice(trace)))
        end, complete = engine.begin_step(engine.now + 1)
        complete(end)
        if half_way is None and engine.totals["finished"] >= count / 4:
            half_way = engine.now, engine.totals["finished"]
    return (engine.totals["finished"] - half_way[1]) / (engine.now - half_way[0])


def arrivals(trace, rate, start, end, seed):
    """Yield requests at a mean rate, from a random place in the trace, which repeats.

    Too fast a trace is thinned at random, which keeps the length of its bursts. Too slow a one is played faster.
    """
    rng = random.Random(seed)
    length = trace[-1].at + 1
    trace_rate = len(trace) / length
    keep, pace = min(rate / trace_rate, 1), max(rate / trace_rate, 1)
    offset = rng.uniform(0, length)
    for lap in itertools.count():
        for row in trace:
            at = start + (row.at + lap * length - offset) / pace
            if at >= end:
                return
            if at >= start and rng.random() < keep:
                yield _request(at, row)
