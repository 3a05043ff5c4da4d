"""The settings of labels, fleets and shards."""

import re

import pytest

from collector.base import limits
from collector.base.errors import ConfigError
from collector.config.resolve import resolve
from collector.config.settings import SdFiles
from collector.config.shard import Shard
from collector.discovery.replica import Replica, replica_configs
from collector.measure.observed_target import ObservedTarget


def load(tmp_path, text, **flags):
    (tmp_path / "config.yml").write_text(text)
    return resolve("run", {"config": tmp_path / "config.yml", **flags}).targets


def test_labels_add_up_by_name(tmp_path):
    text = "labels: {zone: a, team: t, tier: 1}\ntargets: [{url: 'h:1', labels: {zone: b, tier: '', gpu: no}}]"
    [config] = load(tmp_path, text, labels=("team=a=b",))
    assert config.target.labels == (("gpu", "no"), ("team", "a=b"), ("zone", "b"))


def test_patterns_are_relative_to_the_config_and_a_url_replaces_them(tmp_path):
    [config] = load(tmp_path, "file_sd: [sd/*.json, more.yml]")
    assert config.target.name == "sd"
    assert config.fleet.source == SdFiles((f"{tmp_path}/sd/*.json", f"{tmp_path}/more.yml"))
    assert load(tmp_path, "file_sd: sd/*.json", url="h:1")[0].fleet is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{url: 'h:1', labels: {target: x}}", "config.yml:1: labels: the label 'target' is reserved"),
        ("{url: 'h:1', labels: {watched_fleet: x}}", "is reserved"),
        ("{url: 'h:1', labels: {__x: x}}", "starts with '__'"),
        ("{url: 'h:1', labels: {1x: x}}", "'1x' is not a label's name"),
        ("{url: 'h:1', labels: zone}", "write it like zone=eu-1"),
        ('{url: "h:1", labels: {a: "x\\ny"}}', "holds a line break"),
        ("{url: 'h:1', dns_sd: true, tap: 1234}", "give 'tap' its own target"),
        ("{file_sd: a.json, spans: 1234}", "give 'spans' its own target"),
        ("{url: 'h:1', dns_sd: true, file_sd: a.json}", "cannot be used together"),
        ("{url: 'h:1', dns_sd: true, proxy: 'http://p:1'}", "a proxy would choose the address"),
        ("{url: api.openai.com, dns_sd: true, interval: 1m}", "charges for each request"),
        ("{url: 'h:1', dns_sd: true, metrics_url: 'other:1/m'}", "all replicas would share one metrics endpoint"),
        ("{url: 'h:1', dns_sd: true, name: a/b}", "cannot hold '/'"),
        ("file_sd: a.txt", "must end in .json, .yml or .yaml"),
        ("file_sd: '*/a.json'", "only in the file's name"),
        ("{file_sd: a.json, targets: ['h:1']}", "make it an item of that list"),
        ("{url: 'h:1', shard: 0/4}", "'0/4' is not a shard"),
        ("{url: 'h:1', shard: 5/4}", "'5/4' is not a shard"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(tmp_path, text)


def listing(count):
    return "targets:\n" + "".join(f"  - replica-{number}.test:8080\n" for number in range(count))


def test_the_limit_refuses_at_its_size_and_its_advice_works(tmp_path):
    assert len(load(tmp_path, listing(limits.TARGETS))) == 1024
    with pytest.raises(ConfigError, match=r"1,025 targets are over the limit of 1,024 .* --shard 1/2 to --shard 2/2"):
        load(tmp_path, listing(1025))
    first, second = ({each.target.name for each in load(tmp_path, listing(1025), shard=f"{n}/2")} for n in (1, 2))
    assert not first & second
    assert len(first | second) == 1025
    assert 450 < len(first) < 575


def test_the_hash_never_changes():
    """The SHA-256 of "abc" starts with ba7816bf8f01cfea."""
    assert [number for number in range(1, 8) if Shard(number, 7).owns("abc")] == [0xBA7816BF8F01CFEA % 7 + 1]


def test_a_fleet_is_a_group_unless_it_names_one(tmp_path):
    text = "targets: [{file_sd: a.json}, {file_sd: b.json, group: h100}, {url: 'h:1', group: h100}, 'h:2']"
    *fleets, grouped, alone = load(tmp_path, text)
    replicas = [replica_configs(fleet, [Replica(name="r", host="r")])[0] for fleet in fleets]
    groups = [ObservedTarget(each.target).identity.group for each in (*replicas, grouped, alone)]
    assert groups == ["a", "h100", "h100", None]
