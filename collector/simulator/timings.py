"""The simulator logs each request's true timings, and tests check tokenpulse's measurements against them."""

import logging
from collections import deque
from typing import BinaryIO

import msgspec

from collector.simulator.generation import Generation, span

KEPT_IN_MEMORY = 10_000


class TrueTiming(msgspec.Struct, frozen=True):
    """A phase that the request never began is None. A phase that it never completed lasts until the request's end."""

    trace_id: str | None
    route: str
    stream: bool
    outcome: str
    network_seconds: float
    validation_seconds: float | None
    queue_seconds: float | None
    inference_seconds: float | None
    total_seconds: float | None
    first_token_seconds: float | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int


def timing_of(generation: Generation) -> TrueTiming:
    """Return the true timing of a generation that has ended."""
    return TrueTiming(
        trace_id=generation.trace_id,
        route=generation.route,
        stream=generation.stream,
        outcome=generation.failure.kind if generation.failure else "ok",
        network_seconds=generation.network_seconds,
        validation_seconds=span(generation.entered, generation.queued or generation.ended),
        queue_seconds=span(generation.queued, generation.started or generation.ended),
        inference_seconds=span(generation.started, generation.ended),
        total_seconds=span(generation.entered, generation.ended),
        first_token_seconds=span(generation.entered, generation.first_token),
        input_tokens=len(generation.words) or None,
        cached_tokens=generation.cached_tokens,
        output_tokens=len(generation.tokens),
    )


class TimingLog:
    """The log keeps the latest timings in memory, and appends all of them to the file, which should be unbuffered."""

    def __init__(self, file: BinaryIO | None = None) -> None:
        self.recent: deque[TrueTiming] = deque(maxlen=KEPT_IN_MEMORY)
        self._file = file

    def add(self, timing: TrueTiming) -> None:
        self.recent.append(timing)
        if self._file is None:
            return
        try:
            self._file.write(msgspec.json.encode(timing) + b"\n")
        except OSError as error:
            logging.getLogger(__name__).warning("tokenpulse: no longer writing --timings: %s", error.strerror)
            self._file = None
