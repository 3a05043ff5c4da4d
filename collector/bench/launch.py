"""Get a load test ready: find the server, set the workers up, and open the stored run."""

import math
import os
import platform
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from importlib import metadata
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from collector import __version__
from collector.base.errors import ConfigError
from collector.base.event_loop import run_loop
from collector.base.redact import printable
from collector.bench.coordinator import Coordinator
from collector.bench.pool import WorkerHandle, local_workers
from collector.bench.raypool import ray_workers
from collector.bench.vigil import Vigil
from collector.bench.worker import WorkerInfo
from collector.config.load_test import LoadSettings, LoadTest, require_plannable
from collector.config.options import default
from collector.config.workload import WorkloadSpec
from collector.data.traffic import MOST_REQUESTS, Traffic
from collector.measure.detection import detect, wrong_model
from collector.net.download import FetchError
from collector.net.upstream import Upstream
from collector.results.store import Manifest, RunWriter, require_unused
from collector.results.stored_config import stored_config
from collector.servers.registry import PROFILES, identity, metrics_address, plausible_share
from collector.servers.server_info import ServerInfo

_LIBRARIES = ("httpx", "httptools", "uvloop", "msgspec", "numpy", "transformers")
_SPARE_DESCRIPTORS = 32


class Replay(NamedTuple):
    """Recorded traffic, which has been written as a trace for the workers."""

    workload: WorkloadSpec
    traffic: Traffic
    notes: list[str]


def default_folder() -> Path:
    """Return a new folder's path, named after the present time."""
    stem = Path("tokenpulse-runs") / time.strftime("%Y%m%d-%H%M%S")
    numbered = (Path(f"{stem}-{number}") for number in count(2))
    return next(folder for folder in chain([stem], numbered) if not folder.exists())


def _versions() -> dict[str, str]:
    libraries = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    return {"tokenpulse": __version__, "python": platform.python_version(), **libraries}


def _notes(test: LoadTest, server: ServerInfo, worker_info: WorkerInfo, detection_problem: str | None) -> Iterator[str]:
    if detection_problem:
        yield f"The server was not detected: {printable(detection_problem)}."
        yield from worker_info.notes
        return
    yield from worker_info.notes
    if worker_info.timed_trace and test.load.search and not (test.load.speed or test.load.scale):
        yield "The search ignores the trace's times; give --scale 1 to search for a multiple of its traffic."
    if test.target.proxy:
        yield f"Requests went through the proxy {test.target.proxy.label}, which adds to latency and to client load."
    if metrics_address(test.target, server) is None and test.target.scraping:
        yield f"No server metrics: {PROFILES[server.kind].metrics_advice}."


def _require_descriptors(load: LoadSettings, descriptor_limit: int, worker_count: int) -> None:
    key = "concurrency" if load.concurrency else "max_concurrency"
    connections = max(load.concurrency or [load.max_concurrency or 0])
    if math.ceil(connections / worker_count) + _SPARE_DESCRIPTORS > descriptor_limit:
        problem = (
            f"{connections} connections need more than the {descriptor_limit} file descriptors that a process "
            "may have; raise the limit with 'ulimit -n', or add --workers"
        )
        raise load.origins.error(key, problem) if key in load.origins else ConfigError(problem)


def _start_workers(load: LoadSettings) -> AbstractContextManager[list[WorkerHandle]]:
    if load.ray:
        return ray_workers(load.ray, load.workers, load.origins)
    return local_workers(load.workers or default("workers"))


