"""Run an engine under traffic, with a sidecar's probes and scrapes at their defaults, and yield the observations."""

import math
import random
from itertools import pairwise

from collector.data.observation import ProbeFinished, ScrapeFinished, ServerDetected
from collector.data.record import Record
from collector.data.snapshot import Histogram, Scrape, Snapshot
from collector.data.status import Identity
from tests.modelled.engine import Engine, Request, Speeds

TARGET = "t"
_PROBE_TIMEOUT, _SCRAPE_INTERVAL, _OUTSIDE = 30.0, 5.0, 0.003


def snapshot_of(engine):
    """The snapshot includes the server's own step timings. `views.py` takes things away."""
    totals, hardware = engine.totals, engine.hardware
    finished = totals["finished"]
    histograms = {
        "queue": Histogram(finished, totals["queue_seconds"]),
        "inference": Histogram(finished, totals["inference_seconds"]),
        "request_duration": Histogram(finished, totals["queue_seconds"] + totals["inference_seconds"]),
    }
    gauges = {"requests_waiting": len(engine.waiting), "requests_running": len(engine.decoding)}
    counters = {"output_tokens": totals["output_tokens"], "finished_output_tokens": totals["finished_tokens"]}
    if hardware.kind == "vllm":
        gauges["requests_running"] += len(engine.prefilling)
        gauges["kv_cache_usage_ratio"] = engine.context / hardware.kv_tokens
        counters["input_tokens"] = totals["prefilled_tokens"]
        counters["cache_lookup_tokens"] = totals["admitted_tokens"]
        counters["cache_hit_tokens"] = totals["cached_tokens"]
        if "preemptions" in totals:
            counters["preemptions"] = totals["preemptions"]
        histograms["inter_token"] = Histogram(totals["gaps"], totals["gap_seconds"])
        histograms["time_to_first_token"] = Histogram(totals["started"], totals["first_token_seconds"])
    else:
        gauges["batch_tokens"] = engine.reserved
        counters["input_tokens"] = totals["arrived_tokens"]
        for method in ("decode", "prefill"):
            histograms[f"{method}_step"] = Histogram(totals[f"{method}_steps"], totals[f"{method}_seconds"])
    requests = {"ok": finished, "overloaded": totals["overloaded"], "cancelled": totals["cancelled"]}
    return Snapshot(
        gauges=gauges,
        counters=counters,
        requests=requests,
        histograms=histograms,
        live=True,
        prompts_counted_on_arrival=hardware.kind == "tgi",
    )


def _record_of(request, mode, kind, rng):
    common = {"started_at": request.arrival, "mode": mode}
    if request.cancelled:
        return Record(outcome="timeout", duration_seconds=_PROBE_TIMEOUT, **common)
    if request.refused:
        return Record(outcome="overloaded", duration_seconds=_OUTSIDE, **common)
    common |= {"outcome": "ok", "input_tokens": request.input_tokens, "output_tokens": request.output_tokens}
    if mode == "plain" or kind == "vllm":
        queue, inference = request.admitted - request.arrival, request.finished - request.admitted
        common["phases"] = {"queue": queue, "inference": inference, "outside": _OUTSIDE}
    duration = request.finished - request.arrival + _OUTSIDE
    if mode == "plain":
        return Record(duration_seconds=duration, **common)
    times = sorted(at + rng.expovariate(1 / 0.0003) for at in request.token_times)
    return Record(
        duration_seconds=duration,
        ttft_seconds=times[0] - request.arrival + _OUTSIDE,
        tpot_seconds=(times[-1] - times[0]) / (len(times) - 1),
        chunk_gaps_us=[int((later - earlier) * 1e6) for earlier, later in pairwise(times)],
        **common,
    )


class _Sidecar:
    """This holds the times of the next scrape and the next probe, and the probe in flight."""

    def __init__(self, engine, rng, probe_interval):
        self.engine, self.rng, self.interval = engine, rng, probe_interval
        self.next_scrape = 0.5
        self.next_probe = 1.0 if probe_interval else math.inf
        self.round_start, self.mode, self.probe = 0.0, "stream", None

    @property
    def next_event(self):
        return min(self.next_scrape, self.probe.arrival + _PROBE_TIMEOUT if self.probe else self.next_probe)

    def act(self, now):
        if now >= self.next_scrape:
            self.next_scrape = now + _SCRAPE_INTERVAL * self.rng.uniform(0.9, 1.1)
            return ScrapeFinished(TARGET, Scrape(now, 0.0, snapshot_of(self.engine)))
        if self.probe:
            self.engine.cancel(self.probe)
            return self.end_probe(now)
        if self.mode == "stream":
            self.round_start = now
        self.probe = Request(now, 30, 32, token_times=[] if self.mode == "stream" else None)
        self.engine.submit(self.probe)
        return self.end_probe(now) if self.probe.refused else None

    def end_probe(self, now):
        record = _record_of(self.probe, self.mode, self.engine.hardware.kind, self.rng)
        self.probe = None
        self.mode = "plain" if self.mode == "stream" else "stream"
        self.next_probe = now if self.mode == "plain" else max(now, self.round_start + self.interval)
        return ProbeFinished(TARGET, now, "default", record)


def observe(
    hardware,
    arrivals,
    seconds,
    *,
    seed=0,
    speeds=lambda now: Speeds(),
    freezes=(),
    probe_interval=10.0,
    engine_type=Engine,
):
    """`arrivals` are requests in time order. `freezes` are pairs of a start and a length, also in time order."""
    rng = random.Random(seed)
    engine = engine_type(hardware, rng)
    sidecar = _Sidecar(engine, rng, probe_interval)
    arrivals, freezes = iter(arrivals), iter(freezes)
    never = Request(math.inf, 1, 1)
    arrival, freeze = next(arrivals, never), next(freezes, (math.inf, 0))
    yield ServerDetected(TARGET, 0.0, Identity(hardware.kind, hardware.kind, "m", "1", hardware.max_batch))
    while engine.now < seconds:
        if engine.idle:
            end, complete = min(arrival.arrival, sidecar.next_event), None
        else:
            engine.speeds = speeds(engine.now)
            end, complete = engine.begin_step(min(arrival.arrival, sidecar.next_event, freeze[0]))
        while freeze[0] <= end:
            if complete:
                end += max(min(freeze[1], sum(freeze) - engine.now), 0)
            elif sum(freeze) > end:
                break
            freeze = next(freezes, (math.inf, 0))
        while (now := min(arrival.arrival, sidecar.next_event)) <= min(end, seconds):
            if now == arrival.arrival:
                engine.submit(arrival)
                arrival = next(arrivals, never)
            elif observation := sidecar.act(now):
                yield observation
        if end > seconds:
            return
        if complete is None:
            engine.now = end
            continue
        complete(end)
        if sidecar.probe and sidecar.probe.finished is not None:
            yield sidecar.end_probe(end)
