"""Every setting, once. A row here is a flag, a `TOKENPULSE_*` variable and a config key."""

from collections.abc import Callable
from typing import Any, NamedTuple

from collector.config import values as v


class Option(NamedTuple):
    key: str
    parse: Callable[[str], Any]
    metavar: str  # "FILE" is resolved against the config file's folder; "" is a switch
    help: str  # "" has no flag
    repeatable: bool = False

    @property
    def flag(self) -> str:
        return "--header" if self.key == "headers" else "--" + self.key.replace("_", "-")

    @property
    def variable(self) -> str:
        return "TOKENPULSE_" + self.flag[2:].replace("-", "_").upper()


def _choice(key: str, choices: str, help: str) -> Option:
    return Option(key, v.choice(*choices.split("|")), choices, help)


TARGET = (
    Option("url", v.nonempty, "URL", ""),
    Option("name", v.label, "NAME", "The target label. With a list of targets, picks one. [host:port]"),
    _choice("server", "auto|tgi|vllm|sglang|llamacpp|triton|openai", "Server kind. [auto]"),
    Option("model", v.nonempty, "NAME", "Model to ask for. [the server's own]"),
    Option("metrics_url", v.nonempty, "URL", "The server's metrics page, or 'none'. [its /metrics]"),
    Option("scrape_interval", v.positive_duration, "DURATION", "Time between scrapes. [5s; bench 1s]"),
    Option("headers", v.header, "'NAME: VALUE'", "Extra request header. Repeatable.", repeatable=True),
    Option("api_key", v.header_value, "KEY", ""),
    Option("api_key_file", v.nonempty, "FILE", "File with the API key, read again when it changes."),
    Option("api_key_env", v.nonempty, "VARIABLE", "Environment variable with the API key. [TOKENPULSE_API_KEY]"),
    _choice("auth", "auto|bearer|api-key|bare|sigv4", "How the key is sent. [auto]"),
    Option("aws_region", v.nonempty, "REGION", "Region for SigV4. [from the URL]"),
    Option("ca_file", v.nonempty, "FILE", "CA bundle to verify the server with. [the system's]"),
    Option("cert_file", v.nonempty, "FILE", "Client certificate."),
    Option("key_file", v.nonempty, "FILE", "Private key of the client certificate."),
    Option("insecure", v.switch, "", "Do not verify the server's certificate."),
    Option("proxy", v.nonempty, "URL", "HTTP proxy. HTTP_PROXY and the like are ignored."),
    Option("tokenizer", v.nonempty, "NAME", "Hub name or folder of a tokenizer, to size prompts and count tokens."),
)

ASK = (
    _choice("api", "auto|generate|chat|completions|custom", "Which API to call. [auto]"),
    _choice("mode", "both|stream|plain", "Streamed requests, plain ones, or each in turn. [both; bench stream]"),
    Option("prompt", v.nonempty, "TEXT", "Send this prompt."),
    Option("prompt_file", v.nonempty, "FILE", "Send the prompt in this file."),
    Option("system_prompt", v.nonempty, "TEXT", "System message."),
    Option("input_tokens", v.lengths, "N", "Length of synthetic prompts: 128, 64-256 or normal:128,32."),
    Option("output_tokens", v.lengths, "N", "Tokens to ask for, in the same forms. [32; bench 128]"),
    Option("seed", v.whole(0, 2**63 - 1), "N", "Seed for prompts and arrivals. [random]"),
    Option("timeout", v.positive_duration, "DURATION", "Deadline for a whole request. [30s; probe 2m; bench 5m]"),
    Option("temperature", v.number(0, 100), "X", "Sampling temperature. [the server's own]"),
    Option("top_p", v.number(1e-9, 1), "X", "Nucleus sampling share. [the server's own]"),
    Option("extra_body", v.json_object, "JSON", "Fields to merge into each request body; null removes one."),
    _choice("max_tokens_field", "auto|max_tokens|max_completion_tokens", "Name of the output limit in chat. [auto]"),
    Option("natural_stop", v.switch, "", "Let the model stop early, even where the server can force the length."),
    Option("body", v.nonempty, "FILE", "For --api custom: JSON holding {{prompt}}."),
    Option("text_path", v.nonempty, "JSONPATH", "Where the text is. Repeat to step into a JSON string.", True),
    Option("tokens_path", v.nonempty, "JSONPATH", "Where the output token count is.", True),
    Option("input_tokens_path", v.nonempty, "JSONPATH", "Where the input token count is.", True),
    Option("end_path", v.nonempty, "JSONPATH", "What marks a reply as complete.", True),
    Option("error_path", v.nonempty, "JSONPATH", "Where an error is. [$.error]", True),
    Option("phase", v.nonempty, "NAME=SOURCE:UNIT", "Server timing, such as queue=X-Queue:ms or total=$.took:s.", True),
)

