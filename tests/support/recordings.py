"""Observations of a made-up server that serves one stream at a time.

`python -m tests.support.recordings` writes the state folder of the present format again. Do that only while the
format is unreleased: a released one has to open as it was written.
"""

import json
import shutil

from collector.data.observation import ProbeFinished, ScrapeFinished, ServerDetected, time_of
from collector.data.record import Record
from collector.data.snapshot import Histogram, Scrape, Snapshot
from collector.data.status import Identity
from collector.health.detector import Detector
from collector.health.pace import Pace
from collector.history import learned
from collector.history.recording import encode_line
from collector.history.rolling import RollingRecording
from tests.support.programs import ROOT

PACE = Pace(300, 86400)
IDENTITY = Identity("tgi", "TGI", "m", "3.3.6")
STORED = ROOT / "tests/history/state-format-1"
STORED_NOW = ROOT / f"tests/history/state-format-{learned.FORMAT}"
STORED_START = 1_790_000_000


def observations(*stretches, target="t", start=0, identity=IDENTITY):
    """Each stretch is a number of minutes, and the share of the usual 50 tokens/s that streams get in it."""
    yield ServerDetected(target, start, identity)
    speeds = [50 * share for minutes, share in stretches for _ in range(6 * minutes)]
    decode_seconds = 0
    for index, speed in enumerate(speeds):
        began = start + 10 * index
        gap = round((1 + (index % 5 - 2) / 200) / speed, 6)
        duration = round(0.05 + 31 * gap, 6)
        decode_seconds = round(decode_seconds + 31 * gap, 6)
        record = Record(
            started_at=began,
            mode="stream",
            outcome="ok",
            duration_seconds=duration,
            ttft_seconds=0.05,
            tpot_seconds=gap,
            input_tokens=30,
            output_tokens=32,
            chunk_gaps_us=[round(gap * 1e6)] * 31,
        )
        yield ProbeFinished(target, began + duration, "default", record)
        done = index + 1
        snapshot = Snapshot(
            gauges={"requests_running": 0, "requests_waiting": 0},
            counters={"output_tokens": 32 * done, "input_tokens": 30 * done},
            requests={"ok": done},
            histograms={"decode_step": Histogram(31 * done, decode_seconds)},
            live=True,
            prompts_counted_on_arrival=True,
        )
        yield ScrapeFinished(target, Scrape(began + 8, 0.0, snapshot))


def recording(*streams):
    """The bytes of a recording of these observations, merged by time."""
    merged = sorted((each for stream in streams for each in stream), key=time_of)
    return b"".join(encode_line(each, time_of(each), starts_file=index == 0) for index, each in enumerate(merged))


def lines(*documents):
    return "".join(json.dumps(document) + "\n" for document in documents).encode()


def taught(stream):
    detector = Detector(PACE)
    for observation in stream:
        detector.observe(observation)
    return detector


if __name__ == "__main__":
    shutil.rmtree(STORED_NOW, ignore_errors=True)
    STORED_NOW.mkdir()
    history = list(observations((15, 1), (5, 0.5), start=STORED_START))
    rolling = RollingRecording(STORED_NOW)
    for each in history:
        rolling.append(each, IDENTITY)
    rolling.close()
    learned.write_state(learned.learned_path(STORED_NOW, "t"), learned.encode_state("t", taught(history).state()))
