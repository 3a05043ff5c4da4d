"""Work out what GPUs did over a span of time, from readings that an exporter may refresh only every 30 s."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from collector.data.gpu import Gpu, GpuUse

_READINGS_IN_A_SPAN = 10  # A refresh is dated to within one reading, so over this many the error is under a tenth.
_FEWEST_POWER_SAMPLES = 5
_DISAGREEMENT = 3  # An energy counter that is this many times off the power gauge is stuck, or in another unit.


class Reading(NamedTuple):
    at: float
    gpus: tuple[Gpu, ...]


def refreshed_part(readings: Sequence[Reading]) -> Sequence[Reading]:
    """Keep the readings from the first change to the last. What an exporter showed before that is of unknown age."""
    changes = [index for index in range(1, len(readings)) if readings[index].gpus != readings[index - 1].gpus]
    return readings[changes[0] : changes[-1] + 1] if changes else ()


def use_over(readings: Sequence[Reading]) -> GpuUse:
    """`readings` are a `refreshed_part` that is not empty, and all have the same GPUs."""
    times = [reading.at for reading in readings]
    gpus = [gpu for reading in readings for gpu in reading.gpus]
    powers = [_mean_watts(times, course) for course in zip(*(reading.gpus for reading in readings), strict=True)]
    uses = [gpu.use for gpu in gpus if gpu.use is not None]
    return GpuUse(
        gpus=len(powers),
        use=fmean(uses) if uses else None,
        watts=None if None in powers else sum(filter(None, powers)),
        lowest_clock_mhz=min(filter(None, (gpu.clock_mhz for gpu in gpus)), default=None),
        highest_celsius=max(filter(None, (gpu.celsius for gpu in gpus)), default=None),
    )


def _mean_watts(times: list[float], course: Sequence[Gpu]) -> float | None:
    """The energy counter misses nothing between readings, so the power gauge only stands in for it."""
    watts = [gpu.watts for gpu in course if gpu.watts]
    joules = [gpu.joules for gpu in course if gpu.joules]
    if len(joules) == len(course) > _READINGS_IN_A_SPAN and joules == sorted(joules):
        counted = (joules[-1] - joules[0]) / (times[-1] - times[0])
        if counted and (not watts or min(watts) / _DISAGREEMENT <= counted <= max(watts) * _DISAGREEMENT):
            return counted
    samples = 1 + sum(before != after for before, after in pairwise(course))
    return fmean(watts) if len(watts) == len(course) and samples >= _FEWEST_POWER_SAMPLES else None
