"""All the checks of one target, and the routing of its probes and scrapes to them."""

import math
from collections import deque
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from msgspec import Struct, structs

from collector.data.observation import ProbeFinished
from collector.health import samples, streams
from collector.health.check import Check, CheckState, Comparison, Standard, vote_on
from collector.health.evidence import Evidence
from collector.health.load import Interval, LoadTracker
from collector.health.pace import Pace
from collector.health.regression import Sample, dot

_STANDARDS: dict[str, Standard] = {
    "step": samples.STEP,
    "step without load": samples.STEP_WITHOUT_LOAD,
    "first token": samples.FIRST_TOKEN,
    "server step": samples.STEP,
    "traffic": samples.TRAFFIC,
    "prefill": samples.PREFILL,
    "server first token": samples.FIRST_TOKEN_OF_ALL,
}
_FULL_CACHE = 0.95  # From here a server preempts requests and computes them again, which no counter shows.
_FULL_CACHE_ALLOWANCE = 0.3
_PREFILL_SPREAD = 8.0
_PREFILL_ALLOWANCE = 0.15
_LEAST_INTERRUPTION = 0.05
_TOKENS_IN_A_STEP = 150  # Until it is learned, this many prompt tokens are taken to cost as much as a decode step.
_PROMPT_THAT_SPANS_A_PROBE = 8000
_EXCUSED_PATH_SECONDS = 1.0  # A shorter delay on the path has a warning of its own, and does not page.
_LONG_PAUSE = 0.7


class Pause(NamedTuple):
    """A probe was held up for longer than the prompts of that time explain."""

    at: float
    seconds: float
    mid_stream: bool  # A wait before the first token could also be a queue.


class ChecksState(Struct):
    checks: dict[str, CheckState] = {}
    interruptions: Evidence | None = None


