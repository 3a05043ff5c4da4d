"""`tokenpulse backtest`, on recordings whose incidents are known."""

import gzip
import json
import re

import pytest
from msgspec import structs
from pytest import approx

from collector.base.errors import ConfigError
from collector.data.observation import ProbeFinished
from collector.data.record import Record
from collector.history.backtest import run_backtest
from collector.history.rolling import RollingRecording, recording_files
from tests.support.programs import ROOT, shared, tokenpulse
from tests.support.recordings import IDENTITY, PACE, STORED, STORED_NOW, STORED_START, observations, recording


@pytest.fixture
def saved(tmp_path):
    def save(*streams, name="r.jsonl"):
        (tmp_path / name).write_bytes(recording(*streams))
        return str(tmp_path / name)

    return save


def incidents(*arguments):
    result = tokenpulse("backtest", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_an_incident_has_its_times_and_its_evidence(saved):
    file = saved(observations((15, 1), (5, 0.5), (10, 1)), observations((30, 1), target="healthy"))
    [incident] = incidents(file)
    assert incident.items() >= {"file": file, "target": "t", "condition": "slow", "severity": "page"}.items()
    assert 900 <= incident["since"] < incident["start"] < 1080
    assert 1200 < incident["end"] < 1800
    assert "25 tokens/s where 50 is usual at this load (50%)" in incident["summary"]


def test_each_file_has_a_fresh_start(saved):
    fast = saved(observations((15, 1)), name="fast.jsonl")
    slow = saved(observations((15, 0.5), start=900), name="slow.jsonl")
    assert incidents(fast, slow) == []


def test_the_detectors_settings_apply(saved):
    file = saved(observations((15, 1), (20, 0.5)))
    assert "25 tokens/s where 50 is usual at this load (50%)" in incidents(file)[0]["summary"]
    assert "of the speed that they first got" in incidents(file, "--learn-for", "1h")[0]["summary"]


def test_a_slowdown_warns_until_it_is_deep_enough_to_page(saved):
    [incident] = run_backtest(saved(observations((15, 1), (10, 0.82), (10, 0.5))), PACE).targets[0].incidents
    assert incident.alert == "TokenThroughputDrop"
    assert incident.start < 1500 < incident.paged_at


def test_an_accepted_speed_ends_its_incident(saved):
    file = saved(observations((15, 1), (25, 0.5), start=1_700_000_000))
    [incident] = incidents(file, "--accepted-at", "2023-11-14T22:40:00Z")
    assert incident["end"] == approx(1_700_001_600, abs=15)


@pytest.mark.parametrize(
    ("differences", "expected"), [({}, ["ReplicaSlow"]), ({"group": "other"}, []), ({"model": "other"}, [])]
)
def test_a_replica_is_compared_with_those_of_its_group_and_model(saved, differences, expected):
    alike = structs.replace(IDENTITY, group="g")
    peers = [observations((12, 1), target=name, identity=alike) for name in "abcd"]
    slow = observations((12, 0.25), identity=structs.replace(alike, **differences))
    *others, last = run_backtest(saved(*peers, slow), PACE).targets
    assert [incident.alert for incident in last.incidents] == expected
    assert not any(target.incidents for target in others)


def test_an_incident_stays_a_page_when_it_has_eased(saved):
    [incident] = run_backtest(saved(observations((15, 1), (5, 0.5), (10, 0.87))), PACE).targets[0].incidents
    assert (incident.alert, incident.severity) == ("TokenThroughputDrop", "page")
    assert incident.lowest_speed_ratio == approx(0.5, abs=0.02)


def test_an_incident_names_its_cause(saved):
    def through_a_slow_proxy(each):
        if not isinstance(each, ProbeFinished):
            return each
        return structs.replace(each, record=structs.replace(each.record, phases={"outside": 0.4}))

    [incident] = incidents(saved(map(through_a_slow_proxy, observations((3, 1)))))
    assert incident.items() >= {"condition": "path_slow", "alert": "OutsideLatencyHigh", "cause": "path"}.items()


def refusals(start, end):
    for at in range(start, end, 10):
        record = Record(started_at=at, mode="stream", outcome="unreachable", duration_seconds=0.001)
        yield ProbeFinished("t", at, "default", record)


def test_a_server_that_loads_in_time_does_not_page(saved):
    file = saved(refusals(0, 300), observations((10, 1), start=300))
    assert run_backtest(file, PACE).targets[0].incidents == []


def test_a_server_that_never_loads_pages_when_its_time_is_up(saved):
    [incident] = run_backtest(saved(refusals(0, 1200)), PACE).targets[0].incidents
    assert incident.alert == "ProbesFailing"
    assert incident.since == 0
    assert incident.paged_at == approx(900, abs=30)


def test_a_server_that_has_answered_gets_no_time_to_load(saved):
    [incident] = run_backtest(saved(observations((3, 1)), refusals(180, 600)), PACE).targets[0].incidents
    assert incident.alert == "ProbesFailing"
    assert incident.paged_at < 300


@pytest.mark.parametrize(
    ("stretches", "phrases"),
    [
        (
            [(15, 1), (5, 0.5)],
            [
                "PAGE  TokenThroughputDrop",
                "still open",
                "25 tokens/s where 50 is usual at this load (50%)",
                "1 page and 0 warnings",
            ],
        ),
        ([(15, 1), (10, 0.82)], ["WARNING  TokenThroughputDegraded", "Nothing would have paged; 1 warning"]),
        ([(15, 1)], ["Nothing would have paged or warned", "Speed was judged for"]),
        ([(3, 1)], ["Speed was never judged", "still being learned"]),
    ],
)
def test_the_terminal_says_what_would_have_paged(saved, stretches, phrases):
    shown = tokenpulse("backtest", saved(observations(*stretches))).stdout
    assert [phrase for phrase in phrases if phrase not in shown] == [], shown


def test_notes_stay_out_of_the_json(tmp_path):
    (tmp_path / "r").write_bytes(recording(observations((3, 1)))[:-9])
    result = tokenpulse("backtest", tmp_path / "r", "--json")
    assert json.loads(result.stdout) == []
    assert "cut off" in result.stderr
    assert "never judged" in result.stderr


@pytest.mark.parametrize(
    ("name", "words"), [("absent", "cannot be read"), ("empty", "no whole line"), (".", "has no recording")]
)
def test_nothing_to_read_is_not_a_clean_result(tmp_path, name, words):
    (tmp_path / "empty").touch()
    result = tokenpulse("backtest", tmp_path / name)
    assert result.returncode == 2
    assert words in result.stderr


def state_folder(folder, *streams):
    """Each stream of observations is that of another start of the sidecar."""
    for stream in streams:
        rolling = RollingRecording(folder)
        for observation in stream:
            rolling.append(observation, IDENTITY)
        rolling.close()
    return recording_files(folder)


@pytest.mark.parametrize("step", [5, 3600])
def test_a_clock_that_was_set_back_loses_nothing(tmp_path, step):
    state_folder(tmp_path, observations((15, 1), start=5000), observations((5, 0.5), start=5900 - step))
    result = run_backtest(str(tmp_path), PACE)
    [incident] = result.targets[0].incidents
    assert incident.since == approx(5900 - step, abs=30)
    [note] = result.notes
    assert f"00002.jsonl.gz:1: the clock was set back by {step - 2:,.1f} s" in note


def flip_a_digit(path):
    """The data still decompresses, and only its checksum shows the damage."""
    data = gzip.compress(gzip.decompress(path.read_bytes()), compresslevel=0)
    path.write_bytes(data.replace(b'"output_tokens":32', b'"output_tokens":92', 1))


def as_text_with(change):
    def damage(path):
        path.with_suffix("").write_bytes(change(gzip.decompress(path.read_bytes())))
        path.unlink()

    return damage


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.write_bytes(b"junk"), "is not valid gzip data.*The file was left out"),
        (flip_a_digit, "CRC check failed.*The file was left out"),
        (as_text_with(lambda data: data + bytes(4096)), r"jsonl:14: is not one JSON object.*It was left out\.$"),
        (as_text_with(lambda data: data.replace(b'"record"', b"\xff")), "with 5 more of this file's lines"),
    ],
    ids=["no gzip", "a changed digit", "a tail of zeros", "several bad lines"],
)
def test_a_damaged_file_in_a_state_folder_costs_only_itself(tmp_path, damage, words):
    streams = observations((15, 1)), observations((1, 1), start=900), observations((5, 0.5), start=960)
    damage(state_folder(tmp_path, *streams)[1])
    result = run_backtest(str(tmp_path), PACE)
    assert [incident.condition for incident in result.targets[0].incidents] == ["slow"]
    [note] = result.notes
    assert "recording-00000002" in note
    assert re.search(words, note), note


