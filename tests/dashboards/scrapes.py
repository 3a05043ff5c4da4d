"""Run the real detector and the real metrics endpoint in virtual time, and yield what Prometheus would scrape.

Each function yields pairs of a time, in seconds from the start of the history, and the page's metrics at that time.
"""

from collections import deque
from types import SimpleNamespace

from msgspec import structs

from collector.config.objectives import parse_objective
from collector.data.gpu import Gpu, GpuStatus
from collector.data.observation import ProbeFinished, RequestSettled, ScrapeFinished, ServerDetected
from collector.data.record import Record
from collector.data.request import Request
from collector.data.status import (
    ExportStatus,
    HistoryStatus,
    ProbeStatus,
    ReceiverStatus,
    SpansStatus,
    StepStatus,
    TapStatus,
    TargetStatus,
)
from collector.health.detector import Detector
from collector.health.objectives import LiveObjectives
from collector.health.pace import Pace
from collector.measure.history import History
from exporters.prometheus.endpoint import MetricsEndpoint
from tests.support.exposition import families

EPOCH = 1_767_276_000  # The history begins at this Unix time, which is 14:00 UTC.
SCRAPE_INTERVAL = 15
STEP_SECONDS = 60
_BENCH_SCRAPE_INTERVAL = 5
_GPUS = GpuStatus(gpus=(Gpu(name="0", clock_mhz=1980, celsius=60, watts=500, use=0.9),), joules_per_token=1.5)
_DEFAULT_PACE = Pace(learn_for=300, accept_after=86_400)


def time_of(observation):
    return observation.scrape.at if isinstance(observation, ScrapeFinished) else observation.at


def sidecar_pages(target, observations, start, end, *, probes=True, users=None, slo=(), peers=None):
    """A sidecar with `users` has a tap and spans. Targets that are given the same `peers` are compared.

    `users` is a function from a second to the users' requests that end in it.
    """
    objectives = LiveObjectives(map(parse_objective, slo))
    waiting = deque(observation for observation in observations if time_of(observation) >= start)
    detector, history, metrics = Detector(_DEFAULT_PACE, peers=peers), History(interval=5), MetricsEndpoint()
    metrics.config_ok = lambda: True
    metrics.receivers = lambda: [ReceiverStatus(name="slack-1", sent=1)]
    kept = HistoryStatus(folder="/state", problem=None, size_bytes=1000, lost_rows=0)
    metrics.history = SimpleNamespace(status=lambda: kept, incidents=SimpleNamespace(open_id=lambda *_: None))
    identity = None
    for now in range(start + SCRAPE_INTERVAL, end + 1, SCRAPE_INTERVAL):
        while waiting and time_of(waiting[0]) <= now:
            observation = waiting.popleft()
            detector.observe(observation)
            if isinstance(observation, ProbeFinished):
                metrics.add_record(target, observation.probe, observation.record)
                objectives.add_request(Request("probe", observation.record, probe=observation.probe), now)
            elif isinstance(observation, ScrapeFinished):
                history.add(observation.scrape)
            elif isinstance(observation, ServerDetected):
                identity = observation.identity
        if users:
            for second in range(now - SCRAPE_INTERVAL, now):
                for request in users(second):
                    record = structs.replace(request.record, started_at=second - request.record.duration_seconds)
                    metrics.observe(RequestSettled(target, structs.replace(request, record=record)))
                    objectives.add_request(request, now)
        detector.advance(now)
        status = TargetStatus(
            name=target,
            started_at=EPOCH + start,
            identity=identity,
            server=history.view(now),
            probes=(ProbeStatus("default", 10, 0),) if probes else (),
            loop_lag=0.002,
            hourly_cost=3.6,
            gpu=_GPUS if target in ("healthy", "chunked") else None,
            verdict=detector.verdict(),
            tap=TapStatus("0.0.0.0:10180", open_requests=4, unmeasured=0, restarts=0) if users else None,
            spans=SpansStatus("0.0.0.0:4317", {"too_large": 0}, {"joined": 2 * now}, 1.0, {"gen_ai": 0})
            if users
            else None,
            objectives=objectives.statuses(),
        )
        if users:
            metrics.export = lambda now=now: ExportStatus("http://collector:4318", {"sent": 2 * now, "dropped": 0})
        yield now, _metrics(metrics, status)


def _metrics(metrics, status):
    metrics.statuses = lambda: [status]
    return families(metrics)


def load_test_pages(target, observations, start, steps, outcomes=("ok",), seconds=1.0):
    """`steps` are pairs of a concurrency and a rate. Step n ends n + 1 requests a second, and queues for n seconds.

    Each request has 10 output tokens. The server's own metrics come from `observations`.
    """
    scrapes = deque(observation.scrape for observation in observations if isinstance(observation, ScrapeFinished))
    history, metrics = History(interval=5), MetricsEndpoint()
    for elapsed in range(STEP_SECONDS * len(steps)):
        now, index = start + elapsed, elapsed // STEP_SECONDS
        for outcome in outcomes * (index + 1):
            metrics.add_record(target, "bench", _bench_record(index, outcome, seconds))
        while scrapes and scrapes[0].at <= now:
            history.add(scrapes.popleft())
        if now % _BENCH_SCRAPE_INTERVAL == 0:
            step = StepStatus(index, *steps[index], in_flight=index + 1)
            status = TargetStatus(
                name=target, started_at=EPOCH + start, identity=None, server=history.view(now), step=step, gpu=_GPUS
            )
            yield now, _metrics(metrics, status)


def _bench_record(step, outcome, seconds):
    phases = {"queue": step, "inference": seconds, "validation": 0.001, "outside": 0.002, "unexplained": 0.001}
    return Record(
        step=step,
        started_at=0,
        mode="stream",
        outcome=outcome,
        duration_seconds=sum(phases.values()),
        ttft_seconds=step + seconds / 2,
        tpot_seconds=seconds / 18,
        output_tokens=10,
        phases=phases,
        phase_source="body",
    )
