"""The sidecar follows replicas as they come and go."""

import asyncio
import gc
import json
import logging
import os
import resource
import socket
import threading
from pathlib import Path

import pytest

from collector.base import limits
from collector.base.threads import Threads
from collector.config.resolve import resolve
from collector.health.detector import DetectorState
from collector.net import key_file
from collector.sidecar import follower, supervisor
from collector.sidecar.departed import Departed
from collector.sidecar.state_dir import StateDir
from collector.sidecar.supervisor import Supervisor
from tests.support.mock import Mock, tgi_routes
from tests.support.programs import wait_for
from tests.support.recordings import observations, taught
from tests.support.resolver import NAME, FakeResolver
from tests.support.sidecar import QUICK, get, probe, sidecar
from tests.support.supervised import names, supervise, until
from tests.support.tls import certificates

A, B, C, D = (f"127.0.0.{number}" for number in (1, 2, 3, 4))


@pytest.fixture
def server():
    """It listens on A, so the other addresses refuse connections."""
    with Mock() as mock:
        yield mock


@pytest.fixture
def entry(server):
    url = f"{NAME}:{server.server_address[1]}"
    flags = {"url": url, "name": "f", "dns_sd": True, "refresh_interval": "20ms", "interval": "50ms"}
    return lambda **more: resolve("run", flags | more).targets


def watches(watching, *addresses):
    return until(lambda: names(watching) == {f"f/{address}" for address in addresses})


async def more_lookups(resolver):
    enough = resolver.lookups + 4
    await until(lambda: resolver.lookups >= enough)


def test_files_are_followed_from_no_replica_to_none(tmp_path):
    def write(*servers):
        labels = {"zone": "eu", "model": "chat"}
        path.write_text(json.dumps([{"targets": [each.address], "labels": labels} for each in servers]))

    def pages(waiting):
        return tgi_routes(f"tgi_queue_size {waiting}\n")

    path = tmp_path / "gpus.json"
    flags = ("--file-sd", path, "--refresh-interval", "50ms", "--label", "team=ml", "--api", "chat", *QUICK)
    with Mock(pages=pages(1)) as first, Mock(pages=pages(2)) as second, sidecar(tmp_path, *flags) as watching:
        stays, leaves = (f"gpus/{each.address}" for each in (first, second))
        watching.until(lambda metrics: metrics("discovery_replicas", target="gpus", team="ml") == 0)
        assert "nothing is watched" in json.loads(get(f"{watching.url}/api/live"))["note"]
        watching.until(lambda metrics: metrics("config_last_reload_successful", target="gpus") == 1)

        write(first, second)
        watching.more("ok", target=leaves)
        before = watching.until(
            lambda metrics: metrics("server_requests_waiting") == 3 and metrics("requests_total", target=stays)
        )
        assert before("server_requests_waiting", target=leaves, watched_fleet="gpus", zone="eu", team="ml") == 2
        assert before("server_requests_waiting", target=leaves, exported_model="chat") == 2
        assert before("target_info", target=leaves, zone="eu") == 1
        assert not before("target_info", exported_model="chat")
        assert before("discovery_replicas", watched_fleet="gpus") == 2
        assert {record["outcome"] for record in probe("--file-sd", path, "--api", "chat")} == {"ok"}

        path.write_text('[{"targets": [')
        watching.until(lambda metrics: metrics("discovery_success") == 0)
        watching.more("ok", 4, target=leaves)
        assert get(f"{watching.url}/-/healthy") == "OK\n"

        write(first)
        after = watching.until(lambda metrics: leaves not in metrics.text)
        assert after("discovery_success") == 1
        assert after("start_time_seconds", target=stays) == before("start_time_seconds", target=stays)
        assert after("requests_total", target=stays) > before("requests_total", target=stays)
        [event] = [each for each in json.loads(get(f"{watching.url}/api/past"))["events"] if each["kind"] == "left"]
        assert event["target"] == leaves and leaves in get(f"{watching.url}/api/requests")

        write()
        watching.until(lambda metrics: metrics("discovery_replicas") == 0 and stays not in metrics.text)
        wait_for(lambda: f"gone: {stays}" in watching.log)
    assert watching.log.count("gpus.json:1: is not valid JSON") == 1


