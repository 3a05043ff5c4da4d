"""The situations that the detector is measured on. Every surge, shift and fault begins after half an hour."""

import itertools
import random
from typing import NamedTuple

from tests.modelled import traffic
from tests.modelled.engine import Speeds
from tests.modelled.hardware import SERVERS
from tests.modelled.observe import observe

CHANGE_AT = 1800.0
LOADS = {"light": 0.15, "medium": 0.45, "near": 0.7}  # These are shares of capacity, on average over the trace.
_OTHER_PROMPTS = {"chat": "long", "code": "chat", "long": "code"}


class Situation(NamedTuple):
    seconds: float
    healthy: bool = False
    speed: float = 1.0
    gradual: bool = False
    prefill: float = 1.0
    stalls: bool = False
    surge: float = 1.0
    shift: str | None = None


SITUATIONS = {
    "steady": Situation(7200, healthy=True),
    "surge": Situation(5400, healthy=True, surge=2.2),
    "other trace": Situation(5400, healthy=True, shift="other"),
    "prompts 3 times as long": Situation(5400, healthy=True, shift="longer"),
    "20% slower": Situation(2700, speed=0.8),
    "40% slower": Situation(2700, speed=0.6),
    "60% slower": Situation(2700, speed=0.4),
    "70% slower": Situation(2700, speed=0.3),
    "90% slower": Situation(2700, speed=0.1),
    "40% slower with a surge": Situation(2700, speed=0.6, surge=1.6),
    "30% slower over an hour": Situation(6000, speed=0.7, gradual=True),
    "prefill twice as slow": Situation(2700, prefill=2.0),
    "prefill ten times as slow": Situation(2700, prefill=10.0),
    "stalls": Situation(2700, stalls=True),
}


def freezes(start, seed):
    """Yield freezes of 1 to 3 s that take up a sixth of the time."""
    rng = random.Random(seed)
    while True:
        start += rng.expovariate(1 / 10)
        length = rng.uniform(1, 3)
        yield start, length
        start += length


def _speeds(situation):
    def at(now):
        if now < CHANGE_AT:
            return Speeds()
        progress = min((now - CHANGE_AT) / 3600, 1) if situation.gradual else 1
        slowdown = 1 / (1 - progress * (1 - situation.speed))
        return Speeds(decode=slowdown, prefill=slowdown * situation.prefill)

    return at


def run(server, trace_name, traces, load, situation, seed):
    """`traces` holds each trace by name. A shift of prompts keeps the share of capacity, except to longer ones."""
    hardware, trace = SERVERS[server], traces[trace_name]
    rate = LOADS[load] * traffic.capacity(hardware, trace)
    later_trace, later_rate = trace, rate * situation.surge
    if situation.shift == "other":
        later_trace = traces[_OTHER_PROMPTS[trace_name]]
        later_rate = LOADS[load] * traffic.capacity(hardware, later_trace)
    elif situation.shift == "longer":
        later_trace = [row._replace(input_tokens=min(3 * row.input_tokens, 128_000)) for row in trace]
    arrivals = itertools.chain(
        traffic.arrivals(trace, rate, 0, CHANGE_AT, seed),
        traffic.arrivals(later_trace, later_rate, CHANGE_AT, situation.seconds, seed + 1),
    )
    frozen = freezes(CHANGE_AT, seed) if situation.stalls else ()
    return observe(hardware, arrivals, situation.seconds, seed=seed, speeds=_speeds(situation), freezes=frozen)
