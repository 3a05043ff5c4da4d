"""The settings that describe a workload."""

from msgspec import Struct


class WorkloadSpec(Struct, frozen=True, kw_only=True):
    """Each field is the flag of the same name. Lengths are a number or a distribution, as the user wrote them."""

    seed: int = 0
    prompt: str | None = None
    system_prompt: str | None = None
    input_tokens: str | None = None
    output_tokens: str | None = None
    tokenizer: str | None = None
    count_template: bool = False
    shared_prefix_tokens: int = 0
    dataset: str | None = None
    dataset_format: str = "auto"
    dataset_field: str | None = None
    turns: int = 1
    system_tokens: int | None = None
    shared_ratio: float | None = None
    user_tokens: str | None = None
    cache_hit_ratio: float | None = None
