"""Show a load test's progress on standard error: one live line on a terminal, and a line now and then elsewhere."""

import contextlib
import math
import os
import shutil
import sys
import time
from collections.abc import Iterable

from collector.base.redact import printable
from collector.data.record import Record
from collector.data.step import Step
from collector.results.summary import describe_load
from exporters.formatting import number, seconds, span

_BAR_WIDTH = 12
_REDRAW_SECONDS = 0.2
_LOG_LINE_SECONDS = 10


def _write_to_stderr(text: str) -> None:
    with contextlib.suppress(OSError):  # A closed pipe must not end the test.
        os.write(2, text.encode(errors="replace"))


def show_notes(notes: Iterable[str]) -> None:
    """Print the workload's notes, so that the user can stop a test that would send the wrong thing."""
    for note in notes:
        _write_to_stderr(f"Note: {printable(note)}\n")


class Progress:
    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._step: Step | None = None
        self._line = ""

    def _begin(self, step: Step) -> None:
        self.end()
        self._step = step
        self._start = time.monotonic()
        self._next_write = self._start + (0 if self._live else _LOG_LINE_SECONDS)
        self._ok = self._failed = self._tokens = 0
        self._total_latency = 0.0

    def update(self, step: Step, warmup: bool, records: list[Record], seconds_left: float = math.inf) -> None:
        if step is not self._step:
            self._begin(step)
        for record in records:
            if record.outcome == "ok":
                self._ok += 1
                self._tokens += (record.input_tokens if record.task else record.output_tokens) or 0
                self._total_latency += record.duration_seconds
            elif record.outcome != "cancelled":
                self._failed += 1
        now = time.monotonic()
        self._line = self._describe(step, warmup, now - self._start)
        if seconds_left < math.inf:
            self._line = f"{span(seconds_left)} left: {self._line}"
        if now >= self._next_write:
            self._next_write = now + (_REDRAW_SECONDS if self._live else _LOG_LINE_SECONDS)
            self._write("" if self._live else "\n")

    def _bar(self, step: Step, elapsed: float) -> str:
        if step.requests:
            share_done = (self._ok + self._failed) / step.requests
        elif step.duration:
            share_done = elapsed / step.duration
        else:
            share_done = 0
        filled = round(min(share_done, 1) * _BAR_WIDTH)
        return ("█" * filled).ljust(_BAR_WIDTH, "░")

    def _describe(self, step: Step, warmup: bool, elapsed: float) -> str:
        bar = self._bar(step, elapsed) + " " if self._live else ""
        speed = number(self._tokens / elapsed if self._tokens and elapsed > 0.2 else None)
        latency = seconds(self._total_latency / self._ok if self._ok else None)
        load = describe_load(step.concurrency, step.rate, step.speed, step.scale)
        if warmup:
            load += " (warm-up)"
        return f"{bar}{load}: {self._ok} ok, {self._failed} failed, {speed} tokens/s, mean {latency}, {elapsed:.0f} s"

    def _write(self, ending: str) -> None:
        line = self._line
        if self._live:
            width = shutil.get_terminal_size().columns - 1
            line = f"\r{line[:width]}\x1b[K"  # The escape code erases the rest of the previous line.
        _write_to_stderr(line + ending)

    def end(self) -> None:
        if self._line:
            self._write("\n")
        self._line = ""
