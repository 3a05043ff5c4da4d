"""Which target is sent which key. No test here connects to anything, and every name is answered from a table."""

import json
import socket

import pytest
import yaml

from collector.base.errors import ConfigError
from collector.base.event_loop import run_loop
from collector.config.resolve import resolve
from collector.discovery.once import checked_names, with_replicas
from collector.discovery.providers import refused_replicas
from collector.discovery.replica import Replica, replica_configs
from collector.health.seen.peers import Peers
from collector.net.auth import Credentials
from collector.sidecar.roster import checked_entries, make_roster
from collector.sidecar.supervisor import Supervisor
from tests.support.resolver import fake_names

OPENAI = {"name": "openai", "url": "https://api.openai.com/v1", "interval": "1h"}
LOCAL = {"name": "local", "url": "http://127.0.0.1:1"}
SHARED = "shared-secret"
WAYS_TO_SHARE = {
    "variable": ({}, {"TOKENPULSE_API_KEY": SHARED}, {}),
    "variable for a header": ({}, {"TOKENPULSE_HEADER": f"Authorization: Bearer {SHARED}"}, {}),
    "flag": ({}, {"OTHER": SHARED}, {"api_key_env": "OTHER"}),
    "flag for a header": ({}, {}, {"headers": (f"x-api-key: {SHARED}",)}),
    "file": ({"api_key": SHARED}, {}, {}),
    "file with a header": ({"headers": {"Authorization": f"Bearer {SHARED}"}}, {}, {}),
}


@pytest.fixture(autouse=True)
def names(monkeypatch):
    table = {
        "api.newcomer.example": ["93.184.216.34"],
        "llm.corp.example": ["10.1.2.3", "fd00::3"],
        "tailnet.example": ["100.64.0.9"],
        "silent.example": socket.EAI_AGAIN,
    }
    return fake_names(monkeypatch, table)


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(document, variables=(), command="run", **flags):
        for name, value in dict(variables).items():
            monkeypatch.setenv(name, value)
        (tmp_path / "config.yml").write_text(yaml.safe_dump(document))
        return resolve(command, {"config": tmp_path / "config.yml", **flags})

    return load


def sent(config):
    return [json.dumps(Credentials(each.target).headers) for each in config.targets]


@pytest.mark.parametrize("way", WAYS_TO_SHARE)
@pytest.mark.parametrize(
    "own",
    [
        {"api_key": "own-secret"},
        {"api_key_file": "key"},
        {"api_key_env": "OWN"},
        {"headers": {"Authorization": "Bearer own-secret"}},
        {"headers": {"X-Goog-Api-Key": "own-secret"}},
    ],
)
def test_a_targets_own_credentials_win(load, tmp_path, way, own):
    top, variables, flags = WAYS_TO_SHARE[way]
    (tmp_path / "key").write_text("own-secret")
    hosted, local = sent(load({**top, "targets": [OPENAI | own, LOCAL]}, variables | {"OWN": "own-secret"}, **flags))
    assert ("own-secret" in hosted, SHARED in hosted) == (True, False)
    assert ("own-secret" in local, SHARED in local) == (False, True)


def test_a_password_and_a_secret_header_of_its_own_win_but_a_plain_header_does_not(load):
    target = {"url": "http://me:word@10.0.0.7", "headers": {"X-Token": "own-secret", "X-Team": "own"}}
    config = load({"targets": [target]}, {"TOKENPULSE_API_KEY": SHARED}, headers=(f"X-Token: {SHARED}", "X-Team: all"))
    headers = Credentials(config.targets[0].target).headers
    assert [headers[name] for name in ("authorization", "x-token", "x-team")] == [
        "Basic bWU6d29yZA==",
        "own-secret",
        "all",
    ]


@pytest.mark.parametrize("document", [LOCAL | {"api_key": "own"}, {"targets": [LOCAL | {"api_key": "own"}, OPENAI]}])
def test_only_a_flag_for_that_one_target_replaces_its_key(load, document):
    variables = {"TOKENPULSE_API_KEY": SHARED, "TYPED": "typed"}
    assert load(document, variables, name="local").targets[0].target.api_key == "own"
    assert load(document, variables, name="local", api_key_env="TYPED").targets[0].target.api_key == "typed"


