"""The causes in order. The first whose evidence moved is named, so each comes before those that it can bring about."""

from collector.health.causes import engine_stuck, path, rollout

_IN_ORDER = (
    engine_stuck.CAUSE,
    path.CAUSE,
    rollout.CAUSE,
)
CAUSES = {cause.name: cause for cause in _IN_ORDER}
