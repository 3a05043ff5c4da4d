"""The profiles of all server kinds, and the questions that are put to them together."""

import importlib
from dataclasses import replace

from msgspec import structs

from collector.base.errors import suggest
from collector.config.address import Address
from collector.config.settings import Target
from collector.data.snapshot import Booking, Snapshot
from collector.data.status import Identity
from collector.protocols.prometheus_text import NoMetrics
from collector.servers import kinds
from collector.servers.metrics_mapping import USUAL_PATH
from collector.servers.model_query import with_model_query
from collector.servers.profile import Profile
from collector.servers.routes import Route, parse_common_route
from collector.servers.server_info import ServerInfo, label_text


def _load_profiles() -> dict[str, Profile]:
    profiles = {name: importlib.import_module(f"{kinds.__name__}.{name}").PROFILE for name in kinds.NAMES}
    return dict(sorted(profiles.items(), key=lambda item: item[1].detection_order))


PROFILES = _load_profiles()
GENERIC_KIND = "openai"  # Detection tries this kind last, and it accepts any server.
_MAPPINGS = {kind: profile.metrics for kind, profile in PROFILES.items() if profile.metrics}
METRICS_PATHS = tuple(dict.fromkeys([USUAL_PATH, *(mapping.path for mapping in _MAPPINGS.values())]))


def profile_of(kind: str) -> Profile:
    """A stored run may name a kind that this version lacks, which then counts as generic."""
    return PROFILES.get(kind) or PROFILES[GENERIC_KIND]


def identity(server: ServerInfo, group: str | None = None) -> Identity:
    title = profile_of(server.kind).title
    return Identity(
        server.kind, title, label_text(server.model), server.version, server.batch_limit, group, server.task
    )


def plausible_share(server: ServerInfo) -> float:
    return profile_of(server.kind).plausible_share(server)


def booking(server: ServerInfo) -> Booking | None:
    return profile_of(server.kind).booking(server)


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


def usual_metrics_address(target: Target, path: str = USUAL_PATH) -> Address:
    """Return where to look for the metrics of a server whose kind is not known yet."""
    return with_model_query(target.metrics_url or replace(target.url, path=route_of(target.url).root + path))


def metrics_address(target: Target, server: ServerInfo) -> Address | None:
    """Return None where no metrics endpoint is expected."""
    if not target.scraping:
        return None
    mapping = profile_of(server.kind).metrics
    if not target.metrics_url:
        if mapping and mapping.address and not server.behind_gateway:
            return mapping.address(target.url, route_of(target.url))
        if not server.has_metrics:
            return None
    address = usual_metrics_address(target, server.metrics_path or (mapping.path if mapping else USUAL_PATH))
    return with_model_query(address, server)


def kind_of_exposition(text: str) -> str | None:
    """Several kinds may read one spelling. It then means the kind whose own prefix it is."""
    own = [(kind, mapping.prefix) for kind, mapping in _MAPPINGS.items()]
    others = [(kind, prefix) for kind, mapping in _MAPPINGS.items() for prefix in mapping.other_prefixes]
    return next((kind for kind, prefix in own + others if _MAPPINGS[kind].is_spelled(text, prefix)), None)


def read_snapshot(text: str, server: ServerInfo) -> Snapshot:
    """Parse a scrape. For a kind without metrics of its own, such as a gateway, the series' prefix tells the kind."""
    mapping = profile_of(server.kind).metrics or profile_of(kind_of_exposition(text) or GENERIC_KIND).metrics
    if mapping:
        return structs.replace(mapping.read(text, server.model), booking=booking(server))
    if text.strip():
        raise NoMetrics("the metrics endpoint is not from a server kind that tokenpulse knows; check --metrics-url")
    return Snapshot()
