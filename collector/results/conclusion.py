"""Say in plain words what a run showed, and what to be careful of."""

from collections import Counter
from collections.abc import Iterator

from collector.config.objectives import Objective
from collector.data.lineup import INCONSISTENCIES
from collector.results.store import Manifest
from collector.results.summary import StepSummary
from collector.servers.registry import profile_of

_FLAT = 1.1  # throughput has stopped growing if no higher load adds this much
_WAIT_SHARE, _FAILING = 1 / 3, 0.05
_LONG_DRAIN = 1.25
_HIGHER = 1.25  # and a load is higher if it is at least this many times the other


def _parts(step: StepSummary) -> dict[str, float]:
    if step.phases:
        return {f"{name} time": stat.mean for name, stat in step.phases.items()}
    if step.ttft_seconds and step.request_duration_seconds:
        first = step.ttft_seconds.mean
        return {"time to first token": first, "time after the first token": step.request_duration_seconds.mean - first}
    return {"latency": step.request_duration_seconds.mean} if step.request_duration_seconds else {}


def moved_most(before: StepSummary, after: StepSummary, sign: int = 1) -> str | None:
    """The phase whose mean grew most or, with a sign of -1, shrank most. Without phases, the nearest thing to one."""
    old, new = _parts(before), _parts(after)
    name = max(old.keys() & new.keys(), key=lambda name: sign * (new[name] - old[name]), default=None)
    if name is None or sign * (new[name] - old[name]) <= 0:
        return None
    return f"{name}, from {old[name] * 1000:,.0f} ms to {new[name] * 1000:,.0f} ms"


def _strained(step: StepSummary, before: StepSummary) -> bool:
    """Whether the server was past its limit, for a step with no higher one to show that."""
    refused = sum(step.errors[outcome].count for outcome in ("overloaded", "timeout") if outcome in step.errors)
    old, new = _parts(before), _parts(step)
    wait = "queue time" if "queue time" in new else "time to first token"
    waits = wait in new and new[wait] > max(_WAIT_SHARE * sum(new.values()), 3 * old.get(wait, new[wait]))
    return waits or refused > _FAILING * step.requests.ok


def _cause(step: StepSummary, beyond: StepSummary) -> str:
    if beyond.client_limited:
        return f" At {beyond.load} tokenpulse itself was a limit, so this may not be the server's."
    moved = moved_most(step, beyond)
    failing = f" At {beyond.load}, {beyond.requests.failed} requests fail."
    grows = f" At {beyond.load} what grows is {moved}." if moved else ""
    return grows + failing * (beyond.requests.failed > _FAILING * beyond.requests.ok)


def _saturation(steps: list[StepSummary]) -> str:
    by_tokens = all(step.output_tokens_per_second for step in steps)
    speeds = [(step.output_tokens_per_second if by_tokens else step.requests_per_second) or 0 for step in steps]
    said = [f"{speed:,.0f} output tokens/s" if by_tokens else f"{speed:.3g} requests/s" for speed in speeds]
    if len({step.level for step in steps}) == 1:
        return f"Throughput was {said[-1]} at {steps[-1].load}; give several levels to see where it stops growing."
    for index, step in enumerate(steps):
        beyond = next((later for later in steps[index:] if (later.level or 0) >= _HIGHER * (step.level or 0)), None)
        if beyond and max(speeds[index:]) < _FLAT * speeds[index]:
            return f"Throughput stops growing at {step.load}, at {said[index]}.{_cause(step, beyond)}"
    before, last = steps[-2:]
    if _strained(last, before):
        return f"The server saturates between {before.load} and {last.load}, at {said[-1]}.{_cause(before, last)}"
    if last.client_limited:
        return f"Throughput reached {said[-1]}.{_cause(before, last)}"
    return f"Throughput is still growing at {last.load}, at {said[-1]}; try a higher load to find the limit."


def _first_miss(steps: list[StepSummary]) -> str:
    for step in steps:
        for verdict in step.slos:
            if not verdict.met:
                return f"{verdict.rule} is {'unknown' if verdict.value is None else 'missed'} at {step.load}. "
        if step.requests.failed and not step.passed:
            return f"Requests fail at {step.load}. "
    return ""


