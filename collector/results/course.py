"""Keep how a step went over time: a few numbers of each request, in the order in which the requests were due."""

import math
from array import array
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from collector.data.record import Record

Column = NDArray[np.float64]
_ALWAYS = (
    "due",
    "end",
    "succeeded",
    "unanswered",
    "waited_out",
    "tokens",
    "throughput_tokens",
    "latency",
    "latency_from_due",
    "ttft_from_due",
)
# A stream that is cut, a refusal and a bad reply are failures too, but they come from a server that is answering.
_UNANSWERED = ("timeout", "server_error", "unreachable")


class Course:
    """Times count from the start of the step. A value that is unknown, or that a failure lacks, is NaN."""

    def __init__(self, metrics: Iterable[str]) -> None:
        self._columns = {name: array("d") for name in (*_ALWAYS, *metrics)}

    def __len__(self) -> int:
        return len(self._columns["due"])

    def add(self, record: Record, metrics: Mapping[str, float | None]) -> None:
        """`metrics` is empty for a request that failed."""
        sent = record.offset_seconds or 0
        succeeded = record.outcome == "ok"
        row = {
            **metrics,
            "due": sent - record.schedule_lag_seconds,
            "end": sent + record.duration_seconds,
            "succeeded": succeeded,
            "unanswered": record.outcome in _UNANSWERED,
            "waited_out": record.outcome == "timeout" or record.cancelled_by == "interruption",
            "tokens": record.output_tokens if succeeded else None,
            "throughput_tokens": (record.input_tokens if record.task else record.output_tokens) if succeeded else None,
        }
        for name, column in self._columns.items():
            value = row.get(name)
            column.append(math.nan if value is None else value)

    def column(self, name: str) -> Column:
        """Return a value for every request."""
        order = np.argsort(self._columns["due"], kind="stable")
        return np.array(self._columns[name])[order]

    def known(self, name: str) -> Column:
        """Return the values of the requests that have one."""
        values = self.column(name)
        return values[~np.isnan(values)]

    def after_the_last(self, chosen: NDArray[np.bool_]) -> slice:
        """Return the slice of the requests that were due after the last one whose flag in `chosen` is set."""
        [indices] = chosen.nonzero()
        return slice(int(indices[-1]) + 1 if len(indices) else 0, len(self))

    def elapsed(self) -> float:
        """Return the time by which rates are divided: up to the end of the last request, whether or not it succeeded.

        A failure's wait is left out only if a later request succeeded. Then that one request was lost, and its
        timeout says nothing about how fast the server works.
        """
        counts = self.column("succeeded") == 1
        counts[self.after_the_last(counts)] = True
        return float(self.column("end")[counts].max(initial=0))