def test_a_state_folder_with_nothing_whole_names_the_damage(tmp_path):
    (tmp_path / "recording-00000001.jsonl.gz").write_bytes(b"junk")
    with pytest.raises(ConfigError, match=r"has no whole line.*is not valid gzip data"):
        run_backtest(str(tmp_path), PACE)


@pytest.mark.parametrize("folder", [STORED, STORED_NOW], ids=lambda folder: folder.name)
def test_a_stored_state_folder_opens(folder):
    [incident] = incidents(folder)
    assert incident["condition"] == "slow"
    assert incident["since"] == approx(STORED_START + 900, abs=30)


def test_a_recording_without_a_format_number_opens():
    [incident] = incidents(shared("recordings/vllm-chat-medium-slow20.jsonl.gz"))
    assert incident["condition"] == "slow"
    assert 1800 < incident["start"] < 2100


def test_a_recording_of_format_2_still_opens():
    """One route fails from 30 s to 140 s, which is 1% of all requests."""
    result = tokenpulse("backtest", ROOT / "tests/history/recording-format-2/users.jsonl", "--json")
    [incident] = json.loads(result.stdout)
    assert incident["condition"] == "errors"
    assert incident["start"] == 1.7e9 + 90
    assert incident["end"] == 1.7e9 + 260
    assert "on /v1/completions" in incident["summary"]