def test_dns_is_followed_and_only_a_clear_answer_removes_replicas(monkeypatch, caplog, server, entry):
    resolver = FakeResolver(monkeypatch, socket.EAI_AGAIN)
    watching = Supervisor(entry())
    changes = []
    watching.on_change = lambda: changes.append(names(watching))

    async def script():
        await until(lambda: watching.fleets()[0].succeeded is False)
        assert watching.fleets()[0].replicas is None
        resolver.answer = [A, B]
        await until(lambda: server.posts)
        for resolver.answer in ([B, A], socket.EAI_AGAIN):
            await more_lookups(resolver)
        assert watching.fleets()[0].succeeded is False
        assert watching.fleets()[0].replicas == 2
        resolver.answer = []
        await watches(watching)
        assert watching.fleets()[0].succeeded
        assert watching.fleets()[0].replicas == 0
        assert watching.problem() is None

    supervise(watching, script)
    assert changes == [set(), {f"f/{A}", f"f/{B}"}, set()]
    assert server.posts[0].headers["Host"].startswith(NAME)
    assert caplog.text.count("cannot be looked up") == 1
    assert caplog.text.count("has no address") == 1


def test_a_replica_that_leaves_for_a_moment_keeps_what_was_learned_and_its_peers(monkeypatch, entry):
    resolver = FakeResolver(monkeypatch, [A, B])
    watching, state = Supervisor(entry(interval="0")), taught(observations((15, 1))).state()

    def detector(address):
        return watching._watchers[f"f/{address}"].health.detector

    async def script():
        await watches(watching, A, B)
        watching._watchers[f"f/{B}"].health.resume(state)
        for resolver.answer in ([A], [A, B]):
            await watches(watching, *resolver.answer)
        assert detector(B).state().learned == state.learned
        await watching.reload(lambda: entry(interval="1h"))
        assert detector(A)._seen.peers is detector(B)._seen.peers is watching._peers

    supervise(watching, script)


def test_replicas_that_have_left_are_kept_for_a_while_and_in_bounded_number(monkeypatch):
    monkeypatch.setattr(limits, "TARGETS", 3)
    departed = Departed()
    for name, left_at in {"long gone": 0, "crowded out": 500, "kept": 600}.items():
        departed.keep(name, DetectorState(), left_at)
    departed.forget_old(watched=0, now=901)
    assert departed.take("long gone") is None
    departed.forget_old(watched=2, now=901)
    assert [departed.take(name) for name in ("crowded out", "kept")] == [None, DetectorState()]


def test_a_hung_resolver_keeps_the_replicas_and_holds_one_thread(monkeypatch, entry):
    monkeypatch.setattr(follower, "_LONGEST_LOOK", 0.05)
    resolver, answers = FakeResolver(monkeypatch, [A]), threading.Event()
    watching = Supervisor(entry())

    async def script():
        await watches(watching, A)
        resolver.answer = lambda: answers.wait(30) and [B]
        await until(lambda: "the resolver has not answered" in (watching.fleet_warning() or ""))
        await asyncio.sleep(0.1)
        lookups = resolver.lookups
        await watching.reload(lambda: entry(interval="1s"))
        await asyncio.sleep(0.2)
        assert resolver.lookups == lookups
        assert [status.probes[0].interval for status in watching.statuses()] == [1]
        answers.set()
        await watches(watching, B)

    supervise(watching, script)


def test_growth_past_the_limit_loses_no_replica(monkeypatch, caplog, entry):
    monkeypatch.setattr(limits, "TARGETS", 2)
    resolver = FakeResolver(monkeypatch, [C, D])
    watching = Supervisor(entry())

    async def script():
        await watches(watching, C, D)
        resolver.answer = [A, B, C, D]
        await until(lambda: watching.fleets()[0].unwatched == 2)
        await watching.reload(lambda: [*entry(), *entry(dns_sd=False, name="fixed")])
        assert not watching.config_ok
        await watches(watching, C, D)
        resolver.answer = [A, C]
        await watches(watching, A, C)
        await until(lambda: watching.fleets()[0].unwatched == 0)

    supervise(watching, script)
    assert caplog.text.count("not watched: 2; 4 targets are over the limit of 2 for one sidecar; run 3 sidecars") == 1
    assert "reload refused, the old config stays in force: 5 targets are over the limit" in caplog.text


def test_shards_share_the_replicas_out_and_each_counts_them_all(monkeypatch, entry):
    addresses = [f"127.0.0.{number}" for number in range(1, 13)]
    FakeResolver(monkeypatch, addresses)
    watching = Supervisor(entry(shard="1/2", interval="0"))

    async def script():
        await until(lambda: names(watching))
        first = names(watching)
        await watching.reload(lambda: entry(shard="2/2", interval="0"))
        assert sorted([*first, *names(watching)]) == sorted(f"f/{address}" for address in addresses)
        assert len(first) < watching.fleets()[0].replicas == 12

    supervise(watching, script)


