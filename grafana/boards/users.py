"""The users dashboard shows what users' own requests get, who sends them, and whether objectives are met."""

from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from grafana import charts, objectives
from grafana.layout import Band, dashboard
from grafana.looks import BLIND, CLIENT, DASHED, DOTTED, NEUTRAL, PAGE, PHASES, REFERENCE, STACKED, WARNING
from grafana.objectives import OBJECTIVE
from grafana.panels import (
    NO_SIDECAR,
    Column,
    LabelColumn,
    Line,
    chart,
    marked_cells,
    state_cells,
    tile,
    value_table,
    width,
)
from grafana.promql import CHART_WINDOW, NOW_WINDOW, SIDECARS, TARGET, present_rate, ratio, series, total
from grafana.queries import TARGETS
from grafana.states import State, each_of, first_of

_NO_REQUESTS = "No user's request seen yet. This needs --tap or --spans"
_NO_STREAMS = "No user's stream timed yet. This needs --tap, or --spans that give these times"
_NO_TOKENS = "No tokens counted yet. This needs --tap or --spans, and replies that give counts"
_NO_OBJECTIVE = "No objective has events yet. Set one with --slo 'ttft.p99<500ms'"
_SERVERS_FAULT = "server_error|truncated|unreachable|timeout|overloaded"

_ALL_TENANTS = 'tenant=~".+"'  # A share is one of the whole, whatever the menus choose.
_COST_WINDOW = "5m"  # A request counts when it ends, so the window must be far longer than one.
_NEARLY_ALL = 0.8  # Below this, the sidecar too says that the spans are a sample.
_HAS_TAP = series("tap_open_requests")
_HAS_SPANS = present_rate(series("traced_requests_total"), NOW_WINDOW)


def _rate(name: str, *matchers: str, window: str = CHART_WINDOW) -> str:
    """Return the rate of a counter of users' requests, for the chosen routes and tenants."""
    return present_rate(series(f"user_{name}", 'route=~"$route"', 'tenant=~"$tenant"', *matchers), window)


def _failed_share(by: str = "", window: str = CHART_WINDOW) -> str:
    """Only requests that the server served or failed count. An early hang-up or a bad request says nothing about it.

    Spans show few failures, and vLLM's show some as successes, so only targets with a tap have a share.
    """

    def tapped(outcomes: str) -> str:
        rate = _rate("requests_total", f'outcome=~"{outcomes}"', window=window)
        return f"({rate} and on (job, instance, target) {_HAS_TAP})"

    judged, failed = tapped(f"ok|{_SERVERS_FAULT}"), tapped(_SERVERS_FAULT)
    return ratio(f"{failed} or 0 * {judged}", judged, by)


def _speed(by: str = "", window: str = CHART_WINDOW) -> str:
    streams = _rate("time_per_output_token_seconds_count", window=window)
    return ratio(streams, _rate("time_per_output_token_seconds_sum", window=window), by)


def _value_tile(title: str, description: str, unit: str, expr: str, needs_tap: bool = False) -> Panel:
    is_measured = _HAS_TAP if needs_tap else f"{_HAS_TAP} or {_HAS_SPANS}"
    states = (State("None lately", NEUTRAL, is_measured), State("Not measured", NEUTRAL, TARGETS))
    return tile(title, description, unit, "Unknown", f"{expr} or {first_of(states)}", states)


def _tiles() -> list[Panel]:
    sources = (
        State("Tap", NEUTRAL, _HAS_TAP),
        State("Spans", NEUTRAL, _HAS_SPANS),
        State("Only some are seen", BLIND, f"{series('span_coverage_ratio')} < {_NEARLY_ALL}"),
        State("Off: use --tap or --spans", BLIND, f"{TARGETS} unless on () ({_HAS_TAP} or {_HAS_SPANS})"),
    )
    first_tokens = ratio(
        _rate("time_to_first_token_seconds_sum", window=NOW_WINDOW),
        _rate("time_to_first_token_seconds_count", window=NOW_WINDOW),
    )
    return [
        tile(
            "Users' requests are seen by",
            "The sources that are on for any chosen target. With --tap, requests pass through the sidecar. With "
            "--spans, the server reports them. A target with neither is missing from this dashboard's charts. "
            "'Only some are seen' means that the server counts far more requests, as when callers sample their traces.",
            "none",
            NO_SIDECAR,
            each_of(sources),
            sources,
            filled=True,
        ),
        charts.alerts_tile(),
        _value_tile(
            "Requests/s",
            "Users' requests that ended in the last 2 minutes, with any outcome.",
            "reqps",
            total(_rate("requests_total", window=NOW_WINDOW)),
        ),
        _value_tile(
            "Failing",
            "The share of requests in the last 2 minutes that the server failed, cut off, refused as overloaded or "
            "left waiting. Early hang-ups, bad requests and unknown outcomes are left out. This needs --tap.",
            "percentunit",
            _failed_share(window=NOW_WINDOW),
            needs_tap=True,
        ),
        _value_tile(
            "Mean time to first token", "The mean for users' streams in the last 2 minutes.", "s", first_tokens
        ),
        _value_tile(
            "Tokens/s of a stream",
            "One over the mean time per token of users' streams in the last 2 minutes.",
            "short",
            _speed(window=NOW_WINDOW),
        ),
    ]


