"""A load test's settings, checked and complete."""

import hashlib
import os
from typing import Any

import msgspec
from msgspec import Struct, structs

from collector.base.errors import ConfigError
from collector.base.redact import redact
from collector.bench.schedule import Step
from collector.config.address import parse_address
from collector.config.objectives import parse_objective
from collector.config.resolve import Config, at_most_one
from collector.config.settings import RequestSettings, Target, fill
from collector.workload.spec import WorkloadSpec

DEFAULTS = {"timeout": 300.0, "scrape_interval": 1.0}
_DEFAULT_DURATION = 30.0
_WARMUP_BATCHES = 500  # warm-ups take their prompts from here on, far from any step's


class Load(Struct, frozen=True, kw_only=True):
    """Each field is the option of the same name."""

    concurrency: tuple[int, ...] = ()
    rate: tuple[float, ...] = ()
    arrival: str = "poisson"
    burstiness: float = 0.5
    max_concurrency: int | None = None
    requests: int | None = None
    requests_per_client: int | None = None
    duration: float | None = None
    warmup: int | float = 0
    think_time: float = 0.0
    conversation_header: str = "X-Conversation-Id"
    slo: tuple[str, ...] = ()
    search: bool = False
    search_max: float = 1024
    threshold_tps: float | None = None
    store_text: bool = False
    workers: int | None = None
    ray: str | None = None


class LoadTest(Struct, frozen=True):
    target: Target
    ask: RequestSettings
    workload: WorkloadSpec
    load: Load


def make_job(config: Config) -> LoadTest:
    if len(config.watches) > 1:
        names = ", ".join(watch.target.name for watch in config.watches[:8])
        raise ConfigError(f"a load test has one target; pick it with --name, from {names}")
    values, watch = config.values, config.watches[0]
    at_most_one(values, "concurrency", "rate", hint="to cap an open loop use --max-concurrency")
    at_most_one(values, "requests", "requests_per_client", "duration")
    if "burstiness" in values and values.setdefault("arrival", "gamma") != "gamma":
        raise ConfigError("--burstiness shapes gamma arrivals; give --arrival gamma or leave it out")
    load, ask = fill(Load, values), watch.probes[0].ask
    if load.concurrency and (stray := next((key for key in ("arrival", "max_concurrency") if key in values), None)):
        raise ConfigError(f"--{stray.replace('_', '-')} is for an open loop; use --rate instead of --concurrency")
    if load.rate and load.requests_per_client:
        raise ConfigError("--requests-per-client needs --concurrency; with --rate use --requests")
    if load.search and (not load.slo or len(load.concurrency + load.rate) > 1):
        raise ConfigError("--search needs at least one --slo, and at most one --concurrency or --rate to start from")
    for rule in load.slo:
        parse_objective(rule)
    seed = int.from_bytes(os.urandom(4)) if ask.seed is None else ask.seed
    return LoadTest(watch.target, ask, fill(WorkloadSpec, {**values, "seed": seed, "prompt": ask.prompt}), load)


def levels(load: Load, timed_trace: bool) -> tuple[float | None, ...]:
    """None replays a trace at its own times."""
    return load.concurrency or load.rate or ((None,) if timed_trace and not load.search else (1,))


def make_step(load: Load, index: int, level: float | None) -> Step:
    concurrency = None if load.rate or level is None else int(level)
    requests = load.requests_per_client * concurrency if load.requests_per_client and concurrency else load.requests
    return Step(
        index=index,
        batch=index,
        concurrency=concurrency,
        rate=level if load.rate else None,
        requests=requests,
        duration=load.duration or (None if requests or level is None else _DEFAULT_DURATION),
        max_concurrency=None if concurrency else load.max_concurrency,
        burstiness={"constant": None, "poisson": 1.0, "gamma": load.burstiness}[load.arrival],
        think_time=load.think_time,
    )


def warmup_of(step: Step, warmup: int | float) -> Step:
    by_count = isinstance(warmup, int)
    extent = {"requests": warmup if by_count else None, "duration": None if by_count else warmup}
    return structs.replace(step, batch=_WARMUP_BATCHES + step.index, **extent)


def _digest(value: Any) -> str:
    return "sha256:" + hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]


def _shown(url: str) -> str:
    return url.partition("?")[0] if url.lower() == "none" or url.startswith("/") else parse_address(url).shown


def public_config(job: LoadTest) -> dict[str, Any]:
    """The settings as they may be stored: no secret, and text only on request. A digest still shows a change."""
    config = {key: value for part in structs.astuple(job) for key, value in structs.asdict(part).items()}
    config["headers"] = [name for name, _ in config["headers"]]
    config["api_key"] = config["api_key"] and "[redacted]"
    for key in ("url", "metrics_url", "proxy"):
        config[key] = config[key] and _shown(config[key])
    for key in ("body", "extra_body", *(() if job.load.store_text else ("prompt", "system_prompt"))):
        config[key] = config[key] and _digest(config[key])
    return {key: redact(value) if isinstance(value, str) else value for key, value in config.items()}
