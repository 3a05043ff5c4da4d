"""The table of settings. Each has its parser, its default and its help here, and nowhere else."""

from typing import Any

from collector.base import limits
from collector.config import values
from collector.config.images import parse_image_size
from collector.config.labels import parse_gpu_label, parse_label
from collector.config.lengths import MAX_TOKENS, parse_lengths
from collector.config.objectives import parse_objective
from collector.config.option import Option, choice_option, file_option, switch_option, text_option
from collector.config.reply_mapping import parse_json_path, parse_phase_rule
from collector.config.shard import parse_shard
from collector.config.structured import parse_schema, parse_tool

DATASET_FORMATS = (
    *("auto", "text", "jsonl", "json", "csv", "tsv"),
    *("messages", "sharegpt", "bodies", "trace", "llama-recipes"),
)


def _path_option(key: str, help: str, **details: Any) -> Option:
    return Option(key, parse_json_path, "JSONPATH", help, repeatable=True, **details)


TARGET = (
    text_option("url", "URL", "The server's root, its /v1, or a full endpoint. It is the argument.", has_flag=False),
    Option("name", values.label, "NAME", "The target label. With a list of targets, picks one.", if_unset="host:port"),
    Option("labels", parse_label, "NAME=VALUE", "A label for the target's series. Repeatable.", repeatable=True),
    switch_option("dns_sd", "Take each address of the URL's host as a replica."),
    choice_option("dns_family", "auto|ipv4|ipv6|both", "The addresses to take; auto is IPv4, or else IPv6."),
    Option(
        "file_sd",
        values.sd_pattern,
        "FILE",
        "Take replicas from Prometheus's file_sd files, such as 'sd/*.json'. Repeatable.",
        repeatable=True,
        is_path=True,
    ),
    # The package `servers` knows the kinds, and checks this value.
    Option("server", values.word, "KIND", "The kind of server.", default="auto"),
    text_option("model", "NAME", "Model to ask for.", if_unset="the server's own"),
    text_option("metrics_url", "URL", "The server's metrics endpoint, or 'none'.", if_unset="its /metrics"),
    Option(
        "scrape_interval",
        values.positive_duration,
        "DURATION",
        "Time between scrapes.",
        default="5s",
        command_defaults={"bench": "1s"},
    ),
    Option("headers", values.header, "'NAME: VALUE'", "Extra request header. Repeatable.", repeatable=True),
    Option(
        "api_key",
        values.header_value,
        "KEY",
        "The key itself. A flag would show it in the process list.",
        has_flag=False,
    ),
    file_option("api_key_file", "File with the API key, read again when it changes."),
    text_option("api_key_env", "VARIABLE", "Environment variable with the API key.", if_unset="TOKENPULSE_API_KEY"),
    choice_option("auth", "auto|bearer|api-key|x-api-key|bare|sigv4", "How the key is sent."),
    text_option("aws_region", "REGION", "Region for SigV4.", if_unset="from the URL"),
    file_option("ca_file", "CA bundle to verify the server with.", if_unset="the system's"),
    file_option("cert_file", "Client certificate."),
    file_option("key_file", "Private key of the client certificate."),
    switch_option("insecure", "Do not verify the server's certificate."),
    text_option("proxy", "URL", "HTTP proxy. HTTP_PROXY and the like are ignored."),
    text_option("tokenizer", "NAME", "Hub name or folder of a tokenizer, to size prompts and count tokens."),
)

GPU = (
    text_option("gpu_metrics_url", "URL", "The metrics of dcgm-exporter, nvidia_gpu_exporter or AMD's exporter."),
    Option(
        "gpu",
        parse_gpu_label,
        "NAME=VALUE",
        "A label that picks this server's GPUs there, such as gpu=0 or 'pod=llm-*'. Repeatable.",
        repeatable=True,
        if_unset="all",
    ),
)

