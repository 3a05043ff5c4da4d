"""Wrong replies from the simulator, through the real commands."""

import json

import pytest

from collector.config.settings import RequestSettings
from collector.data.prompt import Prompt
from collector.data.record import Record
from collector.measure.probe_text import check_text
from collector.measure.reply_checks import check_reply
from collector.protocols.chat_completions import ChatCompletionsDecoder
from tests.support.programs import tokenpulse, wait_for
from tests.support.sidecar import sidecar
from tests.support.simulator import simulator

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def sim():
    with simulator("--decode-base", "1ms", "--prefill-base", "1ms") as running:
        yield running


@pytest.mark.parametrize(
    ("replies", "flags", "code", "said"),
    [
        ("ok", ("--expect", "come from a sim"), 0, ""),
        ("garbled", ("--expect", "come from a sim"), 1, "does not match --expect"),
        ("empty", (), 1, "the reply is empty"),
        ("repeated", (), 0, "repeats itself"),
        ("ok", ("--expect", "("), 2, "is not a regular expression"),
    ],
)
def test_probe_fails_on_an_empty_or_unexpected_reply(sim, replies, flags, code, said):
    sim.faults(replies=replies)
    result = tokenpulse("probe", sim.url, *flags)
    assert result.returncode == code
    assert said in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("message", "flaw"),
    [
        ({"content": " \n"}, "empty"),
        ({"content": "Tell a story."}, "empty"),
        ({"content": None, "reasoning_content": "Let me see."}, None),
        ({"content": None, "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}, None),
    ],
)
def test_reasoning_and_tool_calls_are_content_and_an_echo_is_not(message, flaw):
    decoder = ChatCompletionsDecoder()
    decoder.read_whole(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())
    record = Record(started_at=0, mode="plain", outcome="ok", duration_seconds=1, **check_reply(decoder, None, None))
    check = check_text(record, decoder, Prompt("Tell a story.", output_tokens=32), RequestSettings())
    assert (check and check.flaw) == flaw


def test_garbling_while_the_sidecar_was_away_pages_and_backtest_agrees(sim, tmp_path):
    config, state = tmp_path / "config.yaml", tmp_path / "state"
    config.write_text(f"url: {sim.url}\nprobes:\n  - name: default\n  - {{name: known, prompt: Hi, expect: words}}\n")
    flags = ("--config", config, "--state-dir", state, "--interval", "50ms", "--learn-for", "5s")
    sim.faults()
    with sidecar(tmp_path, *flags) as watching:
        watching.more("ok", 40, probe="default")
        assert "wrong_output" not in watching.log
    sim.faults(replies="garbled")
    with sidecar(tmp_path, *flags) as watching:
        signs = ("were garbled", "the probe 'known'", "did not match")
        wait_for(lambda: all(sign in watching.status()["conditions"]["wrong_output"]["summary"] for sign in signs))
        assert watching.metrics()("alert", alert="RepliesWrong", severity="page")
    incidents = json.loads(tokenpulse("backtest", state, "--learn-for", "5s", "--json").stdout)
    assert ("wrong_output", "page") in {(each["condition"], each["severity"]) for each in incidents}