def test_a_url_on_the_command_line_takes_both_its_password_and_the_variable(load):
    assert (
        load({"model": "m"}, {"TOKENPULSE_API_KEY": SHARED}, url="me:word@10.0.0.7").targets[0].target.api_key == SHARED
    )


@pytest.mark.parametrize("way", WAYS_TO_SHARE)
@pytest.mark.parametrize("other", [LOCAL, {"url": "https://api.mistral.ai"}, {"file_sd": "sd.json"}])
def test_an_inherited_secret_never_goes_to_a_provider_and_another_host(load, way, other):
    top, variables, flags = WAYS_TO_SHARE[way]
    with pytest.raises(ConfigError, match=r"would go both to api\.openai\.com and to .*its own") as error:
        load({**top, "targets": [OPENAI, other]}, variables, **flags)
    assert SHARED not in str(error.value)


@pytest.mark.parametrize(
    ("command", "flags"),
    [("probe", {"name": "local"}), ("bench", {"name": "openai"}), ("run", {"shard": "1/2"}), ("run", {"shard": "2/2"})],
)
def test_the_targets_that_are_passed_over_count(load, command, flags):
    with pytest.raises(ConfigError, match="the key from TOKENPULSE_API_KEY would go both"):
        load({"targets": [OPENAI, LOCAL]}, {"TOKENPULSE_API_KEY": SHARED}, command, **flags)


@pytest.mark.parametrize("in_a_probe", [False, True])
def test_a_key_in_the_body_counts_too(load, in_a_probe):
    body = {"extra_body": {"auth": {"api_key": SHARED}}}
    with pytest.raises(ConfigError, match="the key from 'extra_body'"):
        load({"targets": [OPENAI, LOCAL]} | ({"probes": [body]} if in_a_probe else body))
    assert len(load({"targets": [OPENAI | body, LOCAL], "extra_body": {"stop_token": "end of turn"}}).targets) == 2


def test_a_reload_that_would_leak_leaves_the_old_config_in_force(load, caplog):
    watching = Supervisor(load({"api_key": SHARED, "targets": [LOCAL]}).targets)
    run_loop(watching.reload(lambda: load({"api_key": SHARED, "targets": [LOCAL, OPENAI]}).targets))
    assert ([status.name for status in watching.statuses()], watching.config_ok) == (["local"], False)
    assert "would go both" in caplog.text


def test_a_key_that_a_provider_owns_is_not_inherited_by_another(load):
    document = {"targets": [OPENAI | {"api_key_env": "TOKENPULSE_API_KEY"}, LOCAL]}
    with pytest.raises(ConfigError, match="would go both"):
        load(document, {"TOKENPULSE_API_KEY": SHARED})
    assert load(document, command="probe", name="openai").targets[0].target.api_key == SHARED


@pytest.mark.parametrize("document", [OPENAI, {"targets": [OPENAI]}])
def test_a_providers_key_in_the_file_does_not_follow_another_url(load, document):
    with pytest.raises(ConfigError, match=r"the key from 'api_key' \(.*config.yml:1\) would go both"):
        load(document | {"api_key": SHARED}, url=LOCAL["url"])
    assert SHARED not in sent(load(document | {"api_key": SHARED}, {"TOKENPULSE_API_KEY": "x"}, url=LOCAL["url"]))[0]


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ({"url": "https://api.newcomer.example/v1"}, "is public"),
        ({"url": "api.newcomer.example/v1", "server": "openai"}, "is public"),
        ({"url": "https://silent.example"}, "cannot be looked up"),
        ({"url": "https://unknown.example", "proxy": "http://127.0.0.1:1"}, "cannot be looked up"),
    ],
)
def test_an_unlisted_public_host_may_be_a_provider(load, target, reason):
    with pytest.raises(ConfigError, match=f"{reason}, so it may be a hosted provider.*'server: KIND'"):
        load({"api_key": SHARED, "targets": [target, LOCAL]})
    assert len(load({"api_key": SHARED, "targets": [target | {"server": "vllm"}, LOCAL]}).targets) == 2


