"""Look for replicas a single time, for the commands that do not follow them."""

from dataclasses import replace

from collector.base import limits
from collector.base.errors import ConfigError, TokenpulseError, suggest
from collector.base.logs import log
from collector.config.resolve import Config
from collector.config.settings import DnsName, TargetConfig
from collector.config.shard import Shard, too_many_targets
from collector.discovery.finder import finder, why_empty
from collector.discovery.providers import refused_replicas
from collector.discovery.replica import replica_configs


def replicas_now(entry: TargetConfig, strict: bool = False) -> list[TargetConfig]:
    """A look that finds nothing is an error. If `strict`, so is one that had to leave something out."""
    assert entry.fleet
    source, name = entry.fleet.source, entry.target.name
    replicas, problem = finder(source)()
    if not replicas or (problem and strict):
        error = TokenpulseError if isinstance(source, DnsName) else ConfigError
        raise error(f"{name}: {problem or why_empty(source)}")
    configs = replica_configs(entry, replicas)
    if entry.fleet.picked and not configs:
        names = [f"{name}/{replica.name}" for replica in replicas]
        raise ConfigError(f"there is no replica '{entry.fleet.picked}'; {suggest(entry.fleet.picked, names)}")
    refused = refused_replicas(entry, configs)
    reasons = [f"{replica}: {reason}" for replica, reason in refused.items()]
    if reasons and (strict or len(refused) == len(configs)):
        raise ConfigError(reasons[0])
    for reason in filter(None, (problem, *reasons)):
        log.warning("%s", reason)
    return [each for each in configs if each.target.name not in refused]


def checked_names(config: Config) -> list[str]:
    """Name what a sidecar would watch. Files are read, but a DNS name may exist only where the sidecar will run."""
    names = []
    shard = Shard(1, 1)
    for entry in config.targets:
        if entry.fleet is None:
            names.append(entry.target.name)
        elif isinstance(entry.fleet.source, DnsName):
            names.append(f"{entry.target.name}/*")
        else:
            names += [each.target.name for each in replicas_now(entry, strict=True)]
            shard = entry.fleet.shard
    if len(names) > limits.TARGETS:
        raise ConfigError(too_many_targets(len(names), shard))
    return names


def with_replicas(config: Config) -> Config:
    """Put the present replicas of each fleet in its place."""
    targets = [each for entry in config.targets for each in (replicas_now(entry) if entry.fleet else [entry])]
    return replace(config, targets=tuple(targets))
