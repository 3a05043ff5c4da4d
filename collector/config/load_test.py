"""The typed settings of a load test."""

import math
import os
from dataclasses import dataclass

from collector.base.errors import ConfigError
from collector.config.layer import Layer
from collector.config.options import default
from collector.config.origins import NO_ORIGINS, Origins
from collector.config.resolve import Config
from collector.config.settings import RequestSettings, Target
from collector.config.workload import WorkloadSpec
from collector.data.objective import Objective

STRETCH_SECONDS = 300.0
_STRETCHES_IN_A_SEARCH = 10


@dataclass(frozen=True, kw_only=True)
class LoadSettings:
    """How much load to offer, and how to judge it. Each field is the option of the same name."""

    concurrency: tuple[int, ...] = ()
    rate: tuple[float, ...] = ()
    speed: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    arrival: str = default("arrival")
    burstiness: float = default("burstiness")
    max_concurrency: int | None = None
    requests: int | None = None
    requests_per_client: int | None = None
    duration: float | None = None
    warmup: int | float = default("warmup")  # An int counts requests, and a float is seconds.
    think_time: float = default("think_time")
    conversation_header: str = default("conversation_header")
    slo: tuple[Objective, ...] = ()
    search: bool = False
    search_max: float = default("search_max")
    search_for: float | None = None
    threshold_tps: float | None = None
    store_text: bool = False
    workers: int | None = None
    ray: str | None = None
    origins: Origins = NO_ORIGINS

    @property
    def levels(self) -> tuple[float, ...]:
        return self.concurrency or self.rate or self.speed or self.scale or ()


@dataclass(frozen=True)
class LoadTest:
    target: Target
    request: RequestSettings
    workload: WorkloadSpec
    load: LoadSettings


def stretch_seconds(load: LoadSettings) -> float:
    """Return how much of a long recording a step replays."""
    return load.duration or min(STRETCH_SECONDS, (load.search_for or math.inf) / _STRETCHES_IN_A_SEARCH)


def make_load_test(config: Config) -> LoadTest:
    if len(config.targets) > 1:
        names = ", ".join(each.target.name for each in config.targets[:8])
        raise ConfigError(f"a load test has one target; pick it with --name, from {names}")
    target = config.targets[0].target
    request = config.targets[0].probes[0].request
    load = _load_settings(config.layer)
    seed = int.from_bytes(os.urandom(4)) if request.seed is None else request.seed
    dataset = next(iter(config.layer.get("dataset") or ()), None)
    given = {"seed": seed, "prompt": request.prompt, "dataset": dataset, "origins": request.origins}
    workload = config.layer.fill(WorkloadSpec, "bench", **given, images=request.images, image_size=request.image_size)
    return LoadTest(target, request, workload, load)


def _load_settings(layer: Layer) -> LoadSettings:
    origins = layer.origins
    origins.require_at_most_one("concurrency", "rate", hint="to cap an open loop use --max-concurrency")
    for key in ("concurrency", "rate", "arrival", "burstiness", "requests_per_client"):
        origins.require_at_most_one("speed", "scale", key, hint="a replayed trace has its own times")
    origins.require_at_most_one("scale", "requests", hint="--duration says how much of the trace is replayed")
    if "search_for" in layer and not layer.get("search") and origins["search_for"].kind == "flag":
        raise origins.error("search_for", "needs --search")
    origins.require_at_most_one("requests", "requests_per_client", "duration")
    implied = {"search_for": (layer.get("search_for") or default("search_for")) if layer.get("search") else None}
    if "burstiness" in layer:
        if layer.get("arrival") not in (None, "gamma"):
            burstiness = origins.mention("burstiness")
            raise ConfigError(f"{burstiness} shapes gamma arrivals; give --arrival gamma or leave it out")
        implied["arrival"] = "gamma"
    load = layer.fill(LoadSettings, "bench", **implied)

    for key in ("arrival", "burstiness", "max_concurrency"):
        if load.concurrency and key in layer:
            closed_loop = origins.mention("concurrency")
            raise ConfigError(f"{origins.mention(key)} is for an open loop; use --rate instead of {closed_loop}")
    if load.rate and load.requests_per_client:
        raise ConfigError(f"{origins.mention('requests_per_client')} needs --concurrency; with --rate use --requests")
    if load.search and (not load.slo or len(load.levels) > 1):
        needs = "at least one --slo, and at most one --concurrency, --rate, --speed or --scale to start from"
        raise ConfigError(f"{origins.mention('search')} needs {needs}")
    return load


def require_plannable(load: LoadSettings) -> None:
    for objective in load.slo if load.search else ():
        if objective.more_load_cures:
            raise load.origins.error("slo", f"{objective.text} says nothing of what users get, so a plan cannot use it")