@pytest.mark.parametrize(
    "url", ["https://llm.corp.example", "https://tailnet.example", "https://unknown.example", "http://silent.example"]
)
def test_a_name_that_is_not_public_may_share_a_key(load, url):
    assert all(SHARED in headers for headers in sent(load({"api_key": SHARED, "targets": [url, LOCAL]})))


@pytest.mark.parametrize(
    "document",
    [
        {"api_key": SHARED, "targets": ["https://chat", "https://chat.models.svc", "https://a.svc.cluster.local."]},
        {"api_key": SHARED, "targets": [OPENAI, OPENAI | {"name": "another model"}]},
        {"api_key": "EMPTY", "headers": {"X-Team": "search"}, "targets": [OPENAI, "https://api.newcomer.example"]},
        {"targets": [OPENAI | {"api_key": SHARED}, LOCAL | {"api_key": SHARED}]},
    ],
)
def test_what_is_plainly_safe_needs_no_lookup(load, names, document):
    assert len(load(document).targets) == len(document["targets"])
    assert names == []


def test_a_provider_in_a_fleets_file_is_left_out_if_the_fleet_has_a_key(load, tmp_path, caplog):
    hosts = ["10.0.0.7", "api.openai.com", "api.newcomer.example"]
    (tmp_path / "sd.json").write_text(json.dumps([{"targets": hosts}]))
    fleet = {"file_sd": "sd.json", "interval": "1h"}
    assert len(with_replicas(load(fleet)).targets) == 3

    config = load(fleet | {"api_key": SHARED})
    assert [each.target.name for each in with_replicas(config).targets] == ["sd/10.0.0.7"]
    assert "api.newcomer.example is public" in caplog.text
    with pytest.raises(ConfigError, match="a target and a key of its own"):
        checked_names(config)
    found = {"sd": [Replica(name=host, host=host) for host in hosts]}
    roster = make_roster(checked_entries(config.targets, {}, Peers()), found, {}, is_reload=False)
    assert (list(roster.watchers), roster.unwatched["sd"].replicas) == (["sd/10.0.0.7"], 2)


TENANT = {"headers": {"X-Tenant-Id": "123e4567-e89b-12d3-a456-426614174000"}}


@pytest.mark.parametrize(
    ("settings", "refused"),
    [({"extra_body": {"api_key": SHARED}}, 1), ({"url": f"https://x/v1?key={SHARED}"}, 1), (TENANT, 0)],
)
def test_a_fleets_key_is_kept_from_a_provider_wherever_it_is(load, settings, refused):
    [entry] = load({"file_sd": "sd.json", **settings}).targets
    found = [Replica(name="a", host="api.openai.com", port=443), Replica(name="b", host="10.0.0.7", port=8000)]
    assert list(refused_replicas(entry, replica_configs(entry, found))) == [f"{entry.target.name}/a"] * refused


def test_a_key_in_a_body_file_counts_and_a_placeholder_does_not(load, tmp_path):
    body = tmp_path / "body.json"
    document = {"body": str(body), "targets": [OPENAI, LOCAL]}
    body.write_text(json.dumps({"prompt": "{{prompt}}", "max_tokens": "{{max_tokens}}"}))
    assert len(load(document).targets) == 2
    body.write_text(json.dumps({"prompt": "{{prompt}}", "api_key": SHARED}))
    with pytest.raises(ConfigError, match="the key from 'body'"):
        load(document)


def test_a_key_file_is_compared_by_its_content(load, tmp_path):
    (tmp_path / "key").write_text(SHARED + "\n")
    with pytest.raises(ConfigError, match="would go both"):
        load({"targets": [OPENAI | {"api_key_file": str(tmp_path / "key")}, LOCAL]}, {"TOKENPULSE_API_KEY": SHARED})


def test_a_tenants_id_may_be_shared_but_not_what_opens_like_a_key(load):
    targets = {"targets": [OPENAI | {"api_key": "own"}, LOCAL]}
    assert len(load(TENANT | targets).targets) == 2
    with pytest.raises(ConfigError, match="would go both"):
        load({"headers": {"X-Tenant-Id": "sk-abcdef"}} | targets)
