"""Give a detector replies to a probe, as the sidecar does."""

import json
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from collector.config.settings import RequestSettings
from collector.data.observation import ProbeFinished, ServerDetected
from collector.data.prompt import Prompt
from collector.data.record import Record
from collector.data.status import Identity
from collector.health.detector import Detector
from collector.measure.probe_text import check_text
from collector.protocols.decoder import Decoder
from tests.support.recordings import PACE

DEFAULTS = RequestSettings()
# SmolLM2-135M-Instruct gave these replies to the default probe.
SOUND = json.loads(Path(__file__).with_name("smollm2-replies.json").read_text())


class Probed(NamedTuple):
    detector: Detector
    events: list
    changes: list

    @property
    def checks(self):
        return [event.reply for event in self.events[1:]]

    @property
    def severities(self):
        return [change.severity for change in self.changes]

    @property
    def condition(self):
        return self.detector.verdict().conditions["wrong_output"]


def probed(texts, seconds=5, state=None, settings=DEFAULTS, model="m", version="1", pace=PACE):
    """An empty text has no tokens, and None stands for tokens without text."""
    detector, start = Detector(pace, state), state.saved_at + 30 if state else 0
    events = [ServerDetected("t", start, Identity("vllm", "vLLM", model, version))]
    changes = detector.observe(events[0])
    for index, text in enumerate(texts, start=1):
        at, decoder = start + index * seconds, Decoder()
        decoder.texts = [text or ""]
        record = Record(started_at=at, mode="plain", outcome="ok", duration_seconds=1, output_tokens=32 * (text != ""))
        record = structs.replace(record, empty=not text)
        reply = check_text(record, decoder, Prompt("Tell a story.", output_tokens=32), settings)
        events.append(detector.rated(ProbeFinished("t", at, "default", record, reply)))
        changes += detector.observe(events[-1])
    return Probed(detector, events, [change for change in changes if change.condition == "wrong_output"])
