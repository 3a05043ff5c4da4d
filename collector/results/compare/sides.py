"""Read a stored run's steps in the form that a comparison needs."""

import math
from array import array
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from collector.data.record import Record, metrics_of
from collector.results.stats import Series
from collector.results.store import RECORDS, read_lines
from collector.results.stored_run import StoredRun
from collector.results.summary import StepSummary

Values = NDArray[np.float64]
_METRICS = ("latency", "latency_from_due", "ttft", "ttft_from_due", "tpot", "tps")


class Side(NamedTuple):
    """This is one step of one run.

    Each array has a value for every successful request, in the order of sending, or NaN if it is unknown.
    """

    run: StoredRun
    step: StepSummary
    starts: Values
    input_tokens: Values
    output_tokens: Values
    metrics: dict[str, Values]
    sent_per_second: float | None  # Only an open loop has this. It counts failed requests too.

    def series(self, metric: str) -> Series:
        tally = self.run.tallies[self.step.step]
        return tally.ok.series[tally.series_name(metric)]

    def values(self, metric: str) -> Values:
        return self.metrics[self.run.tallies[self.step.step].series_name(metric)]


def _known(*values: float | None) -> float:
    return next((value for value in values if value is not None), math.nan)


def _sent_per_second(step: StepSummary, duration: float | None, last_start: float) -> float | None:
    seconds = max(last_start, duration if duration and not step.partial else 0)
    if step.concurrency or not seconds:
        return None
    return (step.requests.ok + step.requests.failed) / seconds


def read_sides(run: StoredRun) -> list[Side]:
    """Go through the records again, because a tally keeps neither their times nor their lengths."""
    rows: dict[int | None, array[float]] = defaultdict(lambda: array("d"))
    last_start: dict[int | None, float] = defaultdict(float)
    for record in read_lines(run.folder / RECORDS, Record, damaged=[]):
        start = record.offset_seconds or 0
        if record.step is None or not 0 <= start <= start + record.duration_seconds <= run.timeline.end + 1:
            continue  # The run has already left this record out as damaged.
        last_start[record.step] = max(last_start[record.step], start)
        if record.outcome == "ok" and record.duration_seconds:
            prompt = _known(record.input_tokens, record.asked_input_tokens)
            metrics = metrics_of(record)
            rows[record.step].extend((start, prompt, _known(record.output_tokens)))
            rows[record.step].extend(_known(metrics[name]) for name in _METRICS)

    sides = []
    for step, log in zip(run.summary.steps, run.manifest.steps, strict=True):
        table = np.asarray(rows[step.step]).reshape(-1, 3 + len(_METRICS))
        starts, prompts, replies, *columns = table[np.argsort(table[:, 0], kind="stable")].T
        sent = _sent_per_second(step, log.duration, last_start[step.step])
        sides.append(Side(run, step, starts, prompts, replies, dict(zip(_METRICS, columns, strict=True)), sent))
    return sides
