"""These settings are fixed when the simulator starts. `--help` imports this module, so it must load quickly."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SimulatorSettings:
    """The prefill and decode costs and `keep_alive` are in seconds."""

    model: str = "tokenpulse/simulated"
    tgi_version: str = "3.3.6"
    max_batch_size: int = 16
    max_concurrent_requests: int = 128
    prefill_base: float = 0.015
    prefill_per_token: float = 0.0001
    decode_base: float = 0.010
    decode_per_request: float = 0.0005
    max_input_tokens: int = 8191
    max_total_tokens: int = 8192
    prefix_cache_tokens: int = 131_072
    eos_after: int | None = None
    live_tokens: bool = True
    api_key: str | None = None
    keep_alive: float = 15.0
    otlp_url: str | None = None
