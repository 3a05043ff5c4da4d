"""These are the bodies of the /sim routes, which make the running simulator go wrong."""

from typing import Annotated, Literal

import msgspec

Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
Count = Annotated[int, msgspec.Meta(ge=0)]


class InjectedFaults(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults mean a healthy server. A new set replaces the old one, for requests in flight too."""

    decode_slowdown: Annotated[float, msgspec.Meta(gt=0, le=1_000_000)] = 1.0
    accepted_drafts: Annotated[int, msgspec.Meta(ge=0, le=16)] = 0  # A decode step gives this many more tokens free.
    queue_delay_seconds: Seconds = 0.0  # Each request waits this long in the queue, while the batch runs on.
    inference_delay_seconds: Seconds = 0.0  # This wait lies between a request's slot and its prefill.
    validation_delay_seconds: Seconds = 0.0  # This wait precedes the queue. Once begun, it runs its course.
    network_delay_seconds: Seconds = 0.0  # The server's own timings miss this wait. It also runs its course.
    overload: bool = False  # Every new request is refused.
    hang: bool = False  # The engine stops, while /health and /metrics still answer.
    error_after_tokens: Count | None = None  # A request that wants more tokens gets a 424 or an error event.
    cut_after_tokens: Count | None = None  # A request that wants more tokens loses its connection.
    replies: Literal["ok", "empty", "garbled", "repeated"] = "ok"
    metrics: Literal["ok", "error", "hang", "empty"] = "ok"
    gpu_clock_share: Annotated[float, msgspec.Meta(ge=0.01, le=1)] = 1.0  # Steps slow down with one GPU's clock.
    gpu_xid: Annotated[int, msgspec.Meta(ge=0, le=999)] = 0  # One GPU reports this Xid. It has no other effect.
    gpu_metrics: Literal["ok", "error", "empty"] = "ok"


class RestartRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The server closes its port for `down_seconds`, and comes back serving `model` if that is given."""

    down_seconds: Seconds
    model: Annotated[str, msgspec.Meta(min_length=1)] | None = None
