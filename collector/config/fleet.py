"""Make the typed settings of a fleet, which is an entry whose replicas are found in DNS or in files."""

from pathlib import PurePath

from collector.base.errors import ConfigError
from collector.config.layer import Layer, Setting, merge
from collector.config.options import default
from collector.config.settings import DnsName, Fleet, SdFiles, Target
from collector.config.shard import Shard

_STAND_IN_URL = "http://file-sd.invalid"  # Each replica has its own host, so nothing connects to this one.


def is_fleet(layer: Layer) -> bool:
    return bool(layer.get("dns_sd") or layer.get("file_sd"))


def with_implied_url(layer: Layer) -> Layer:
    """An entry with files needs no URL. It is then named after its first file, or after the folder of a pattern."""
    if "url" in layer or not layer.get("file_sd"):
        return layer
    first = PurePath(layer.get("file_sd")[0])
    name = first.parent.name if any(sign in first.name for sign in "*?[") else first.stem
    origin = layer.origins["file_sd"]
    implied = {"url": Setting(_STAND_IN_URL, origin), "name": Setting(name.strip(".") or "file_sd", origin)}
    return merge(Layer(implied), layer)


def make_fleet(layer: Layer, entry: Target, picked: str | None, shard: Shard) -> Fleet:
    """`entry` holds the settings that the replicas inherit."""
    origins = layer.origins
    if layer.get("dns_sd"):
        origins.require_at_most_one("dns_sd", "file_sd", hint="give each its own entry under 'targets'")
        origins.require_at_most_one("dns_sd", "proxy", hint="a proxy would choose the address itself")
    key = "dns_sd" if layer.get("dns_sd") else "file_sd"
    for listener in ("tap", "spans"):
        hint = (
            "replicas that come and go have no fixed port; list them under 'targets' with one 'name' and a "
            f"'{listener}' each, or give '{listener}' its own target, with the balancer's URL"
        )
        origins.require_at_most_one(key, listener, hint=hint)
    if "/" in entry.name:
        raise origins.error("name", "cannot hold '/' here, because a replica is named NAME/ADDRESS")
    if key == "dns_sd" and entry.url.paid:
        raise origins.error(key, f"{entry.url.host} charges for each request, and its addresses are not replicas")
    if entry.metrics_url and entry.metrics_url.host != entry.url.host:
        raise ConfigError(
            f"with {origins.mention(key)}, {origins.mention('metrics_url')} must be a path, or have the URL's host; "
            "otherwise all replicas would share one metrics endpoint"
        )
    source: DnsName | SdFiles
    if key == "dns_sd":
        source = DnsName(entry.url.host, layer.get("dns_family") or default("dns_family"))
    else:
        source = SdFiles(layer.get("file_sd"))
    return Fleet(source, layer.get("refresh_interval") or default("refresh_interval"), shard, picked)
