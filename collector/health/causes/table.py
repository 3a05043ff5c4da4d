"""The causes in order. The first whose evidence moved is named, so each comes before those that it can bring about."""

from collector.health.causes import (
    engine_stuck,
    gpu_fault,
    gpu_throttled,
    kv_cache_full,
    kv_transfer,
    longer_prompts,
    more_traffic,
    path,
    prefix_cache,
    rollout,
    speculation,
)

_IN_ORDER = (
    gpu_fault.CAUSE,
    engine_stuck.CAUSE,
    path.CAUSE,
    gpu_throttled.CAUSE,
    kv_transfer.CAUSE,
    more_traffic.CAUSE,
    longer_prompts.CAUSE,
    rollout.CAUSE,
    speculation.CAUSE,
    kv_cache_full.CAUSE,
    prefix_cache.CAUSE,
)
CAUSES = {cause.name: cause for cause in _IN_ORDER}
