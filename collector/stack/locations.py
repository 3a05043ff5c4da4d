"""Where the parts of a monitoring stack reach one another."""

from dataclasses import dataclass
from pathlib import Path

from collector.config.address import Address, parse_address


@dataclass(frozen=True)
class Locations:
    server: Address
    sidecar: Address
    prometheus: Address
    alertmanager: Address
    grafana: Address
    runbook: str
    dashboards: Path
    datasource: str | None  # This is a source that Grafana has already. Without it, ours is added.


def parse_base_url(text: str) -> Address:
    """Parse a URL to which a path or an anchor will be added."""
    address = parse_address(text)
    if address.userinfo is not None:
        raise ValueError("holds a user name or password, which would be written out in the clear; leave it out")
    if "?" in text or "#" in text:
        raise ValueError("must end before any '?' or '#'")
    if address.host in ("0.0.0.0", "::"):
        raise ValueError("is an address to listen on; give a host that others can connect to")
    return address


def parse_sidecar_url(text: str) -> Address:
    """Parse the sidecar's base URL, which is easily confused with the URL that Prometheus scrapes."""
    address = parse_base_url(text)
    if prefix(address).endswith("/metrics"):
        raise ValueError("must be the sidecar's root; leave out /metrics")
    return address


def prefix(address: Address) -> str:
    """Return the path without its final slash."""
    return address.path.rstrip("/")


def base_url(address: Address) -> str:
    """Return the URL without a default port or a final slash."""
    default_port = ":443" if address.scheme == "https" else ":80"
    return address.origin.removesuffix(default_port) + prefix(address)
