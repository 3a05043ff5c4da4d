"""What each observation of a target adds to the history's sums."""

from collector.data.record import Record
from collector.data.replies import checks_of, finish_label
from collector.data.request import NO_TENANT, OTHER_TENANTS, SERVER_FAILURES, UNKNOWN_ROUTE, Request
from collector.data.snapshot import Scrape
from collector.data.verdict import Verdict
from collector.data.work import BusyTime
from collector.history.batch import Row, Values

_MOST_NAMES = 1000  # Callers choose the names of tenants and models, so a target takes only so many new ones at a time.
_WITHOUT_SPEED = ("stalled", "probes_failing")
_LONGEST_SCRAPE_GAP = 120.0  # Over a longer gap, two readings of the load say too little of the time between.


def _known(**values: float | None) -> Values:
    """Give each value that is known a count, by which its sum is later divided."""
    known = {name: value for name, value in values.items() if value is not None}
    return known | {f"with_{name.removesuffix('_tokens')}": 1 for name in known}


def _timings(record: Record) -> Values:
    values = {"longest": record.duration_seconds}
    if record.ttft_seconds is not None:
        values |= {"streamed": 1, "ttft": record.ttft_seconds, "longest_ttft": record.ttft_seconds}
    if record.outcome == "ok":
        values |= {"timed": 1, "duration": record.duration_seconds}
        if record.tpot_seconds:
            values |= {"paced": 1, "tpot": record.tpot_seconds}
    if record.phases:
        values |= {"lined_up": 1, "lined_up_duration": record.duration_seconds, **record.phases}
    return values


def of_request(request: Request) -> Values:
    record = request.record
    tokens = _known(
        input_tokens=record.input_tokens, cached_tokens=record.cached_tokens, output_tokens=record.output_tokens
    )
    values = {"requests": 1, **tokens, **(_timings(record) if record.timings_trusted else {})}
    if request.source == "tap" and record.outcome == "ok":
        if not record.task:
            values[f"finish_{finish_label(record.finish_reason)}"] = 1
        for name, found in checks_of(record).items():
            values |= {name: found, f"checked_{name}": 1}
    return values


def of_verdict(verdict: Verdict) -> Values:
    """Give no speed during a possible stall or outage, because the detector's is from the minutes before."""
    conditions, readings = verdict.conditions, verdict.readings
    if any(conditions[name].level not in ("ok", "unknown") for name in _WITHOUT_SPEED):
        return {}
    return _known(speed=readings.speed, expected_speed=readings.expected_speed)


class TargetSeries:
    """This holds the little that has to be remembered of a target from one observation to the next."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.sees_users = False
        self.hourly_cost: float | None = None
        self.busy = BusyTime()
        self._judged_at: float | None = None
        self._scrape: Scrape | None = None
        self._names: set[tuple[str, str]] = set()
        self._names_bucket = 0

    def admitted(self, tenant: str | None, model: str, bucket: int) -> tuple[str, str]:
        """Return the tenant and the model under which a request is summed. `bucket` says when the room is renewed."""
        if bucket > self._names_bucket:
            self._names, self._names_bucket = set(), bucket
        names = (tenant or NO_TENANT, model)
        if len(self._names) < _MOST_NAMES:
            self._names.add(names)
        return names if names in self._names else (OTHER_TENANTS, OTHER_TENANTS)

    def keys_of(self, request: Request, bucket: int) -> Row:
        """Return the keys of the table `traffic` that follow the target."""
        record, model = request.record, request.model or self.model or ""
        if request.source == "probe":
            return "probe", request.probe or "", record.mode, "", "", model, record.outcome
        tenant, model = self.admitted(request.tenant, model, bucket)
        return request.source, "", record.mode, tenant, request.route or UNKNOWN_ROUTE, model, record.outcome

    def also_priced(self, name: str, amount: float) -> Values:
        """Also count the amount as priced while there is a price, so that earlier work gets no share of the cost."""
        return {name: amount, f"priced_{name}": amount} if self.hourly_cost else {name: amount}

    def of_time(self, now: float) -> Values:
        """Count the time since the last call. Where users cannot be seen, a replica is not known to be idle."""
        seconds, self._judged_at = now - (self._judged_at or now), now
        if not self.sees_users or not 0 < seconds <= _LONGEST_SCRAPE_GAP:
            return {}
        priced = {"priced": seconds, "cost": self.hourly_cost * seconds / 3600} if self.hourly_cost else {}
        return {"watched": seconds, **priced}

    def of_scrape(self, scrape: Scrape) -> Values:
        earlier, self._scrape = self._scrape, scrape
        before, after = earlier.snapshot if earlier else None, scrape.snapshot
        if after is None:
            return {}
        running = after.gauges.get("requests_running")
        values = _known(running=running, waiting=after.gauges.get("requests_waiting"))
        if earlier is None or before is None or after.fell_since(before):
            return values
        if before.requests and "server_error" in after.requests:
            added = after.requests_since(before)
            values["finished"] = sum(added.values())
            values["failed"] = sum(added.get(outcome, 0) for outcome in SERVER_FAILURES)
        seconds, ran = scrape.at - earlier.at, before.gauges.get("requests_running")
        if after.live and running and ran and "output_tokens" in before.counters and seconds <= _LONGEST_SCRAPE_GAP:
            values["output_tokens"] = after.counters["output_tokens"] - before.counters["output_tokens"]
            values["stream_seconds"] = (ran + running) / 2 * seconds
        return values
