"""Short runs of a modelled server. Each is healthy until FAULT_AT, and is computed only once."""

import functools
import itertools
import math
import random

from tests.modelled import scenarios, traffic
from tests.modelled.engine import Request, Speeds
from tests.modelled.hardware import SERVERS
from tests.modelled.observe import observe

FAULT_AT = 900
END = 1380
STALLING, CHUNKED = "large-stalling", "large-chunked"
_TRACE = traffic.random_trace()


def _tenant(rate, input_tokens, output_tokens, start, end):
    rng, at = random.Random(1), start
    while (at := at + rng.expovariate(rate)) < end:
        yield Request(at, input_tokens, output_tokens)


@functools.cache
def run(
    server=STALLING,
    *,
    load=0.25,
    later_load=None,
    speed=1.0,
    prefill=1.0,
    decline_seconds=0,
    hangs=False,
    pauses=False,
    tenant=None,
    until=math.inf,
    end=END,
    probe_interval=10.0,
):
    """Return the observations of a run. Loads are shares of capacity, and `speed` is a share of the usual one.

    Everything but `load` applies from FAULT_AT to `until`. `tenant` adds requests, as a rate and their two lengths.
    """
    hardware = SERVERS[server]
    capacity = traffic.capacity(hardware, _TRACE)
    until = min(until, end)
    stretches = [(load, 0, FAULT_AT), (load if later_load is None else later_load, FAULT_AT, until), (load, until, end)]
    sources = [
        traffic.arrivals(_TRACE, share * capacity, start, stop, seed)
        for seed, (share, start, stop) in enumerate(stretches)
        if share
    ]
    if tenant:
        sources.append(_tenant(*tenant, FAULT_AT, until))
    arrivals = sorted(itertools.chain(*sources), key=lambda request: request.arrival)

    def speeds(now):
        if not FAULT_AT <= now < until:
            return Speeds()
        progress = min((now - FAULT_AT) / decline_seconds, 1) if decline_seconds else 1
        slowdown = 1 / (1 - progress * (1 - speed))
        return Speeds(decode=slowdown, prefill=slowdown * prefill)

    freezes = []
    if hangs:
        freezes = [(FAULT_AT, until - FAULT_AT + 1)]
    if pauses:
        freezes = itertools.takewhile(lambda freeze: freeze[0] < until, scenarios.freezes(FAULT_AT, 0))
    return tuple(observe(hardware, arrivals, end, speeds=speeds, freezes=freezes, probe_interval=probe_interval))
