"""What a server's GPUs have done of late: their figures while they were busy, and the errors that are new."""

from collections import deque
from typing import NamedTuple

from collector.data.gpu import Gpu
from collector.data.observation import GpusRead
from collector.health.pace import Pace

REFRESH_SECONDS = 30.0  # By default, dcgm-exporter's figures can be this old.
_BUSY = 0.5  # Below this use a GPU may lower its clock by itself.
_EARLIER_SAMPLES = 120  # At two a minute, these cover an hour of work.
_RECENT_SAMPLES = 3
_KEPT_ERRORS = 16
_MINUTES_OF_ABSENCE = 5  # What is new after a longer absence cannot be dated, so the GPU is met afresh.


class Sample(NamedTuple):
    """A busy GPU's figures."""

    at: float
    clock_mhz: float
    use: float
    watts: float | None
    limit_watts: float | None


class Error(NamedTuple):
    """A count that rose. `kind` is an Xid's code, or a kind of memory error."""

    at: float
    kind: int | str
    before: float
    after: float


class Course:
    """One GPU over time. The errors that it has when it is first met are of unknown age, and so are not new."""

    def __init__(self, at: float, gpu: Gpu) -> None:
        self.gpu = gpu
        self.met_at = self.seen_at = at
        self.earlier: deque[Sample] = deque(maxlen=_EARLIER_SAMPLES)
        self.recent: deque[Sample] = deque(maxlen=_RECENT_SAMPLES)  # A reading that only repeats is left out.
        self.errors: deque[Error] = deque(maxlen=_KEPT_ERRORS)
        self._xids, self._memory_errors = gpu.xids, gpu.memory_errors

    @property
    def is_busy(self) -> bool:
        return (self.gpu.use or 0) >= _BUSY

    def add(self, at: float, gpu: Gpu, minute: float) -> None:
        is_new = gpu != self.gpu or not self.recent
        self.gpu, self.seen_at = gpu, at
        self._add_errors(at, gpu)
        if self.is_busy and gpu.clock_mhz and gpu.use:
            sample = Sample(at, gpu.clock_mhz, gpu.use, gpu.watts, gpu.limit_watts)
            if is_new:
                self.recent.append(sample)
            if not self.earlier or at - self.earlier[-1].at >= minute / 2:
                self.earlier.append(sample)

    def _add_errors(self, at: float, gpu: Gpu) -> None:
        """A series may be blank for a while, and its return is no news. An Xid's series begins with its first error."""
        for code, count in gpu.xids.items():
            if code and count > (before := self._xids.get(code, 0)):
                self.errors.append(Error(at, code, before, count))
        for kind, count in gpu.memory_errors.items():
            if count > (before := self._memory_errors.get(kind, count)):
                self.errors.append(Error(at, kind, before, count))
        self._xids, self._memory_errors = gpu.xids or self._xids, self._memory_errors | gpu.memory_errors


class Gpus:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._courses: dict[str, Course] = {}
        self.are_own = True

    def add(self, reading: GpusRead) -> None:
        oldest = reading.at - _MINUTES_OF_ABSENCE * self._pace.minute - REFRESH_SECONDS
        self._courses = {key: course for key, course in self._courses.items() if course.seen_at >= oldest}
        for gpu in reading.gpus:
            key = gpu.id or gpu.name
            if key not in self._courses:
                self._courses[key] = Course(reading.at, gpu)
            self._courses[key].add(reading.at, gpu, self._pace.minute)
        if reading.gpus:
            self.are_own = reading.are_own

    @property
    def courses(self) -> list[Course]:
        """These include a GPU that has just gone from the exporter."""
        return list(self._courses.values())

    def is_current(self, course: Course, now: float) -> bool:
        return now - course.seen_at <= self._pace.minute

    def qualified(self, sentence: str) -> str:
        return sentence if self.are_own else f"{sentence} That GPU may not be this server's alone."