def _budgets() -> Panel:
    labels = [
        LabelColumn("Objective", "objective", width(190)),
        LabelColumn("Target", "target"),
        LabelColumn("Job", "job"),
    ]
    watched = objectives.of_present_objectives(f"60 * {objectives.watched_minutes('30d')}")
    bad = objectives.of_present_objectives(objectives.bad_share("30d"))
    budget_left = f"1 - {objectives.whole_burn_rate('30d')}"
    columns = [
        Column("Judged now by", first_of(objectives.SOURCES, OBJECTIVE), properties=state_cells(objectives.SOURCES)),
        Column("Limit applied", f"max by ({OBJECTIVE}) ({objectives.of_services(series('objective_limit'))})"),
        Column("Data covers", watched, "s"),
        Column("Events", objectives.EVENTS_IN_30_DAYS, "short", 0),
        Column("Bad", bad, "percentunit", 2),
        Column("Allowed", objectives.BUDGET, "percentunit", 2),
        Column("Budget left", budget_left, "percentunit", 1, marked_cells(WARNING, -1e9, 0.25)),
        Column("Burn, 1 h", objectives.whole_burn_rate("1h"), "short", 1, marked_cells(WARNING, 6)),
    ]
    return value_table(
        "Error budget over 30 days, as far as the data covers them",
        "A row for each objective, over the chosen replicas and all routes and tenants. 'Bad' is the share of events "
        "that missed it, in the time that the data covers. 'Budget left' counts the rest of the 30 days as good, at "
        "the same traffic, so with less data it is an upper bound: compare 'Bad' with 'Allowed'. 'Limit applied' is in "
        "seconds for a time. With the server's metrics it is the next bound of their buckets.",
        _NO_OBJECTIVE,
        labels,
        columns,
        sort_by="Budget left",
    )


def _burn() -> Panel:
    any_objective = f"group({objectives.BUDGET})"
    return chart(
        "Burn rate: bad events over those allowed",
        "At 1 the budget lasts exactly 30 days. ObjectiveBurning pages when both the hour and the last 5 minutes are "
        "above the red line, and later for slower burns. It needs 10 bad events, so a spike on a quiet server is no "
        "page. The 5-minute line names the source of its events. A replica has a line while it is over the budget.",
        "short",
        _NO_OBJECTIVE,
        Line(objectives.burn_rate("5m", f"{OBJECTIVE}, source"), "5 min: {{objective}} on {{target}}, by {{source}}"),
        Line(objectives.whole_burn_rate("1h"), "1 h: {{objective}} on {{target}}", DASHED),
        Line(objectives.replicas_over_budget("5m"), "5 min: {{objective}} on the replica {{watched_replica}}", DOTTED),
        Line(f"14.4 * {any_objective}", "pages above", DOTTED, PAGE),
        Line(any_objective, "budget", DOTTED, REFERENCE),
    )


def _first_token(label: str) -> Panel:
    def buckets(matcher: str) -> str:
        return _rate("time_to_first_token_seconds_bucket", matcher)

    return chart(
        f"Time to first token, by {label}",
        f"The median and P99 of users' streams, queue included. If one {label} alone is late, look at its prompt "
        "sizes. If all are, look at where the time goes.",
        "s",
        _NO_STREAMS,
        *charts.percentiles(buckets, label, "{{" + label + "}}"),
    )


def _stream_speed(label: str) -> Panel:
    return chart(
        f"Tokens/s of a stream, by {label}",
        "One over the mean time per token after the first. Streams share a batch, so they usually fall together.",
        "short",
        _NO_STREAMS,
        Line(_speed(label), "{{" + label + "}}"),
    )


