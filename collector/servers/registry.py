"""The profiles of all server kinds, and the questions that are put to them together."""

import importlib
from dataclasses import replace

from msgspec import structs

from collector.base.errors import suggest
from collector.config.address import Address
from collector.config.settings import Target
from collector.data.snapshot import Snapshot
from collector.data.status import Identity
from collector.protocols.prometheus_text import PageError, has_prefix, parse_page
from collector.servers import kinds
from collector.servers.profile import Profile
from collector.servers.routes import Route, parse_common_route
from collector.servers.server_info import ServerInfo, label_text


def _load_profiles() -> dict[str, Profile]:
    profiles = {name: importlib.import_module(f"{kinds.__name__}.{name}").PROFILE for name in kinds.NAMES}
    return dict(sorted(profiles.items(), key=lambda item: item[1].detection_order))


PROFILES = _load_profiles()
GENERIC_KIND = "openai"  # Detection tries this kind last, and it accepts any server.


def profile_of(kind: str) -> Profile:
    """A stored run may name a kind that this version lacks, which then counts as generic."""
    return PROFILES.get(kind) or PROFILES[GENERIC_KIND]


def identity(server: ServerInfo) -> Identity:
    return Identity(server.kind, profile_of(server.kind).title, label_text(server.model), server.version)


def plausible_share(server: ServerInfo) -> float:
    return profile_of(server.kind).plausible_share(server)


def route_of(address: Address) -> Route:
    path = address.path.rstrip("/")
    for profile in PROFILES.values():
        if profile.parse_route and (route := profile.parse_route(path)):
            return route
    return parse_common_route(path)


def stated_kind(target: Target) -> str | None:
    """Return the kind that the settings or the URL's path leave no doubt about."""
    if target.server == "auto":
        return route_of(target.url).kind
    if target.server not in PROFILES:
        choices = suggest(target.server, ["auto", *PROFILES])
        raise target.origins.error("server", f"'{target.server}' is not known; {choices}")
    return target.server


def guessed_kind(route: Route) -> str:
    for kind, profile in PROFILES.items():
        if route.endpoint in profile.guessed_from_endpoints:
            return kind
    return GENERIC_KIND


def usual_metrics_address(target: Target) -> Address:
    """Return where to look for the metrics of a server whose kind is not known yet."""
    return target.metrics_url or replace(target.url, path=f"{route_of(target.url).root}/metrics")


def metrics_address(target: Target, server: ServerInfo) -> Address | None:
    """Return None where no metrics page is expected."""
    if not target.scraping or target.metrics_url:
        return target.metrics_url
    mapping = profile_of(server.kind).metrics
    if mapping and mapping.address and not server.behind_gateway:
        return mapping.address(target.url, route_of(target.url))
    return usual_metrics_address(target) if server.has_metrics else None


def kind_of_page(text: str) -> str | None:
    for kind, profile in PROFILES.items():
        if profile.metrics and has_prefix(text, profile.metrics.prefix):
            return kind
    return None


def read_snapshot(text: str, server: ServerInfo) -> Snapshot:
    """Read a metrics page. For a kind without metrics of its own, the page says what stands behind it."""
    mapping = profile_of(server.kind).metrics or profile_of(kind_of_page(text) or GENERIC_KIND).metrics
    if mapping:
        snapshot = mapping.snapshot(parse_page(text, mapping.prefix, mapping.families), server.model)
        return structs.replace(snapshot, prompts_counted_on_arrival=mapping.prompts_counted_on_arrival)
    if text.strip():
        raise PageError("the metrics page is not from a server kind that tokenpulse knows; check --metrics-url")
    return Snapshot()
