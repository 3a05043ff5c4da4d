"""What detection finds out about one server, and helpers for asking it."""

import re
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from collector.base import limits
from collector.base.redact import excerpt
from collector.data.task import Task
from collector.protocols.json_values import dig, token_count

_MOST_ENTRIES = 1000


class ServerInfo(Struct, frozen=True, kw_only=True):
    kind: str
    model: str | None = None
    version: str | None = None
    backend: str | None = None  # This is named only where it changes what the server's figures mean.
    task: Task = "generation"
    unsupported: str | None = None  # This names what the model is for, if none of our APIs can call it.
    offered_models: tuple[str, ...] = ()
    has_metrics: bool = True
    metrics_path: str | None = None  # Detection found the endpoint here, under the server's root.
    behind_gateway: bool = False  # The kind is known from its metrics alone, and an OpenAI-style front takes requests.
    loads_on_demand: bool = False  # A request that names a model makes the server load it, and perhaps evict another.
    routes_by_query: bool = False  # Routes such as /metrics answer only for the model that their query names.
    streams_only: bool = False
    underreports: bool = False  # The server may stop its clock before it has answered.
    batch_limit: int | None = None  # By its own account, the server runs at most this many requests at once.
    details: Any = None  # Only the kind's own profile reads this.


class SleepState(NamedTuple):
    """What a server says of its model at this moment."""

    asleep: bool  # A request would be held, or would wake or load the model.
    unloads_at: float | None = None  # An idle model is unloaded at this Unix time, and each request puts that off.


class StatusOf(NamedTuple):
    """This stands for a body, or for none, where only the status of the answer is wanted."""

    body: Any = None


class Status(NamedTuple):
    code: int | None
    text: str


class Lookup(Protocol):
    def __call__(self, path: str, body: Any = None) -> Any:
        """Return the JSON that a route under the server's root gives, or None. With a body the request is a POST.

        The route /metrics gives its text, and a StatusOf gives a Status.
        """


def label_text(value: Any) -> str | None:
    """Make a server's string fit to be a label. Anything else, and an empty string, gives None."""
    if not isinstance(value, str):
        return None
    return excerpt(value, limits.LABEL_CHARS) or None


def is_at_least(server: ServerInfo, major: int, minor: int) -> bool:
    """An unknown version is not."""
    match = re.match(r"v?([0-9]+)\.([0-9]+)", server.version or "")
    return match is not None and (int(match[1]), int(match[2])) >= (major, minor)


def positive_count(value: Any) -> int | None:
    """Servers write a limit that is not set as 0, -1 or null."""
    return token_count(value) or None


def entries_with(key: str, listing: Any) -> list[dict[str, Any]]:
    """Return the objects in a server's list that have a string under this key."""
    entries = listing[:_MOST_ENTRIES] if isinstance(listing, list) else []
    return [entry for entry in entries if isinstance(dig(entry, key), str)]


def listed_models(get: Lookup, owner: str | None = None) -> tuple[str, ...]:
    """Return the names at /v1/models, optionally only those that say that they belong to one owner."""
    models = entries_with("id", dig(get("/v1/models"), "data"))
    return tuple(model["id"] for model in models if owner in (None, model.get("owned_by")))


def status_code(get: Lookup, path: str, body: Any = None) -> int | None:
    status: Status | None = get(path, StatusOf(body))
    return status.code if status else None
