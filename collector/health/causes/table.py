"""The causes in order. The first whose evidence moved is named, so each comes before those that it can bring about."""

from collector.health.causes import engine_stuck, gpu_fault, gpu_throttled, path, rollout

_IN_ORDER = (
    gpu_fault.CAUSE,
    engine_stuck.CAUSE,
    path.CAUSE,
    gpu_throttled.CAUSE,
    rollout.CAUSE,
)
CAUSES = {cause.name: cause for cause in _IN_ORDER}
