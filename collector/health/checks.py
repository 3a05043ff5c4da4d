"""All the checks of one target, and what can be read from them together."""

from statistics import median

from collector.health import samples
from collector.health.check import Check, CheckState, Standard
from collector.health.load import Interval
from collector.health.pace import Pace
from collector.health.regression import Sample, dot

_STANDARDS: dict[str, Standard] = {
    # Each probe has its own of these.
    "step": samples.STEP,
    "step without load": samples.STEP_WITHOUT_LOAD,
    "first token": samples.FIRST_TOKEN,
    # These come from the server's metrics, and cover all traffic.
    "server step": samples.STEP,
    "traffic": samples.TRAFFIC,
    "prefill": samples.PREFILL,
    "server first token": samples.FIRST_TOKEN_OF_ALL,
}
_TOKENS_IN_A_STEP = 180  # On a GPU, about this many prompt tokens cost as much as a decode step.

ChecksState = dict[str, dict[str, CheckState]]


class Checks:
    """A check is made when its first sample comes, so a target has only those that its sources can feed."""

    def __init__(self, pace: Pace, state: ChecksState) -> None:
        self._pace = pace
        self._by_kind = {
            kind: {probe: Check(standard, pace, saved) for probe, saved in state.get(kind, {}).items()}
            for kind, standard in _STANDARDS.items()
        }
        self.latest_step_seconds: float | None = None

    def state(self) -> ChecksState:
        return {
            kind: {probe: check.state() for probe, check in checks.items()} for kind, checks in self._by_kind.items()
        }

    def get(self, kind: str, probe: str = "") -> Check:
        checks = self._by_kind[kind]
        if probe not in checks:
            checks[probe] = Check(_STANDARDS[kind], self._pace)
        return checks[probe]

    def of_kind(self, *kinds: str) -> list[Check]:
        return [check for kind in kinds for check in self._by_kind[kind].values()]

    def freshest(self, *kinds: str) -> list[Check]:
        """Return the check of each kind that has learned last. The others may be of probes that are gone."""
        groups = (self.of_kind(kind) for kind in kinds)
        return [max(checks, key=lambda check: check.baseline.memory.latest or 0) for checks in groups if checks]

    def judging(self, now: float, *kinds: str) -> list[Check]:
        return [check for check in self.of_kind(*kinds) if check.is_judging(now)]

    def any_suspicious(self, now: float, *kinds: str) -> bool:
        return any(check.evidence.suspicious and check.is_judging(now) for check in self.of_kind(*kinds or _STANDARDS))

    def forget_waiting(self) -> None:
        for check in self.of_kind(*_STANDARDS):
            check.baseline.forget_waiting()

    def usual_step_ratio(self, now: float) -> float | None:
        """Return the time of a step over the usual one, if steps are measured directly and are as usual."""
        # Once the server's own steps look long, only a probe from the same half minute can speak against them.
        is_disputed = any(check.has_just_been_long() for check in self.judging(now, "server step"))
        oldest = now - (0.5 if is_disputed else 1.5) * self._pace.minute
        for kind in ("step", "server step"):
            recent = [comparison for check in self.judging(now, kind) for comparison in check.recent(now)]
            if len(recent) < 2:
                continue
            latest = max(recent, key=lambda comparison: comparison.sample.at)
            if latest.sample.at < oldest:
                continue
            if latest.vote > 0 or self.any_suspicious(now, kind):
                return None
            if latest.is_usual:
                return median(comparison.ratio for comparison in recent if comparison.is_usual)
        return None

    def _traffic_costs(self) -> list[float] | None:
        fits = [check.baseline.fit for check in self.of_kind("traffic")]
        return list(fits[0].costs) if fits and fits[0] else None

    def likely_prefill_seconds(self, intervals: list[Interval]) -> float:
        """Return how long the prompts of these intervals usually take. Without the server's timings this errs high."""
        fits = [check.baseline.fit for check in self.of_kind("prefill") if check.baseline.ready]
        sample = samples.prefill_sample(intervals)
        prefills = samples.total_timings(intervals, "prefill_step").count
        if fits and fits[0] and sample and prefills:
            return prefills * fits[0].predict(sample.features)
        most = self.most_prefill_seconds(intervals)
        first_tokens, queue = (samples.total_timings(intervals, name) for name in ("time_to_first_token", "queue"))
        if not (first_tokens.count and queue.count):
            return most
        # A large GPU prefills far faster than a typical one, and its first tokens show it.
        other_seconds = queue.sum / queue.count + (self.latest_step_seconds or 0)
        prefill = first_tokens.sum - first_tokens.count * other_seconds
        return min(most, prefill) if prefill > 0 else most

    def _highest_prefill_costs(self) -> tuple[float, float]:
        """What has been learned from few or short prompts may be too low, so a typical GPU's costs set a floor."""
        learned = self._traffic_costs()
        step = learned[0] if learned else self.latest_step_seconds or 0
        per_token, attention = learned[samples.STEP_FEATURES :] if learned else (0.0, 0.0)
        per_token = max(per_token, step / _TOKENS_IN_A_STEP)
        return per_token, max(attention, per_token)

    def most_prefill_seconds(self, intervals: list[Interval]) -> float:
        """Return how long the prompts of these intervals may have taken on a healthy server."""
        costs = self._highest_prefill_costs()
        return max(sum(dot(costs, samples.prefill_features(interval)) for interval in intervals), 0.0)

    def most_seconds_for(self, tokens: float, prompts: float) -> float:
        return dot(self._highest_prefill_costs(), samples.prompt_features(tokens, prompts))

    def most_seconds_for_open_requests(self, interval: Interval) -> float:
        requests = interval.after.open_requests
        return self.most_seconds_for(requests * (interval.prompt_tokens or 0), requests)

    def prefill_part(self, traffic: Sample, highest: bool = False) -> float:
        """Return the share of a traffic sample's usual time that is due to prompts."""
        costs = self._traffic_costs() or list(samples.TRAFFIC.prior.means)
        if highest and self._traffic_costs():
            costs[samples.STEP_FEATURES :] = self._highest_prefill_costs()
        prefill = dot(costs[samples.STEP_FEATURES :], traffic.features[samples.STEP_FEATURES :])
        return prefill / dot(costs, traffic.features)
