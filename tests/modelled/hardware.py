"""What a step costs on each modelled server. Those with constants follow data sheets."""

from dataclasses import dataclass

from tests.modelled.kernels import MeasuredHardware


@dataclass(frozen=True, kw_only=True)
class Hardware:
    step: float  # Every decode step takes this many seconds, and the next three add to it.
    per_request: float
    per_context_token: float
    knee: tuple[int, float] = (0, 0.0)  # Each request above this batch size adds this much more.
    per_prompt_token: float
    attention: float  # A prompt token costs this much more for each token before it.
    max_batch: int
    kv_tokens: int
    chunk: int | None  # A step holds this many prompt tokens. Without chunks, a prefill stalls decoding.
    jitter: float = 0.03

    @property
    def kind(self):
        """A chunking server exports its metrics as vLLM does, and a stalling one as TGI does."""
        return "vllm" if self.chunk else "tgi"

    def decode_seconds(self, batch, context):
        above_knee = max(batch - self.knee[0], 0) * self.knee[1]
        return self.step + self.per_request * batch + above_knee + self.per_context_token * context

    def prefill_seconds(self, tokens, before):
        return tokens * (self.per_prompt_token + self.attention * (before + tokens / 2))


SERVERS = {
    "small-chunked": Hardware(
        step=0.0105, per_request=5e-5, per_context_token=9e-8, per_prompt_token=7e-5, attention=2.5e-9,
        max_batch=256, kv_tokens=440_000, chunk=2048,
    ),
    "large-stalling": Hardware(
        step=0.026, per_request=8e-5, per_context_token=7e-8, per_prompt_token=1.7e-4, attention=2.5e-9,
        max_batch=128, kv_tokens=500_000, chunk=None,
    ),
    "small-stalling": Hardware(
        step=0.007, per_request=3e-5, per_context_token=6e-8, knee=(40, 8e-5), per_prompt_token=4e-5, attention=1.5e-9,
        max_batch=96, kv_tokens=350_000, chunk=None, jitter=0.06,
    ),
    "large-chunked": Hardware(
        step=0.032, per_request=2e-4, per_context_token=5e-8, knee=(64, 1e-4), per_prompt_token=2.6e-4, attention=4e-9,
        max_batch=160, kv_tokens=280_000, chunk=768, jitter=0.05,
    ),
    "medium-chunked": Hardware(
        step=0.018, per_request=1.1e-4, per_context_token=6e-8, knee=(96, 5e-5), per_prompt_token=1.2e-4,
        attention=2e-9, max_batch=192, kv_tokens=600_000, chunk=4096, jitter=0.04,
    ),
    "medium-stalling": Hardware(
        step=0.015, per_request=6e-5, per_context_token=1.1e-7, per_prompt_token=9e-5, attention=3e-9,
        max_batch=64, kv_tokens=320_000, chunk=None, jitter=0.05,
    ),
    "measured-kernels": MeasuredHardware(gpu="RTXPRO6000", max_batch=256, kv_tokens=540_000),
}  # fmt: skip
