"""Work out from a step's records whether requests were cancelled for lack of file descriptors."""

import math

from collector.data.record import Record


class Cancellations:
    """A record says why it was cancelled, unless the first release stored it.

    That release cancelled a request either for lack of descriptors or because the run was stopped. A worker that is
    stopped cancels all its requests at once. So the cause was descriptors if the step ran to its end, or if the same
    worker completed another request later.
    """

    def __init__(self) -> None:
        self._descriptor_limit_recorded = False
        # Both of these map a worker to a time within the step.
        self._first_unexplained_end: dict[int | None, float] = {}
        self._last_success_end: dict[int | None, float] = {}

    def add(self, record: Record) -> None:
        worker = record.worker
        end = (record.offset_seconds or 0) + record.duration_seconds
        if record.outcome == "ok":
            self._last_success_end[worker] = max(end, self._last_success_end.get(worker, 0))
        elif record.cancelled_by == "descriptor_limit":
            self._descriptor_limit_recorded = True
        elif record.outcome == "cancelled" and record.cancelled_by is None:
            self._first_unexplained_end[worker] = min(end, self._first_unexplained_end.get(worker, math.inf))

    def ran_out_of_descriptors(self, step_finished: bool) -> bool:
        if self._descriptor_limit_recorded:
            return True
        return any(
            step_finished or end < self._last_success_end.get(worker, 0)
            for worker, end in self._first_unexplained_end.items()
        )
