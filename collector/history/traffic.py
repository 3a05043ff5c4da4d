"""Read the shape of users' traffic from one history or several: when each request came, and how long it was."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from collector.base.errors import ConfigError
from collector.data.request import ENCODER_ROUTES
from collector.data.traffic import MOST_REQUESTS, Traffic, busiest_start
from collector.data.work import BYTES_PER_TOKEN, PROMPT_TOKENS_LIKE_A_REPLY_TOKEN
from collector.history import tables
from collector.history.batch import Row
from collector.history.events import stored_targets, unwatched_seconds
from collector.history.past import Past, Period, Where, of_targets

_BUCKETS_IN_A_STRETCH = 60
_LONGEST_REQUEST = 86_400
_END = f"(id >> {tables.SERIAL_BITS}) / 1000.0"
# A span's own time is that of the server's clock, which may be anywhere.
_ARRIVAL = f"iif(abs({_END} - duration_seconds - started_at) < 20, started_at, {_END} - duration_seconds)"
# A user who hung up had got all that they wanted. One whom the server failed had not.
_OUTPUT = "iif(outcome IN ('ok', 'cancelled'), nullif(coalesce(output_tokens, chunks), 0), NULL)"
# A request that was not valid, as one that is too long, would only be refused again. So its size is not used.
_BYTES = "iif(outcome = 'invalid', NULL, prompt_bytes)"
_INPUT = f"coalesce(input_tokens, {_BYTES} / {BYTES_PER_TOKEN})"
_GENERATES = f"coalesce(route, '') NOT IN {ENCODER_ROUTES}"
_IF_OK = "iif(outcome = 'ok', {}, NULL)"
_WORK = f"{_OUTPUT} + max({_INPUT} - coalesce(cached_tokens, 0), 0) / {PROMPT_TOKENS_LIKE_A_REPLY_TOKEN:f}"


class Choice(NamedTuple):
    """Which part of the traffic is wanted. Without `seconds` it is all of that part, and else its busiest stretch."""

    start: float | None = None
    end: float | None = None
    tenant: str | None = None
    service: str | None = None
    seconds: float | None = None


class Arrival(NamedTuple):
    """None means unknown."""

    at: float
    tenant: str | None
    outcome: str
    mode: str
    input_tokens: int | None
    prompt_bytes: int | None
    cached_tokens: int | None
    output_tokens: int | None
    is_output_counted: bool  # Otherwise the length is the number of the stream's chunks.


class Recorded(NamedTuple):
    arrivals: list[Arrival]
    whole: Period
    stretch: Period
    traffic: Traffic
    usual_lengths: tuple[float | None, float | None]  # These are the mean prompt and the mean whole reply.
    unauthorized: int  # These are left out, because they cost a server nothing.
    thinned_before: float | None
    unwatched_seconds: float
    unseen: int  # The servers counted so many more requests in the stretch than the history has.


def _where(past: Past, choice: Choice, period: Period) -> Where:
    targets = [each.name for each in stored_targets(past) if choice.service in (each.name, each.service)]
    where = of_targets(targets if choice.service else None).also(_GENERATES)
    where = where.also("coalesce(tenant, 'none') = ?", choice.tenant) if choice.tenant else where
    ids = map(tables.first_id, (max(period.start - 20, 0), min(period.end + _LONGEST_REQUEST, 2**32)))
    return where.also(f"id >= ? AND id < ? AND {_ARRIVAL} >= ? AND {_ARRIVAL} < ?", *ids, *period)


def _rows(pasts: Sequence[Past], choice: Choice, period: Period, columns: str, rest: str = "") -> Iterator[Row]:
    for past in pasts:
        where = _where(past, choice, period)
        query = f"SELECT {columns} FROM requests WHERE {where.sql} AND outcome != 'unauthorized' {rest}"
        yield from past.connection.execute(query, where.values)


def _require_one_model(pasts: Sequence[Past], choice: Choice, period: Period) -> None:
    """Replicas can be added up, but servers of different models cannot. A service goes by its commonest model."""
    models: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for past in pasts:
        services = {each.name: each.service for each in stored_targets(past)}
        where = Where(f"source != 'probe' AND model != '' AND {_GENERATES}").among(
            "tenant", [choice.tenant] if choice.tenant else None
        )
        for (target, model), values in past.totals(
            tables.TRAFFIC, period, where, ["target", "model"], ["requests"]
        ).items():
            models[str(services.get(target, target))][model] += round(values["requests"])
    commonest = {service: counts.most_common(1)[0][0] for service, counts in models.items()}
    if not choice.service and len(set(commonest.values())) > 1:
        found = ", ".join(f"{service} ({model})" for service, model in sorted(commonest.items())[:8])
        raise ConfigError(f"the traffic went to servers of different models; choose one with --service, from {found}")


def _nothing_found(pasts: Sequence[Past], choice: Choice) -> ConfigError:
    if not any(
        past.connection.execute(f"SELECT 1 FROM requests WHERE {_GENERATES} LIMIT 1").fetchone() for past in pasts
    ):
        return ConfigError(
            "the history has no user's request for generation; that takes a sidecar with --tap or --spans"
        )
    given = zip(("--from", "--to", "--tenant", "--service"), choice, strict=False)
    flags = ", ".join(flag for flag, value in given if value is not None) or "a key that the server accepted"
    return ConfigError(f"no request that is kept goes with {flags}; 'tokenpulse report DIR' shows what there is")


def _unseen(past: Past, choice: Choice, stretch: Period, targets: list[str]) -> int:
    if choice.tenant:
        return 0
    where = of_targets(targets)
    finished = past.totals(tables.SERVER, stretch, where, ["target"], ["finished"])
    seen = past.totals(tables.TRAFFIC, stretch, where, ["target"], ["requests"])
    more = (values.get("finished", 0) - seen.get(key, {}).get("requests", 0) for key, values in finished.items())
    return round(sum(max(count, 0) for count in more))


def _busiest(buckets: np.ndarray, width: float, whole: Period, seconds: float) -> Period:
    """A request whose lengths are not known is taken for a usual one."""
    number, count, known, work = buckets[np.argsort(buckets[:, 0], kind="stable"), :4].T
    usual = work.sum() / known.sum() if known.any() else 1
    start = busiest_start(number, work + usual * (count - known), _BUCKETS_IN_A_STRETCH) * width
    start = min(max(start, whole.start), whole.end - seconds)
    return Period(start, start + seconds)


def recorded(pasts: Sequence[Past], choice: Choice) -> Recorded:
    """The histories are those of sidecars that saw different requests."""
    asked = Period(choice.start or 0, choice.end or 2**32)
    width = (choice.seconds or 3600) / _BUCKETS_IN_A_STRETCH
    sums = ", ".join(
        f"count({each}), total({each})" for each in (_WORK, _INPUT, _IF_OK.format(_OUTPUT), _IF_OK.format(1))
    )
    columns = f"CAST({_ARRIVAL} / {width} AS INTEGER), count(*), {sums}, min({_ARRIVAL}), max({_ARRIVAL})"
    buckets = np.array(list(_rows(pasts, choice, asked, columns, "GROUP BY 1")), dtype=float)
    if not len(buckets):
        raise _nothing_found(pasts, choice)
    _, count, _, _, with_input, inputs, with_output, outputs, successes, *_ = buckets.sum(axis=0).tolist()
    first, last = float(buckets[:, -2].min()), float(buckets[:, -1].max())
    unwatched = unwatched_seconds(pasts, Period(first, last))
    usual_gap = (last - first - unwatched) / max(count - 1, 1)  # The last request gets a gap like the others.
    whole = Period(first, max(last + usual_gap, first + 1))
    _require_one_model(pasts, choice, whole)
    is_long = choice.seconds and whole.end - whole.start > choice.seconds
    stretch = _busiest(buckets, width, whole, choice.seconds or 0) if is_long else whole
    within = Period(max(stretch.start, asked.start), min(stretch.end, asked.end))

    columns = f"{_ARRIVAL}, tenant, outcome, mode, input_tokens, {_BYTES}, cached_tokens, {_OUTPUT}"
    arrivals: list[Arrival] = []
    replicas = unseen = unauthorized = 0
    for past in pasts:
        targets = [target for (target,) in _rows([past], choice, within, "DISTINCT target")]
        limit = f"LIMIT {MOST_REQUESTS + 1 - len(arrivals)}"
        arrivals += map(Arrival._make, _rows([past], choice, within, f"{columns}, output_tokens NOT NULL", limit))
        where = _where(past, choice, within if is_long else asked).also("outcome = 'unauthorized'")
        unauthorized += past.connection.execute(
            f"SELECT count(*) FROM requests WHERE {where.sql}", where.values
        ).fetchone()[0]
        replicas, unseen = replicas + len(targets), unseen + _unseen(past, choice, within, targets)
    if len(arrivals) > MOST_REQUESTS:
        raise ConfigError(f"that part has more than {MOST_REQUESTS:,} requests; choose a shorter one")
    usual_input = inputs / with_input if with_input else None
    usual_output = outputs / with_output if with_output else None
    thinned = max(past.thinned.get(tables.REQUESTS.name, -math.inf) for past in pasts)
    return Recorded(
        arrivals=sorted(arrivals, key=lambda each: each.at),
        whole=whole,
        stretch=stretch,
        traffic=Traffic(
            seconds=max(whole.end - whole.start - unwatched, 1),
            output_tokens=successes * (usual_output or 0),
            peak_seconds=stretch.end - stretch.start,
            peak_requests=len(arrivals),
            replicas=replicas,
            of_one_tenant=bool(choice.tenant),
        ),
        usual_lengths=(usual_input, usual_output),
        unauthorized=unauthorized,
        thinned_before=thinned if thinned > asked.start else None,
        unwatched_seconds=unwatched,
        unseen=unseen,
    )