class Checks:
    """A probe has checks of its own, which are named like `step/default`. Those of all traffic have a bare name."""

    def __init__(self, pace: Pace, load: LoadTracker, state: ChecksState | None = None) -> None:
        state = state or ChecksState()
        self._pace = pace
        self._load = load
        self._checks = {
            name: Check(_STANDARDS[name.partition("/")[0]], pace, each) for name, each in state.checks.items()
        }
        # This is the evidence that all traffic is slower than the decode steps and the prompts account for.
        self.interruptions = state.interruptions or Evidence()
        self.pauses: deque[Pause] = deque(maxlen=64)
        self.stream_speeds: deque[tuple[float, float]] = deque(maxlen=32)
        self.latest_traffic: Sample | None = None
        self._unplaced: deque[ProbeFinished] = deque()
        self._window: list[Interval] = []
        self._probe_queue = (-math.inf, 0.0)
        self._step_seconds: float | None = None
        self._covered_probes = self._exposed_probes = 2.0

    def state(self) -> ChecksState:
        return ChecksState({name: check.state() for name, check in self._checks.items()}, self.interruptions)

    def _check(self, name: str) -> Check:
        if name not in self._checks:
            self._checks[name] = Check(_STANDARDS[name.partition("/")[0]], self._pace)
        return self._checks[name]

    def named(self, *kinds: str) -> Iterator[Check]:
        for kind in kinds:
            yield from (check for name, check in self._checks.items() if name.partition("/")[0] == kind)

    def judging(self, now: float, *kinds: str) -> list[Check]:
        return [check for check in self.named(*kinds) if check.is_judging(now)]

    def is_suspicious(self, now: float) -> bool:
        all_evidence = (self.interruptions, *(check.evidence for check in self._checks.values()))
        return any(evidence.suspicious and evidence.is_fresh(now, self._pace) for evidence in all_evidence)

    def forget_waiting(self) -> None:
        for check in self._checks.values():
            check.baseline.forget_waiting()

    def usual_step_ratio(self, now: float) -> float | None:
        """Return the time of a step over the usual one, if steps are measured directly and are as usual."""
        for kind in ("step", "server step"):
            checks = self.judging(now, kind)
            recent = [comparison for check in checks for comparison in check.recent(now)]
            if len(recent) >= 2:
                is_usual = not any(check.evidence.suspicious for check in checks)
                clean = [comparison.ratio for comparison in recent if comparison.vote < 0]
                return median(clean) if is_usual and clean else None
        return None

    def stream_speed(self, now: float) -> float | None:
        """Return the tokens a second that one stream gets: the probes' median, or else the mean of all traffic."""
        speeds = self.stream_speeds
        spacing = speeds[-1][0] - speeds[-2][0] if len(speeds) > 1 else 0.0
        recent = [speed for at, speed in speeds if now - at <= max(self._pace.minute, min(2.5 * spacing, 3600))]
        if recent:
            return median(recent)
        traffic = self.latest_traffic
        return 1 / traffic.seconds if traffic and now - traffic.at <= 3 * self._pace.minute else None

    def latest_step_seconds(self, traffic: Sample) -> float:
        """Return the part of a traffic sample's time that is decode steps."""
        return self._step_seconds or traffic.seconds * (1 - self.prefill_part(traffic))

    # Probes.

    def add_probe(self, probe: ProbeFinished, expects_scrape: bool, may_learn: bool) -> None:
        """A probe waits for the next scrape, which says what the load was while it ran."""
        record = probe.record
        if record.outcome != "ok" or not record.timings_trusted:
            return
        if record.phases and "queue" in record.phases:
            self._probe_queue = (probe.at, record.phases["queue"])
        if record.tpot_seconds:
            self.stream_speeds.append((probe.at, 1 / record.tpot_seconds))
        self._unplaced.append(probe)
        if not expects_scrape:
            self.place_probes(may_learn)

    def place_probes(self, may_learn: bool) -> None:
        while self._unplaced:
            probe = self._unplaced.popleft()
            start = probe.at - probe.record.duration_seconds
            intervals = self._load.between(start, probe.at)
            knows_load = bool(intervals) and intervals[-1].end >= probe.at
            knows_load = knows_load and "requests_running" in intervals[-1].after.gauges
            self._judge_probe(probe, intervals if knows_load else [], may_learn)

    def _judge_probe(self, probe: ProbeFinished, intervals: list[Interval], may_learn: bool) -> None:
        record = probe.record
        step = streams.step_seconds(record) if record.mode == "stream" else None
        if intervals:
            self._note_pause(probe, step or self._step_seconds, intervals)
        if step is None:
            return
        self._step_seconds = step
        without_load = self._check(f"step without load/{probe.probe}")
        if not intervals:
            without_load.add(Sample(probe.at, (1.0,), step, trust=0.7), may_learn)
            self._judge_first_token(probe, [], samples.step_features(1, 0), may_learn)
            return
        if may_learn:
            without_load.learn(Sample(probe.at, (1.0,), step))

        middle = probe.at - (record.duration_seconds - (record.ttft_seconds or 0)) / 2
        load = next(interval for interval in intervals if interval.end >= middle).load_at(middle)
        features = samples.step_features(load.running, load.context)
        exposure = self._chance_of_covering(probe.at)
        covered = min(exposure * self._covered_probes / self._exposed_probes, 1.0)
        sample = Sample(probe.at, features, step, trust=max((1 - covered) ** 2, 0.01))
        comparison = self._check(f"step/{probe.probe}").add(sample, may_learn)
        if comparison and may_learn:
            self._exposed_probes = 0.999 * self._exposed_probes + exposure + 0.002
            self._covered_probes = 0.999 * self._covered_probes + (comparison.ratio > 1.5 and exposure > 0.01) + 0.002
        self._judge_first_token(probe, intervals, features, may_learn)

    def prefill_seconds(self, intervals: list[Interval]) -> float:
        """Return how long the prompts of these intervals usually take."""
        fit = self._check("traffic").baseline.fit
        costs = fit.costs[samples.STEP_FEATURES :] if fit else [(self._step_seconds or 0) / _TOKENS_IN_A_STEP] * 2
        return max(sum(dot(costs, samples.prefill_features(interval)) for interval in intervals), 0.0)

    def _prefill_share(self, now: float) -> float:
        """Return the share of its time that the server has lately spent on prompts, erring high."""
        shares = [0.0]
        for seconds in (self._pace.minute / 4, self._pace.minute):
            if intervals := self._load.between(now - seconds, now):
                shares.append(self.prefill_seconds(intervals) / sum(interval.seconds for interval in intervals))
        return min(max(shares), 1.0)

    def _chance_of_covering(self, now: float) -> float:
        """Return the chance that a server which prefills in chunks had a chunk in nearly every step of a probe.

        That takes one long prompt, or a great many short ones. Whether this server chunks at all is learned.
        """
        share = self._prefill_share(now)
        prompt_tokens = self._load.intervals[-1].prompt_tokens or 0
        return share * max(min(prompt_tokens / _PROMPT_THAT_SPANS_A_PROBE, 1.0), share**2)

    def _judge_first_token(
        self, probe: ProbeFinished, intervals: list[Interval], features: tuple[float, ...], may_learn: bool
    ) -> None:
        record = probe.record
        if record.ttft_seconds is None or (streams.tokens_per_lump(record) or 0) >= streams.BUFFERED_TOKENS:
            return
        phases = record.phases or {}
        queue = phases["queue"] if "queue" in phases else self._likely_queue(probe.at, intervals)
        if queue is None:
            return
        path = min(phases.get("outside", self.latest_path_seconds), _EXCUSED_PATH_SECONDS)
        seconds = record.ttft_seconds - queue - path
        trust = (1 - self._prefill_share(probe.at)) ** 2 if intervals else 0.7
        if seconds > 0.25 * record.ttft_seconds:
            sample = Sample(probe.at, features, seconds, trust=max(trust, 0.01))
            self._check(f"first token/{probe.probe}").add(sample, may_learn)
        else:
            check = self._check(f"first token/{probe.probe}")
            check.evidence.add(probe.at, -1.0, self._pace)

    latest_path_seconds = 0.0

    def _likely_queue(self, now: float, intervals: list[Interval]) -> float | None:
        """Estimate the queue time of a probe whose reply gave none, erring high. None means that it may be any."""
        known = [self._probe_queue[1]] if now - self._probe_queue[0] < self._pace.minute / 2 else []
        timings = samples.total_timings(self._load.between(now - self._pace.minute / 2, now), "queue")
        if timings.count:
            known.append(timings.sum / timings.count)
        if known:
            return 2 * max(known)
        is_empty = intervals and not any(each.load_before.waiting or each.load_after.waiting for each in intervals)
        return 0.0 if is_empty or not self._load.intervals else None

    def _note_pause(self, probe: ProbeFinished, step: float | None, intervals: list[Interval]) -> None:
        record = probe.record
        outside = (record.phases or {}).get("outside", 0.0)
        if "outside" in (record.phases or {}):
            self.latest_path_seconds = outside
        if step is None or not record.output_tokens or not self._check("traffic").baseline.ready:
            return
        held_up = record.duration_seconds - self.latest_path_seconds - record.output_tokens * step
        if held_up < _LONG_PAUSE:
            return
        longest_gap = max(streams.gaps_of(record), default=0.0)
        start = intervals[0].start
        nearby = self._load.between(start - self._pace.minute / 2, probe.at)
        if longest_gap - 1.5 * step > max(_LONG_PAUSE, 1.5 * max(self.prefill_seconds([each]) for each in nearby)):
            self.pauses.append(Pause(probe.at, longest_gap, mid_stream=True))
        elif held_up > _LONG_PAUSE + 1.5 * self.prefill_seconds(intervals):
            self.pauses.append(Pause(probe.at, held_up, mid_stream=False))

    # All traffic.

    def add_interval(self, interval: Interval, may_learn: bool) -> None:
        """Intervals are gathered into windows of half a minute, or longer while there is too little traffic."""
        if self._window and self._window[-1].end != interval.start:
            self._window = []
        self._window.append(interval)
        window = self._window
        length = interval.end - window[0].start
        if length < 0.45 * self._pace.minute:
            return
        traffic = samples.traffic_sample(window)
        if traffic is None and length < 2 * self._pace.minute:
            return
        self._window = []
        is_full = any(each.after.gauges.get("kv_cache_usage_ratio", 0) >= _FULL_CACHE for each in window)
        allowance = _FULL_CACHE_ALLOWANCE if is_full else 0.0
        if traffic:
            self._judge_traffic(traffic, allowance, may_learn)
        for name, take in (
            ("server step", samples.decode_step_sample),
            ("prefill", samples.prefill_sample),
            ("server first token", samples.first_token_sample),
        ):
            if sample := take(window):
                self._check(name).add(sample, may_learn, allowance)

    def prefill_part(self, sample: Sample) -> float:
        """Return the share of a traffic sample's usual time that is due to prompts."""
        fit = self._check("traffic").baseline.fit
        costs = fit.costs if fit else samples.TRAFFIC.prior.means
        prefill = dot(costs[samples.STEP_FEATURES :], sample.features[samples.STEP_FEATURES :])
        return prefill / dot(costs, sample.features)

    def _judge_traffic(self, sample: Sample, allowance: float, may_learn: bool) -> None:
        """The counters say only roughly which streams a prefill held up, so prompts make a sample less sure."""
        part = self.prefill_part(sample)
        sample = structs.replace(sample, spread=1 + _PREFILL_SPREAD * part)
        self.latest_traffic = sample
        allowance += _PREFILL_ALLOWANCE * part
        comparison = self._check("traffic").add(sample, may_learn, allowance)
        step_ratio = self.usual_step_ratio(sample.at)
        if comparison and step_ratio:
            self._judge_interruptions(comparison, max(step_ratio, 1.0), allowance)

    def _judge_interruptions(self, comparison: Comparison, step_ratio: float, allowance: float) -> None:
        noise = comparison.expected.noise * comparison.sample.spread
        tolerance = math.hypot(_LEAST_INTERRUPTION, noise) + comparison.expected.doubt + allowance
        if self.interruptions.is_open:
            tolerance *= 0.7
        self.interruptions.add(
            comparison.sample.at, vote_on(comparison.ratio / step_ratio, tolerance, noise), self._pace
        )