def _set_up(
    workers: list[WorkerHandle], test: LoadTest, server: ServerInfo, reachable: bool, replay: Replay | None
) -> WorkerInfo:
    """Set all workers up at once, and return what the first of them found, with any notes on the trace."""
    for_workers = replace(test, workload=replay.workload) if replay else test
    pending = [worker.call("set_up", for_workers, server, reachable, test.workload.dataset) for worker in workers]
    first, *others = (wait_for_answer() for wait_for_answer in pending)
    if any(other.fingerprint != first.fingerprint for other in others):
        problem = "the workers read different datasets; give every node the same file"
        raise test.workload.origins.error("dataset", problem)
    info: WorkerInfo = first
    if replay:
        return structs.replace(info, notes=(*replay.notes, *info.notes), traffic=replay.traffic)
    if info.traffic and info.traffic.peak_seconds < info.traffic.seconds:
        part = f"busiest {info.traffic.peak_seconds:,.0f} s of {info.traffic.seconds:,.0f} s"
        return structs.replace(info, notes=(f"A step replays the trace's {part}; --duration sets that.", *info.notes))
    return info


def _fitted_to_the_trace(load: LoadSettings, info: WorkerInfo) -> LoadSettings:
    """Check the settings that need a trace. A step with a scale lasts as long as the peak."""
    origins, traffic = load.origins, info.traffic
    if (load.speed or load.scale) and not info.timed_trace:
        problem = "it needs a --dataset that is a trace, with the time of each request"
        raise origins.error("speed" if load.speed else "scale", problem)
    if load.scale and traffic:
        require_plannable(load)
        if max(load.scale) * traffic.peak_requests > MOST_REQUESTS:
            raise origins.error("scale", f"a step would have more than {MOST_REQUESTS:,} requests")
        load = replace(load, duration=traffic.peak_seconds)
    whole_trace = (info.trace_seconds or 0) / load.speed[0] if load.speed and not load.requests else 0
    if load.search_for and (seconds := load.duration or whole_trace) > load.search_for / 2:
        too_long = f"a step takes {seconds:,.0f} s, and the whole search may take {load.search_for:,.0f} s"
        raise ConfigError(f"{too_long}; give a shorter --duration, or a longer --search-for")
    return load


@contextmanager
def launched(test: LoadTest, folder: Path, replay: Replay | None = None) -> Iterator[Coordinator]:
    """Yield a coordinator that is ready to run. The folder is made last, so a bad setting leaves nothing behind."""
    origins = test.load.origins
    require_unused(folder, origins)
    if replay and test.load.search and not test.load.levels:  # The search starts from what each replica had.
        test = replace(test, load=replace(test.load, scale=(1 / (replay.traffic.replicas or 1),)))
    detected, _, problem, _ = run_loop(detect(Upstream(test.target)))
    server = detected
    with suppress(FetchError):
        if problem is None and (cause := run_loop(wrong_model(Upstream(test.target), server))):
            raise ConfigError(cause)
    with _start_workers(test.load) as workers:
        worker_info = _set_up(workers, test, server, problem is None, replay)
        test = replace(test, load=_fitted_to_the_trace(test.load, worker_info))
        _require_descriptors(test.load, worker_info.descriptor_limit, len(workers))
        models = worker_info.models
        server = structs.replace(server, model=models[0] if len(models) == 1 else None)
        resolved = {
            "api": worker_info.api,
            "mode": "both" if len(worker_info.modes) > 1 else worker_info.modes[0],
            "workers": len(workers),
            "forces_length": worker_info.forces_length,
            "dataset_digest": worker_info.fingerprint,
            "dataset_rows": worker_info.rows,
        }
        manifest = Manifest(
            started_at=time.time(),
            versions=_versions(),
            host={"system": platform.system(), "machine": platform.machine(), "cpus": os.cpu_count()},
            config=stored_config(test) | resolved,
            server=identity(structs.replace(server, model=", ".join(models))),
            expected_cache_hit_ratio=worker_info.expected_cache_hit_ratio,
            same_prompt=worker_info.same_prompt,
            plausible_share=plausible_share(server),
            traffic=worker_info.traffic,
            notes=[printable(note) for note in _notes(test, server, worker_info, problem)],
        )
        with closing(RunWriter(folder, manifest, origins)) as writer:
            yield Coordinator(test, server, Vigil(test.target, detected), worker_info, workers, writer)
