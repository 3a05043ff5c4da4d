"""Plan in virtual time for modelled servers so slow that a replica gets few of a peak's requests."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tests.support.virtual_load import Model, Server, load_test

PEAK_SECONDS = 180.0
_TRUTH_REQUESTS = 3000
_TRUTH_NOISE = 1.2  # A count is too low only if this many times the allowed share is beyond the limit.


class Case(NamedTuple):
    seed: int
    server: Server
    percentile: int
    limit: float
    times: list


def case(seed):
    """The limit lies between just under the idle server's percentile and four times that."""
    rng = np.random.default_rng(seed)
    seconds, spread = float(rng.choice([2, 5, 10, 20])), float(rng.choice([0.15, 0.3, 0.5]))
    slots, percentile = int(rng.choice([1, 2, 4])), int(rng.choice([90, 90, 95, 99]))
    server = Server(slots=slots, tokens=200, base=seconds / 200 * 0.6, each=seconds / 200 * 0.4, spread=spread)
    idle = seconds * math.exp(NormalDist().inv_cdf(percentile / 100) * spread - spread**2 / 2)
    limit = round(idle * rng.choice([0.85, 1.05, 1.3, 2, 4]), 2)
    count = round(PEAK_SECONDS * rng.choice([2, 5, 15]) / seconds)
    return Case(seed, server, percentile, limit, np.sort(rng.uniform(0, PEAK_SECONDS, count)).tolist())


def planned(case, search_for=1800):
    settings = {"scale": (1.0,), "duration": PEAK_SECONDS, "search": True, "search_for": search_for}
    rule = f"latency.p{case.percentile}<{case.limit}s"
    return load_test(case.server, rule, seed=case.seed, trace=case.times, **settings)


def suffices(case, replicas):
    """Serve the peak many times over on that many replicas, in turns."""
    turns = [case.times[turn::replicas] for turn in range(min(replicas, len(case.times)))]
    rounds = turns * max(1, _TRUTH_REQUESTS // len(case.times))
    served = [Model(case.server, 10_000 + seed).serve(times) for seed, times in enumerate(rounds)]
    beyond = np.concatenate([end - sent for sent, _, end, _ in served]) >= case.limit
    return beyond.mean() <= _TRUTH_NOISE * (1 - case.percentile / 100)


def is_too_low(case, plan):
    """The truth must lie in the plan's range, or within one replica or 15% of its count."""
    today = plan.replicas[0]
    return not suffices(case, max(today.most or 0, today.count + 1, math.ceil(1.15 * today.count)))
