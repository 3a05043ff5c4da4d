"""Accumulate users' requests in counters and histograms, by route and by a bounded set of tenants."""

from collections import Counter
from collections.abc import Iterator

from msgspec import structs

from collector.data.record import OUTCOMES, Record
from collector.data.replies import FINISH_LABELS, checks_of, finish_label
from collector.data.request import NO_TENANT, OTHER_TENANTS, UNKNOWN_ROUTE, Request
from collector.data.work import BusyTime, work_done_for
from exporters.prometheus.instruments import RequestInstruments
from exporters.prometheus.series import Family, Series
from exporters.prometheus.tally import Tally

_IDLE_SECONDS = 3600.0  # A tenant that has sent nothing for this long gives its place to a new one.
_BUSY_REQUESTS = 20  # A tenant without a label takes a place sooner once it has sent so many.
_IDLE_SECONDS_FOR_THE_BUSY = 60.0  # By then, Prometheus has read the last counts of the one that leaves.
_COMMON = RequestInstruments("user_", "users'")
_UNCOUNTED = Family("user_uncounted_requests", "counter", "Successes whose output tokens are not known.")
_DISCARDED = Family("user_timings_discarded", "counter", "Timings left out because the user read slowly.")
_WORK = Family("user_work_tokens", "counter", "Output tokens, and a tenth of the prompt tokens that were not cached.")
_BUSY = Family("busy_with_users_seconds", "counter", "Time in which the server worked for at least one user.")
_FINISHES = Family("user_finishes", "counter", "Successes at the tap, by why the reply ended.")
_CHECKED = Family("user_replies_checked", "counter", "Successes at the tap that were checked for each kind of fault.")
_FAULTS = Family("user_reply_faults", "counter", "Those of the checked replies that had the fault.")


def _new_tally() -> Tally:
    """Start the counters at 0, so that the first failure shows as an increase."""
    tally = Tally()
    for outcome in (*OUTCOMES, "unknown"):
        tally.add(_COMMON.requests, 0, outcome=outcome)
    tally.add(_UNCOUNTED, 0)
    tally.add(_DISCARDED, 0)
    tally.add(_WORK, 0)
    return tally


def _observe(tally: Tally, record: Record) -> None:
    if not record.timings_trusted:
        tally.add(_DISCARDED)
    elif record.outcome == "ok":
        _COMMON.observe_timings(tally, record)
    else:
        _COMMON.observe_first_token(tally, record)
    if record.outcome == "ok" and record.output_tokens is None:
        tally.add(_UNCOUNTED)
        if record.chunk_gaps_us is not None:  # Each chunk held at least one token, so the total lacks only the rest.
            record = structs.replace(record, output_tokens=len(record.chunk_gaps_us) + 1)
    _COMMON.count(tally, record)


def _count_reply(tally: Tally, record: Record) -> None:
    for label in () if record.task else FINISH_LABELS:  # The first of each must show as an increase.
        tally.add(_FINISHES, label == finish_label(record.finish_reason), reason=label)
    for kind, found in checks_of(record).items():
        tally.add(_CHECKED, kind=kind)
        tally.add(_FAULTS, found, kind=kind)


class UserMetrics:
    """An instance holds the series of one target."""

    def __init__(self, max_tenants: int) -> None:
        self._max_tenants = max_tenants
        self._busy, self._busy_seconds = BusyTime(), 0.0
        self._tallies: dict[str, dict[str, Tally]] = {}  # The keys are a tenant, and then a route.
        self._last_seen: dict[str, float] = {}  # This has the tenants with a label of their own, the idlest first.
        self._unproven: set[str] = set()  # These have never succeeded, as a guessed key does not, and give way.
        self._unlabelled: Counter[str] = Counter()  # This counts the successes of the busiest tenants under `other`.

    def observe(self, request: Request, now: float) -> None:
        routes = self._tallies.setdefault(self._label_of(request, now), {})
        route = request.route or UNKNOWN_ROUTE
        if route not in routes:
            routes[route] = _new_tally()
        _observe(routes[route], request.record)
        routes[route].add(_WORK, work_done_for(request))
        self._busy_seconds += self._busy.add(request)
        if request.source == "tap" and request.record.outcome == "ok":
            _count_reply(routes[route], request.record)

    def _label_of(self, request: Request, now: float) -> str:
        tenant = request.tenant or NO_TENANT
        if tenant in (NO_TENANT, OTHER_TENANTS):
            return tenant
        has_succeeded = request.record.outcome == "ok"
        is_known = self._last_seen.pop(tenant, None) is not None
        if not is_known and not self._make_room(now, has_succeeded, self._is_busy(tenant, has_succeeded)):
            return OTHER_TENANTS
        self._last_seen[tenant] = now
        self._unlabelled.pop(tenant, None)
        if has_succeeded:
            self._unproven.discard(tenant)
        elif not is_known:
            self._unproven.add(tenant)
        return tenant

    def _is_busy(self, tenant: str, has_succeeded: bool) -> bool:
        """Count as Misra and Gries do, which keeps the busiest in bounded memory."""
        self._unlabelled[tenant] += has_succeeded
        if len(self._unlabelled) > self._max_tenants:
            self._unlabelled -= Counter(self._unlabelled.keys())
        return self._unlabelled[tenant] >= _BUSY_REQUESTS

    def _make_room(self, now: float, has_succeeded: bool, is_busy: bool) -> bool:
        if len(self._last_seen) < self._max_tenants:
            return True
        leaver, seen_at = next(iter(self._last_seen.items()))
        if has_succeeded and self._unproven:
            leaver = min(self._unproven)
        elif now - seen_at < (_IDLE_SECONDS_FOR_THE_BUSY if is_busy else _IDLE_SECONDS):
            return False
        del self._last_seen[leaver], self._tallies[leaver]
        self._unproven.discard(leaver)
        return True

    def series(self, target: dict[str, str]) -> Iterator[Series]:
        yield Series(_BUSY, target, self._busy_seconds)
        for tenant, routes in self._tallies.copy().items():
            for route, tally in routes.copy().items():
                yield from tally.series({**target, "route": route, "tenant": tenant})
