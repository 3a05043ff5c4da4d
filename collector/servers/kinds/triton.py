"""NVIDIA Triton. Its replies hold no timings or counts, and its metrics are microsecond totals on another port."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from collector.base.json_text import inner_json
from collector.base.mappings import drop_none
from collector.config.address import Address
from collector.data.snapshot import Histogram, Snapshot
from collector.protocols import shape
from collector.protocols.bodies import Body, GenerationParams, sampling_fields
from collector.protocols.exposition import Exposition
from collector.protocols.json_values import dig
from collector.protocols.paths import PathDecoder, strings_in
from collector.servers.metrics_mapping import MetricsMapping
from collector.servers.profile import NativeApi, Profile
from collector.servers.routes import Route
from collector.servers.server_info import Lookup, ServerInfo, entries_with, label_text

_HTTP_PORT, _METRICS_PORT = 8000, 8002
_MODEL_PATH = re.compile(
    r"(?P<base>(?P<root>.*)/v2/models/(?P<model>[^/]+)(/versions/[^/]+)?)(/(?P<endpoint>infer|generate|generate_stream))?"
)
_DURATIONS = {
    "queue": ("queue_duration_us",),
    "inference": ("compute_input_duration_us", "compute_infer_duration_us", "compute_output_duration_us"),
    "request_duration": ("request_duration_us",),
}
_OUTCOME_OF_FAILURE = {"REJECTED": "overloaded", "CANCELED": "cancelled"}
_HIGHEST_RANK = 8


class Tensor(NamedTuple):
    datatype: str
    rank: int


class ModelDetails(NamedTuple):
    decoupled: bool | None  # A decoupled model answers more than once. None means that its config was not readable.
    inputs: dict[str, Tensor]


def _details(server: ServerInfo) -> ModelDetails:
    return server.details or ModelDetails(None, {})


def _parse_route(path: str) -> Route | None:
    match = _MODEL_PATH.fullmatch(path)
    if match is None:
        return None
    return Route(match["root"], match["base"], match["endpoint"], unquote(match["model"]), kind="triton")


def identify(get: Lookup, model: str | None) -> ServerInfo | None:
    about = get("/v2")
    if dig(about, "name") != "triton":
        return None
    version = label_text(about.get("version"))
    if model is None:
        ready = entries_with("name", get("/v2/repository/index", {"ready": True}))
        names = tuple(dict.fromkeys(entry["name"] for entry in ready))
        if len(names) != 1:
            return ServerInfo(kind="triton", version=version, offered_models=names)
        model = names[0]
    details = _read_model(get, model)
    decoupled = bool(details.decoupled)
    return ServerInfo(
        kind="triton", model=model, version=version, streams_only=decoupled, underreports=decoupled, details=details
    )


def _read_model(get: Lookup, model: str) -> ModelDetails:
    config = get(f"/v2/models/{quote(model)}/config")
    decoupled = None if config is None else bool(dig(config, "model_transaction_policy", "decoupled"))
    inputs = {}
    for entry in entries_with("name", dig(get(f"/v2/models/{quote(model)}"), "inputs")):
        if isinstance(entry.get("shape"), list):
            inputs[entry["name"]] = Tensor(str(entry.get("datatype")), min(len(entry["shape"]), _HIGHEST_RANK))
    return ModelDetails(decoupled, inputs)


def _model_path(route: Route, server: ServerInfo) -> str:
    """--model overrides the model in the URL, whose version then no longer applies."""
    if route.model and server.model in (None, route.model):
        return route.base
    return f"{route.root}/v2/models/{quote(server.model or '')}"


def _generate_path(route: Route, server: ServerInfo, stream: bool) -> str:
    model_path = _model_path(route, server)
    return f"{model_path}/generate_stream" if stream else f"{model_path}/generate"


def _declared_inputs(params: GenerationParams, inputs: dict[str, Tensor]) -> Body:
    """Return the prompt, and those of our other parameters that the model declares as inputs."""
    string_inputs = [name for name, tensor in inputs.items() if tensor.datatype == "BYTES"]
    prompt_input = "text_input" if "text_input" in string_inputs or not string_inputs else string_inputs[0]
    offered = {"max_tokens": params.max_tokens, "stream": params.stream, "exclude_input_in_output": True}
    offered |= sampling_fields(params)
    return {prompt_input: params.text, **{name: value for name, value in offered.items() if name in inputs}}


def _generate_body(params: GenerationParams, server: ServerInfo) -> Body:
    declared = _declared_inputs(params, _details(server).inputs)
    parameters = {"max_tokens": params.max_tokens, **sampling_fields(params)}
    return {**declared, "parameters": {name: value for name, value in parameters.items() if name not in declared}}


def _infer_body(params: GenerationParams, server: ServerInfo) -> Body:
    inputs = _details(server).inputs
    tensors = []
    for name, value in _declared_inputs(params, inputs).items():
        datatype, rank = inputs.get(name, Tensor("BYTES", 1))
        tensors.append({"name": name, "shape": [1] * rank, "datatype": datatype, "data": [value]})
    return {"inputs": tensors}


def _outputs(document: dict[str, Any]) -> dict[str, Any]:
    """/infer lists its outputs as tensors, and /generate has them as fields."""
    tensors = document.get("outputs")
    if isinstance(tensors, list) and all(isinstance(tensor, dict) for tensor in tensors):
        return {str(tensor.get("name")): tensor.get("data") for tensor in tensors if tensor.get("datatype") == "BYTES"}
    return {key: value for key, value in document.items() if key not in ("id", "model_name", "model_version")}


class _OutputDecoder(PathDecoder):
    """Without --text-path, the text is the model's `text_output`, or else its first string output."""

    finds_text_unaided = True

    def find_text(self, document: Any) -> list[str]:
        if self.paths.text or not isinstance(document, dict):
            return super().find_text(document)
        outputs = _outputs(document)
        for output in (outputs.get("text_output"), *outputs.values()):
            texts = strings_in([output])
            if any(inner_json(text) for text in texts):
                self.countable = False  # The text is wrapped in JSON, which would inflate a count of its tokens.
                self.path_suggestions = shape.suggestions(document)
            if texts:
                return texts
        return []


