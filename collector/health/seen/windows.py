"""Gather intervals into windows that are long enough for the server's counters to give a time."""

from collections.abc import Sequence
from typing import NamedTuple

from collector.health.pace import Pace
from collector.health.seen.load import Interval, total

FEWEST_TOKENS = 20
LONGEST_WINDOW_MINUTES = 2
MOST_PROMPT_NOISE = 0.5  # With more, the prompt work of a window is too uncertain to time prompts by.
_WINDOW_MINUTES = 0.45  # This is just under half a minute, so that a scrape which comes early still ends it.
_LONG_PROMPT = 12_000
_LEAST_PROMPT_NOISE, _LONG_PROMPT_NOISE, _QUEUE_NOISE = 0.06, 0.3, 0.2


class Window(NamedTuple):
    intervals: list[Interval]
    wanted_seconds: float

    @property
    def prompt_noise(self) -> float:
        """This says how uncertain the prompt work is.

        The counters give only means, which say less about the cost of prompts the longer they are.
        Where prompts are counted on arrival, a queue also hides which of them have been computed.
        """
        intervals = self.intervals
        is_hidden = all(each.after.prompts_counted_on_arrival and each.load_after.waiting for each in intervals)
        return _LEAST_PROMPT_NOISE + _LONG_PROMPT_NOISE * length_of_prompts(intervals) + _QUEUE_NOISE * is_hidden


def length_of_prompts(intervals: Sequence[Interval]) -> float:
    """Return 0 for short prompts, rising to 1 for very long ones."""
    return min(max(interval.prompt_tokens or 0 for interval in intervals) / _LONG_PROMPT, 1.0)


class Windows:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._intervals: list[Interval] = []

    def add(self, interval: Interval, is_urgent: bool) -> Window | None:
        """Return the window that this interval ends. It is half as long while a fault waits to be confirmed.

        A window is longer where a prompt takes long, since it is counted at one moment and computed over many.
        It is also longer while there is too little traffic to measure.
        """
        if self._intervals and self._intervals[-1].end != interval.start:
            self._intervals = []
        intervals, minute = self._intervals, self._pace.minute
        intervals.append(interval)
        length = interval.end - intervals[0].start
        wanted = _WINDOW_MINUTES * minute * ((0.5 if is_urgent else 1) + length_of_prompts(intervals))
        if length < wanted:
            return None
        is_quiet = not any(each.after.open_requests for each in intervals)
        if is_quiet and total(intervals, "output_tokens") < FEWEST_TOKENS and length < LONGEST_WINDOW_MINUTES * minute:
            return None
        self._intervals = []
        return Window(intervals, wanted)
