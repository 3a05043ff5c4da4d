"""Do work on a disk from a thread of its own, so that a full or hung disk delays and stops nothing else."""

import queue
import threading
import time
from collections.abc import Callable, Iterable

from collector.base import limits
from collector.base.logs import FaultLog

_MOST_JOBS = 4 * limits.TARGETS  # At exit every target saves at once, behind what waits to be recorded.
_HUNG_AFTER = 30.0

Job = Callable[[], None]


class DiskQueue:
    """Jobs run in order. Each belongs to an activity, whose failure is logged once until it works again."""

    def __init__(self, subject: str) -> None:
        self._faults = FaultLog(subject)
        self._jobs: queue.Queue[tuple[str, Job]] = queue.Queue(_MOST_JOBS)
        self._busy_since: float | None = None
        self._reasons: dict[str, str] = {}  # These activities failed when they were last tried.
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, activity: str, job: Job) -> None:
        """This never waits. The job is dropped if too many are waiting."""
        busy_since = self._busy_since
        is_hung = busy_since is not None and time.monotonic() - busy_since > _HUNG_AFTER
        if is_hung or self._jobs.full():
            self._faults.report("disk", "hung", "it does not keep up, so data may be lost; watching goes on")
        elif self._jobs.empty():
            self._faults.clear("disk")
        if not self._jobs.full():
            self._jobs.put_nowait((activity, job))

    def problem(self) -> str | None:
        return next(iter(self._reasons.copy().values()), None)

    def drain(self, seconds: float, last_jobs: Iterable[tuple[str, Job]] = ()) -> bool:
        """Wait until all jobs are done, and tell whether they were in time. The last jobs wait for room."""
        deadline, done = time.monotonic() + seconds, threading.Event()
        try:
            for job in (*last_jobs, ("draining", done.set)):
                self._jobs.put(job, timeout=max(deadline - time.monotonic(), 0))
        except queue.Full:
            return False
        return done.wait(deadline - time.monotonic())

    def _work(self) -> None:
        while True:
            activity, job = self._jobs.get()
            self._busy_since = time.monotonic()
            try:
                job()
            except Exception as error:
                reason = error.strerror if isinstance(error, OSError) else repr(error)
                self._reasons[activity] = str(reason)
                self._faults.report(activity, "failed", f"{reason}; watching goes on")
            else:
                self._reasons.pop(activity, None)
                self._faults.clear(activity)
            self._busy_since = None