REQUEST = (
    choice_option(
        "api", "auto|generate|chat|completions|responses|messages|embeddings|rerank|custom", "Which API to call."
    ),
    choice_option(
        "mode",
        "both|stream|plain",
        "Streaming requests, non-streaming (plain) ones, or each in turn.",
        command_defaults={"bench": "stream"},
    ),
    text_option("prompt", "TEXT", "Send this prompt."),
    file_option("prompt_file", "Send the prompt in this file."),
    text_option("system_prompt", "TEXT", "System message."),
    Option(
        "input_tokens",
        parse_lengths,
        "N",
        "Length of synthetic prompts: 128, 64-256 or normal:128,32.",
        command_defaults={"bench": "128"},
    ),
    Option(
        "output_tokens",
        parse_lengths,
        "N",
        "Tokens to ask for, in the same forms.",
        default="32",
        command_defaults={"bench": "128"},
    ),
    Option(
        "inputs",
        values.whole(1, 2048),
        "N",
        "Texts in each request for embeddings, or documents in each for reranking.",
        default="2",
        command_defaults={"bench": "1"},
    ),
    Option("images", values.whole(0, limits.IMAGES), "N", "Fresh generated images in each request."),
    Option("image_size", parse_image_size, "WxH", "Their size in pixels. Alone, it sends one.", default="512x512"),
    Option("seed", values.whole(0, 2**63 - 1), "N", "Seed for prompts and arrivals.", if_unset="random"),
    Option(
        "timeout",
        values.positive_duration,
        "DURATION",
        "Deadline for a whole request.",
        default="30s",
        command_defaults={"probe": "2m", "bench": "5m"},
    ),
    Option("temperature", values.number(0, 100), "X", "Sampling temperature.", if_unset="the server's own"),
    Option("top_p", values.number(1e-9, 1), "X", "Nucleus sampling share.", if_unset="the server's own"),
    Option("extra_body", values.json_object, "JSON", "Fields to merge into each request body; null removes one."),
    choice_option("max_tokens_field", "auto|max_tokens|max_completion_tokens", "Name of the output limit in chat."),
    switch_option("natural_stop", "Let the model stop early, even where the server can force the length."),
    file_option("body", "For --api custom: JSON holding {{prompt}}."),
    _path_option("text_path", "Where the text is. Repeat to step into a JSON string."),
    _path_option("tokens_path", "Where the output token count is."),
    _path_option("input_tokens_path", "Where the input token count is."),
    _path_option("end_path", "What marks a reply as complete."),
    _path_option("error_path", "Where an error is.", if_unset="$.error"),
    Option(
        "phase",
        parse_phase_rule,
        "NAME=SOURCE:UNIT",
        "Server timing, such as queue=X-Queue:ms or total=$.took:s.",
        repeatable=True,
    ),
)

