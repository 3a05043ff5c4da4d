"""The shape of what we know about a server kind, and about one server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import Struct

from collector.base.redact import excerpt
from collector.data.lineup import Timing
from collector.data.snapshot import Snapshot
from collector.protocols.prometheus_text import Page


class Server(Struct, frozen=True, kw_only=True):
    """What detection found."""

    kind: str
    model: str | None = None
    version: str | None = None
    models: tuple[str, ...] = ()  # what it offers
    has_metrics: bool = True
    behind_gateway: bool = False  # known by its metrics alone, and spoken to through an OpenAI-style front
    decoupled: bool | None = None  # Triton: the model answers more than once
    inputs: dict[str, tuple[str, int]] = {}  # Triton: each input's datatype and rank


class Lookup(Protocol):
    def __call__(self, path: str, body: Any = None) -> Any:
        """The JSON that a route under the server's root gives, or None. With a body it is a POST."""


@dataclass(frozen=True, kw_only=True)
class Tokenize:
    """How to have the server count a text's tokens at /tokenize."""

    body: Callable[[str, str | None], dict[str, Any]]  # from text and model
    tokens_key: str | None  # where the list is; None if it is the whole reply


@dataclass(frozen=True, kw_only=True)
class Profile:
    title: str
    identify: Callable[[Lookup, str | None], Server | None]  # also given the model that the user named
    timing: Callable[[Mapping[str, str], Mapping[str, Any]], Timing | None]  # from headers and the decoder's report
    snapshot: Callable[[Page, str | None], Snapshot]
    prefix: str  # of its metrics, with a colon written as an underscore
    series: tuple[str, ...]  # the families that `snapshot` reads, without the prefix
    default_api: str = "chat"
    forces_length: bool = False
    tokenize: Tokenize | None = None
    scrape_lineup: bool = False  # its metrics can account for single requests
    metrics_advice: str = "give --metrics-url if the page is somewhere else"
    phases_advice: str


def text(value: Any) -> str | None:
    """A server's string, made fit to be a label."""
    return excerpt(value, 200) or None if isinstance(value, str) else None


def listed_models(get: Lookup, owner: str | None = None) -> tuple[str, ...]:
    """The names at /v1/models, optionally only those that say they belong to this server kind."""
    listing = get("/v1/models")
    entries = listing.get("data") if isinstance(listing, dict) else None
    models = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    return tuple(m["id"] for m in models[:1000] if isinstance(m.get("id"), str) and owner in (None, m.get("owned_by")))
