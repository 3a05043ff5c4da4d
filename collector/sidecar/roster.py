"""Decide which targets are watched, and make their watchers. That reads files, so it is done off the loop."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from collector.base import limits
from collector.base.errors import ConfigError, describe_error
from collector.config.settings import TargetConfig
from collector.config.shard import Shard, too_many_targets
from collector.discovery.providers import refused_replicas
from collector.discovery.replica import Replica, replica_configs
from collector.health.seen.peers import Peers
from collector.sidecar.listeners import require_distinct_addresses
from collector.sidecar.watcher import Watcher

_OWN_DESCRIPTORS = 128  # These are for the metrics port's callers, the loop and the state folder.
_FETCHING_DESCRIPTORS = 3  # A target is detected, scraped, and scraped around its probes.


@dataclass(frozen=True)
class Entries:
    """What a config names: a watcher for each fixed target, and the entry of each fleet."""

    fixed: dict[str, Watcher]
    fleets: dict[str, TargetConfig]
    unstarted: list[Watcher]  # Each has checked a fleet's entry, and keeps the entry's key for replicas to come.
    peers: Peers  # Every watcher that is made for these entries compares its target with the others here.


class Unwatched(NamedTuple):
    replicas: int
    message: str
    may_pass: bool  # The cause may be a file that is missing for a moment, so it is worth trying again.


class Roster(NamedTuple):
    watchers: dict[str, Watcher]
    unwatched: dict[str, Unwatched]  # The key is a fleet's name.


def checked_entries(configs: Iterable[TargetConfig], running: Mapping[str, Watcher], peers: Peers) -> Entries:
    """Raise ConfigError for anything that would keep a target, or every replica of a fleet, from being watched."""
    fixed, fleets, unstarted = {}, {}, []
    for config in configs:
        watcher = Watcher(config, peers)
        if config.fleet:
            fleets[watcher.name] = config
            unstarted.append(watcher)
        else:
            fixed[watcher.name] = running[watcher.name] if _carries_on(config, running, is_reload=True) else watcher
    require_distinct_addresses(fixed.values())
    return Entries(fixed, fleets, unstarted, peers)


def _carries_on(config: TargetConfig, running: Mapping[str, Watcher], is_reload: bool) -> bool:
    """A target whose settings are unchanged keeps its watcher, unless a reload must read its certificates again."""
    watcher = running.get(config.target.name)
    rereads = is_reload and (config.target.ca_file or config.target.cert_file)
    return watcher is not None and watcher.config == config and not rereads


def _providers_among(
    entries: Entries, wanted: list[tuple[str, TargetConfig]], running: Mapping[str, Watcher]
) -> dict[str, str]:
    """A replica that is watched with the same settings has been checked before."""
    unchecked = defaultdict(list)
    for fleet, config in wanted:
        if not _carries_on(config, running, is_reload=False):
            unchecked[fleet].append(config)
    providers: dict[str, str] = {}
    for fleet, configs in unchecked.items():
        providers |= refused_replicas(entries.fleets[fleet], configs)
    return providers


def make_roster(
    entries: Entries, found: Mapping[str, Iterable[Replica]], running: Mapping[str, Watcher], is_reload: bool
) -> Roster:
    """Replicas that are watched already keep their places, and new ones get those that are left."""
    wanted = [
        (name, config)
        for name, entry in entries.fleets.items()
        for config in replica_configs(entry, found.get(name, ()))
        if config.target.name not in entries.fixed
    ]
    newcomers = {config.target.name for _, config in wanted} - running.keys()
    total = len(entries.fixed) + len(wanted)
    shard = next((entry.fleet.shard for entry in entries.fleets.values() if entry.fleet), Shard(1, 1))
    if total - len(newcomers) > limits.TARGETS:
        raise ConfigError(too_many_targets(total, shard))

    places = limits.TARGETS - (total - len(newcomers))
    watchers = dict(entries.fixed)
    reasons: dict[str, list[str]] = defaultdict(list)
    refused = set()
    providers = _providers_among(entries, wanted, running)
    for fleet, config in wanted:
        name = config.target.name
        if name in providers:
            reasons[fleet].append(f"{name}: {providers[name]}")
            refused.add(fleet)
            continue
        if name in newcomers and not places:
            reasons[fleet].append(too_many_targets(total, shard))
            continue
        try:
            carries_on = _carries_on(config, running, is_reload)
            watchers[name] = running[name] if carries_on else Watcher(config, entries.peers)
        except Exception as error:
            if is_reload and name in running:
                raise
            reasons[fleet].append(f"{name}: {describe_error(error)}")
            refused.add(fleet)
        else:
            places -= name in newcomers
    unwatched = {
        fleet: Unwatched(len(each), f"replicas that are not watched: {len(each):,}; {each[0]}", fleet in refused)
        for fleet, each in reasons.items()
    }
    return Roster(watchers, unwatched)


def descriptors_needed(watchers: Iterable[Watcher]) -> int:
    """Count the connections that are open while every target hangs."""
    return _OWN_DESCRIPTORS + sum(_FETCHING_DESCRIPTORS + len(watcher.config.probes) for watcher in watchers)
