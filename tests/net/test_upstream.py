"""The way to a target: its key file, its TLS context, and the address of a replica."""

import asyncio
import os
import time

import pytest

from collector.base.errors import ConfigError
from collector.base.event_loop import run_loop
from collector.base.threads import Threads
from collector.config.address import parse_address
from collector.config.settings import ProbeConfig, TargetConfig
from collector.measure.probe_once import probe_once
from collector.net import auth
from collector.net import key_file as key_files
from collector.net.upstream import Upstream
from tests.support.mock import Mock, tgi_routes
from tests.support.settings import target
from tests.support.tls import certificates


@pytest.fixture
def key_file(tmp_path, monkeypatch):
    monkeypatch.setattr(key_files, "_DISK", Threads("test", 2))
    monkeypatch.setattr(key_files, "_KEY_FILE_SECONDS", 0)
    monkeypatch.setattr(key_files, "_HUNG_AFTER", 0.1)
    return tmp_path / "key"


def test_a_key_file_that_hangs_keeps_its_last_key_until_it_is_replaced(key_file, caplog):
    other_file = key_file.with_name("other")
    for file in (key_file, other_file):
        file.write_text("sk-first-key")
    ours, other = (auth.Credentials(target("127.0.0.1", api_key_file=str(file))) for file in (key_file, other_file))

    async def refresh_until(credentials, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            await credentials.refresh()
            await asyncio.sleep(0.01)

    async def hang_and_recover():
        key_file.unlink()
        os.mkfifo(key_file)
        await refresh_until(ours, lambda: "does not answer" in caplog.text)
        several_tries = time.monotonic() + 0.35
        await refresh_until(ours, lambda: time.monotonic() > several_tries)
        assert ours.headers["authorization"] == "Bearer sk-first-key"
        other_file.write_text("sk-second-key")
        await refresh_until(other, lambda: other.headers["authorization"] == "Bearer sk-second-key")
        other_file.replace(key_file)
        await refresh_until(ours, lambda: ours.headers["authorization"] == "Bearer sk-second-key")

    run_loop(hang_and_recover())
    assert f"{key_file}: the file does not answer, as on a hung disk; keeping the last key" in caplog.text


def test_a_key_file_that_hangs_from_the_start_is_an_error(key_file, monkeypatch):
    monkeypatch.setattr(key_files, "_LONGEST_FIRST_READ", 0.1)
    os.mkfifo(key_file)
    with pytest.raises(ConfigError, match="does not answer"):
        Upstream(target("127.0.0.1", api_key_file=str(key_file)))


def test_targets_share_a_tls_context_until_its_files_change(tmp_path):
    def context(port=1, **settings):
        return Upstream(target(f"https://127.0.0.1:{port}", **settings)).tls

    tls = certificates(tmp_path)
    first = context(ca_file=tls.ca)
    assert context(2, ca_file=tls.ca) is first
    others = [context(ca_file=tls.ca, insecure=True), context(ca_file=tls.ca, cert_file=tls.client), context()]
    assert first not in others
    certificates(tmp_path)
    assert context(ca_file=tls.ca).get_ca_certs() != first.get_ca_certs()
    assert Upstream(target("http://127.0.0.1")).tls is None


def probe_replica(url, **settings):
    return run_loop(probe_once(TargetConfig(target(url, connect_to="127.0.0.1", **settings), (ProbeConfig(),))))


def test_a_replica_is_reached_at_its_address_under_the_name_of_its_url(tmp_path):
    tls, names = certificates(tmp_path, name="pods.test"), set()
    tls.server.sni_callback = lambda connection, name, context: names.add(name)
    with Mock(pages=tgi_routes(), tls=tls.server) as server, Mock(pages=tgi_routes("tgi_queue_size 3\n")) as metrics:
        host, metrics_host = (f"pods.test:{each.server_address[1]}" for each in (server, metrics))
        result = probe_replica(f"https://{host}/v1", ca_file=tls.ca, metrics_url=parse_address(metrics_host))
        misnamed = probe_replica(f"https://{host.replace('pods', 'other')}/v1", ca_file=tls.ca)
    assert [request.record.outcome for request in result.requests] == ["ok", "ok"]
    assert (result.status.identity.server, result.status.server.snapshot.open_requests) == ("tgi", 3)
    assert [{request.headers["host"] for request in each.requests} for each in (server, metrics)] == [
        {host},
        {metrics_host},
    ]
    assert names == {"pods.test", "other.test"}
    assert "mismatch" in misnamed.requests[0].record.error


def test_a_replica_cannot_be_chosen_through_a_proxy():
    with pytest.raises(ConfigError, match="cannot reach one replica"):
        Upstream(target("pods.test", connect_to="127.0.0.1", proxy=parse_address("127.0.0.1:1")))
