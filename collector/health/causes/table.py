"""The causes in order. The first whose evidence moved is named, so each comes before those that it can bring about."""

from importlib import import_module

from collector.health.cause import Cause

_MODULES_IN_ORDER = (
    "gpu_fault",
    "engine_stuck",
    "path",
    "gpu_throttled",
    "kv_transfer",
    "more_traffic",
    "longer_prompts",
    "rollout",
    "speculation",
    "kv_cache_full",
    "prefix_cache",
)
CAUSES: dict[str, Cause] = {name: import_module(f"{__package__}.{name}").CAUSE for name in _MODULES_IN_ORDER}
