"""Resolved settings. Each field is the option of the same name."""

from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec import Struct

S = TypeVar("S", bound=Struct)


class Target(Struct, frozen=True, kw_only=True):
    """A server, and how to reach it."""

    url: str
    name: str
    server: str = "auto"
    model: str | None = None
    metrics_url: str | None = None
    scrape_interval: float = 5.0
    headers: tuple[tuple[str, str], ...] = ()
    api_key: str | None = None
    api_key_file: str | None = None
    auth: str = "auto"
    aws_region: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    insecure: bool = False
    proxy: str | None = None
    tokenizer: str | None = None


class RequestSettings(Struct, frozen=True, kw_only=True):
    """What our requests ask for, and how to read the replies."""

    api: str = "auto"
    mode: str | None = None  # None: the command's default, as far as the endpoint allows
    prompt: str | None = None
    system_prompt: str | None = None
    input_tokens: str | None = None
    output_tokens: str | None = None
    seed: int | None = None
    timeout: float = 30.0
    temperature: float | None = None
    top_p: float | None = None
    extra_body: dict[str, Any] | None = None
    max_tokens_field: str = "auto"
    natural_stop: bool = False
    body: str | None = None  # the template's text
    text_path: tuple[str, ...] = ()
    tokens_path: tuple[str, ...] = ()
    input_tokens_path: tuple[str, ...] = ()
    end_path: tuple[str, ...] = ()
    error_path: tuple[str, ...] = ()
    phase: tuple[str, ...] = ()


class ProbeConfig(Struct, frozen=True):
    name: str
    interval: float | None  # None: not given
    ask: RequestSettings


class TargetConfig(Struct, frozen=True):
    """A target with its probes."""

    target: Target
    probes: tuple[ProbeConfig, ...]


def fill(kind: type[S], values: Mapping[str, Any]) -> S:
    """Make a settings record from whichever of `values` are its fields."""
    return kind(**{key: values[key] for key in kind.__struct_fields__ if key in values})
