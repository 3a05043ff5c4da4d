"""A load test's progress, on standard error: one live line on a terminal, a line now and then elsewhere."""

import contextlib
import os
import shutil
import sys
import time

from collector.data.record import Record
from collector.data.step import Step
from collector.results.summary import describe_load
from exporters.formatting import number, seconds

_BAR = 12


class Progress:
    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._step: Step | None = None
        self._line = ""

    def _begin(self, step: Step) -> None:
        self.end()
        self._step, self._start = step, time.monotonic()
        self._next = self._start + (0 if self._live else 10)
        self._ok = self._failed = self._tokens = 0
        self._seconds = 0.0

    def update(self, step: Step, warmup: bool, records: list[Record]) -> None:
        if step is not self._step:
            self._begin(step)
        for record in records:
            self._failed += record.outcome not in ("ok", "cancelled")
            if record.outcome == "ok":
                self._ok += 1
                self._tokens += record.output_tokens or 0
                self._seconds += record.duration_seconds
        now = time.monotonic()
        self._line = self._describe(step, warmup, now - self._start)
        if now >= self._next:
            self._next = now + (0.2 if self._live else 10)
            self._write("" if self._live else "\n")

    def _describe(self, step: Step, warmup: bool, elapsed: float) -> str:
        share = (
            (self._ok + self._failed) / step.requests if step.requests else elapsed / (step.duration or float("inf"))
        )
        bar = ("█" * round(min(share, 1) * _BAR)).ljust(_BAR, "░") + " " if self._live else ""
        speed = number(self._tokens / elapsed if self._tokens and elapsed > 0.2 else None)
        latency = seconds(self._seconds / self._ok if self._ok else None)
        what = describe_load(step.concurrency, step.rate) + " (warm-up)" * warmup
        return f"{bar}{what}: {self._ok} ok, {self._failed} failed, {speed} tokens/s, mean {latency}, {elapsed:.0f} s"

    def _write(self, ending: str) -> None:
        line = f"\r{self._line[: shutil.get_terminal_size().columns - 1]}\x1b[K" if self._live else self._line
        with contextlib.suppress(OSError):  # a closed pipe must not end the test
            os.write(2, (line + ending).encode())

    def end(self) -> None:
        if self._line:
            self._write("\n")
        self._line = ""
