"""Gather one step's records, keeping a few numbers of each."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from collector.config.objectives import Objective
from collector.data.record import Record
from collector.results.stats import Gaps, Series
from collector.results.summary import Failures

_TOKENS = ("input_tokens", "output_tokens", "asked_input_tokens", "asked_output_tokens", "cached_tokens")


class Figures:
    """Of successful requests only: a failure adds nothing to latency or throughput."""

    def __init__(self) -> None:
        self.count = 0
        self.gaps = Gaps()
        self.series: dict[str, Series] = defaultdict(Series, gap=self.gaps)
        self._tokens: Counter[str] = Counter()
        self._uncounted: set[str] = set()

    def add(self, record: Record, figures: Mapping[str, float | None]) -> None:
        self.count += 1
        for name, value in figures.items():
            if value is not None:
                self.series[name].values.append(value)
        for name in _TOKENS:
            if (tokens := getattr(record, name)) is None:
                self._uncounted.add(name)
            else:
                self._tokens[name] += tokens

    def tokens(self, name: str) -> int | None:
        """Unknown if any request's count is: a partial sum would understate it."""
        return None if name in self._uncounted or not self.count else self._tokens[name]

    def cache_hit_ratio(self) -> float | None:
        cached, total = self.tokens("cached_tokens"), self.tokens("input_tokens")
        return cached / total if cached is not None and total else None


def figures_of(record: Record) -> dict[str, float | None]:
    duration, ttft, late = record.duration_seconds, record.ttft_seconds, record.schedule_lag_seconds

    return {
        "latency": duration,
        "ttft": ttft,
        "tpot": record.tpot_seconds,
        "tps": record.tokens_per_second,
        "latency_from_due": duration + late,
        "ttft_from_due": None if ttft is None else ttft + late,
        "lined_up": duration if record.phases else None,
        **(record.phases or {}),
    }


class Tally:
    def __init__(self, objectives: Sequence[Objective], threshold: float | None, open_loop: bool) -> None:
        self.objectives = objectives
        self.threshold = threshold
        self.open_loop = open_loop
        self.ok = Figures()
        self.turns: dict[int, Figures] = defaultdict(Figures)
        self.errors: dict[str, Failures] = {}
        self.phase_sources: Counter[str] = Counter()
        self.inconsistencies: Counter[str] = Counter()
        self.token_sources: set[str | None] = set()
        self.schedule_lag, self.dispatch_lag, self.client_lag, self.stalls = Series(), Series(), Series(), Series()
        self.cancel_reasons: set[str | None] = set()
        self.good = self.below_threshold = self.reconnects = 0
        self.last_end = 0.0  # of a success; of a failure only the start counts, or one timeout would dilute the rates

    def series_name(self, figure: str) -> str:
        """In an open loop, objectives count from the due time: a user would have waited that long."""
        return f"{figure}_from_due" if self.open_loop and figure in ("latency", "ttft") else figure

    def add(self, record: Record) -> None:
        end = (record.offset_seconds or 0) + record.duration_seconds * (record.outcome == "ok")
        self.last_end = max(self.last_end, end)
        self.reconnects += record.reconnects
        self.schedule_lag.values.append(record.schedule_lag_seconds)
        self.dispatch_lag.values.append(record.schedule_lag_seconds - record.slot_wait_seconds)
        self.client_lag.values.append(record.client_lag_seconds)
        self.stalls.values.append(record.client_stall_seconds)
        if record.outcome == "cancelled":
            self.cancel_reasons.add(record.cancelled_by)
        if record.outcome != "ok":
            self.errors.setdefault(record.outcome, Failures(0, record.error or "")).count += 1
            return
        figures = figures_of(record)
        self.ok.add(record, figures)
        self.ok.gaps.extend(record.chunk_gaps_us or [])
        self.token_sources.add(record.token_source)
        if record.turn is not None:
            self.turns[record.turn].add(record, {name: figures[name] for name in ("latency", "ttft")})
        if record.phase_source:
            self.phase_sources[record.phase_source] += 1
        if record.inconsistency:
            self.inconsistencies[record.inconsistency] += 1
        if self.threshold is not None and (speed := figures["tps"]) is not None:
            self.below_threshold += speed < self.threshold
        if self.objectives:
            self.good += self._is_good({**figures, "gap": max(record.chunk_gaps_us or [0]) / 1e6})

    def _is_good(self, figures: Mapping[str, float | None]) -> bool:
        """Whether this one request is within every objective's limit, as far as it has that figure."""
        values = ((objective, figures.get(self.series_name(objective.metric))) for objective in self.objectives)
        return all(value is None or objective.holds(value) for objective, value in values)
