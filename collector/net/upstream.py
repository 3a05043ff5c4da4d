"""The way to a target: its address, credentials, TLS and proxy. Requests and scrapes share one."""

from collector.config.address import BAD_HOST, Address
from collector.config.settings import Target
from collector.net.auth import Credentials
from collector.net.secrets import register_url_secrets
from collector.net.stamping import StampingTransport
from collector.net.tls import context_for
from collector.net.transport import Transport
from collector.protocols.request import is_valid_url


class Upstream:
    """The constructor reads every file that the target names, and registers its secrets for masking."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.address = target.url
        self.has_answered = False  # Once any HTTP reply has come from the address, a failure is not blamed on it.
        for address in filter(None, (target.url, target.metrics_url, target.proxy)):
            register_url_secrets(address)
        if not is_valid_url(self.address.url(self.address.path)):
            raise target.origins.error("url", BAD_HOST)
        if target.connect_to and target.proxy:
            raise target.origins.error("proxy", "a proxy chooses the address itself, so it cannot reach one replica")
        self.credentials = Credentials(target)
        uses_https = any(address and address.scheme == "https" for address in (target.url, target.metrics_url))
        self.tls = context_for(target) if uses_https or target.ca_file or target.cert_file else None

    def is_at(self, address: Address) -> bool:
        return address.origin == self.address.origin

    def open_transport(self, address: Address) -> Transport:
        """The transport connects when it is first used."""
        tls = self.tls if address.scheme == "https" else None
        if self.target.proxy is None:
            connect_to = self.target.connect_to if address.host == self.address.host else None
            return StampingTransport(address.host, address.port, tls, connect_to)
        from collector.net.proxied import HttpxTransport

        return HttpxTransport(tls, self.target.proxy.origin_with_credentials)
