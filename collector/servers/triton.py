"""NVIDIA Triton. Its replies hold no timings or counts, and its metrics are microsecond totals on another port."""

from typing import Any
from urllib.parse import quote

from collector.data.snapshot import Histogram, Snapshot, known
from collector.protocols.decoder import field
from collector.protocols.prometheus_text import Page
from collector.servers.profile import Lookup, Profile, Server, text

HTTP_PORT, METRICS_PORT = 8000, 8002
_DURATIONS = {
    "queue": ("queue_duration_us",),
    "inference": ("compute_input_duration_us", "compute_infer_duration_us", "compute_output_duration_us"),
    "request_duration": ("request_duration_us",),
}
_FAILURES = {"REJECTED": "overloaded", "CANCELED": "cancelled"}


def _objects(value: Any) -> list[dict[str, Any]]:
    entries = value[:1000] if isinstance(value, list) else []
    return [entry for entry in entries if isinstance(field(entry, "name"), str)]


def identify(get: Lookup, model: str | None) -> Server | None:
    about = get("/v2")
    if field(about, "name") != "triton":
        return None
    models: tuple[str, ...] = ()
    if model is None:
        models = tuple(dict.fromkeys(entry["name"] for entry in _objects(get("/v2/repository/index", {"ready": True}))))
        model = models[0] if len(models) == 1 else None
    if model is None:
        return Server(kind="triton", version=text(about.get("version")), models=models)
    config = get(f"/v2/models/{quote(model)}/config")
    inputs = {
        entry["name"]: (str(entry.get("datatype")), min(len(entry["shape"]), 8))
        for entry in _objects(field(get(f"/v2/models/{quote(model)}"), "inputs"))
        if isinstance(entry.get("shape"), list)
    }
    decoupled = None if config is None else bool(field(config, "model_transaction_policy", "decoupled"))
    return Server(kind="triton", model=model, version=text(about.get("version")), decoupled=decoupled, inputs=inputs)


def plausible_share(server: Server) -> float:
    """Triton stops its clock when a model's execute() returns. A decoupled model may return long before it answers."""
    if server.kind != "triton":
        return 0.0
    return 0.01 if server.decoupled is False else 0.5


def snapshot(page: Page, model: str | None) -> Snapshot:
    """Other models' figures never stand in for ours: an ensemble and its parts would count one request many times."""
    if model is not None:
        page = page.where(lambda labels: labels.get("model") == model)
    successes = page.total("request_success")
    histograms = {}
    for ours, theirs in _DURATIONS.items():
        parts = known({name: page.total(name) for name in theirs})
        if successes is not None and parts:
            histograms[ours] = Histogram(successes, sum(parts.values()) / 1e6)
    return Snapshot(
        gauges=known({"requests_waiting": page.total("pending_request_count")}),
        requests=known({"ok": successes, **page.grouped("request_failure", "reason", _FAILURES, "server_error")}),
        histograms=histograms,
    )


PROFILE = Profile(
    title="Triton",
    identify=identify,
    timing=lambda headers, report: None,
    snapshot=snapshot,
    prefix="nv_inference_",
    series=(
        *(name for names in _DURATIONS.values() for name in names),
        *("request_success", "request_failure", "pending_request_count"),
    ),
    default_api="generate",
    scrape_lineup=True,
    metrics_advice=f"Triton serves them on another port; give --metrics-url, such as http://HOST:{METRICS_PORT}/metrics",
    phases_advice="Triton's replies hold no timings",
)
