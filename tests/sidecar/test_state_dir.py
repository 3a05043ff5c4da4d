"""What is learned outlives a reload and the process, and no fault of the disk stops the sidecar."""

import asyncio
import gc
import json
import os
import shutil
import threading
import time
from hashlib import sha256

import pytest
from pytest import approx

from collector.base.event_loop import run_loop
from collector.config.resolve import resolve
from collector.data.observation import time_of
from collector.health.detector import Detector, DetectorState
from collector.history import learned
from collector.sidecar import disk_queue, state_dir
from collector.sidecar.disk_queue import DiskQueue
from collector.sidecar.state_dir import InUse, StateDir
from collector.sidecar.supervisor import Supervisor
from tests.health.runs import run
from tests.support.mock import Mock
from tests.support.programs import free_port, tokenpulse, wait_for
from tests.support.recordings import PACE, STORED, STORED_NOW, STORED_START, observations, taught

BUSY = STORED.with_name("state-format-1-busy")
HEALTHY = taught(observations((15, 1))).state()


def with_impossible_samples():
    """This is valid JSON of the right types, but no detector can be built on samples without features."""

    def spoil(value):
        if isinstance(value.get("learned"), list):
            value["learned"] = [[0, [], 1]] * 9
        return value

    return json.dumps(json.loads(learned.encode_state("t", HEALTHY), object_hook=spoil)).encode()


def stored(folder):
    return learned.read_state(learned.learned_path(folder, "t"), PACE)


@pytest.mark.parametrize("folder", [STORED, STORED_NOW], ids=lambda folder: folder.name)
def test_a_stored_file_still_knows_the_usual_speed_and_the_incident(folder):
    detector, changes = Detector(PACE, stored(folder)), []
    for observation in observations((5, 0.5), start=STORED_START + 1230):
        changes += detector.observe(observation)
    verdict = detector.verdict()
    assert [(change.condition, change.severity) for change in changes] == [("slow", "page")]
    assert verdict.readings.expected_speed == approx(50, rel=0.05)
    assert verdict.conditions["slow"].since == approx(STORED_START + 900, abs=30)


def test_the_files_of_format_1_are_as_they_were_written():
    digests = [sha256(learned.learned_path(folder, "t").read_bytes()).hexdigest()[:16] for folder in (STORED, BUSY)]
    assert digests == ["2e14024188b291b2", "b84be72c2be3a4da"]


@pytest.mark.parametrize(("speed", "holds"), [(0.6, True), (1.0, False)])
def test_a_busy_servers_file_of_format_1_keeps_every_sample_and_judges_by_them(speed, holds):
    """It was written at 1,140 s of this run with a speed of 0.6, when the usual speed was 25 tokens/s."""
    written = json.loads(learned.learned_path(BUSY, "t").read_bytes())["detector"]["checks"]
    state = stored(BUSY)
    for signal, learners in written.items():
        for key, learner in learners.items():
            assert len(state.learned[signal][key].memory.learned) == len(learner["memory"]["learned"])
    detector = Detector(PACE, state)
    detector.advance(1140)
    assert detector.verdict().conditions["slow"].alert == "TokenThroughputDrop"
    for observation in run(speed=speed):
        if time_of(observation) >= 1140:
            detector.observe(observation)
    verdict = detector.verdict()
    assert verdict.conditions["slow"].holds is holds
    assert verdict.conditions["slow"].since == (approx(902, abs=1) if holds else None)
    assert verdict.readings.speed_ratio == approx(speed, rel=0.1)


def test_any_target_gets_a_file_of_its_own_inside_the_folder(tmp_path):
    paths = [learned.learned_path(tmp_path, name) for name in ("a/b", "a:b", "A:b", "../..", "é" * 200, "x" * 999)]
    assert {path.parent for path in paths} == {tmp_path}
    assert len({path.name.lower() for path in paths}) == len(paths)
    assert max(len(path.name.encode()) for path in paths) < 100


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is damaged"),
        (learned.encode_state("t", HEALTHY)[:-99], "is damaged"),
        (b'{"format": 1, "target": "t", "detector": []}', "is damaged"),
        (with_impossible_samples(), "the detector cannot use it"),
        (b'{"format": 3}', "has format 3, which is newer"),
    ],
    ids=["empty", "cut off", "wrong type", "impossible", "newer"],
)
def test_an_unusable_file_is_set_aside_and_never_overwritten(tmp_path, caplog, content, words):
    path = learned.learned_path(tmp_path, "t")
    for _ in range(2):
        path.write_bytes(content)
        folder = StateDir(tmp_path)
        assert folder.load("t", PACE) is None
        folder.save("t", HEALTHY)
        folder.close()
    assert words in caplog.text
    assert [each.read_bytes() for each in tmp_path.glob("*.unusable-*")] == [content, content]
    assert learned.read_state(path, PACE) == HEALTHY


def test_a_folder_serves_one_sidecar_at_a_time(tmp_path):
    first = StateDir(tmp_path)
    with pytest.raises(InUse, match="another sidecar is using"):
        StateDir(tmp_path)
    first.close()
    StateDir(tmp_path).close()