def _where_time_goes() -> Panel:
    lined_up = _rate("lined_up_duration_seconds_count")
    bands = []
    for phase, colour in PHASES.items():
        seconds = _rate("request_phase_seconds_sum", f'phase="{phase}"')
        bands.append(Line(ratio(seconds, lined_up), phase, STACKED, colour))
    of_all = ratio(_rate("request_duration_seconds_sum"), _rate("request_duration_seconds_count"))
    return chart(
        "Where a user's time goes: latency over the server's phases",
        "The line is the mean latency of the requests that have phases. The bands are the mean phases of the same "
        "requests, and add up to it. A request that only spans saw has no time outside. Where the dashed line parts "
        "from the solid one, many requests have no phases, as TGI's streams have none without --spans.",
        "s",
        _NO_REQUESTS,
        *bands,
        Line(ratio(_rate("lined_up_duration_seconds_sum"), lined_up), "latency of these requests", colour=CLIENT),
        Line(of_all, "latency of all successful requests", DASHED, CLIENT),
    )


def _outcomes() -> list[Panel]:
    return [
        chart(
            "Requests/s, by outcome",
            "Red is a failure, and orange is overload or a bad request. Grey is a user who hung up early, or an "
            "outcome that could not be read. A user who gave up after a long wait for nothing is a `timeout`.",
            "reqps",
            _NO_REQUESTS,
            *charts.outcomes(lambda matcher: _rate("requests_total", matcher)),
        ),
        chart(
            "Failing, by route",
            "The share of requests that the server failed, cut off or refused as overloaded. One route can fail while "
            "probes of another pass.",
            "percentunit",
            "No user's request has passed a tap yet. This needs --tap, because spans show few failures",
            Line(_failed_share("route"), "{{route}}"),
            top=0.05,
        ),
    ]


def _replies() -> list[Panel]:
    no_tap = "No user's request has succeeded at a tap yet. This needs --tap"
    return [
        chart(
            "Replies/s, by finish reason",
            "Replies that succeeded. A rise in `length` can mean that the model no longer stops.",
            "reqps",
            no_tap,
            Line(f"{total(_rate('finishes_total'), 'reason')} > 0", "{{reason}}", STACKED),
        ),
        chart(
            "Faulty replies, of those checked",
            "These succeeded. `empty` has no content, and `repetitive` is one thing repeated. "
            "`bad_tool_call` is a share of the replies that call a tool, and `bad_json` of those that were asked to be "
            "JSON. Those two leave out replies that were cut at their length limit. `bad_vector` is a share of the "
            "replies to embeddings and reranking.",
            "percentunit",
            no_tap,
            Line(ratio(_rate("reply_faults_total"), _rate("replies_checked_total"), "kind"), "{{kind}}"),
            top=0.05,
        ),
    ]


def _by_tenant(title: str, description: str, unit: str, empty: str, counter: str) -> Panel:
    description += " The tenant comes from --tenant-header: `none` is without one, and `other` is beyond --max-tenants."
    return chart(title, description, unit, empty, Line(total(_rate(counter), "tenant"), "{{tenant}}", STACKED))


def _load() -> list[Panel]:
    return [
        _by_tenant("Requests/s, by tenant", "Requests as they end.", "reqps", _NO_REQUESTS, "requests_total"),
        _by_tenant(
            "Requests in flight, by tenant",
            "The mean number that are open, which is each tenant's share of the batch and the queue. A request's time "
            "is counted when it ends.",
            "short",
            _NO_REQUESTS,
            "request_busy_seconds_total",
        ),
        _by_tenant(
            "Prompt tokens/s, by tenant",
            "Long prompts hold up everyone's streams. Requests without a count are missing.",
            "short",
            _NO_TOKENS,
            "input_tokens_total",
        ),
        _by_tenant(
            "Output tokens/s, by tenant",
            "Tokens are counted when their request ends. A stream without a count adds one for each chunk.",
            "short",
            _NO_TOKENS,
            "output_tokens_total",
        ),
    ]