CHECKS = (
    Option("expect", values.pattern, "REGEX", "What the answer to a probe must contain."),
    Option("tool", parse_tool, "JSON", "A tool that a probe's reply must call: its name, description and parameters."),
    Option("json_schema", parse_schema, "JSON", "A schema that the answer to a probe must fit."),
)
INTERVAL = Option("interval", values.duration, "DURATION", "Time between probe rounds; 0 only scrapes.", default="10s")
REFRESH_INTERVAL = Option(
    "refresh_interval", values.positive_duration, "DURATION", "Time between looks for replicas.", default="5s"
)
SHARD = Option("shard", parse_shard, "N/TOTAL", "Watch only this share of the targets, such as 2/4.", default="1/1")
DETECTOR = (
    Option(
        "learn_for",
        values.positive_duration,
        "DURATION",
        "Time to learn the usual speed before judging it. A shorter one also makes verdicts hastier.",
        default="5m",
    ),
    Option(
        "accept_after",
        values.positive_duration,
        "DURATION",
        "A slowdown that has paged for this long only warns from then on. It is never learned as usual.",
        default="24h",
    ),
    Option(
        "accepted_at",
        values.moment,
        "TIME",
        "Accept the speed that the server had at this time, such as 2026-03-01T14:30Z, and learn anew from then.",
    ),
    Option(
        "group",
        values.label,
        "NAME",
        "Targets with one group and one model are compared with each other.",
        if_unset="a replica's fleet",
    ),
    Option(
        "batch_limit",
        values.whole(1, 10**6),
        "N",
        "Requests that the server runs at once, all its engines together.",
        if_unset="the server's own",
    ),
)
SLO = Option("slo", parse_objective, "RULE", "An objective such as 'ttft.p99<500ms'. Repeatable.", repeatable=True)
HOURLY_COST = Option(
    "hourly_cost", values.number(1e-6, 1e9), "NUMBER", "What one replica costs an hour, in any currency."
)
USERS = (
    Option(
        "tap", values.listen, "HOST:PORT", "Pass users' requests from this address to the server, and measure them."
    ),
    Option("tenant_header", values.header_name, "NAME", "The header that names a tapped request's tenant."),
    Option("spans", values.listen, "HOST:PORT", "Receive the server's OTLP spans here, over gRPC or HTTP."),
    SLO,
    HOURLY_COST,
)
MAX_TENANTS = Option(
    "max_tenants",
    values.whole(1, 1000),
    "N",
    "Tenants of a target that get a label; the rest are 'other'.",
    default=str(limits.MAX_TENANTS),
)
DRAIN_FOR = Option(
    "drain_for", values.duration, "DURATION", "How long a tap that stops waits for open requests.", default="25s"
)
LISTEN = Option(
    "listen",
    values.listen,
    "HOST:PORT",
    "Where to serve /metrics and the web UI.",
    default="127.0.0.1:10108",
)
NO_PAGE = switch_option("no_page", "Turn off the web UI and /api/requests. It does not affect alerts.")
STATE = (
    Option(
        "state_dir",
        values.nonempty,
        "DIR",
        "Folder for the history, the learned speeds and a recording.",
        is_path=True,
        if_unset="one under ~/.local/state/tokenpulse",
    ),
    switch_option("no_state", "Write nothing to the disk, and keep a short history in memory."),
    Option("keep_for", values.positive_duration, "DURATION", "How long the history is kept.", default="14d"),
    Option("keep_size", values.size(limits.MIB), "SIZE", "The history is thinned to stay within this.", default="1GiB"),
)
NOTIFY = (
    Option(
        "notify",
        values.receiver_url,
        "URL",
        "Send incidents here: a Slack or Teams webhook, an Apprise URL, or http(s):// for JSON. Repeatable.",
        repeatable=True,
    ),
    file_option("notify_file", "File with URLs for --notify, one a line."),
    Option(
        "external_url", values.base_url, "URL", "Where people reach the web UI, for links.", if_unset="from --listen"
    ),
)
OTLP_ENDPOINT = Option(
    "otlp_endpoint", values.otlp_url, "URL", "Export each tapped request as a span to this OpenTelemetry receiver."
)
DURATION = Option(
    "duration",
    values.positive_duration,
    "DURATION",
    "How long to run; in a load test, each step.",
    command_defaults={"bench": "30s"},
)

LOAD = (
    Option(
        "concurrency",
        values.comma_separated(values.whole(1, 10**6)),
        "N,...",
        "Closed loop: clients in each step.",
        default="1",
        comma_separated=True,
    ),
    Option(
        "rate",
        values.comma_separated(values.number(1e-4, 1e6)),
        "X,...",
        "Open loop: requests a second in each step.",
        comma_separated=True,
    ),
    Option(
        "speed",
        values.comma_separated(values.number(1e-4, 1e6)),
        "X,...",
        "Replay a trace this many times as fast in each step.",
        comma_separated=True,
    ),
    Option(
        "scale",
        values.comma_separated(values.number(1e-4, 1e6)),
        "X,...",
        "Replay a trace's busiest stretch with this many times the requests in each step.",
        comma_separated=True,
    ),
    choice_option("arrival", "poisson|constant|gamma", "Spacing of open-loop requests."),
    Option(
        "burstiness", values.number(0.01, 1000), "X", "Shape of gamma arrivals; below 1 is burstier.", default="0.5"
    ),
    Option("max_concurrency", values.whole(1, 10**6), "N", "Open loop: cap on requests in flight.", if_unset="none"),
    Option("requests", values.whole(1), "N", "Requests in each step."),
    Option("requests_per_client", values.whole(1), "N", "Requests in each step, for each concurrent client."),
    DURATION,
    Option(
        "warmup", values.count_or_duration, "N|DURATION", "Unrecorded load before each step: 10 or 5s.", default="0"
    ),
    Option("think_time", values.duration, "DURATION", "Pause between the turns of a conversation.", default="0"),
    Option(
        "conversation_header", values.header_name, "NAME", "Carries the conversation's id.", default="X-Conversation-Id"
    ),
    SLO,
    switch_option("search", "Find the highest load that meets the SLOs, starting from the given one."),
    Option("search_max", values.number(1e-4, 1e6), "X", "The highest load that a search may try.", default="1024"),
    Option("search_for", values.positive_duration, "DURATION", "The time that a search may take.", default="30m"),
    HOURLY_COST,
    Option("threshold_tps", values.number(0, 1e9), "X", "Count requests with fewer output tokens a second than this."),
    text_option("out", "DIR", "New folder for the run.", if_unset="tokenpulse-runs/TIME"),
    file_option("junit", "Also write the verdicts here, as JUnit XML."),
    file_option("markdown", "Also write the summary here, as Markdown."),
    switch_option("store_text", "Keep prompts and replies in the records."),
    Option(
        "workers",
        values.whole(1, 1024),
        "N",
        "Processes that share the load.",
        default="1",
        if_unset="with --ray, one a node",
    ),
    text_option("ray", "ADDRESS", "Run the workers on this existing Ray cluster."),
    Option("listen", values.listen, "HOST:PORT", "Serve /metrics here during the run."),
)

