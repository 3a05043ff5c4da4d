"""A replica that was found, and the settings that it inherits from its fleet's entry."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from collector.config.address import DEFAULT_PORTS, Address
from collector.config.labels import Labels, combined
from collector.config.service import replica_name
from collector.config.settings import Target, TargetConfig
from collector.data.labels import FLEET_LABEL


@dataclass(frozen=True, kw_only=True)
class Replica:
    """What DNS or a file says of one replica. Whatever is None comes from the entry."""

    name: str  # This is unique within the fleet.
    connect_to: str | None = None
    scheme: str | None = None
    host: str | None = None
    port: int | None = None
    metrics_path: str | None = None
    metrics_query: str = ""
    labels: Labels = ()
    gpu_metrics_url: Address | None = None
    gpu: Labels = ()


class Found(NamedTuple):
    """The outcome of one look. `replicas` is None if nothing is known, and empty if there are known to be none."""

    replicas: tuple[Replica, ...] | None = None
    problem: str | None = None


def replica_configs(entry: TargetConfig, replicas: Iterable[Replica]) -> list[TargetConfig]:
    """Return the settings of those replicas that belong to this process."""
    assert entry.fleet
    configs = []
    for replica in replicas:
        name = replica_name(entry.target.name, replica.name)
        if entry.fleet.shard.owns(name) and entry.fleet.picked in (None, name):
            configs.append(TargetConfig(_inherit(entry.target, replica, name), entry.probes))
    return configs


def _inherit(entry: Target, replica: Replica, name: str) -> Target:
    url = _url(entry.url, replica)
    return replace(
        entry,
        name=name,
        url=url,
        group=entry.group or entry.name,
        connect_to=replica.connect_to,
        metrics_url=_metrics_url(entry, replica, url) if entry.scraping else None,
        gpu_metrics_url=replica.gpu_metrics_url or _moved(entry.gpu_metrics_url, entry.url, url),
        gpu=replica.gpu or entry.gpu,
        labels=combined([*entry.labels, *replica.labels, (FLEET_LABEL, entry.name)]),
    )


def _url(entry: Address, replica: Replica) -> Address:
    scheme = replica.scheme or entry.scheme
    implied_port = DEFAULT_PORTS[scheme] if entry.port == DEFAULT_PORTS[entry.scheme] else entry.port
    return replace(entry, scheme=scheme, host=replica.host or entry.host, port=replica.port or implied_port)


def _moved(endpoint: Address | None, entry: Address, url: Address) -> Address | None:
    """An endpoint on the entry's host moves to the replica's, and keeps a port of its own. Any other is shared."""
    if endpoint and endpoint.origin == entry.origin:
        return replace(endpoint, scheme=url.scheme, host=url.host, port=url.port)
    return replace(endpoint, host=url.host) if endpoint and endpoint.host == entry.host else endpoint


def _metrics_url(entry: Target, replica: Replica, url: Address) -> Address | None:
    endpoint = _moved(entry.metrics_url, entry.url, url)
    if replica.metrics_path or replica.metrics_query:
        endpoint = endpoint or Address(url.scheme, url.host, url.port, "/metrics")
        endpoint = replace(
            endpoint, path=replica.metrics_path or endpoint.path, query=replica.metrics_query or endpoint.query
        )
    return endpoint
