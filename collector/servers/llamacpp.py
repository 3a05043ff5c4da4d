"""llama.cpp's llama-server. It reports prefill and decode, but no queue time and no total."""

from collections.abc import Mapping
from typing import Any

from collector.data.lineup import Timing
from collector.data.snapshot import Snapshot, known
from collector.protocols.decoder import field
from collector.protocols.phasemap import seconds
from collector.protocols.prometheus_text import Page
from collector.servers.profile import Lookup, Profile, Server, Tokenize, listed_models, text


def identify(get: Lookup, model: str | None) -> Server | None:
    if not (models := listed_models(get, "llamacpp")):
        return None
    properties = get("/props")
    return Server(
        kind="llamacpp",
        model=model or models[0],
        version=text(field(properties, "build_info")),
        has_metrics=field(properties, "endpoint_metrics") is not False,
    )


def timing(headers: Mapping[str, str], report: Mapping[str, Any]) -> Timing | None:
    prefill = seconds(field(report, "timings", "prompt_ms"), 0.001)
    decode = seconds(field(report, "timings", "predicted_ms"), 0.001)
    if prefill is None or decode is None:
        return None
    return Timing(source="body", inference=prefill + decode, prefill=prefill, decode=decode)


def snapshot(page: Page, model: str | None) -> Snapshot:
    """`prompt_tokens_total` leaves out cached tokens, so it is not our `input_tokens`."""
    gauges = {
        "requests_waiting": page.total("requests_deferred"),
        "requests_running": page.total("requests_processing"),
    }
    return Snapshot(gauges=known(gauges), counters=known({"output_tokens": page.total("tokens_predicted")}))


PROFILE = Profile(
    title="llama.cpp",
    identify=identify,
    timing=timing,
    snapshot=snapshot,
    prefix="llamacpp_",
    series=("requests_deferred", "requests_processing", "tokens_predicted"),
    forces_length=True,
    tokenize=Tokenize(body=lambda prompt, model: {"content": prompt}, tokens_key="tokens"),
    metrics_advice="start llama-server with --metrics",
    phases_advice="the reply had no 'timings' object; a gateway may strip it",
)