@pytest.mark.parametrize("flags", [[], ["--check-config"]])
def test_an_unusable_folder_names_the_setting(tmp_path, flags):
    (tmp_path / "file").touch()
    variables = {"TOKENPULSE_STATE_DIR": str(tmp_path / "file/state")}
    result = tokenpulse("run", f"127.0.0.1:{free_port()}", *flags, env=variables)
    assert result.returncode == 2
    assert result.stderr == f"tokenpulse: TOKENPULSE_STATE_DIR: {tmp_path / 'file'} is not a folder\n"


def test_a_folder_that_goes_away_is_logged_once_for_each_activity(tmp_path, caplog):
    folder = StateDir(tmp_path / "state")
    folder.load("t", PACE)
    shutil.rmtree(tmp_path / "state")
    for observation in observations((1, 1)):
        folder.record(observation)
        folder.save("t", HEALTHY)
    folder.close()
    assert caplog.text.count("recording: No such file") == 1
    assert caplog.text.count("saving: No such file") == 1


def test_an_exit_saves_every_target_without_waiting_for_the_disk_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_queue, "_MOST_JOBS", 5)
    monkeypatch.setattr(state_dir, "_LONGEST_EXIT_WAIT", 30)
    folder, targets, waits = StateDir(tmp_path), [f"t{number}" for number in range(20)], []
    monkeypatch.setattr(os, "fsync", lambda _: waits.append(wait_for(lambda: folder._is_closing)))
    for target in targets:
        folder.load(target, PACE)
        folder.save(target, HEALTHY)
    folder.close()
    assert len(waits) <= 1
    assert all(learned.read_state(learned.learned_path(tmp_path, target), PACE) == HEALTHY for target in targets)


def test_a_hung_disk_is_logged_once_and_its_queue_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(disk_queue, "_MOST_JOBS", 5)
    disk, began, answers, done = DiskQueue("folder"), threading.Event(), threading.Event(), threading.Semaphore(0)
    disk.submit("writing", lambda: began.set() or answers.wait())
    began.wait()
    for _ in range(100):
        disk.submit("writing", done.release)
    assert not disk.drain(0.01)
    assert caplog.text.count("does not keep up") == 1
    answers.set()
    assert all(done.acquire(timeout=30) for _ in range(5))
    assert disk.drain(30)
    assert not done.acquire(blocking=False)


def test_a_fleet_resumes_without_holding_all_of_its_saved_states_at_once(tmp_path):
    names = [f"t{number}" for number in range(8)]
    for name in names:
        learned.write_state(learned.learned_path(tmp_path, name), learned.encode_state(name, HEALTHY))
    config = tmp_path / "config.yml"
    config.write_text(json.dumps({"targets": [{"name": name, "url": f"127.0.0.1:1/{name}"} for name in names]}))
    supervisor, folder = Supervisor(resolve("run", {"config": str(config)}).targets), StateDir(tmp_path)
    alive, load = [], folder.load

    def watched_load(name, pace):
        alive.append(sum(isinstance(each, DetectorState) for each in gc.get_objects()))
        return load(name, pace)

    folder.load = watched_load
    supervisor.keep_state_in(folder)
    folder.close()
    assert len(alive) == len(names)
    assert max(alive) <= alive[0] + 1
    assert supervisor._watchers["t7"].health.detector.state().learned == HEALTHY.learned


def test_a_reload_keeps_what_was_learned_without_a_state_folder():
    def targets(interval):
        return resolve("run", {"url": server.url, "name": "t", "interval": interval}).targets

    async def reload():
        task = asyncio.create_task(supervisor.run())
        await asyncio.sleep(0)
        await supervisor.reload(lambda: targets("2h"))
        task.cancel()

    with Mock() as server:
        supervisor = Supervisor(targets("1h"))
        before = supervisor._watchers["t"]
        before.health.resume(taught(observations((15, 1))).state())
        run_loop(reload())
    after = supervisor._watchers["t"]
    assert after is not before
    assert after.health.detector.state().learned == HEALTHY.learned


def test_the_state_of_targets_that_have_left_does_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setattr(state_dir, "_TIDY_EVERY", 0)
    days_away = {"resumed": 30, "away": 0.1, "away for longer": 6, "gone": 8}
    paths = {name: learned.learned_path(tmp_path, name) for name in days_away}
    for name, days in days_away.items():
        learned.write_state(paths[name], learned.encode_state(name, HEALTHY))
        os.utime(paths[name], (time.time() - days * 86_400,) * 2)

    def kept_after_a_run():
        folder = StateDir(tmp_path)
        for name in ("resumed", "new"):
            folder.load(name, PACE)
        folder.save("new", HEALTHY)
        folder.close()
        return {name for name, path in paths.items() if path.exists()}

    assert kept_after_a_run() == {"resumed", "away", "away for longer"}
    monkeypatch.setattr(learned, "_MOST_ABSENT", 1)
    assert kept_after_a_run() == {"resumed", "away"}
