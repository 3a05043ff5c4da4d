"""Follow a server's GPUs over time, and say what may be shown of them now."""

from collections import deque

from collector.data.gpu import GpuStatus
from collector.data.snapshot import ServerView
from collector.measure.gpu_reader import GpuScrape
from collector.measure.gpu_use import Reading, refreshed_part, use_over

_READINGS = 60  # Joules a token are a mean over these, which by default take five minutes.


class GpuMeter:
    """One thread adds scrapes, and any thread may read `status`."""

    def __init__(self) -> None:
        self.status = GpuStatus(note="The GPU exporter has not been read yet.")
        self._readings: deque[Reading] = deque(maxlen=_READINGS)
        self._tokens: deque[tuple[float, float]] = deque(maxlen=_READINGS)  # Each reading has a time and a count.
        self._restarts = 0

    def add(self, scrape: GpuScrape, server: ServerView | None) -> None:
        """`server` is what the server's metrics endpoint showed last."""
        outcome = scrape.problem or scrape.doubt or self._follow(scrape, server)
        if scrape.problem or scrape.doubt:
            self._forget()
        if scrape.problem:
            self.status = GpuStatus(note=f"The GPUs cannot be read: {scrape.problem}.")
        elif isinstance(outcome, str):
            self.status = GpuStatus(gpus=scrape.gpus, note=f"Joules a token are unknown, because {outcome}.")
        else:
            self.status = GpuStatus(gpus=scrape.gpus, joules_per_token=outcome)

    def _forget(self) -> None:
        self._readings.clear()
        self._tokens.clear()

    def _follow(self, scrape: GpuScrape, server: ServerView | None) -> float | str:
        """Return the joules a token, or the reason why they are unknown."""
        if not (server and server.last and server.snapshot and "output_tokens" in server.snapshot.counters):
            self._forget()
            return "the server's metrics give no count of its tokens"
        tokens = server.snapshot.counters["output_tokens"]
        if self._readings:
            are_the_same = [gpu.id for gpu in self._readings[-1].gpus] == [gpu.id for gpu in scrape.gpus]
            if not are_the_same or server.restarts != self._restarts or tokens < self._tokens[-1][1]:
                self._forget()
        self._restarts = server.restarts
        self._readings.append(Reading(scrape.at, scrape.gpus))
        self._tokens.append((server.last.at, tokens))
        if not all(gpu.watts or gpu.joules for gpu in scrape.gpus):
            return "the exporter gives no power for a GPU"
        readings = list(self._readings)
        part = refreshed_part(readings)
        watts = use_over(part).watts if part else None
        if watts is None:
            return "the exporter's figures have not yet changed often enough"
        (start, before), (end, after) = (self._tokens[readings.index(each)] for each in (part[0], part[-1]))
        return watts * (end - start) / (after - before) if after > before else "no token was made lately"
