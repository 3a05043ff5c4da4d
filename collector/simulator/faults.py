"""These are the bodies of the /sim routes, which make the running simulator go wrong."""

from typing import Annotated, Literal

import msgspec

Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
Count = Annotated[int, msgspec.Meta(ge=0)]


class InjectedFaults(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults mean a healthy server. docs/simulator.md describes each fault."""

    decode_slowdown: Annotated[float, msgspec.Meta(gt=0, le=1_000_000)] = 1.0
    accepted_drafts: Annotated[int, msgspec.Meta(ge=0, le=16)] = 0
    queue_delay_seconds: Seconds = 0.0
    inference_delay_seconds: Seconds = 0.0
    validation_delay_seconds: Seconds = 0.0
    network_delay_seconds: Seconds = 0.0
    overload: bool = False
    hang: bool = False
    error_after_tokens: Count | None = None
    cut_after_tokens: Count | None = None
    replies: Literal["ok", "empty", "garbled", "repeated"] = "ok"
    metrics: Literal["ok", "error", "hang", "empty"] = "ok"
    gpu_clock_share: Annotated[float, msgspec.Meta(ge=0.01, le=1)] = 1.0
    gpu_xid: Annotated[int, msgspec.Meta(ge=0, le=999)] = 0
    gpu_metrics: Literal["ok", "error", "empty"] = "ok"


class RestartRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The server closes its port for `down_seconds`, and comes back serving `model` if that is given."""

    down_seconds: Seconds
    model: Annotated[str, msgspec.Meta(min_length=1)] | None = None