def capacity(steps: list[StepSummary]) -> StepSummary | None:
    return max((step for step in steps if step.passed and not step.partial), key=lambda s: s.level or 0, default=None)


def _search_result(steps: list[StepSummary], finished: bool) -> str:
    best = capacity(steps)
    if best is None:
        return _first_miss(sorted(steps, key=lambda step: step.level or 0)) + "No load that was tried passed."
    if not finished:
        return f"The search did not finish; {best.load} met the objectives."
    if all(step.passed for step in steps):
        return f"Every load up to {best.load} met the objectives; raise --search-max to find the limit."
    return f"The highest load that meets the objectives is {best.load}."


def conclude(manifest: Manifest, steps: list[StepSummary]) -> str:
    usable = sorted((step for step in steps if step.requests.ok), key=lambda step: step.level or 0)
    if not usable:
        example = next((failures.example for step in steps for failures in step.errors.values()), None)
        return f"No request succeeded: {example}" if example else "No request finished."
    if manifest.config.get("search"):
        return _search_result(steps, manifest.finished)
    return _first_miss(usable) + _saturation([step for step in usable if not step.partial] or usable[:1])


def cautions(manifest: Manifest, steps: list[StepSummary], objectives: list[Objective]) -> Iterator[str]:
    """Each reason for an unknown or doubtful figure, once."""
    config, good = manifest.config, [step for step in steps if step.requests.ok]
    profile = profile_of(manifest.server.server)
    for step in steps:
        if step.client_limited:
            fix = "To measure the server, add --workers or --ray, or use a quieter machine."
            yield f"At {step.load} tokenpulse itself was a limit: {step.client_limited_by}. {fix}"
    for step in good:
        if (duration := manifest.steps[step.step].duration) and step.elapsed_seconds > _LONG_DRAIN * duration:
            late = f"the last reply came {step.elapsed_seconds - duration:.1f} s after the step's {duration:g} s"
            yield f"At {step.load} {late}. Rates cover that wait too; a longer --duration makes it matter less."
    if resent := sum(step.reconnects for step in steps):
        yield f"{resent} requests were sent again, because the server had closed a kept-alive connection."
    if any(verdict.value is None for step in good if step.phase_source == "scrape" for verdict in step.slos):
        advice = profile.phase_percentiles_advice
        yield f"Phases from scrapes have only a mean; {advice}." if advice else "Phases from scrapes have only a mean."
    for objective in objectives:
        if objective.unit == "seconds" and objective.limit >= 20 and not objective.unit_given:
            yield f"{objective.text} has no unit, so it means {objective.limit:g} seconds."
    if any(step.phases is None and not step.partial for step in good):
        alone = (
            "; scrapes stand in only if nothing else uses the server during a step"
            if profile.metrics and profile.metrics.times_requests
            else ""
        )
        yield f"Phases are unknown: {profile.phases_advice}{alone}."
    for kind, count in sum((Counter(step.inconsistencies) for step in steps), Counter[str]()).items():
        yield f"The server's timings of {count} requests are in doubt: {INCONSISTENCIES.get(kind, kind)}"
    if any(step.output_tokens is None or step.input_tokens is None for step in good):
        yield "The server did not count all tokens; give --tokenizer to count them."
    asked, got = (sum(getattr(s, name) or 0 for s in good) for name in ("asked_output_tokens", "output_tokens"))
    if 0 < got < 0.9 * asked:
        why = "" if config.get("forces_length") else ", and the length was not forced"
        yield f"Replies held {got / asked:.0%} of the tokens asked for{why}. Rates use the real counts."
    if (rows := config.get("dataset_rows")) and sum(step.requests.ok for step in steps) > rows * config.get("turns", 1):
        yield "The dataset's rows were used more than once, which a prefix cache rewards."
    if any(
        step.concurrency and step.requests.ok + step.requests.failed < step.concurrency
        for step in steps
        if not step.partial
    ):
        yield "A step had fewer requests than clients, so it never reached its concurrency; raise --requests."
    if (expected := manifest.expected_cache_hit_ratio) is not None:
        unreported = (
            "" if any(step.cache_hit_ratio is not None for step in good) else "; the server does not report its own"
        )
        yield f"The workload was built for a prefix-cache hit rate of {expected:.0%}{unreported}."
