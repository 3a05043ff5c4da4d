"""Tell whether a host is on the public internet, and whether it may be a hosted provider."""

import ipaddress
import socket
from collections.abc import Iterable
from concurrent.futures import wait
from contextlib import suppress
from typing import NamedTuple

from collector.base.threads import Threads
from collector.config.address import Address

# No public name ends in one of these.
_PRIVATE_ENDINGS = (".localhost", ".local", ".internal", ".svc", ".lan", ".home.arpa", ".localdomain", ".invalid")
_NO_SUCH_NAME = (socket.EAI_NONAME, socket.EAI_NODATA)
_UNSTATED_KINDS = ("auto", "openai")
_LONGEST_LOOKUPS = 10.0
_THREADS = Threads("checks of names", 16)


class Host(NamedTuple):
    """The settings that say whose server a target is."""

    url: Address
    server: str
    is_proxied: bool

    @property
    def is_stated_as_own(self) -> bool:
        return self.server not in _UNSTATED_KINDS


def is_public_address(text: str) -> bool:
    """Raise ValueError if the text is no IP address."""
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_global


def is_public_by_its_look(host: str) -> bool | None:
    """Return None if only a lookup can tell."""
    with suppress(ValueError):
        return is_public_address(host)
    name = host.removesuffix(".")
    return False if "." not in name or name.endswith(_PRIVATE_ENDINGS) else None


def _resolves_to_public(name: str) -> bool:
    return any(is_public_address(str(address[0])) for *_, address in socket.getaddrinfo(name, None, socket.AF_UNSPEC))


def _needs_lookup(host: Host) -> bool:
    """A provider has a name, and serves HTTPS or the port that a URL without a scheme gets."""
    url = host.url
    has_a_providers_form = url.scheme == "https" or url.port == 80
    return has_a_providers_form and not (url.paid or host.is_stated_as_own) and is_public_by_its_look(url.host) is None


def hosted_providers(hosts: Iterable[Host]) -> dict[Host, str]:
    """Return the hosts that may be hosted providers, each with the reason. This may wait for the resolver.

    Detection cannot help here, because it sends the key that is at stake.
    """
    hosts = list(hosts)
    names = {host.url.host for host in hosts if _needs_lookup(host)}
    lookups = {name: _THREADS.submit(_resolves_to_public, name) for name in names}
    answered, late = wait(lookups.values(), _LONGEST_LOOKUPS)
    for lookup in late:
        lookup.cancel()

    reasons = {host: f"{host.url.host} is a hosted provider" for host in hosts if host.url.paid}
    for host in filter(_needs_lookup, hosts):
        lookup = lookups[host.url.host]
        error = lookup.exception() if lookup in answered else TimeoutError()
        if error is None:
            if lookup.result():
                reasons[host] = f"{host.url.host} is public, so it may be a hosted provider"
        elif host.is_proxied or (host.url.scheme == "https" and getattr(error, "errno", None) not in _NO_SUCH_NAME):
            reasons[host] = f"{host.url.host} cannot be looked up, so it may be a hosted provider"
    return reasons


def if_it_is_your_own(host: Host) -> str:
    """Return the end of a refusal's advice."""
    advice = "state its kind as 'server: KIND'; --help lists the kinds under --server"
    return "" if host.url.paid else f". If {host.url.host} is your own server, {advice}"
