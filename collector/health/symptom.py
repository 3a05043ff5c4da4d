"""What every symptom has, and what it answers. The symptoms themselves are in `symptoms/`."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from collector.data.observation import ProbeFinished
from collector.health.learning.learner import Learner
from collector.health.seen.target import BURST_MINUTES, Event, Seen
from collector.health.words import clock


class Finding(NamedTuple):
    holds: bool | None  # This is None while there is no fresh evidence.
    describe: Callable[[], str]  # Sentences are made only when someone reads them.
    since: float | None = None
    good_since: float | None = None  # It still holds, but all that has been seen from this time on was good.
    is_confirmed: bool = True  # This is false while a condition that held stands without fresh evidence.
    is_suspected: bool = False  # It does not hold yet, but green would mislead.
    share: float | None = None  # What is left of the usual speed. With `pages_below`, this sets the severity.
    share_before: float = 1.0  # This is what was left of it just before the evidence began.
    minutes_of_doubt: float = 0.0  # For so long, a load that cannot be measured could account for the loss.
    severity: str | None = None
    headline: str | None = None
    raises_alert: bool = True
    restart_may_cure: bool = False  # Without this, /-/serving asks for no restart.
    may_be_of_requests: bool = False  # What is asked could bring it about on every replica, so none is drained.
    cause: str | None = None  # A symptom that knows its own cause names one from `causes/table.py`.

    @property
    def is_fine(self) -> bool:
        return self.holds is False and not self.is_suspected


def fine(summary: str) -> Finding:
    return Finding(False, lambda: summary)


def suspected(summary: str) -> Finding:
    return Finding(False, lambda: summary, is_suspected=True)


def unknown(reason: str) -> Finding:
    return Finding(None, lambda: f"Cannot tell, because {reason}.")


def when_all_were_good(times: Iterable[float | None]) -> float | None:
    """Combine the `good_since` of several signs, which have all to be good."""
    found = list(times)
    return None if None in found else max(time for time in found if time is not None)


def too_long(learner: Learner, describe: Callable[[], str], seen: Seen, now: float) -> Finding:
    """Return the finding of a learner whose evidence is open."""
    since, ratio = learner.evidence.since, learner.ratio(now)
    finding = Finding(True, lambda: f"{describe()} since {clock(since)}.", since, learner.evidence.good_since)
    if ratio is None:
        return finding
    doubt = BURST_MINUTES if seen.cache_allowance(now) else 0.0
    if learner.is_unfamiliar(now, ratio):
        doubt = math.inf
    elif learner.signal.tells == "speed":
        doubt = max(seen.minutes_of_doubt(now), BURST_MINUTES * learner.has_strayed_before(ratio))
    return finding._replace(share=1 / ratio, share_before=1 / learner.ratio_before(), minutes_of_doubt=doubt)


class Symptom:
    """One thing that users feel. It judges from the events and from what has been seen, and never from another."""

    name: ClassVar[str]
    rank: ClassVar[int]  # Among conditions of one severity, the lowest comes first.
    headline: ClassVar[str]
    alerts: ClassVar[Mapping[str, str]]  # This has an alert for each severity. The first is the usual severity.
    first_step: ClassVar[str] = "See the runbook."  # This is what to do where no cause is named.
    pages_below: ClassVar[float | None] = None
    needs_generation: ClassVar[bool] = False  # An encoder's verdict does not have it.
    is_outage: ClassVar[bool] = False  # It accounts for a server that gives no answer.
    depends_on_load: ClassVar[bool] = False  # What it has seen is forgotten when the model changes.
    stops_learning: ClassVar[bool] = False
    delays_probes: ClassVar[bool] = False  # Probes that time out while it is severe belong to it.

    def __init__(self, seen: Seen) -> None:
        self.seen = seen
        self.minute = seen.pace.minute

    def observe(self, event: Event) -> None:
        """Keep what is needed of an event. A symptom that reads only what has been seen needs nothing."""

    def rated(self, event: ProbeFinished) -> ProbeFinished:
        """Add to a live probe what cannot be worked out from a recording, before it is observed and recorded."""
        return event

    def state(self) -> Any:
        """Return what should outlive the process, if anything. `resume` gets it back, perhaps as decoded JSON."""
        return None

    def resume(self, saved: Any) -> None:
        """Carry on from an earlier `state`."""

    def start_over(self) -> None:
        """Forget what is usual, because the server has another model."""

    def accept(self, at: float) -> None:
        """A person has accepted the server as it was at this time."""

    def judge(self, now: float) -> Finding:
        raise NotImplementedError

    def readings(self, now: float) -> dict[str, Any]:
        """Return the symptom's fields of Readings."""
        return {}
