"""Gather one step's records, keeping a few numbers of each."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from collector.data.objective import Objective
from collector.data.record import Record, metrics_of
from collector.data.replies import checks_of, finish_label
from collector.data.task import Task
from collector.results.cancellations import Cancellations
from collector.results.course import Column, Course
from collector.results.stats import Gaps, Series
from collector.results.summary import CheckCount, FailureCount

_TOKENS = ("input_tokens", "output_tokens", "asked_input_tokens", "asked_output_tokens", "cached_tokens")


class Successes:
    """This holds the metrics of successful requests. A failure adds nothing to latency or throughput."""

    def __init__(self) -> None:
        self.count = 0
        self.gaps = Gaps()
        self.series: dict[str, Series] = defaultdict(Series, gap=self.gaps)
        self._tokens: Counter[str] = Counter()
        self._uncounted: set[str] = set()

    def add(self, record: Record, metrics: Mapping[str, float | None]) -> None:
        self.count += 1
        for name, value in metrics.items():
            if value is not None:
                self.series[name].values.append(value)
        for name in _TOKENS:
            tokens = getattr(record, name)
            if tokens is None:
                self._uncounted.add(name)
            else:
                self._tokens[name] += tokens

    def tokens(self, name: str) -> int | None:
        """Return a total of tokens. It is unknown if any request's count is, because a partial sum would be too low."""
        return None if name in self._uncounted or not self.count else self._tokens[name]

    def cache_hit_ratio(self) -> float | None:
        cached = self.tokens("cached_tokens")
        total = self.tokens("input_tokens")
        return cached / total if cached is not None and total else None


class Tally:
    """A tally takes the records of one step, in any order. `summarise_step` turns it into a summary."""

    def __init__(self, objectives: Sequence[Objective], threshold: float | None, open_loop: bool) -> None:
        self.objectives = objectives
        self.threshold = threshold
        self.open_loop = open_loop
        self.ok = Successes()
        self.course = Course(self.series_name(objective.metric) for objective in objectives)
        self.turns: dict[int, Successes] = defaultdict(Successes)
        self.errors: dict[str, FailureCount] = {}
        self.phase_sources: Counter[str] = Counter()
        self.inconsistencies: Counter[str] = Counter()
        self.no_tpot_reasons: Counter[str] = Counter()
        self.token_sources: set[str | None] = set()
        self.schedule_lag = Series()
        self.dispatch_lag = Series()  # This is the schedule lag without the wait for a concurrency slot.
        self.client_lag = Series()
        self.stalls = Series()
        self.cancellations = Cancellations()
        self.within_objectives = 0
        self.unjudged = 0  # These successes lack a metric that has an objective, so they are no goodput.
        self.empty_replies = 0
        self.finish_reasons: Counter[str] = Counter()
        self.reply_checks: dict[str, CheckCount] = defaultdict(CheckCount)
        self.below_threshold = 0
        self.reconnects = 0
        self.task: Task | None = None
        self.inputs: int | None = 0

    def series_name(self, metric: str) -> str:
        """In an open loop, objectives count from the due time: a user would have waited that long."""
        return f"{metric}_from_due" if self.open_loop and metric in ("latency", "ttft") else metric

    def values_for(self, objective: Objective) -> Column:
        """Return each request's value of the objective's metric. Some metrics have none for a single request."""
        return self.course.known(self.series_name(objective.metric))

    def add(self, record: Record) -> None:
        self.reconnects += record.reconnects
        self.task = self.task or record.task
        self.schedule_lag.values.append(record.schedule_lag_seconds)
        self.dispatch_lag.values.append(record.schedule_lag_seconds - record.slot_wait_seconds)
        self.client_lag.values.append(record.client_lag_seconds)
        self.stalls.values.append(record.client_stall_seconds)
        self.cancellations.add(record)
        if record.outcome == "ok":
            self._add_success(record)
        else:
            failures = self.errors.setdefault(record.outcome, FailureCount(0, record.error or ""))
            failures.count += 1
            self.course.add(record, {})

    def _add_success(self, record: Record) -> None:
        metrics = metrics_of(record)
        self.ok.add(record, metrics)
        self.course.add(record, metrics)
        self.ok.gaps.extend(record.chunk_gaps_us or [])
        self.token_sources.add(record.token_source)
        self._count_checks(record)
        self.inputs = None if self.inputs is None or record.inputs is None else self.inputs + record.inputs
        if record.no_tpot_reason:
            self.no_tpot_reasons[record.no_tpot_reason] += 1
        if record.turn is not None:
            self.turns[record.turn].add(record, {name: metrics[name] for name in ("latency", "ttft")})
        if record.phase_source:
            self.phase_sources[record.phase_source] += 1
        if record.inconsistency:
            self.inconsistencies[record.inconsistency] += 1
        speed = metrics["tps"]
        if self.threshold is not None and speed is not None and speed < self.threshold:
            self.below_threshold += 1
        if _is_empty(record):
            self.empty_replies += 1
        elif self.objectives:
            longest_gap = max(record.chunk_gaps_us) / 1e6 if record.chunk_gaps_us else None
            self._count_goodput({**metrics, "gap": longest_gap})

    def _count_checks(self, record: Record) -> None:
        if not record.task:
            self.finish_reasons[finish_label(record.finish_reason)] += 1
        checks = checks_of(record)
        if record.empty is not None:
            checks["degenerate"] = record.empty or bool(record.repetitive)
        for name, found in checks.items():
            self.reply_checks[name].found += found
            self.reply_checks[name].checked += 1

    def _count_goodput(self, metrics: Mapping[str, float | None]) -> None:
        """A request is good if it is known to be within the limit of every objective that applies to one request."""
        values = [(each, metrics.get(self.series_name(each.metric))) for each in self.objectives if each.statistic]
        if any(value is None for _, value in values):
            self.unjudged += 1
        elif all(objective.holds(value or 0) for objective, value in values):
            self.within_objectives += 1


def _is_empty(record: Record) -> bool:
    if record.task:
        return bool(record.bad_vector)
    if record.output_tokens is None:
        return record.mode == "stream" and record.ttft_seconds is None
    return record.output_tokens == 0
