"""The log of true timings: what the sidecar's figures are checked against."""

import logging
from collections import deque
from typing import BinaryIO

import msgspec

from collector.simulator.job import Job, span

KEPT = 10_000


class Timing(msgspec.Struct, frozen=True):
    """A span that a request never began is None. One that it never completed runs to the request's end."""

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


def timing_of(job: Job) -> Timing:
    return Timing(
        trace_id=job.trace_id,
        route=job.route,
        stream=job.stream,
        outcome=job.failure.kind if job.failure else "ok",
        network_seconds=job.network_seconds,
        validation_seconds=span(job.entered, job.queued or job.ended),
        queue_seconds=span(job.queued, job.started or job.ended),
        inference_seconds=span(job.started, job.ended),
        total_seconds=span(job.entered, job.ended),
        first_token_seconds=span(job.entered, job.first_token),
        input_tokens=len(job.words) or None,
        cached_tokens=job.cached_tokens,
        output_tokens=len(job.tokens),
    )


class TimingLog:
    """Memory holds the latest requests; the file, which should be unbuffered, gets them all."""

    def __init__(self, file: BinaryIO | None = None) -> None:
        self.recent: deque[Timing] = deque(maxlen=KEPT)
        self._file = file

    def add(self, timing: Timing) -> None:
        self.recent.append(timing)
        if self._file is None:
            return
        try:
            self._file.write(msgspec.json.encode(timing) + b"\n")
        except OSError as error:
            logging.getLogger(__name__).warning("tokenpulse: no longer writing --timings: %s", error.strerror)
            self._file = None
