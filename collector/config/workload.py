"""The typed settings of a workload, and the combinations of them that make no sense."""

from dataclasses import dataclass

from collector.base.errors import ConfigError
from collector.config.images import ImageSize
from collector.config.lengths import Lengths
from collector.config.options import default
from collector.config.origins import NO_ORIGINS, Origins

_CONVERSATION = ("system_tokens", "shared_ratio", "user_tokens", "cache_hit_ratio")
_GENERATED = ("input_tokens", "count_template", "shared_prefix_tokens", *_CONVERSATION)

# Each row has a setting, those that it cannot be used with, and the reason.
_CONFLICTS = (
    ("prompt", ("dataset",), "give one source of prompts"),
    ("prompt", _GENERATED, "a given prompt is sent as it is"),
    ("dataset", _GENERATED, "a dataset's rows set the prompts"),
    ("system_prompt", ("system_tokens", "shared_ratio", "cache_hit_ratio"), "a given system prompt is sent as it is"),
    ("cache_hit_ratio", ("system_tokens", "user_tokens"), "the ratio and --input-tokens set that length"),
    ("input_tokens", ("user_tokens",), "both set the length of the user's messages"),
    ("shared_prefix_tokens", ("turns", *_CONVERSATION), "conversations share a prefix through --system-tokens"),
)
# Each row has a setting, and those of which it needs one.
_NEEDS = (
    ("count_template", ("tokenizer",)),
    ("dataset_format", ("dataset",)),
    ("dataset_field", ("dataset",)),
    ("trace_time_unit", ("dataset",)),
    ("trace_block_tokens", ("dataset",)),
    ("shared_ratio", ("system_tokens", "cache_hit_ratio")),
)


@dataclass(frozen=True, kw_only=True)
class WorkloadSpec:
    """Each field is the option of the same name. The constructor refuses settings that conflict or have no effect."""

    seed: int = 0
    prompt: str | None = None
    system_prompt: str | None = None
    input_tokens: Lengths | None = None
    output_tokens: Lengths | None = None
    images: int | None = None
    image_size: ImageSize | None = None
    tokenizer: str | None = None
    count_template: bool = False
    shared_prefix_tokens: int = default("shared_prefix_tokens")
    dataset: str | None = None
    dataset_format: str = default("dataset_format")
    dataset_field: str | None = None
    trace_time_unit: str | None = None
    trace_block_tokens: int | None = None
    turns: int = default("turns")
    system_tokens: int | None = None
    shared_ratio: float | None = None
    user_tokens: Lengths | None = None
    cache_hit_ratio: float | None = None
    origins: Origins = NO_ORIGINS

    def __post_init__(self) -> None:
        mention = self.origins.mention
        for key, others, reason in _CONFLICTS:
            for other in others:
                if self._is_set(key) and self._is_set(other):
                    raise ConfigError(f"{mention(key)} cannot be used with {mention(other)}: {reason}")
        for key, others in _NEEDS:
            if self._is_set(key) and not any(map(self._is_set, others)):
                raise ConfigError(f"{mention(key)} needs {' or '.join(map(mention, others))}")

    def _is_set(self, key: str) -> bool:
        """The class attribute holds a field's default."""
        return bool(getattr(self, key) != getattr(WorkloadSpec, key))

    @property
    def is_conversation(self) -> bool:
        return any(map(self._is_set, ("turns", *_CONVERSATION)))

    @property
    def input_lengths(self) -> Lengths:
        """The lengths of generated prompts."""
        return self.input_tokens or _DEFAULT_INPUT

    @property
    def output_lengths(self) -> Lengths:
        """The lengths to ask for, where a dataset gives none of its own."""
        return self.output_tokens or _DEFAULT_OUTPUT


_DEFAULT_INPUT: Lengths = default("input_tokens", "bench")
_DEFAULT_OUTPUT: Lengths = default("output_tokens", "bench")
