"""Keep a fleet's key from a hosted provider that one of its files lists."""

from collections.abc import Iterable

from collector.config.public_hosts import Host, hosted_providers, if_it_is_your_own
from collector.config.secrets import carried_by
from collector.config.settings import SdFiles, TargetConfig


def refused_replicas(entry: TargetConfig, replicas: Iterable[TargetConfig]) -> dict[str, str]:
    """Return the reason for each replica that must not be sent anything, by its name. This may wait for the resolver.

    A file may list any host at any time, and each one inherits the entry's key.
    """
    assert entry.fleet
    has_key = any(secret.can_leak for secret in carried_by(entry.target, entry.probes))
    if not (isinstance(entry.fleet.source, SdFiles) and has_key):
        return {}
    targets = [each.target for each in replicas]
    hosts = {target.name: Host(target.url, target.server, bool(target.proxy)) for target in targets}
    providers = hosted_providers(hosts.values())
    return {
        name: f"{providers[host]}, and the fleet's key or secret header goes to every host in its files; "
        f"give it a target and a key of its own{if_it_is_your_own(host)}"
        for name, host in hosts.items()
        if host in providers
    }
