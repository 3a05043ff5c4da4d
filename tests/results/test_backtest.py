"""`tokenpulse backtest`, on recordings whose incidents are known."""

import json

import pytest
from pytest import approx

from collector.data.health import CONDITIONS
from collector.results.backtest import ALERTS, run_backtest
from tests.support.programs import shared, tokenpulse
from tests.support.recordings import PACE, STORED, STORED_START, observations, recording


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
    assert "25 tokens/s where 50 is usual" in incident["summary"]


def test_each_file_has_a_fresh_start(saved):
    fast = saved(observations((15, 1)), name="fast.jsonl")
    slow = saved(observations((15, 0.5), start=900), name="slow.jsonl")
    assert incidents(fast, slow) == []


def test_the_detectors_settings_apply(saved):
    file = saved(observations((15, 1), (20, 0.5)))
    assert incidents(file)[0]["end"] is None
    assert incidents(file, "--accept-after", "10m")[0]["end"] == approx(1500, abs=60)
    assert incidents(file, "--learn-for", "1h") == []


def test_a_slowdown_warns_until_it_is_deep_enough_to_page(saved):
    [incident] = run_backtest(saved(observations((15, 1), (10, 0.82), (10, 0.5))), PACE).targets[0].incidents
    assert incident.alert == "TokenThroughputDrop"
    assert incident.start < 1500 < incident.paged_at


@pytest.mark.parametrize(
    ("stretches", "phrases"),
    [
        (
            [(15, 1), (5, 0.5)],
            ["PAGE  TokenThroughputDrop", "still open", "where 50 is usual", "1 page and 0 warnings"],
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


def test_a_state_folder_of_format_1_opens():
    [incident] = incidents(STORED)
    assert incident["condition"] == "slow"
    assert incident["since"] == approx(STORED_START + 900, abs=30)


def test_a_recording_without_a_format_number_opens():
    [incident] = incidents(shared("recordings/vllm-chat-medium-slow20.jsonl.gz"))
    assert incident["condition"] == "slow"
    assert 1800 < incident["start"] < 2100


def test_every_condition_has_an_alert():
    assert set(ALERTS) == set(CONDITIONS)