def _costs() -> list[Panel]:
    """Each replica's cost is split by itself. One that has served nobody yet has no counters, and is wholly idle."""
    stated = series("hourly_cost")
    price = f"({stated} and {stated} offset {_COST_WINDOW} and on ({TARGET}) ({_HAS_TAP} or {_HAS_SPANS}))"
    busy = f"clamp_max({present_rate(series('busy_with_users_seconds_total'), _COST_WINDOW)}, 1)"
    busy_cost = total(f"{price} * on ({TARGET}) {busy}", TARGET)
    all_work = total(present_rate(series("user_work_tokens_total", _ALL_TENANTS), _COST_WINDOW), TARGET)
    own_work = _rate("work_tokens_total", window=_COST_WINDOW)
    shares = f"{own_work} * on ({TARGET}) group_left () ({busy_cost} / ({all_work} > 0))"
    idle = f"{total(price, TARGET)} - {busy_cost} or {total(price, TARGET)}"
    tokens = f"{present_rate(series('user_output_tokens_total', _ALL_TENANTS), _COST_WINDOW)} and on ({TARGET}) {price}"
    empty = "No cost is known. This needs --hourly-cost, with --tap or --spans, and 5 minutes"
    return [
        chart(
            "Cost an hour, by tenant",
            "Over the last 5 minutes. The time in which a replica worked for any user is split by work: a tenant's "
            "output tokens, and a tenth of its prompt tokens that were not cached. The rest of the time is idle.",
            "short",
            empty,
            Line(total(shares, "tenant"), "{{tenant}}", STACKED),
            Line(total(idle), "idle time", STACKED, REFERENCE),
        ),
        chart(
            "Cost of a million output tokens",
            "Over the last 5 minutes, for all tenants and routes, with the idle time and the prompts included.",
            "short",
            empty,
            Line(f"1e6 / 3600 * {ratio(price, tokens)}", "cost"),
        ),
    ]


def _blind_spots() -> list[Panel]:
    def a_minute(counter: str, by: str = "") -> str:
        return f"60 * {total(present_rate(series(counter)), by)}"

    exported = f"tokenpulse_exported_requests_total{{{SIDECARS}}}"
    return [
        chart(
            "Requests a minute that the charts miss",
            "Anything above 0 makes the charts above incomplete. A restart of the tap also cuts its open streams.",
            "short",
            _NO_REQUESTS,
            Line(f"60 * {total(_rate('uncounted_requests_total'))}", "no token count"),
            Line(f"60 * {total(_rate('timings_discarded_total'))}", "timings discarded"),
            Line(a_minute("tap_unmeasured_requests_total"), "passed on unmeasured"),
            Line(a_minute("tap_turned_away_requests_total"), "turned away by the tap", colour=PAGE),
            Line(a_minute("tap_restarts_total"), "restarts of the tap", colour=PAGE),
            top=1,
        ),
        chart(
            "Spans: requests a minute, by how they were joined",
            "`joined` has both a span and a client's side, and `alone` has only a span. A rise in `missing` or `late`, "
            "or a refused batch, means that the server's spans do not arrive in time. `unsampled` had a caller who "
            "asked for no span.",
            "short",
            "No spans yet. This needs --spans, and a server that sends them there",
            Line(a_minute("traced_requests_total", "result"), "{{result}}"),
            Line(a_minute("span_batches_refused_total", "reason"), "batches refused: {{reason}}", DASHED),
            Line(a_minute("unknown_spans_total"), "spans not understood", DOTTED),
            top=1,
        ),
        chart(
            "Export: requests a minute, by what became of their spans",
            "This counts all the taps of the chosen sidecars. `dropped` means that the receiver is down or slow, "
            "so traces lack those requests. `unsampled` were not asked for.",
            "short",
            "Nothing is exported. This needs --tap and --otlp-endpoint",
            Line(f"60 * {total(present_rate(exported), 'result')}", "{{result}}"),
            top=1,
        ),
    ]


def build() -> Dashboard:
    return dashboard(
        "users",
        "Users",
        "What do users' own requests get, who sends them, and are the objectives met?",
        [
            Band(4, _tiles(), widths=(5, 5, 3, 3, 4, 4)),
            "Objectives",
            Band(5, [_budgets()]),
            Band(7, [_burn()]),
            "What users get",
            Band(8, [_first_token("route"), _first_token("tenant")]),
            Band(7, [_stream_speed("route"), _stream_speed("tenant")]),
            Band(8, [_where_time_goes()]),
            Band(7, _outcomes()),
            Band(7, _replies()),
            "Who sends the load",
            Band(7, _load()),
            Band(7, _costs()),
            "What is not seen",
            Band(6, _blind_spots()),
        ],
        refresh="1m",
        user_menus=("route", "tenant"),
    )
