"""Make the targets that share a name into the replicas of one service, as if a fleet had found them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from collector.base.errors import ConfigError
from collector.config.labels import combined
from collector.config.settings import Target, TargetConfig
from collector.data.labels import FLEET_LABEL, PLACE_LABELS


def replica_name(service: str, address: str) -> str:
    return f"{service}/{address}"


def with_services(entries: Sequence[TargetConfig], place: str) -> list[TargetConfig]:
    """A name that cannot be shared stays as it is, and so is found to be taken twice."""
    by_name = defaultdict(list)
    for entry in entries:
        by_name[entry.target.name].append(entry)
    services = set()
    for name, alike in by_name.items():
        addresses = {each.target.url.label for each in alike if not each.fleet}
        if len(addresses) == len(alike) > 1:
            _require_one_service([each.target for each in alike], f"{place}: the targets named '{name}'")
            services.add(name)
    return [
        replace(each, target=_as_replica(each.target)) if each.target.name in services else each for each in entries
    ]


def _as_replica(target: Target) -> Target:
    return replace(
        target,
        name=replica_name(target.name, target.url.label),
        group=target.group or target.name,
        labels=combined([*target.labels, (FLEET_LABEL, target.name)]),
    )


def _require_one_service(targets: list[Target], what: str) -> None:
    what = f"{what} are replicas of one service"
    if "/" in targets[0].name:
        raise ConfigError(f"{what}, and each is named NAME/ADDRESS; choose a name without '/'")
    if len({target.model for target in targets} - {None}) > 1:
        raise ConfigError(f"{what}, but differ in 'model'; give each service its own 'name'")
    if len({frozenset(each.text for each in target.slo) for target in targets}) > 1:
        raise ConfigError(f"{what}, but differ in 'slo'; give all the same rules, or each its own 'name'")
    labels = [{label for label in target.labels if label[0] not in PLACE_LABELS} for target in targets]
    if targets[0].slo and (differing := set.union(*labels) - set.intersection(*labels)):
        raise ConfigError(
            f"{what}, but differ in the label '{min(differing)[0]}', by which Prometheus would split their objectives; "
            "only 'pod' and 'node' may differ"
        )
