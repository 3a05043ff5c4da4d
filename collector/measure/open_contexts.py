"""Estimate the longest context among users' running requests, from their bytes of text and their chunks so far.

A decode step waits for the longest context in its batch, which no server's metrics show.
"""

from collections.abc import Iterable
from statistics import fmean

from collector.data.record import Record
from collector.data.work import BYTES_PER_TOKEN

_SAMPLES = 5
_MEMORY = 0.99  # Each stream that ends leaves this much weight to the earlier ones.


def seconds_between_samples(learn_for: float) -> float:
    """A mean comes every five seconds, or more often where a short learning time shortens the detector's times."""
    return min(max(learn_for / 300, 0.05), 1.0)


class OpenContexts:
    def __init__(self) -> None:
        self._samples: list[float] = []
        self._tokens = self._chunks = 1.0

    def learn(self, record: Record) -> None:
        """A server may put several tokens into a chunk, and the streams that have ended show how many."""
        if record.tpot_seconds and record.output_tokens and record.chunk_gaps_us:
            self._tokens = _MEMORY * self._tokens + record.output_tokens - 1
            self._chunks = _MEMORY * self._chunks + len(record.chunk_gaps_us)

    def tokens(self, text_bytes: int, chunks: int) -> float:
        return text_bytes / BYTES_PER_TOKEN + chunks * self._tokens / self._chunks

    def add_sample(self, sizes: Iterable[tuple[int, int]]) -> int | None:
        """Take each request's bytes of text and chunks so far. After every few samples, return their mean in tokens."""
        self._samples.append(max((self.tokens(text, chunks) for text, chunks in sizes), default=0))
        if len(self._samples) < _SAMPLES:
            return None
        samples, self._samples = self._samples, []
        return round(fmean(samples))
