"""Add what the GPUs did to a step's summary."""

from msgspec import structs

from collector.data.gpu import GpuUse
from collector.results.store import StoredScrape
from collector.results.summary import StepSummary

_OTHER_TOKENS = 0.05  # Servers and clients count a reply's first and last tokens differently.


def with_gpu_figures(step: StepSummary, use: GpuUse, brackets: list[StoredScrape]) -> StepSummary:
    note = use.note or _doubt_about_tokens(step, brackets)
    rate = step.output_tokens_per_second
    return structs.replace(
        step,
        gpus=use.gpus or None,
        gpu_utilization_ratio=use.use,
        gpu_watts=use.watts,
        gpu_lowest_clock_mhz=use.lowest_clock_mhz,
        gpu_highest_celsius=use.highest_celsius,
        gpu_joules_per_output_token=use.watts / rate if use.watts and rate and not note else None,
        gpu_note=note,
    )


def _doubt_about_tokens(step: StepSummary, brackets: list[StoredScrape]) -> str | None:
    if not step.output_tokens:
        return "no output token was counted"
    if step.partial:
        return "the step was cut short"
    counts = {each.role: each.snapshot.counters.get("output_tokens") for each in brackets if each.snapshot}
    before, after = counts.get("before") or 0, counts.get("after")
    if "before" in counts and after and after - before > (1 + _OTHER_TOKENS) * step.output_tokens + step.requests.ok:
        return "the server also made tokens for other traffic, or for requests that did not succeed"
    return None
