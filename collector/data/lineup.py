"""The line-up: split the duration that the client saw into phases that add up to it, using what the server said."""

import math
from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct, structs

from collector.data.record import Record
from collector.data.snapshot import Booking, Snapshot

ROUNDING = 0.002  # Servers report whole milliseconds, rounded either way.
_CLOCK_DRIFT = 0.001  # Two machines' clocks may run at rates that differ by this share.
_NEGLIGIBLE = 0.05  # A gap of this many seconds does not make a server's total implausible.
_SHORT_PROMPT = 256  # So few tokens take about a millisecond to tokenize.
_COUNTED_ELSEWHERE = ("tokenizer", "path")  # Token counts from these sources need not equal the server's counter.

INCONSISTENCIES = {
    "exceeds_client": "it claims more time than the request took, as when a cache replays old replies.",
    "malformed": "they are not numbers, or contradict one another.",
    "implausible": "they are implausibly short, as with a model that answers from a thread.",
}


class ServerTiming(Struct, frozen=True, kw_only=True):
    """A server's account of one request, or the mean of several, in seconds. NaN marks an unreadable value."""

    source: str
    total: float | None = None
    validation: float | None = None
    queue: float | None = None
    inference: float | None = None
    prefill: float | None = None
    decode: float | None = None
    per_token: float | None = None
    total_omits_tokenizing: bool = False
    prompt_tokens: float | None = None

    @property
    def well_formed(self) -> bool:
        values = (self.total, self.validation, self.queue, self.inference, self.prefill, self.decode, self.per_token)
        return all(value is None or 0 <= value < math.inf for value in values)


class Split(NamedTuple):
    phases: dict[str, float] | None
    inconsistency: str | None = None


def corrected(timing: ServerTiming, booking: Booking | None, output_tokens: float | None) -> ServerTiming:
    """Leave out each time that the server has mixed with another phase's. It then counts as unexplained."""
    if booking is None or not timing.well_formed:
        return timing
    if booking.queue_holds_prefill:
        timing = structs.replace(timing, queue=None, inference=None)
    if booking.requeues_after and (output_tokens or 0) > booking.requeues_after:
        timing = structs.replace(timing, inference=None)
    return structs.replace(timing, total_omits_tokenizing=booking.total_omits_tokenizing)


def _lies_outside(remainder: float, timing: ServerTiming) -> bool:
    """Tell whether the time that the server has not accounted for can only have been spent on the path."""
    has_short_prompt = timing.prompt_tokens is not None and timing.prompt_tokens <= _SHORT_PROMPT
    if timing.total is not None:
        return has_short_prompt or not timing.total_omits_tokenizing
    if timing.queue is None or timing.inference is None:
        return False
    # A request reaches the queue only when the engine's current step ends, and its own prefill shows how long one is.
    may_be_a_step = _NEGLIGIBLE < remainder <= 2 * (timing.prefill or 0)
    return (has_short_prompt or timing.validation is not None) and not may_be_a_step


def split(duration: float, timing: ServerTiming, plausible_share: float = 0.0) -> Split:
    """Split a duration into phases.

    `plausible_share` is the least share of the duration that this server's own total can believably be.
    """
    if not timing.well_formed:
        return Split(None, "malformed")
    reported = {"validation": timing.validation, "queue": timing.queue, "inference": timing.inference}
    phases = {name: seconds for name, seconds in reported.items() if seconds is not None}
    if not phases and timing.total is None:
        return Split(None)

    inside = sum(phases.values())
    total = inside if timing.total is None else timing.total
    if max(total, inside, timing.per_token or 0) > duration * (1 + _CLOCK_DRIFT) + ROUNDING:
        return Split(None, "exceeds_client")
    if inside > total + ROUNDING:
        return Split(None, "malformed")
    if total < plausible_share * duration and duration - total > _NEGLIGIBLE:
        return Split({**phases, "unexplained": duration - inside}, "implausible")

    if not _lies_outside(duration - total, timing):
        phases["unexplained"] = duration - inside
    elif timing.total is None:
        phases["outside"] = duration - inside
    else:
        phases |= {"outside": duration - total, "unexplained": total - inside}
    return Split(_absorb_rounding(phases))


def _absorb_rounding(phases: dict[str, float]) -> dict[str, float]:
    """Rounding can leave a remainder just below 0. The other phases give it up, so that the sum still holds."""
    debt = -sum(seconds for seconds in phases.values() if seconds < 0)
    if not debt:
        return phases
    positive = sum(seconds for seconds in phases.values() if seconds > 0)
    return {name: max(seconds, 0.0) * (1 - debt / positive) for name, seconds in phases.items()}


def with_phases(record: Record, timing: ServerTiming, plausible_share: float = 0.0) -> Record:
    """Return the record with its phases, or with the reason why the server's timing was refused."""
    timing = structs.replace(timing, prompt_tokens=record.input_tokens or timing.prompt_tokens)
    phases, inconsistency = split(record.duration_seconds, timing, plausible_share)
    if phases is None:
        return structs.replace(record, inconsistency=inconsistency)
    return structs.replace(
        record,
        phases=phases,
        inconsistency=inconsistency,
        phase_source=timing.source,
        prefill_seconds=timing.prefill,
        decode_seconds=timing.decode,
        reported_time_per_token_seconds=timing.per_token,
    )


def finished_between(before: Snapshot, after: Snapshot) -> float:
    """Return the number of requests that the server timed between two scrapes."""
    durations = after.histograms.get("request_duration")
    return durations.since(before.histograms.get("request_duration")).count if durations else 0


def timing_between(
    before: Snapshot,
    after: Snapshot,
    requests: int,
    output_tokens: int | None,
    token_sources: Collection[str | None] = (),
) -> ServerTiming | None:
    """Return the server's mean timing of our requests, if its counts show that only they finished between two scrapes.

    `requests`, `output_tokens` and `token_sources` describe our successful requests.
    """
    if not requests or after.fell_since(before) or finished_between(before, after) != requests:
        return None
    comparable = output_tokens is not None and not any(source in _COUNTED_ELSEWHERE for source in token_sources)
    if comparable and "finished_output_tokens" in after.counters:
        generated = after.counters["finished_output_tokens"] - before.counters.get("finished_output_tokens", 0)
        if generated != output_tokens:
            return None

    added = {name: histogram.since(before.histograms.get(name)) for name, histogram in after.histograms.items()}
    means = {name: change.sum / requests for name, change in added.items() if change.count == requests}
    prompt_tokens = after.counters.get("input_tokens", 0) - before.counters.get("input_tokens", 0)
    timing = ServerTiming(
        source="scrape",
        total=means["request_duration"],
        validation=means.get("validation"),
        queue=means.get("queue"),
        inference=means.get("inference"),
        prefill=means.get("prefill"),
        decode=means.get("decode"),
        prompt_tokens=prompt_tokens / requests or None,
    )
    return corrected(timing, after.booking, (output_tokens or 0) / requests)
