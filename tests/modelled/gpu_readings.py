"""Add a GPU exporter's readings to a modelled run: `with_gpus(observations, "throttled", since=1800, share=0.4)`.

The figures are modelled on an H100's, and were not recorded. Only THROTTLED and FAULTY states are causes.
"""

import random

from collector.data.gpu import Gpu
from collector.data.observation import GpusRead, ScrapeFinished

HARMLESS = ("healthy", "capped", "idle", "stale xid", "application's xid", "unreadable")
THROTTLED = ("throttled", "power brake", "lowered limit")
FAULTY = ("faulty", "memory error")
_COUNT, _AFFECTED = 4, 3
_FULL_MHZ, _LIMIT_WATTS = 1980, 700


def _figures(state, share, rng):
    """Return the clock, the temperature, the power, the use and the reasons."""
    if state == "capped":
        return rng.uniform(1300, 1650), rng.uniform(76, 84), rng.uniform(670, 705), 1.0, ("power_cap",)
    if state == "idle":
        return 345, 33, rng.uniform(68, 75), 0.0, ()
    if state in THROTTLED:
        reason = {"throttled": "heat", "power brake": "power_brake", "lowered limit": "power_cap"}[state]
        watts = (110 + 420 * share**2) * rng.uniform(0.9, 1.1)
        return _FULL_MHZ * share, 90 if state == "throttled" else 52, watts, 1.0, (reason,)
    return _FULL_MHZ - 15 * rng.choice((0, 0, 0, 1, 4)), rng.uniform(58, 68), rng.uniform(400, 620), 0.92, ()


def _gpu(index, state, has_begun, share, all_counters, rng):
    is_struck = has_begun and (index == _AFFECTED or state in ("capped", "idle"))
    clock, celsius, watts, use, reasons = _figures(state if is_struck else "healthy", share, rng)
    xid = {"faulty": 79, "application's xid": 31}.get(state, 0) if is_struck else 0
    limit = 110 + 460 * share**2 if is_struck and state == "lowered limit" else _LIMIT_WATTS
    return Gpu(
        name=str(index),
        clock_mhz=round(clock),
        celsius=round(celsius),
        watts=round(watts, 1),
        use=use,
        limit_watts=round(limit) if all_counters else None,
        held_by=reasons if all_counters else None,
        xids={79 if state == "stale xid" else xid: 1},
        memory_errors={"remapped_rows": 1 + (is_struck and state == "memory error")},
    )


def with_gpus(observations, state="healthy", since=0.0, *, share=0.41, all_counters=False, refresh=30.0, seed=0):
    """The GPUs are healthy before `since`, and `share` is what is left of a throttled clock.

    By default the exporter is dcgm-exporter as it comes: no throttle reasons, no power limit, and a refresh every 30 s.
    """
    rng = random.Random(seed)
    phase, refreshed_at, gpus = rng.uniform(0, refresh), None, ()
    for observation in observations:
        yield observation
        if isinstance(observation, ScrapeFinished):
            at = observation.scrape.at
            if (latest := (at - phase) // refresh * refresh + phase) != refreshed_at:
                refreshed_at = latest
                gpus = tuple(_gpu(index, state, latest >= since, share, all_counters, rng) for index in range(_COUNT))
            yield GpusRead(observation.target, at, () if state == "unreadable" and at >= since else gpus)
