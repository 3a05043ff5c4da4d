"""Give each reason why a value of a run is unknown or in doubt, once."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from collector.data.lineup import INCONSISTENCIES
from collector.data.objective import Objective
from collector.data.record import NO_TPOT_REASONS
from collector.results.store import Manifest
from collector.results.summary import StepSummary
from collector.results.tally import Tally
from collector.servers.registry import profile_of
from collector.workload.scripted import first_row

_LONG_OVERRUN = 1.25  # This is a multiple of a step's duration.
_SUSPICIOUS_SECONDS = 20  # A limit this high with no unit was probably meant in milliseconds.
_SHORT_REPLY_SHARE = 0.9


class Note(NamedTuple):
    """A note is a remark on a run. `client_limited` marks one that explains a step which tokenpulse itself limited."""

    text: str
    client_limited: bool = False


def cautions(
    manifest: Manifest, steps: list[StepSummary], tallies: list[Tally], objectives: list[Objective]
) -> Iterator[Note]:
    fix = "To measure the server, add --workers or --ray, or use a quieter machine."
    for step in steps:
        if step.client_limited:
            text = f"At {step.load} tokenpulse itself was a limit: {step.client_limited_by}. {fix}"
            yield Note(text, client_limited=True)
    usable = [step for step in steps if step.requests.ok]
    texts = [
        *_overruns(manifest, usable),
        *_about_the_load(manifest, steps),
        *_about_goodput(steps, tallies),
        *_about_objectives(manifest, usable, objectives),
        *_about_phases(manifest, steps),
        *_about_tokens(manifest, usable),
        *_about_the_workload(manifest, steps),
    ]
    yield from map(Note, texts)


def _overruns(manifest: Manifest, usable: list[StepSummary]) -> Iterator[str]:
    for step in usable:
        # A search overloads the server on purpose, and only its answer's rates are of interest.
        is_telling = not manifest.config.get("search") or (step.confirming and step.verdict == "met")
        duration = manifest.steps[step.step].duration if is_telling else None
        if step.silent_seconds:
            silence = f"no request succeeded in the last {step.silent_seconds:.0f} s, so the server may have hung"
            yield f"At {step.load} {silence}. Rates cover that time too."
        elif duration and step.elapsed_seconds > _LONG_OVERRUN * duration:
            late = f"the last request ended {step.elapsed_seconds - duration:.1f} s after the step's {duration:g} s"
            yield f"At {step.load} {late}. Rates cover that wait too; a longer --duration makes it matter less."


def _about_the_load(manifest: Manifest, steps: list[StepSummary]) -> Iterator[str]:
    for step in steps:
        if step.doubt in ("cap", "conversations") and step.verdict == "met":  # The conclusion explains any other.
            yield f"At {step.load}, {step.reason}."
        elif step.unsent:
            yield f"At {step.load}, {step.unsent} requests were due but never sent."
    rows = manifest.config.get("dataset_rows")
    replayed = [sum(structs.astuple(step.requests)) + step.unsent for step in steps if step.speed and not step.partial]
    if rows and min(replayed, default=rows) < rows:
        yield f"A step replayed only the first {min(replayed)} of the trace's {rows} requests; the rest may be busier."
    if resent := sum(step.reconnects for step in steps):
        yield f"{resent} requests were sent again, because the server had closed a kept-alive connection."


def _about_goodput(steps: list[StepSummary], tallies: list[Tally]) -> Iterator[str]:
    unjudged = sum(tallies[step.step].unjudged for step in steps if step.goodput_per_second is not None)
    if unjudged:
        yield f"{unjudged} successful requests lack a figure that has an objective, so they do not count as goodput."


def _about_objectives(manifest: Manifest, usable: list[StepSummary], objectives: list[Objective]) -> Iterator[str]:
    scraped = [step for step in usable if step.phase_source == "scrape"]
    if any(result.value is None for step in scraped for result in step.slos):
        advice = profile_of(manifest.server.server).phase_percentiles_advice
        yield f"Phases from scrapes have only a mean; {advice}." if advice else "Phases from scrapes have only a mean."
    for objective in objectives:
        if objective.unit == "seconds" and objective.limit >= _SUSPICIOUS_SECONDS and not objective.unit_given:
            yield f"{objective.text} has no unit, so it means {objective.limit:g} seconds."


def _about_phases(manifest: Manifest, steps: list[StepSummary]) -> Iterator[str]:
    if any(step.requests.ok and step.phases is None and not step.partial for step in steps):
        profile = profile_of(manifest.server.server)
        encodes = any(step.task for step in steps)
        advice = "the replies do not time embeddings or reranking" if encodes else profile.phases_advice
        if profile.metrics and profile.metrics.times_requests:
            advice += "; scrapes stand in only if nothing else uses the server during a step"
        yield f"Phases are unknown: {advice}."
    inconsistencies = sum((Counter(step.inconsistencies) for step in steps), Counter())
    for kind, count in inconsistencies.items():
        yield f"The server's timings of {count} requests are in doubt: {INCONSISTENCIES.get(kind, kind)}"


def _about_tokens(manifest: Manifest, usable: list[StepSummary]) -> Iterator[str]:
    if any(step.output_tokens is None or step.input_tokens is None for step in usable):
        yield "The server did not count all tokens; give --tokenizer to count them."
    reasons = sum((Counter(step.no_tpot_reasons) for step in usable), Counter())
    for reason, count in reasons.items():
        yield f"The time per token of {count} streams is unknown: {NO_TPOT_REASONS.get(reason, reason)}"
    asked = sum(step.asked_output_tokens or 0 for step in usable)
    received = sum(step.output_tokens or 0 for step in usable)
    if empty := sum(step.empty_replies for step in usable):
        yield f"{empty} replies were empty."
    if all(step.output_tokens is not None for step in usable) and received < _SHORT_REPLY_SHARE * asked:
        why = "" if manifest.config.get("forces_length") else ", and the length was not forced"
        yield f"Replies held {received / asked:.0%} of the tokens asked for{why}. Rates use the real counts."


def _had_idle_clients(step: StepSummary) -> bool:
    return not step.partial and step.requests.ok + step.requests.failed < (step.concurrency or 0)


def _repeats_rows(steps: list[StepSummary], rows: int, turns: int, inputs: int) -> bool:
    """Tell whether any row was sent twice, because a step reached the next step's first row or its own."""
    used = sorted(
        (first_row(batch, rows), step.requests.ok * inputs / turns)
        for batch, step in enumerate(steps)
        if step.requests.ok
    )
    ends = [start for start, _ in used[1:]] + [start + rows for start, _ in used[:1]]
    return any(start + count > end for (start, count), end in zip(used, ends, strict=True))


def _about_the_workload(manifest: Manifest, steps: list[StepSummary]) -> Iterator[str]:
    rows = manifest.config.get("dataset_rows")
    is_trace = any(step.asked_input_tokens for step in steps)  # A trace's rows get new text each time.
    turns, inputs = manifest.config.get("turns", 1), manifest.config.get("inputs") or 1
    if rows and not is_trace and _repeats_rows(steps, rows, turns, inputs):
        yield "The dataset's rows were used more than once, which a prefix cache rewards."
    if any(_had_idle_clients(step) for step in steps):
        yield "A step had fewer requests than clients, so it never reached its concurrency; raise --requests."
    expected = manifest.expected_cache_hit_ratio
    if expected is not None:
        reported = any(step.requests.ok and step.cache_hit_ratio is not None for step in steps)
        remark = "" if reported else "; the server does not report its own"
        yield f"The workload was built for a prefix-cache hit rate of {expected:.0%}{remark}."
