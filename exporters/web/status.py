"""The document at /api/status: each target's conditions, with their evidence. Unknown is null."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from collector.data.status import Identity, ObjectiveStatus, SpansStatus, TapStatus, TargetStatus
from collector.data.verdict import Condition, Readings, Verdict

_NOT_JUDGED = Verdict(
    level="unknown",
    headline="Its health is not being judged",
    evidence=(),
    status="unknown",
    conditions={},
    readings=Readings(),
    starting=False,
)


class TargetDocument(Struct):
    name: str
    labels: dict[str, str]
    identity: Identity | None
    status: str
    starting: bool
    conditions: dict[str, Condition]
    readings: Readings
    tap: TapStatus | None
    spans: SpansStatus | None
    objectives: tuple[ObjectiveStatus, ...]


def status_document(statuses: Iterable[TargetStatus]) -> bytes:
    targets = []
    for target in statuses:
        verdict = target.verdict or _NOT_JUDGED
        targets.append(
            TargetDocument(
                target.name,
                dict(target.labels),
                target.identity,
                verdict.status,
                verdict.starting,
                verdict.conditions,
                verdict.readings,
                target.tap,
                target.spans,
                target.objectives,
            )
        )
    return msgspec.json.format(msgspec.json.encode({"targets": targets})) + b"\n"
