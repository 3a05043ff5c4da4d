"""The detector on recordings of production traffic through another modelled server. Faults begin at 1,800 s."""

import pytest

from collector.history.recording import read_recording
from tests.health.watch import watch
from tests.support.programs import shared

pytestmark = pytest.mark.integration
SPEED_CONDITIONS = {"slow", "stalled", "first_token_slow"}
RECORDINGS = {
    "tgi-chat-medium-surge": None,
    "vllm-chat-medium-longer-prompts": None,
    "vllm-chat-medium-steady": None,
    "vllm-chat-near-steady": None,
    "tgi-chat-medium-slow20": "slow",
    "tgi-long-near-slow40": "slow",
    "vllm-chat-medium-gradual30": "slow",
    "vllm-chat-medium-slow20": "slow",
    "vllm-chat-medium-slow40-surge": "slow",
    "vllm-chat-light-prefill2x": "first_token_slow",
    "vllm-chat-light-stalls": "stalled",
}


@pytest.mark.parametrize(("name", "verdict"), RECORDINGS.items())
def test_a_recording_gets_its_verdict(name, verdict):
    seen = watch(entry.observation for entry in read_recording([shared(f"recordings/{name}.jsonl.gz")], []))
    # Streams that are held up again and again are slower too.
    assert seen.opened & SPEED_CONDITIONS - {"slow"} == {verdict} - {"slow", None}, seen.story
    assert verdict or "slow" not in seen.opened, seen.story
    if verdict:
        assert 1800 < seen.opened_at(verdict) < 6000, seen.story