INTERVAL = Option("interval", v.duration, "DURATION", "Time between probe rounds; 0 only scrapes. [10s]")
LISTEN = Option("listen", v.listen, "HOST:PORT", "Where to serve /metrics. [127.0.0.1:10108; bench nowhere]")
DURATION = Option("duration", v.positive_duration, "DURATION", "How long to run; for bench, each step. [bench 30s]")

LOAD = (
    Option("concurrency", v.several(v.whole(1, 10**6)), "N,...", "Closed loop: clients in each step. [1]"),
    Option("rate", v.several(v.number(1e-4, 1e6)), "X,...", "Open loop: requests a second in each step."),
    _choice("arrival", "poisson|constant|gamma", "Spacing of open-loop requests. [poisson]"),
    Option("burstiness", v.number(0.01, 1000), "X", "Shape of gamma arrivals; below 1 is burstier. [0.5]"),
    Option("max_concurrency", v.whole(1, 10**6), "N", "Open loop: cap on requests in flight. [none]"),
    Option("requests", v.whole(1), "N", "Requests in each step."),
    Option("requests_per_client", v.whole(1), "N", "Requests in each step, for each concurrent client."),
    DURATION,
    Option("warmup", v.count_or_duration, "N|DURATION", "Unrecorded load before each step: 10 or 5s. [0]"),
    Option("think_time", v.duration, "DURATION", "Pause between the turns of a conversation. [0]"),
    Option("conversation_header", v.header_name, "NAME", "Carries the conversation's id. [X-Conversation-Id]"),
    Option("slo", v.nonempty, "RULE", "An objective such as 'ttft.p99<500ms'. Repeatable.", repeatable=True),
    Option("search", v.switch, "", "Find the highest load that meets the SLOs, starting from the given one."),
    Option("search_max", v.number(1e-4, 1e6), "X", "The highest load that a search may try. [1024]"),
    Option("threshold_tps", v.number(0, 1e9), "X", "Count requests with fewer output tokens a second than this."),
    Option("out", v.nonempty, "DIR", "New folder for the run. [tokenpulse-runs/TIME]"),
    Option("store_text", v.switch, "", "Keep prompts and replies in the records."),
    Option("workers", v.whole(1, 1024), "N", "Processes that share the load. [1; with --ray, one a node]"),
    Option("ray", v.nonempty, "ADDRESS", "Run the workers on this existing Ray cluster."),
    LISTEN,
)

WORKLOAD = (
    Option("dataset", v.nonempty, "FILE", "Prompts, conversations, bodies or a trace; a folder of bodies."),
    Option("dataset_format", v.nonempty, "FORMAT", "The dataset's format. [auto]"),
    Option("dataset_field", v.nonempty, "NAME", "The dataset's column, key or length label. [auto]"),
    Option("count_template", v.switch, "", "Count the chat template within --input-tokens."),
    Option("shared_prefix_tokens", v.whole(0), "N", "Tokens that all synthetic prompts start with. [0]"),
    Option("turns", v.whole(1, 10**4), "N", "Turns in each conversation. [1]"),
    Option("system_tokens", v.whole(0), "N", "Length of a conversation's system prompt."),
    Option("shared_ratio", v.ratio, "SHARE", "Share of the system prompt that conversations have in common."),
    Option("user_tokens", v.lengths, "N", "New user tokens in each turn."),
    Option("cache_hit_ratio", v.ratio, "SHARE", "Solve conversation lengths for this hit rate and --input-tokens."),
)

PROBE_COMMAND = (*TARGET, *ASK)
RUN_COMMAND = (INTERVAL, LISTEN, DURATION, *TARGET, *ASK)
BENCH_COMMAND = (*LOAD, *WORKLOAD, *TARGET, *ASK)
ALL = {option.key: option for option in (*RUN_COMMAND, *BENCH_COMMAND)}

ALTERNATIVES = (
    ("api_key", "api_key_file", "api_key_env"),
    ("prompt", "prompt_file", "input_tokens", "dataset"),
    ("concurrency", "rate"),
    ("requests", "requests_per_client", "duration"),
)
"""Setting one of a group sets aside the others from sources of lower precedence."""