def test_a_replica_that_cannot_be_set_up_is_tried_again(monkeypatch, tmp_path, entry):
    authority = Path(certificates(tmp_path).ca)
    FakeResolver(monkeypatch, [A])
    watching = Supervisor(entry(ca_file=authority))
    authority.unlink()

    async def script():
        await until(lambda: watching.fleets()[0].unwatched == 1)
        certificates(tmp_path)
        await watches(watching, A)

    supervise(watching, script)


@pytest.mark.parametrize("spoil", [os.mkfifo, Path.touch], ids=["hung", "read to its end"])
def test_replicas_join_with_the_last_key_while_its_file_is_useless(monkeypatch, caplog, tmp_path, server, entry, spoil):
    key = tmp_path / "key"
    key.write_text("the-first-key")
    FakeResolver(monkeypatch, [A, B, C])
    monkeypatch.setattr(key_file, "_DISK", Threads("test", 2))
    monkeypatch.setattr(key_file, "_KEY_FILE_SECONDS", 0.05)
    monkeypatch.setattr(key_file, "_HUNG_AFTER", 0.5)
    watching = Supervisor(entry(api_key_file=key))
    key.unlink()
    spoil(key)
    gc.collect()

    def sends(value):
        return until(lambda: server.posts and server.posts[-1].headers["authorization"] == f"Bearer {value}")

    async def script():
        await watches(watching, A, B, C)
        await sends("the-first-key")
        await until(lambda: "keeping the last key" in caplog.text)
        assert caplog.text.count("keeping the last key") == 1
        key.with_name("new").write_text("the-second-key")
        key.with_name("new").replace(key)
        await sends("the-second-key")

    supervise(watching, script)


def test_discovery_counts_as_failing_while_replicas_cannot_be_taken_on(monkeypatch, entry):
    resolver, disk_answers, make_roster = FakeResolver(monkeypatch, [A]), threading.Event(), supervisor.make_roster
    watching = Supervisor(entry())

    async def script():
        await watches(watching, A)
        monkeypatch.setattr(supervisor, "_LONGEST_BUILD", 0.2)
        monkeypatch.setattr(supervisor, "make_roster", lambda *given: disk_answers.wait(60) and make_roster(*given))
        resolver.answer = [B]
        await until(lambda: watching.fleets()[0].succeeded is False)
        assert "a file that the settings name has not answered" in watching.fleet_warning()
        disk_answers.set()
        await watches(watching, B)
        await until(lambda: watching.fleets()[0].succeeded)

    supervise(watching, script)


def test_reloads_amid_churn_end_in_the_last_settings_and_the_last_replicas(monkeypatch, entry):
    resolver = FakeResolver(monkeypatch, [A])
    watching = Supervisor(entry())

    async def script():
        for turn in range(1, 21):
            resolver.answer = [A, [B, C, D][turn % 3]]
            await watching.reload(lambda turn=turn: entry(interval=str(turn)))
        await watches(watching, A, D)
        assert [status.probes[0].interval for status in watching.statuses()] == [20, 20]
        await watching.reload(lambda: entry(dns_sd=False, url=f"{A}:{entry()[0].target.url.port}"))
        assert watching.fleets() == []
        assert list(watching._tasks) == [watching._watchers["f"]]

    supervise(watching, script)


def test_a_replicas_state_is_there_when_it_comes_back(monkeypatch, caplog, tmp_path, entry):
    caplog.set_level(logging.INFO, "collector")
    resolver = FakeResolver(monkeypatch, [A])
    watching, state_dir = Supervisor(entry()), StateDir(tmp_path)
    watching.keep_state_in(state_dir)

    async def script():
        await watches(watching, A)
        resolver.answer = []
        await until(lambda: list(tmp_path.glob("learned-*.json")))
        resolver.answer = [A]
        await until(lambda: f"f/{A}: resuming from" in caplog.text)

    supervise(watching, script)
    state_dir.close()


def test_too_low_a_limit_on_descriptors_is_named(monkeypatch, caplog, entry):
    FakeResolver(monkeypatch, [A, B])
    monkeypatch.setattr(resource, "getrlimit", lambda _: (130, 130))
    message = "2 targets may need 136 file descriptors, and the limit is 130"
    supervise(Supervisor(entry()), lambda: until(lambda: message in caplog.text))
