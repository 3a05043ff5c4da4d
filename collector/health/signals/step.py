"""A probe's decode step, at the load that it met."""

import math

from collector.health.learning.learner import Learner, Measure, Signal
from collector.health.learning.regression import Sample, dot
from collector.health.seen import streams
from collector.health.seen.features import STEP_PRIOR, step_features
from collector.health.seen.probes import PlacedProbe
from collector.health.seen.target import Event, Seen

SIGNAL = Signal("step", "speed", 10, STEP_PRIOR, tolerance=0.1, noise_persists=False)

_SHARE_OF_LOAD_RANGE = 0.3
_PROMPT_THAT_SPANS_A_PROBE = 8000
_DENSE_SHARE = 0.7  # When prefill takes this share of the time, prompts follow one another without a break.
_DENSE_SHARE_WITH_A_QUEUE = 0.4
_HIGHEST_CHANCE = 0.95


def measure(probe: Event, seen: Seen) -> Measure | None:
    if timeout := seen.timeout_for(SIGNAL, probe):
        return timeout
    if not isinstance(probe, PlacedProbe) or probe.load is None or probe.step is None:
        return None
    learner = seen.learners.of(SIGNAL, probe.name)
    features = seen.step_features(probe.at, probe.load.running, probe.load.context)
    trust = (1 - _chance_of_cover(probe, probe.step, seen.prefill_share(probe.at))) ** 2
    # Prefill lengthens steps by all sorts of amounts, and a slower server by the same share each time.
    if learner.evidence.score and (expected := learner.baseline.expect(features)):
        agreeing = learner.agreeing(probe.at, probe.step / expected.seconds)
        trust = max([trust, *(earlier.sample.trust for earlier in agreeing)])
    if _holds_prefill(probe.at, probe.step, seen):
        trust = 0.0
    return Measure(Sample(probe.at, features, probe.step, _noise_of_load(probe, learner), trust), probe.name)


def _noise_of_load(probe: PlacedProbe, learner: Learner) -> float:
    """If the load changed between the scrapes around a probe, it is not known which load the probe met."""
    costs = learner.baseline.fit.costs if learner.baseline.fit else STEP_PRIOR.means
    seconds = [dot(costs, step_features(load.running, load.context)) for load in probe.loads]
    return _SHARE_OF_LOAD_RANGE * math.log(max(seconds) / min(seconds))


def _chance_of_cover(probe: PlacedProbe, step: float, prefill_share: float) -> float:
    """A server that prefills in chunks puts one into each step while it has prompts, so no gap shows a true step."""
    if probe.record.grouped_by_server:  # A group spans many steps, so any prefill may fall into each of them.
        starts = sum(each.started for each in probe.intervals) / sum(each.seconds for each in probe.intervals)
        group_seconds = max(probe.record.chunk_gaps_us or [0]) / 1e6
        return min(max(1 - math.exp(-starts * group_seconds), prefill_share), _HIGHEST_CHANCE)
    has_queue = any(load.waiting for load in probe.loads)
    is_dense = prefill_share > (_DENSE_SHARE_WITH_A_QUEUE if has_queue else _DENSE_SHARE)
    if streams.has_uneven_gaps(probe.record, step):  # Under dense prefill, the short gaps may just hold short prompts.
        return 0.5 if is_dense else 0.1 * prefill_share
    if is_dense:
        return _HIGHEST_CHANCE
    return prefill_share * min((probe.intervals[-1].prompt_tokens or 0) / _PROMPT_THAT_SPANS_A_PROBE, 1.0)


def _holds_prefill(at: float, step: float, seen: Seen) -> bool:
    """Tell whether a step is too large a part of the time that all traffic takes for a token, given its prompts.

    That happens on any server that prefills between most steps. A slower server leaves the part as it is.
    """
    traffic = seen.traffic
    if traffic is None or at - traffic.at > 1.5 * seen.pace.minute:
        return False
    prefill_part = seen.prompt_costs.likely_part(traffic)
    return prefill_part > _DENSE_SHARE and step > 2 * (1 - prefill_part) * traffic.seconds