_TOKEN_COUNT = values.whole(0, MAX_TOKENS)
RECORDED = (
    Option(
        "from",
        values.past_moment,
        "TIME",
        "Start of the recorded traffic: 2026-03-01T14:30 in UTC, or 12h for that long ago.",
    ),
    Option("to", values.past_moment, "TIME", "End of the recorded traffic, in the same forms."),
    text_option("tenant", "NAME", "Take only this tenant's recorded traffic."),
    text_option("service", "NAME", "Take only the recorded traffic of this target, fleet or group."),
)
WORKLOAD = (
    file_option(
        "dataset",
        "Prompts, conversations, bodies or a trace; a folder of bodies; or a sidecar's state folder, which may repeat.",
        repeatable=True,
    ),
    *RECORDED,
    Option("dataset_format", values.choice(*DATASET_FORMATS), "FORMAT", "The dataset's format.", default="auto"),
    text_option("dataset_field", "NAME", "The dataset's column, key or length label.", if_unset="auto"),
    Option(
        "trace_time_unit",
        values.choice("s", "ms", "us", "ns"),
        "s|ms|us|ns",
        "Unit of a trace's times.",
        if_unset="auto",
    ),
    Option(
        "trace_block_tokens",
        values.whole(1, MAX_TOKENS),
        "N",
        "Tokens for each of a trace's hash ids.",
        if_unset="auto",
    ),
    switch_option("count_template", "Count the chat template within --input-tokens."),
    Option("shared_prefix_tokens", _TOKEN_COUNT, "N", "Tokens that all synthetic prompts start with.", default="0"),
    Option("turns", values.whole(1, 10**4), "N", "Turns in each conversation.", default="1"),
    Option("system_tokens", _TOKEN_COUNT, "N", "Length of a conversation's system prompt."),
    Option("shared_ratio", values.ratio, "SHARE", "Share of the system prompt that conversations have in common."),
    Option("user_tokens", parse_lengths, "N", "New user tokens in each turn."),
    Option(
        "cache_hit_ratio",
        values.ratio_below_one,
        "SHARE",
        "Solve conversation lengths for this hit rate and --input-tokens.",
    ),
)

BY_COMMAND = {
    "probe": (*TARGET, *REQUEST, *CHECKS),
    "run": (
        INTERVAL,
        LISTEN,
        NO_PAGE,
        DURATION,
        *STATE,
        *NOTIFY,
        REFRESH_INTERVAL,
        SHARD,
        *USERS,
        OTLP_ENDPOINT,
        MAX_TENANTS,
        DRAIN_FOR,
        *DETECTOR,
        *TARGET,
        *GPU,
        *REQUEST,
        *CHECKS,
    ),
    "bench": (*LOAD, *WORKLOAD, *TARGET, *GPU, *REQUEST),
}
ALL = {option.key: option for command in reversed(BY_COMMAND.values()) for option in command}

# Setting one key of a group sets aside the group's other keys in sources of lower precedence.
ALTERNATIVES = (
    ("api_key", "api_key_file", "api_key_env"),
    ("prompt", "prompt_file", "input_tokens", "dataset"),
    ("tool", "json_schema"),
    ("dns_sd", "file_sd"),
    ("state_dir", "no_state"),
    ("concurrency", "rate", "speed", "scale"),
    ("requests", "requests_per_client", "duration"),
)


def default(key: str, command: str | None = None) -> Any:
    """Return a setting's default, as its typed value."""
    return ALL[key].default_for(command)
