"""Hugging Face Text Generation Inference, 1.4 to 3.x."""

from collections.abc import Mapping
from typing import Any

from collector.data.lineup import Timing
from collector.data.snapshot import Snapshot, known
from collector.protocols.decoder import field
from collector.protocols.phasemap import seconds
from collector.protocols.prometheus_text import Page
from collector.servers.profile import Lookup, Profile, Server, Tokenize, text

_HISTOGRAMS = {
    "validation": "request_validation_duration",
    "queue": "request_queue_duration",
    "inference": "request_inference_duration",
    "request_duration": "request_duration",
    "reported_time_per_token": "request_mean_time_per_token_duration",
}
_FAILURES = {"validation": "invalid", "template": "invalid", "overloaded": "overloaded", "dropped": "cancelled"}


def identify(get: Lookup, model: str | None) -> Server | None:
    info = get("/info")
    if not isinstance(field(info, "model_id"), str):
        return None
    return Server(kind="tgi", model=model or info["model_id"], version=text(info.get("version")))


def timing(headers: Mapping[str, str], report: Mapping[str, Any]) -> Timing | None:
    if "x-total-time" not in headers and "x-inference-time" not in headers:
        return None

    def milliseconds(name: str) -> float | None:
        return seconds(headers.get(name), 0.001)

    # x-compute-time is the total unrounded, in seconds. Before 1.4.3 it was whole milliseconds, and gateways set it
    # too, so it is used only where it agrees.
    total, exact = milliseconds("x-total-time"), seconds(headers.get("x-compute-time"), 1)
    if exact is not None and (abs(exact - total) < 0.002 if total is not None else "." in headers["x-compute-time"]):
        total = exact
    return Timing(
        source="headers",
        total=total,
        validation=milliseconds("x-validation-time"),
        queue=milliseconds("x-queue-time"),
        inference=milliseconds("x-inference-time"),
        per_token=milliseconds("x-time-per-token"),
    )


def snapshot(page: Page, model: str | None) -> Snapshot:
    # The skipped-tokens summary gets one observation for each request at each step: the tokens emitted, minus one.
    steps, extra = page.total("request_skipped_tokens_count"), page.total("request_skipped_tokens_sum")
    live = None if steps is None or extra is None else steps + extra
    finished = page.total("request_generated_tokens_sum")
    failures = page.grouped("request_failure", "err", _FAILURES, "server_error")
    requests = known({"ok": page.total("request_success"), **failures})
    if requests:  # TGI makes a counter when it first counts, and a rate would miss that first burst
        requests = dict.fromkeys(("ok", "server_error", *_FAILURES.values()), 0.0) | requests
    return Snapshot(
        gauges=known(
            {"requests_waiting": page.total("queue_size"), "requests_running": page.total("batch_current_size")}
        ),
        counters=known(
            {
                "output_tokens": finished if live is None else live,
                "finished_output_tokens": finished,
                "input_tokens": page.total("request_input_length_sum"),
            }
        ),
        requests=requests,
        histograms=known({ours: page.histogram(theirs) for ours, theirs in _HISTOGRAMS.items()}),
        live=live is not None,
    )


PROFILE = Profile(
    title="TGI",
    identify=identify,
    timing=timing,
    snapshot=snapshot,
    prefix="tgi_",
    series=(
        *_HISTOGRAMS.values(),
        *("request_skipped_tokens_count", "request_skipped_tokens_sum", "request_generated_tokens_sum"),
        *("request_input_length_sum", "request_success", "request_failure", "queue_size", "batch_current_size"),
    ),
    default_api="generate",
    tokenize=Tokenize(body=lambda prompt, model: {"inputs": prompt}, tokens_key=None),
    scrape_lineup=True,
    phases_advice="TGI sends timing headers on plain replies only, and a gateway may strip them",
)
