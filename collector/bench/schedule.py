"""How much load to offer, and how workers divide it. No I/O and no clock."""

from collections.abc import Iterator, Sequence
from itertools import count, takewhile

import numpy as np
from msgspec import Struct

from collector.data.step import Step


class Share(Struct, frozen=True):
    """One worker's part. Conversations are dealt to slots in turn, and slots to workers, so the parts are exact."""

    worker: int
    workers: int

    def of(self, slots: int) -> int:
        return len(range(self.worker, slots, self.workers))

    def owns(self, index: int, slots: int | None) -> bool:
        return (index % slots if slots else index) % self.workers == self.worker


def arrivals(rate: float, burstiness: float | None, seed: Sequence[int]) -> Iterator[float]:
    """Due times from 0. Every worker draws the same ones."""
    if burstiness is None:
        yield from (index / rate for index in count())
        return
    rng, due = np.random.default_rng(seed), 0.0
    while True:
        for gap in rng.gamma(burstiness, 1 / (rate * burstiness), 256).tolist():
            yield due
            due += gap


def schedule(
    step: Step, share: Share, turns: int, seed: int, trace: Sequence[float] | None
) -> Iterator[tuple[int, int, float]]:
    """This worker's conversations: the index of each, its number of turns, and when it is due in an open loop."""
    if share.of(step.slots or share.workers) == 0:
        return
    if step.concurrency:
        times: Iterator[float] = (0.0 for _ in count())
    else:
        times = arrivals(step.rate / turns, step.burstiness, (seed, step.batch)) if step.rate else iter(trace or ())
        times = takewhile(lambda due: step.duration is None or due < step.duration, times)
    for index, due in enumerate(times):
        left = turns if step.requests is None else step.requests - index * turns
        if left <= 0:
            return
        if share.owns(index, step.slots):
            yield index, min(turns, left), due
