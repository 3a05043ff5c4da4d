"""The series of a period's charts, for the web UI and for the report."""

import math
from collections.abc import Sequence

from msgspec import Struct

from collector.data.record import PHASES
from collector.data.request import SERVER_FAILURES
from collector.history.batch import Row, Values, add_values
from collector.history.events import stored_targets
from collector.history.past import Buckets, Past, Period, ceiling, floor, mean, of_targets
from collector.history.tables import SERVER, TRAFFIC

_MODES = {"stream": "streaming", "plain": "non-streaming"}
_LINED_UP_SHARE = 0.5  # Phases stand for a group's requests only where at least this share of them has phases.
_TRAFFIC_COLUMNS = (
    "requests",
    "timed",
    "duration",
    "lined_up",
    "lined_up_duration",
    *PHASES,
    "streamed",
    "ttft",
    "longest_ttft",
)
_MEANS = ("speed", "expected_speed", "running", "waiting")

Columns = dict[str, list[float | None]]  # Each has a value for each point, or None.


class Group(Struct):
    """Requests are averaged only with their like. Streams and whole replies often differ in what is known of them."""

    title: str
    source: str
    mode: str
    columns: Columns


class Series(Struct):
    start: int
    step: int
    points: int
    server: Columns
    groups: list[Group]
    generates: bool  # Embeddings and reranking have no first token, and their speed is in input tokens.


def series_of(past: Past, targets: Sequence[str] | None, period: Period, most_points: int) -> Series:
    """Each point starts at a multiple of its length, so that it keeps its value from one refresh to the next."""
    wanted = (period.end - period.start) / most_points
    stored = max([past.finest_step(period.start), *(step for step in past.steps if step <= 2 * wanted)])
    step = max(ceiling(wanted, stored), stored)
    starts = range(floor(period.start, step), floor(period.end, step) + step, step)
    buckets, where, point = Buckets(stored, starts.start, starts.stop), of_targets(targets), f"at / {step} * {step}"

    by_point = past.grouped(SERVER, buckets, where, [point], SERVER.sums)
    rows = [by_point.get((start,), {}) for start in starts]
    server = {name: [_short(mean(row, name, f"with_{name}")) for row in rows] for name in _MEANS}

    groups: dict[Row, dict[int, Values]] = {}
    by = ["source", "probe", "mode", point, "outcome"]
    for (source, probe, mode, start, outcome), values in past.grouped(
        TRAFFIC, buckets, where, by, _TRAFFIC_COLUMNS
    ).items():
        has_failed = outcome in SERVER_FAILURES or (source == "probe" and outcome not in ("ok", "cancelled"))
        count = values.pop("requests")
        values |= {"finished": count, "failed": count * has_failed, "hung_up": count * (outcome == "cancelled")}
        add_values(TRAFFIC, groups.setdefault((source, probe, mode), {}).setdefault(start, {}), values)
    return Series(
        start=starts.start,
        step=step,
        points=len(starts),
        server=server | _columns(rows, ("finished", "failed")),
        groups=[_group(key, [own.get(start, {}) for start in starts]) for key, own in groups.items()],
        generates=_generates(past, targets),
    )


def _generates(past: Past, targets: Sequence[str] | None) -> bool:
    """Replicas of one service have one task, so the first stands for all."""
    return all(each.task == "generation" for each in stored_targets(past, name=targets[0] if targets else None))


def _short(value: float | None) -> float | None:
    return None if value is None else round(value, 5)


def _columns(rows: Sequence[Values], names: Sequence[str]) -> Columns:
    return {name: [_short(row.get(name)) for row in rows] for name in names}


def _stack(row: Values) -> Values:
    """The latency and the phases of a point are means over the same requests, so the phases add up to the latency."""
    if row.get("lined_up", 0) >= _LINED_UP_SHARE * row.get("timed", math.inf):
        means = {phase: mean(row, phase, "lined_up") for phase in PHASES}
        means["latency"] = mean(row, "lined_up_duration", "lined_up")
    else:
        means = dict.fromkeys(("latency", "unsplit"), mean(row, "duration", "timed"))
    return {name: value for name, value in means.items() if value is not None}


def _group(key: Row, rows: list[Values]) -> Group:
    source, probe, mode = key
    who = {"tap": "Users", "spans": "Users, timed by the server"}.get(source, "Probes")
    if probe not in ("", "default"):
        who = f"Probe {probe}"
    stacks = _columns([_stack(row) for row in rows], ("latency", "unsplit", *PHASES))
    counts = _columns(rows, ("finished", "failed", "hung_up", "streamed", "ttft", "longest_ttft"))
    return Group(f"{who}, {_MODES[mode]}" if mode in _MODES else who, source, mode, stacks | counts)
