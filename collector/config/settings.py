"""The typed settings of a target and of the requests that it is sent. Each field is the option of the same name."""

import re
from dataclasses import dataclass, field
from typing import Any

from collector.config.address import Address
from collector.config.images import ImageSize
from collector.config.lengths import Lengths
from collector.config.options import default
from collector.config.origins import NO_ORIGINS, Origins
from collector.config.reply_mapping import JsonPath, PhaseRule
from collector.config.shard import Shard
from collector.config.template import BodyTemplate
from collector.data.objective import Objective
from collector.data.prompt import Tool


@dataclass(frozen=True, kw_only=True)
class Target:
    """A server, and how to reach it."""

    url: Address
    name: str
    labels: tuple[tuple[str, str], ...] = ()  # These are the user's own, sorted by name.
    connect_to: str | None = None  # A replica is reached at this IP address, under the host name of its URL.
    server: str = default("server")
    model: str | None = None
    metrics_url: Address | None = None
    scraping: bool = True  # `metrics_url: none` turns this off.
    scrape_interval: float = default("scrape_interval")
    gpu_metrics_url: Address | None = None
    gpu: tuple[tuple[str, str], ...] = ()  # These labels pick the GPUs. A value is a pattern, and a name may repeat.
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    api_key: str | None = field(default=None, repr=False)
    api_key_file: str | None = None
    auth: str = default("auth")
    aws_region: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    insecure: bool = False
    proxy: Address | None = None
    tokenizer: str | None = None
    learn_for: float = default("learn_for")
    accept_after: float = default("accept_after")
    accepted_at: float | None = None  # This is Unix time.
    group: str | None = None
    batch_limit: int | None = None
    tap: tuple[str, int] | None = None
    tenant_header: str | None = None
    spans: tuple[str, int] | None = None
    slo: tuple[Objective, ...] = ()
    hourly_cost: float | None = None
    origins: Origins = NO_ORIGINS


@dataclass(frozen=True, kw_only=True)
class RequestSettings:
    """What our requests ask for, and how to read the replies."""

    api: str = default("api")
    mode: str | None = None  # Without a mode, the command's default applies as far as the endpoint allows.
    prompt: str | None = None
    system_prompt: str | None = None
    input_tokens: Lengths | None = None
    output_tokens: Lengths | None = None
    inputs: int | None = None
    images: int | None = None
    image_size: ImageSize | None = None  # This is set exactly if `images` is.
    seed: int | None = None
    timeout: float = default("timeout")
    temperature: float | None = None
    top_p: float | None = None
    extra_body: dict[str, Any] | None = None
    max_tokens_field: str = default("max_tokens_field")
    natural_stop: bool = False
    expect: re.Pattern[str] | None = None
    tool: Tool | None = None
    json_schema: dict[str, Any] | None = None
    body: BodyTemplate | None = None
    text_path: tuple[JsonPath, ...] = ()
    tokens_path: tuple[JsonPath, ...] = ()
    input_tokens_path: tuple[JsonPath, ...] = ()
    end_path: tuple[JsonPath, ...] = ()
    error_path: tuple[JsonPath, ...] = ()
    phase: tuple[PhaseRule, ...] = ()
    origins: Origins = NO_ORIGINS

    @property
    def is_structured(self) -> bool:
        return bool(self.tool or self.json_schema)


@dataclass(frozen=True, kw_only=True)
class ProbeConfig:
    """A request that the sidecar sends again and again. An interval of 0 means never."""

    name: str = "default"
    interval: float = default("interval")
    interval_given: bool = False  # The user chose the interval, so it is kept as it is.
    request: RequestSettings = RequestSettings()
    origins: Origins = NO_ORIGINS


@dataclass(frozen=True)
class DnsName:
    host: str
    family: str


@dataclass(frozen=True)
class SdFiles:
    patterns: tuple[str, ...]


@dataclass(frozen=True)
class Fleet:
    """Where an entry's replicas are found, and which of them this process takes."""

    source: DnsName | SdFiles
    refresh_interval: float
    shard: Shard
    picked: str | None = None  # `--name` has picked the replica of this name.


@dataclass(frozen=True)
class TargetConfig:
    """A target with its probes. With a `fleet`, it is not watched itself, and its replicas inherit from it."""

    target: Target
    probes: tuple[ProbeConfig, ...]
    fleet: Fleet | None = None
