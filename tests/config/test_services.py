"""Targets that share a name are the replicas of one service."""

import pytest

from collector.base.errors import ConfigError
from collector.config.resolve import resolve

CHAT = """
slo: ["errors<1%"]
targets:
  - {name: chat, url: "a:1", tap: 8081, labels: {node: n1}}
  - {name: chat, url: "b:1", tap: 8082, labels: {node: n2}, group: a100}
  - {name: code, url: "c:1"}
"""


def load(tmp_path, text, command="run", **flags):
    (tmp_path / "config.yml").write_text(text)
    return [each.target for each in resolve(command, {"config": tmp_path / "config.yml", **flags}).targets]


def test_each_replica_is_named_by_its_address_and_keeps_its_own_settings(tmp_path):
    found = [(each.name, each.group, dict(each.labels), each.tap and each.tap[1]) for each in load(tmp_path, CHAT)]
    assert found == [
        ("chat/a:1", "chat", {"node": "n1", "watched_fleet": "chat"}, 8081),
        ("chat/b:1", "a100", {"node": "n2", "watched_fleet": "chat"}, 8082),
        ("code", None, {}, None),
    ]


@pytest.mark.parametrize("text", [CHAT, "name: chat\ntargets: ['a:1', 'b:1']"])
@pytest.mark.parametrize(("name", "hosts"), [("chat", "ab"), ("chat/b:1", "b")])
def test_a_name_picks_the_service_or_one_replica(tmp_path, text, name, hosts):
    picked = load(tmp_path, text, "probe", name=name)
    assert [(each.name, each.url.host) for each in picked] == [(f"chat/{host}:1", host) for host in hosts]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("{url: 'a:1/v1'}", "two targets are named 'chat'"),
        ("{url: 'b:1', dns_sd: true}", "two targets are named 'chat'"),
        ("{url: 'b:1', model: other}", "differ in 'model'"),
        ("{url: 'b:1', slo: ['errors<2%']}", "differ in 'slo'"),
        ("{url: 'b:1', labels: {zone: b}}", "differ in the label 'zone'"),
        ("{url: 'b:1', name: pool, dns_sd: true, tap: 8082}", "list them under 'targets' with one 'name' and a 'tap'"),
    ],
)
def test_what_cannot_be_one_service_is_refused(tmp_path, second, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, f"name: chat\nslo: ['errors<1%']\ntargets: [{{url: 'a:1', model: m}}, {second}]")