def _plausible_share(server: ServerInfo) -> float:
    """Triton stops its clock when a model's execute() returns. A decoupled model may return long before it answers."""
    return 0.01 if _details(server).decoupled is False else 0.5


def _metrics_address(address: Address, route: Route) -> Address | None:
    """The metrics port can be guessed only where Triton is reached directly, on its usual port."""
    if address.port != _HTTP_PORT or route.root:
        return None
    return Address("http", address.host, _METRICS_PORT, "/metrics")


def snapshot(exposition: Exposition, model: str | None) -> Snapshot:
    """Other models' series never stand in for ours: an ensemble and its parts would count one request many times."""
    if model is not None:
        exposition = exposition.where(lambda labels: labels.get("model") == model)
    successes = exposition.total("request_success")
    histograms = {}
    for ours, theirs in _DURATIONS.items():
        microseconds = drop_none({name: exposition.total(name) for name in theirs})
        if successes is not None and microseconds:
            histograms[ours] = Histogram(successes, sum(microseconds.values()) / 1e6)
    failures = exposition.grouped("request_failure", "reason", _OUTCOME_OF_FAILURE, "server_error")
    return Snapshot(
        gauges=drop_none({"requests_waiting": exposition.total("pending_request_count")}),
        requests=drop_none({"ok": successes, **failures}),
        histograms=histograms,
    )


PROFILE = Profile(
    title="Triton",
    identify=identify,
    parse_route=_parse_route,
    default_api="generate",
    native_apis={
        "generate": NativeApi(path=_generate_path, body=_generate_body, decoder=_OutputDecoder),
        "infer": NativeApi(
            path=lambda route, server, stream: f"{_model_path(route, server)}/infer",
            body=_infer_body,
            decoder=_OutputDecoder,
            modes=("plain",),
        ),
    },
    has_chat=False,
    needs_model=True,
    has_free_form_bodies=True,
    path_decoder=_OutputDecoder,
    plausible_share=_plausible_share,
    metrics=MetricsMapping(
        prefix="nv_inference_",
        families=(
            *(name for names in _DURATIONS.values() for name in names),
            *("request_success", "request_failure", "pending_request_count"),
        ),
        snapshot=snapshot,
        times_requests=True,
        address=_metrics_address,
        main_figures=("requests_waiting",),
    ),
    metrics_advice=f"Triton serves them on another port; give --metrics-url, such as http://HOST:{_METRICS_PORT}/metrics",
    phases_advice="Triton's replies hold no timings",
)
