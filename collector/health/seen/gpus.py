"""The recent readings of a server's GPUs."""

from collector.data.observation import GpusRead
from collector.health.pace import Pace


class Gpus:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self.latest: GpusRead | None = None

    def add(self, reading: GpusRead) -> None:
        self.latest = reading
