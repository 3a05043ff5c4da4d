"""Bring learned state of format 1 into the present format, with all that it had learned."""

from typing import Any

import msgspec
from msgspec import Struct, structs

from collector.data.status import Identity
from collector.health.detector import DetectorState
from collector.health.incidents import Incident
from collector.health.learning.learners import LearnersState
from collector.health.learning.regression import Sample

_WITH_STEP_FEATURES = ("step", "server step", "traffic", "first token")
_LONGEST_CONTEXT = 4  # Format 1 lacks the feature at this index, which is 0 wherever it is not known.
_PAGED_BELOW = 0.75


class _Detector(Struct):
    identity: Identity | None = None
    checks: LearnersState = {}
    batch_limit: float | None = None
    open_since: dict[str, float] = {}
    saved_at: float | None = None
    lowest_speed_ratio: float | None = None


class _File(Struct):
    target: str
    detector: _Detector


def from_format_1(data: bytes) -> dict[str, Any]:
    file = msgspec.json.decode(data, type=_File)
    old = file.detector
    for name in _WITH_STEP_FEATURES:
        for memory in (learner.memory for learner in old.checks.get(name, {}).values()):
            memory.learned = list(map(_with_longest_context, memory.learned))
            memory.waiting = list(map(_with_longest_context, memory.waiting))
    state = DetectorState(
        identity=old.identity,
        learned=old.checks,
        batch_limit=old.batch_limit,
        incidents={name: _incident(name, since, old.lowest_speed_ratio) for name, since in old.open_since.items()},
        saved_at=old.saved_at,
    )
    return {"format": 2, "target": file.target, "detector": state}


def _with_longest_context(sample: Sample) -> Sample:
    features = sample.features
    return structs.replace(sample, features=(*features[:_LONGEST_CONTEXT], 0.0, *features[_LONGEST_CONTEXT:]))


def _incident(name: str, since: float, lowest_speed_ratio: float | None) -> Incident:
    share = lowest_speed_ratio if name == "slow" else None
    if name == "buffered" or (name == "slow" and (share or 1.0) >= _PAGED_BELOW):
        return Incident(since, "warning", share=share, lowest_share=share)
    return Incident(since, "page", paged_at=since, share=share, lowest_share=share)
