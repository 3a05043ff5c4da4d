"""Split the duration that we saw into phases that add up to it, using what the server said."""

import math
from typing import NamedTuple

from msgspec import Struct

from collector.data.record import Record
from collector.data.snapshot import Snapshot, known

ROUNDING = 0.002  # whole-millisecond figures, rounded either way
_CLOCK_DRIFT = 0.001  # two machines' clocks may tick this differently
_NEGLIGIBLE = 0.05  # a gap this small does not make a server's figure implausible

INCONSISTENCIES = {
    "exceeds_client": "it claims more time than the request took, as when a cache replays old replies.",
    "malformed": "they are not numbers, or contradict one another.",
    "implausible": "they are implausibly short, as with a Triton model that answers from a thread.",
}


class Timing(Struct, frozen=True, kw_only=True):
    """A server's account of one request, or the mean of several, in seconds. NaN marks an unreadable figure."""

    source: str
    total: float | None = None
    validation: float | None = None
    queue: float | None = None
    inference: float | None = None
    prefill: float | None = None
    decode: float | None = None
    per_token: float | None = None


class Split(NamedTuple):
    phases: dict[str, float] | None
    inconsistency: str | None = None


def split(duration: float, timing: Timing, plausible_share: float = 0.0) -> Split:
    """`plausible_share` is the least share of our duration that this server's own total can believably be."""
    figures = [getattr(timing, name) for name in timing.__struct_fields__[1:]]
    if any(value is not None and not (math.isfinite(value) and value >= 0) for value in figures):
        return Split(None, "malformed")
    phases = known({"validation": timing.validation, "queue": timing.queue, "inference": timing.inference})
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
    if timing.total is not None:
        phases |= {"outside": duration - total, "unexplained": total - inside}
    elif timing.queue is not None and timing.inference is not None:
        phases["outside"] = duration - inside
    else:
        phases["unexplained"] = duration - inside
    return Split(_absorb_rounding(phases))


def _absorb_rounding(phases: dict[str, float]) -> dict[str, float]:
    """Rounding can leave a remainder just below 0. Take it from the other phases, so that the sum still holds."""
    debt = -sum(seconds for seconds in phases.values() if seconds < 0)
    if not debt:
        return phases
    positive = sum(seconds for seconds in phases.values() if seconds > 0)
    return {name: max(seconds, 0.0) * (1 - debt / positive) for name, seconds in phases.items()}


def line_up(record: Record, timing: Timing, plausible_share: float = 0.0) -> None:
    record.phases, record.inconsistency = split(record.duration_seconds, timing, plausible_share)
    if record.phases is not None:
        record.phase_source = timing.source
        record.prefill_seconds, record.decode_seconds = timing.prefill, timing.decode
        record.reported_time_per_token_seconds = timing.per_token


def between(before: Snapshot, after: Snapshot, requests: int, output_tokens: int | None) -> Timing | None:
    """The server's mean timing of our requests, if its counts show that they, and no others, finished in between."""
    if not requests or after.fell_since(before):
        return None
    if output_tokens is not None and (finished := after.counters.get("finished_output_tokens")) is not None:  # noqa: SIM102
        if finished - before.counters.get("finished_output_tokens", 0) != output_tokens:
            return None
    added = {name: histogram.since(before.histograms.get(name)) for name, histogram in after.histograms.items()}
    means = {name: change.sum / requests for name, change in added.items() if change.count == requests}
    if "request_duration" not in means:
        return None
    return Timing(
        source="scrape",
        total=means["request_duration"],
        validation=means.get("validation"),
        queue=means.get("queue"),
        inference=means.get("inference"),
        prefill=means.get("prefill"),
        decode=means.get("decode"),
    )
