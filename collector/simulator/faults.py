"""What can be made to go wrong while the simulator runs: the bodies of the /sim routes."""

from typing import Annotated, Literal

import msgspec

Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
Count = Annotated[int, msgspec.Meta(ge=0)]


class Faults(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    decode_slowdown: Annotated[float, msgspec.Meta(gt=0, le=1_000_000)] = 1.0
    queue_delay_seconds: Seconds = 0.0
    inference_delay_seconds: Seconds = 0.0
    validation_delay_seconds: Seconds = 0.0
    network_delay_seconds: Seconds = 0.0
    overload: bool = False
    hang: bool = False
    error_after_tokens: Count | None = None
    cut_after_tokens: Count | None = None
    metrics: Literal["ok", "error", "hang", "empty"] = "ok"


class Restart(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    down_seconds: Seconds
    model: Annotated[str, msgspec.Meta(min_length=1)] | None = None
