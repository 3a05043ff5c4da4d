"""Recordings of vLLM on B200s, from SemiAnalysis's InferenceX (Apache-2.0). Their labels are model-labelled."""

import csv

from msgspec import structs

from collector.data.observation import ScrapeFinished, time_of
from collector.history.recording import read_recording
from tests.support.programs import ROOT

RECORDINGS = ROOT.parent / "shared" / "gpu" / "recordings"


def labels():
    """Return each run's label, or nothing if the recordings are absent."""
    if not RECORDINGS.exists():
        return {}
    with (RECORDINGS / "labels.csv").open() as file:
        return {row["run"]: row["label"] for row in csv.DictReader(file)}


def _at(observation, at):
    if isinstance(observation, ScrapeFinished):
        return structs.replace(observation, scrape=structs.replace(observation.scrape, at=at))
    return structs.replace(observation, at=at)


def recorded(run):
    """Return a run's observations, with times that count from its start."""
    observations = [entry.observation for entry in read_recording([RECORDINGS / f"{run}.jsonl.gz"], [])]
    return [_at(each, time_of(each) - time_of(observations[0])) for each in observations]


def stretched(observations, start, speed):
    """Stretch the time from `start` on. In a closed loop that is a slower server, with the noise of the real one."""
    return [_at(each, max(time_of(each), start + (time_of(each) - start) / speed)) for each in observations]
