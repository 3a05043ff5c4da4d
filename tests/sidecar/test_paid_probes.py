"""No probe that may cost money is sent by default. The name leads to a mock on loopback, which passes for public."""

import asyncio
import json
import socket
from dataclasses import replace

import pytest

from collector.config.public_hosts import is_public_by_its_look
from collector.config.resolve import resolve
from collector.data.observation import ProbeFinished
from collector.sidecar import probe_gate
from collector.sidecar.supervisor import Supervisor
from tests.support.mock import Mock, reply, tgi_routes
from tests.support.resolver import fake_names
from tests.support.supervised import supervise, until

NAME = "llm.example"
PROVIDER = {"/v1/models": reply({"data": [{"id": "m"}]})}
KEY = {"api_key": "a-real-key"}


@pytest.fixture(autouse=True)
def table(monkeypatch):
    table = {NAME: ["127.0.0.1"]}
    fake_names(monkeypatch, table)
    return table


@pytest.fixture
def public(monkeypatch):
    monkeypatch.setattr(probe_gate, "is_public_address", lambda address: True)


def watch(server, path="", /, **flags):
    """The default interval is shortened here, so that it still counts as not given."""
    url = f"http://{NAME}:{server.server_address[1]}{path}"
    [config] = resolve("run", {"url": url, "scrape_interval": "50ms", "mode": "plain", "model": "m", **flags}).targets
    return Supervisor([replace(config, probes=(replace(config.probes[0], interval=0.02),))])


def is_held(watching):
    return "may charge" in watching.statuses()[0].advice.get("probes", "")


def generations(server):
    return [post for post in server.posts if "/api/" not in post.path]


def assert_held(server, watching):
    async def script():
        await until(lambda: is_held(watching))
        await asyncio.sleep(0.2)

    supervise(watching, script)
    assert generations(server) == []
    assert watching.statuses()[0].probes == ()


@pytest.mark.parametrize(
    ("path", "flags"),
    [
        ("", KEY),
        ("", KEY | {"server": "openai"}),
        ("/generate", KEY),
        ("", {"headers": ("X-Token: abcdef",)}),
        ("/v1?key=abcdef", {}),
        ("", {"extra_body": json.dumps(KEY)}),
    ],
)
def test_an_unrecognised_public_host_with_a_key_is_not_probed(public, caplog, path, flags):
    with Mock(pages=PROVIDER) as server:
        assert_held(server, watch(server, path, **flags))
    assert caplog.text.count("give --interval") == 1


def test_a_name_that_only_a_proxy_can_look_up_counts_as_public(table):
    table[NAME] = socket.EAI_NONAME
    with Mock(pages=dict(PROVIDER)) as proxy:
        proxy.pages[f"http://{NAME}:{proxy.server_address[1]}/v1/models"] = PROVIDER["/v1/models"]
        assert_held(proxy, watch(proxy, proxy=proxy.url, **KEY))


@pytest.mark.parametrize(
    ("pages", "flags"),
    [
        (tgi_routes(), KEY),
        (PROVIDER, KEY | {"server": "vllm"}),
        (PROVIDER, KEY | {"interval": "10s"}),
        (PROVIDER, {"api_key": "EMPTY"}),
        (PROVIDER, {}),
    ],
)
def test_a_public_host_is_probed_if_that_is_free_or_wanted(public, pages, flags):
    with Mock(pages=pages) as server:
        watching = watch(server, **flags)
        supervise(watching, lambda: until(lambda: generations(server)))
    assert not is_held(watching)


def test_a_name_with_a_private_address_is_probed():
    with Mock(pages=PROVIDER) as server:
        supervise(watch(server, **KEY), lambda: until(lambda: generations(server)))


def test_the_gate_follows_what_answers_under_the_name(public):
    with Mock(reply("busy", 503), pages={"/v1/models": reply("loading", 503)}) as server:
        watching, outcomes = watch(server, **KEY), []
        watching.stream.subscribe("test", lambda seen: isinstance(seen, ProbeFinished) and outcomes.append(seen.record))

        async def script():
            await until(lambda: len(outcomes) >= 3)
            assert {record.outcome for record in outcomes} == {"unreachable"}
            assert generations(server) == []
            server.pages = tgi_routes()
            await until(lambda: generations(server))
            server.pages = PROVIDER
            await until(lambda: is_held(watching))
            await asyncio.sleep(0.1)
            sent = len(generations(server))
            await asyncio.sleep(0.3)
            assert len(generations(server)) == sent

        supervise(watching, script)


@pytest.mark.parametrize(
    ("host", "public"),
    [
        *((host, False) for host in ("10.0.0.7", "100.64.0.1", "::1", "fd00::1", "::ffff:10.0.0.7", "fe80::1%eth0")),
        *((host, False) for host in ("tgi", "tgi.models.svc", "tgi.models.svc.cluster.local.", "gpu.ec2.internal")),
        *((host, True) for host in ("93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34")),
        *((host, None) for host in ("tgi.models", "llm.example.com", "internal.example.com")),
    ],
)
def test_what_a_hosts_look_says(host, public):
    assert is_public_by_its_look(host) is public


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_a_host_fails_until_some_route_has_answered(public, status):
    with Mock(pages={"/v1/models": reply("no", status)}) as server:
        watching, records = watch(server, **KEY), []
        watching.stream.subscribe("test", lambda seen: isinstance(seen, ProbeFinished) and records.append(seen.record))

        async def script():
            await until(lambda: len(records) >= 2)
            assert all(f"HTTP {status}" in record.error and record.outcome != "ok" for record in records)
            server.pages = PROVIDER
            await until(lambda: is_held(watching))

        supervise(watching, script)
    assert generations(server) == []
