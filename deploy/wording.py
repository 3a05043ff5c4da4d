"""What the alert of each condition tells the person it wakes, as lines of Prometheus's templates.

A condition that is not listed here gets its headline, its cause and the server's model and version.
"""

from collector.data.request import SERVER_FAILURES

_WHO = "{{ $labels.target }} ({{ $labels.instance }})"
_NUMBER = '{{ first . | value | printf "%.0f" }}'
_SPEED = '{{ first . | value | printf "%.1f" }} tokens/s'
_SHARE = '{{ first . | value | printf "%.0f%%" }}'
_TIME = "{{ first . | value | humanizeDuration }}"
_FAILED = _SHARE + ' failed, mostly as {{ first . | label "outcome" }}'


def _given(query: str, sentence: str, test: str = "") -> str:
    """The sentence is left out unless the query finds a series of the alert's own target."""
    arguments = f'"{query}" $own "{test}"' if test else f'"{query}" $own'
    return "{{- with query (print " + arguments + ") }} " + sentence + "{{ end }}"


_OWN = '{{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}'
_RELEASE = (
    '{{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}',
    "{{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}",
    "{{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}",
)
# The sidecar's own comparison comes first. Without one, the rules have compared the replicas of several sidecars.
_REPLICA = (
    '{{- $speed := print "last_over_time(replica:tokenpulse_unloaded_speed:tokens_per_second" $own "[35m])" -}}',
    '{{- $best := "max_over_time(job:tokenpulse_unloaded_speed:sustained[1d])" -}}',
    '{{- $peers := "target" }}{{ if $labels.watched_fleet }}{{ $peers = "watched_fleet" }}{{ end -}}',
    "{{- $held := \"last_over_time(condition:tokenpulse_alert:severity{condition='replica_slow'}[4m]) > 0\" -}}",
    '{{- if query (print $held " and on (job, instance, target) last_over_time(tokenpulse_level" $own "[5m])") -}}',
    f"{_WHO} is slower than the other replicas that its sidecar watches.",
    _given("100 * tokenpulse_peer_speed_ratio", f"At a like load it has {_SHARE} of their speed."),
    "{{- else -}}",
    f"{_WHO} is slower than this model has been in the last day.",
    "{{- with query $speed }} Without load a request gets " + _SPEED + ".{{ end }}",
    '{{- with query (print $best " and on (job, " $peers ", served_model) " $speed) }}',
    "Peers or predecessors got " + _SPEED + ".{{ end }}",
    '{{- if not (query (print "tokenpulse_unloaded_speed_tokens_per_second" $own)) }}',
    "That is its last known speed, and no replacement has proved faster yet.{{ end }}{{ end }}",
)
_LINES: dict[str, tuple[str, ...]] = {
    "probes_failing": (
        f"{_WHO} cannot be reached, or fails its probes.",
        _given("100 * tokenpulse_probe_failure_ratio", f"Of recent probes {_FAILED}."),
        _given("tokenpulse_server_starting", "The server has never answered this sidecar.", " == 1"),
    ),
    "stalled": (
        f"{_WHO} has requests open and makes no progress with all or some of them, for good or again and again.",
        _given("tokenpulse_server_requests_running", f"Requests running: {_NUMBER}."),
        _given("tokenpulse_server_requests_waiting", f"Requests waiting: {_NUMBER}."),
    ),
    "errors": (
        f"Users' requests to {_WHO} fail.",
        _given("100 * tokenpulse_user_failure_ratio", f"Of the recent ones, on all routes or on the worst, {_FAILED}."),
    ),
    "wrong_output": (
        f"Replies of {_WHO} succeed, but are empty, garbled or not what is expected, or their vectors are unusable.",
        "The sidecar's web UI says which, and how many.",
    ),
    "slow": (
        f"{_WHO} is slow.",
        _given("tokenpulse_speed_tokens_per_second", f"A request gets {_SPEED}."),
        _given("tokenpulse_expected_speed_tokens_per_second", f"Usual at this load is {_SPEED}."),
        _given("100 * tokenpulse_speed_ratio", f"The speed is {_SHARE} of the usual one."),
        _given("target:tokenpulse_speed_over_floor:ratio", "It is below the floor.", " < 1"),
    ),
    "replica_slow": _REPLICA,
    "first_token_slow": (
        f"First tokens of {_WHO} are late, and neither the queue nor the size of the prompts explains it.",
        _given("tokenpulse_first_token_seconds", f"A first token takes {_TIME}."),
        _given("tokenpulse_expected_first_token_seconds", f"Usual is {_TIME}."),
    ),
    "overloaded": (
        f"Requests to {_WHO} wait or are refused as overloaded.",
        _given("100 * tokenpulse_load_ratio", f"The load is {_SHARE} of what it can carry."),
        _given("tokenpulse_queue_wait_seconds", f"Requests wait {_TIME}."),
        _given("tokenpulse_prompt_size_tokens", f"Prompts average {_NUMBER} tokens."),
        _given("100 * tokenpulse_probe_failure_ratio", f"Of recent probes {_FAILED}."),
    ),
    "path_slow": (
        f"Time is lost on the way to {_WHO}.",
        _given("tokenpulse_outside_seconds", f"Probes spend {_TIME} outside the server."),
    ),
    "buffered": (f"Something between the sidecar and {_WHO} holds tokens back.",),
}


_FAILURES = "|".join(SERVER_FAILURES)
# This is the same for every condition. A tenant's name is quoted where it goes into a query.
USERS = (
    '{{- $own := printf "job=%q,instance=%q,target=%q" $labels.job $labels.instance $labels.target -}}',
    '{{- $sum := "round(sum by (tenant) (increase(tokenpulse_user_requests_total{%s}[5m]))) > 0" -}}',
    '{{- with query (print "sort_desc(topk(5, " (printf $sum $own) "))") }}In the last 5 minutes:',
    '{{- range . }} {{ .Labels.tenant }} sent {{ .Value | printf "%.0f" }}',
    f"{{{{- with query (printf $sum (printf \"%s,tenant=%q,outcome=~'{_FAILURES}'\" $own .Labels.tenant)) }}}}",
    "and " + _NUMBER + " failed{{ end }}.{{ end }}",
    "{{- else }}Possibly all its users. No tap has seen a request end in the last 5 minutes.{{ end }}",
)


def _of_condition(metric: str, condition: str, text: str) -> list[str]:
    query = f"tokenpulse_{metric}{{condition='{condition}'}} and on (job, instance, target) tokenpulse_level"
    return [_OWN, '{{- with query (print "' + query + '" $own) }}' + text + "{{ end }}"]


def facts(condition: str) -> dict[str, list[str]]:
    """Return the annotations that the sidecar's own messages have too, beside the description."""
    start = '{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}'
    return {
        "server": _of_condition("incident_info", condition, '{{ first . | label "server_url" }}'),
        "since": _of_condition("condition_start_timestamp_seconds", condition, start),
        "incident": _of_condition("incident_info", condition, '{{ first . | label "incident_url" }}'),
    }


def description(condition: str, headline: str) -> list[str]:
    explained = f"tokenpulse_cause_info{{condition='{condition}'}} and on (job, instance, target) tokenpulse_level"
    cause = (
        '{{- with query (print "' + explained + '" $own) }}{{ $why := (first .).Labels }}',
        "{{- with $why.cause }} Likely cause: {{ . }}.{{ end }}",
        "{{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}",
    )
    _, recovering = _of_condition("condition_recovering_timestamp_seconds", condition, " It is recovering.")
    return [_OWN, *_LINES.get(condition, (f"{headline} on {_WHO}.",)), recovering, *cause, *_RELEASE]
