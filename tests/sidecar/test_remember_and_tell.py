"""The real sidecar keeps its state by default, and tells of an incident once, however it is stopped."""

import json
import os
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from collector.config.shard import parse_shard
from collector.history.place import file_name
from collector.sidecar.state_dir import StateDir
from tests.support.programs import free_port, tokenpulse, wait_for
from tests.support.receiver import receiver
from tests.support.recordings import STORED
from tests.support.sidecar import QUICK, get, sidecar
from tests.support.simulator import FAST, simulator

pytestmark = pytest.mark.integration
SECRET = "XXXXsecretXXXX"


def incidents(running):
    return json.loads(get(f"{running.url}/api/incidents"))


def folder_of(running):
    return Path(re.search(r"the state is kept in (.*)", running.log)[1])


def test_one_command_tells_of_a_fault_once_across_a_kill_and_reports_on_it_while_it_runs(tmp_path):
    with simulator(*FAST) as server, receiver() as phone:
        flags = (
            server.url,
            *QUICK,
            "--name",
            "chat",
            "--learn-for",
            "10s",
            "--mode",
            "plain",
            "--notify",
            f"{phone.url}/{SECRET}",
        )
        with sidecar(tmp_path, *flags) as first:
            first.more("ok", 3)
            phone.status = 503
            server.faults(error_after_tokens=1)
            first.until(lambda metrics: metrics("notifications_total", result="failed", receiver="webhook-1"))
            status = tokenpulse("status", first.url)
            assert status.returncode == 1
            assert f"✖ Fault  chat ({server.url})" in status.stdout
            assert "Notifications do not reach webhook-1: it answered HTTP 503" in status.stdout
            phone.status = 200
            metrics = first.until(
                lambda metrics: metrics("notifications_total", result="sent") and not metrics("notifications_waiting")
            )
            [firing] = phone.bodies
            assert firing["link"] in {each.labels["incident_url"] for each in metrics.find("incident_info")}
            first.more("server_error", 15)
            before = incidents(first)
            first.process.kill()
        with sidecar(tmp_path, *flags) as second:
            second.more("server_error", 30)
            server.faults()
            wait_for(lambda: phone.bodies[-1]["state"] == "resolved")
            after = incidents(second)
            report = tokenpulse("report", "--out", tmp_path / "report.html")
    assert [(body["state"], body["id"]) for body in phone.bodies] == [
        ("firing", firing["id"]),
        ("resolved", firing["id"]),
    ]
    assert (firing["target"], firing["url"], firing["severity"], firing["end"]) == ("chat", server.url, "page", None)
    assert {each["id"] for each in before} <= {each["id"] for each in after if each["end"]}
    assert "paged" in report.stdout and firing["incidents"][0] in (tmp_path / "report.html").read_text()
    files = list(folder_of(second).iterdir())
    assert {path.stat().st_mode & 0o077 for path in [folder_of(second), *files]} == {0}
    assert SECRET not in first.log + second.log + metrics.text
    assert not any(SECRET.encode() in path.read_bytes() for path in files)


def test_each_sidecar_of_a_host_finds_its_own_folder_again_and_none_with_no_state(tmp_path):
    url = f"127.0.0.1:{free_port()}"
    ports = [free_port(), free_port()]

    def folder(*flags):
        result = tokenpulse("run", *flags, "--duration", "1ms")
        return re.search(r"kept in (.*)|$", result.stderr)[1]

    settings = [(url, "--listen", ports[0]), (url, "--listen", ports[1]), (url, "--name", "b", "--listen", ports[0])]
    assert folder(*settings[0], "--no-state") is None
    assert not Path(os.environ["XDG_STATE_HOME"]).exists()
    folders = [folder(*flags) for flags in settings]
    assert len(set(folders)) == 3 and folder(*settings[1]) == folders[1]
    assert "choose one of" in tokenpulse("report").stderr


def test_a_folder_that_cannot_be_made_is_told_of_and_watching_goes_on(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with simulator(*FAST) as server, sidecar(tmp_path, server.url, *QUICK) as running:
        metrics = running.more("ok", 2)
        [trouble] = json.loads(get(f"{running.url}/api/live"))["troubles"]
        assert (metrics("state_saved"), "cannot be written: Not a directory" in trouble) == (0, True)
        assert running.requests()
        assert tokenpulse("status", running.url).returncode == 3


def test_a_state_folder_without_a_history_keeps_all_that_it_had(tmp_path):
    state = shutil.copytree(STORED, tmp_path / "state")
    recording = (state / "recording-00000001.jsonl.gz").read_bytes()
    with sidecar(tmp_path, f"127.0.0.1:{free_port()}", "--name", "t", "--state-dir", state) as running:
        assert "t: resuming from" in running.log
        assert "another sidecar is using" in tokenpulse("run", "127.0.0.1:1", "--state-dir", state).stderr
    assert (state / "recording-00000001.jsonl.gz").read_bytes() == recording
    assert (state / "history.sqlite").exists() and not list(state.glob("*unusable*"))


@pytest.mark.parametrize("is_a_server", [False, True])
def test_status_says_when_there_is_no_sidecar(is_a_server):
    with receiver() as other:
        result = tokenpulse("status", other.url if is_a_server else f"127.0.0.1:{free_port()}")
    assert result.returncode == 2
    assert ("does not answer as a sidecar" if is_a_server else "no sidecar answers") in result.stderr


def test_a_second_copy_of_a_command_leaves_no_folder_of_its_own(tmp_path):
    arguments = (
        "run",
        f"127.0.0.1:{free_port()}",
        "--name",
        "t",
        "--duration",
        "1s",
        "--listen",
        f"127.0.0.1:{(port := free_port())}",
    )
    variables = {"XDG_STATE_HOME": str(tmp_path)}
    with closing(StateDir(tmp_path / "tokenpulse" / file_name("t", parse_shard("1/1"), port))):
        result = tokenpulse(*arguments, env=variables)
    assert result.returncode == 2 and "another sidecar is using" in result.stderr
    assert len(list((tmp_path / "tokenpulse").iterdir())) == 1
