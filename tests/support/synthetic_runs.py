"""Write the stored run of a modelled server on a busy machine, in virtual time."""

import heapq
import itertools
from dataclasses import dataclass

import msgspec
import numpy as np

from collector.data.record import Record
from collector.data.status import Identity
from collector.results.compare import compare_runs
from collector.results.store import MANIFEST, RECORDS, SCRAPES, Manifest, StepLog
from collector.results.stored_run import open_run


@dataclass(frozen=True)
class Scene:
    """The load, and a server that has `slots` requests in progress and queues the rest."""

    concurrency: int | None = 8
    rate: float | None = None
    duration: float | None = 8
    requests: int | None = None
    slots: int = 8
    input_tokens: int = 500
    output_tokens: int = 30
    length_spread: float = 0  # This is the sigma of the lengths' logarithm.
    prefill: float = 0.05
    tpot: float = 0.005
    slowdown: float = 1
    freeze: float = 0  # It lasts this many seconds, and starts a quarter of the way into the step.
    hiccups: float = 0  # The machine pauses this many times a second, for 10 to 150 ms.
    drift: float = 0  # This is the sigma of a whole run's speed.
    refuses: float = 0  # This share of the requests is turned away.
    hits: float = 0
    reports_hits: bool = True
    streams: bool = True
    counts_tokens: bool = True


def _pauses(scene, rng):
    busy = scene.requests and scene.requests / scene.slots * (scene.prefill + scene.output_tokens * scene.tpot)
    seconds = scene.duration or busy
    starts = rng.uniform(0, 2 * seconds, rng.poisson(2 * seconds * scene.hiccups))
    return sorted([(seconds / 4, scene.freeze), *((start, 0.01 * 15 ** rng.random()) for start in starts)])


def _after(start, work, pauses):
    end = start + work
    for at, length in pauses:
        if at < end and at + length > start:
            end += length - max(start - at, 0)
    return end


def _records(scene, rng):
    pauses = _pauses(scene, rng)
    pace = scene.slowdown * rng.lognormal(0, scene.drift)
    slots, clients, due = [0.0] * scene.slots, [0.0] * (scene.concurrency or 0), 0.0
    for _ in range(scene.requests) if scene.requests else itertools.count():
        sent = heapq.heappop(clients) if scene.concurrency else due
        if scene.duration and sent >= scene.duration:
            return
        prompt, reply = (
            max(round(tokens * rng.lognormal(0, scene.length_spread)), 2)
            for tokens in (scene.input_tokens, scene.output_tokens)
        )
        own_pace = pace * rng.lognormal(0, 0.05)
        prefill = 0.005 + scene.prefill * (1 - scene.hits) * prompt / 500
        first = _after(max(sent, heapq.heappop(slots)), prefill * own_pace, pauses)
        end = _after(first, (reply - 1) * scene.tpot * own_pace, pauses)
        heapq.heappush(slots, end)
        if scene.concurrency:
            heapq.heappush(clients, end)
        else:
            due += rng.exponential(1 / scene.rate)
        yield Record(
            step=0,
            started_at=float(sent),
            offset_seconds=float(sent),
            mode="stream" if scene.streams else "plain",
            outcome="overloaded" if scene.refuses and rng.random() < scene.refuses else "ok",
            duration_seconds=float(end - sent),
            ttft_seconds=float(first - sent) if scene.streams else None,
            tpot_seconds=float(end - first) / (reply - 1) if scene.streams else None,
            input_tokens=prompt,
            output_tokens=reply if scene.counts_tokens else None,
            cached_tokens=round(prompt * scene.hits) if scene.reports_hits else None,
        )


def store_run(folder, scene, number, *, notes=(), finished=True, **config):
    """`number` seeds the noise, orders the runs in time, and is the stored --seed unless `config` has one."""
    records = sorted(_records(scene, np.random.default_rng(number)), key=lambda r: r.started_at + r.duration_seconds)
    load = {"concurrency": scene.concurrency, "rate": scene.rate, "duration": scene.duration}
    manifest = Manifest(
        started_at=float(number),
        versions={},
        host={},
        config={"url": "http://127.0.0.1:8080", "seed": number, **config},
        server=Identity("vllm", "vLLM", "model", None),
        notes=list(notes),
        steps=[StepLog(**load, offset_seconds=0, finished=finished, records=len(records))],
        finished=finished,
    )
    folder.mkdir(exist_ok=True)
    (folder / MANIFEST).write_bytes(msgspec.json.encode(manifest))
    (folder / RECORDS).write_bytes(msgspec.json.Encoder().encode_lines(records))
    (folder / SCRAPES).touch()
    return folder


def compare_folders(first, second, tolerance):
    return compare_runs(open_run(first), open_run(second), tolerance)
