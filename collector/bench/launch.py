"""Get a load test ready: find the server, set the workers up, and open the stored run."""

import os
import platform
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import metadata
from pathlib import Path

from collector import __version__
from collector.base.errors import ConfigError
from collector.base.redact import printable
from collector.bench.coordinator import Coordinator
from collector.bench.pool import local_workers
from collector.bench.raypool import ray_workers
from collector.bench.worker import Brief
from collector.config.load_test import LoadTest
from collector.config.options import default
from collector.measure.detection import detect
from collector.net.upstream import Upstream
from collector.results.store import Manifest, RunWriter, require_unused
from collector.results.stored_config import stored_config
from collector.servers.registry import PROFILES, identity, metrics_address, plausible_share
from collector.servers.server_info import ServerInfo

_LIBRARIES = ("httpx", "httptools", "uvloop", "msgspec", "numpy", "transformers")
_SPARE_DESCRIPTORS = 32


def default_folder() -> Path:
    stem = Path("tokenpulse-runs") / time.strftime("%Y%m%d-%H%M%S")
    return next(path for n in range(1, 10**6) if not (path := Path(f"{stem}-{n}") if n > 1 else stem).exists())


def _versions() -> dict[str, str]:
    libraries = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    return {"tokenpulse": __version__, "python": platform.python_version(), **libraries}


def _notes(job: LoadTest, upstream: Upstream, server: ServerInfo, brief: Brief) -> Iterator[str]:
    yield from brief.notes
    if job.target.proxy:
        yield f"Requests went through the proxy {job.target.proxy.label}, which adds to latency and to client load."
    if metrics_address(job.target, server) is None and job.target.scraping:
        yield f"No server metrics: {PROFILES[server.kind].metrics_advice}."


def _require_descriptors(job: LoadTest, brief: Brief, workers: int) -> None:
    wanted = max(job.load.concurrency or [job.load.max_concurrency or 0])
    if -(-wanted // workers) + _SPARE_DESCRIPTORS > brief.descriptors:
        raise ConfigError(
            f"{wanted} connections need more than the {brief.descriptors} file descriptors that a process may have; "
            "raise the limit with 'ulimit -n', or add --workers"
        )


@contextmanager
def launched(job: LoadTest, folder: Path) -> Iterator[Coordinator]:
    """The folder is made last, so that a mistake in the settings leaves nothing behind."""
    require_unused(folder)
    upstream, load = Upstream(job.target), job.load
    server, _, problem = detect(upstream)
    with (
        ray_workers(load.ray, load.workers)
        if load.ray
        else local_workers(load.workers or default("workers")) as workers
    ):
        answers = [worker.call("set_up", job, server, problem is None) for worker in workers]
        brief, *others = (answer() for answer in answers)
        if any(other.fingerprint != brief.fingerprint for other in others):
            raise ConfigError("the workers read different datasets; give every node the same file")
        _require_descriptors(job, brief, len(workers))
        resolved = {
            "api": brief.api,
            "mode": "both" if len(brief.modes) > 1 else brief.modes[0],
            "workers": len(workers),
            "forces_length": brief.forces_length,
            "dataset_digest": brief.fingerprint,
            "dataset_rows": brief.rows,
        }
        manifest = Manifest(
            started_at=time.time(),
            versions=_versions(),
            host={"system": platform.system(), "machine": platform.machine(), "cpus": os.cpu_count()},
            config=stored_config(job) | resolved,
            server=identity(server),
            expected_cache_hit_ratio=brief.expected_cache_hit_ratio,
            plausible_share=plausible_share(server),
            notes=[f"The server was not detected: {printable(problem)}."] if problem else [],
        )
        manifest.notes += map(printable, brief.notes if problem else _notes(job, upstream, server, brief))
        with closing(RunWriter(folder, manifest)) as writer:
            yield Coordinator(job, server, brief, workers, writer)
