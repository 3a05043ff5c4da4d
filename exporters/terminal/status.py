"""A sidecar's /api/status in a terminal."""

import time
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from collector.base.redact import printable
from collector.data.verdict import LEVELS, Condition
from exporters.formatting import counted, moment, span

BADGES = {
    "fault": Text("✖ Fault", "bold red"),
    "warning": Text("▲ Warning", "bold yellow"),
    "suspect": Text("◆ Suspect", "bold yellow"),
    "unknown": Text("? Unknown", "bold"),
    "partial": Text("◐ Partly judged", "bold"),
    "ok": Text("✔ OK", "bold green"),
}
_MOST_LISTED = 20  # With more targets, those that are OK are only counted.


class _Target(Struct):
    name: str
    url: str | None
    level: str
    headline: str
    evidence: list[str]
    conditions: dict[str, Condition]


class Status(Struct):
    targets: list[_Target]
    troubles: list[str] = []


def _details(target: _Target) -> Iterator[str]:
    yield from target.evidence
    first = next(iter(target.conditions.values()), None)
    if first and first.since is not None and first.headline == target.headline:
        yield f"It began at {moment(first.since)}, {span(time.time() - first.since)} ago."
        if first.recovering_since is not None:
            yield f"It is recovering: nothing wrong has been seen since {moment(first.recovering_since)}."
        cause = f"Likely cause: {first.cause_title}. " if first.cause_title else ""
        yield f"{cause}What to do: {first.advice or first.first_step}"


def show_status(status: Status, shows_all: bool, console: Console) -> None:
    ranks = {level: rank for rank, level in enumerate(LEVELS)}
    targets = sorted(status.targets, key=lambda each: (ranks.get(each.level, 0), each.name))
    for target in targets:
        if target.level != "ok" or shows_all or len(targets) <= _MOST_LISTED:
            badge = BADGES.get(target.level, BADGES["unknown"])
            address = f" ({printable(target.url)})" if target.url else ""
            console.print(
                Text.assemble(badge, "  ", (printable(target.name), "bold"), f"{address}: {printable(target.headline)}")
            )
            for sentence in _details(target):
                console.print(Text(f"    {printable(sentence)}"))
    if len(targets) != 1:
        counts = [f"{count:,} {printable(level)}" for level, count in Counter(each.level for each in targets).items()]
        console.print(
            Text(f"{counted(len(targets), 'target')}: {', '.join(counts)}" if targets else "Nothing is watched.")
        )
    for trouble in status.troubles:
        console.print(Text(printable(trouble), "bold red"))
