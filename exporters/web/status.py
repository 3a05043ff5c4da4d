"""The document at /api/status: each target's verdict, with its conditions and their evidence. Unknown is null."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct, structs

from collector.data.status import (
    ExportStatus,
    HistoryStatus,
    Identity,
    ObjectiveStatus,
    ReceiverStatus,
    SpansStatus,
    TapStatus,
    TargetStatus,
)
from collector.data.verdict import NOT_JUDGED, Condition, Readings, Verdict
from exporters.formatting import counted

_UNKNOWN = Condition(
    holds=None, level="unknown", headline=NOT_JUDGED.headline, summary="Cannot tell, because nothing has been judged."
)


class TargetDocument(Struct, kw_only=True):
    name: str
    url: str | None
    labels: dict[str, str]
    identity: Identity | None
    level: str
    headline: str
    evidence: tuple[str, ...]
    status: str
    starting: bool
    conditions: dict[str, Condition]
    readings: Readings
    tap: TapStatus | None
    spans: SpansStatus | None
    objectives: tuple[ObjectiveStatus, ...]


def _document_of(target: TargetStatus, verdict: Verdict) -> TargetDocument:
    return TargetDocument(
        name=target.name,
        url=target.url,
        labels=dict(target.labels),
        identity=target.identity,
        level=verdict.level,
        headline=verdict.headline,
        evidence=verdict.evidence,
        status=verdict.status,
        starting=verdict.starting,
        conditions=verdict.conditions,
        readings=verdict.readings,
        tap=target.tap,
        spans=target.spans,
        objectives=target.objectives,
    )


def own_troubles(
    history: HistoryStatus | None, receivers: Iterable[ReceiverStatus], export: ExportStatus | None = None
) -> Iterator[str]:
    """Say what the sidecar fails to keep or to send."""
    if history and history.problem:
        yield (
            f"The state folder cannot be written: {history.problem}. Watching goes on from memory, "
            "which holds little history and is lost at a restart."
        )
    if history and history.lost_rows:
        yield f"The history lacks {counted(history.lost_rows, 'row')} that could not be written in time."
    for receiver in receivers:
        if receiver.problem:
            waiting = f" Messages that wait: {receiver.waiting}." if receiver.waiting else ""
            yield f"Notifications do not reach {receiver.name}: {receiver.problem.rstrip('.')}.{waiting}"
    if export and export.problem:
        dropped = counted(export.results["dropped"], "request")
        yield f"Spans do not reach {export.address}, and those of {dropped} are lost: {export.problem}."


def status_document(statuses: Iterable[TargetStatus], conditions: Iterable[str], troubles: list[str]) -> bytes:
    not_judged = structs.replace(NOT_JUDGED, conditions=dict.fromkeys(conditions, _UNKNOWN))
    targets = [_document_of(target, target.verdict or not_judged) for target in statuses]
    return msgspec.json.format(msgspec.json.encode({"targets": targets, "troubles": troubles})) + b"\n"
