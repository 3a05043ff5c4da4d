"""Refuse workload settings that are out of range, conflict, or would have no effect."""

from collector.base.errors import ConfigError
from collector.config.lengths import MAX_TOKENS, parse_lengths
from collector.workload.spec import WorkloadSpec

_DEFAULTS = WorkloadSpec()
_CONVERSATION = ("system_tokens", "shared_ratio", "user_tokens", "cache_hit_ratio")
_GENERATED = ("input_tokens", "count_template", "shared_prefix_tokens", *_CONVERSATION)

_CONFLICTS = (
    ("prompt", ("dataset",), "give one source of prompts"),
    ("prompt", _GENERATED, "a given prompt is sent as it is"),
    ("dataset", _GENERATED, "a dataset's rows set the prompts"),
    ("system_prompt", ("system_tokens", "shared_ratio", "cache_hit_ratio"), "a given system prompt is sent as it is"),
    ("cache_hit_ratio", ("system_tokens", "user_tokens"), "the ratio and --input-tokens set that length"),
    ("input_tokens", ("user_tokens",), "both set the length of the user's messages"),
    ("shared_prefix_tokens", ("turns", *_CONVERSATION), "conversations share a prefix through --system-tokens"),
)
_NEEDS = (
    ("count_template", ("tokenizer",)),
    ("dataset_format", ("dataset",)),
    ("dataset_field", ("dataset",)),
    ("shared_ratio", ("system_tokens", "cache_hit_ratio")),
)


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def _given(spec: WorkloadSpec, field: str) -> bool:
    return bool(getattr(spec, field) != getattr(_DEFAULTS, field))


def is_conversation(spec: WorkloadSpec) -> bool:
    return any(_given(spec, field) for field in ("turns", *_CONVERSATION))


def _check_values(spec: WorkloadSpec) -> None:
    if spec.turns < 1:
        raise ConfigError(f"--turns must be at least 1, not {spec.turns}")
    for field in ("shared_prefix_tokens", "system_tokens"):
        if not 0 <= (getattr(spec, field) or 0) <= MAX_TOKENS:
            raise ConfigError(f"{_flag(field)} must be from 0 to {MAX_TOKENS:,}, not {getattr(spec, field)}")
    if not 0 <= (spec.shared_ratio or 0) <= 1:
        raise ConfigError(f"--shared-ratio must be from 0 to 1, not {spec.shared_ratio:g}")
    if not 0 <= (spec.cache_hit_ratio or 0) < 1:
        raise ConfigError(f"--cache-hit-ratio must be at least 0 and under 1, not {spec.cache_hit_ratio:g}")
    for field in ("prompt", "tokenizer", "dataset", "dataset_field"):
        if _given(spec, field) and not getattr(spec, field).strip():
            raise ConfigError(f"{_flag(field)} is empty")
    for field in ("input_tokens", "output_tokens", "user_tokens"):
        if _given(spec, field):
            parse_lengths(getattr(spec, field), _flag(field))


def validate(spec: WorkloadSpec) -> None:
    """The checks that need no tokenizer, file or server."""
    _check_values(spec)
    for field, others, reason in _CONFLICTS:
        for other in others:
            if _given(spec, field) and _given(spec, other):
                raise ConfigError(f"{_flag(field)} cannot be used with {_flag(other)}: {reason}")
    for field, others in _NEEDS:
        if _given(spec, field) and not any(_given(spec, other) for other in others):
            raise ConfigError(f"{_flag(field)} needs {' or '.join(map(_flag, others))}")
