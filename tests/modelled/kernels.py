"""A modelled server whose steps cost what the kernels of Llama-3.1-8B were measured to cost on a real GPU.

The measurements are those of LLMServingSim (KAIST, MIT licence), and are not in the repository.
"""

import bisect
import csv
import functools
import gzip
from collections import defaultdict
from dataclasses import dataclass

from tests.support.programs import ROOT

KERNELS = ROOT.parent / "shared" / "gpu" / "kernels"
_LAYERS = 32
_TIMES_IN_A_STEP = {"embedding": 1, "final_layernorm": 1, "layernorm": 2 * _LAYERS}
_OUTSIDE_THE_KERNELS = 0.001  # The output head and the sampler were not measured, so this is an estimate.


def _rows(name):
    with gzip.open(KERNELS / f"{name}.csv.gz", "rt") as file:
        return list(csv.DictReader(file))


def _between(points, at, value_of):
    """Interpolate between the two nearest points, or go on from the last two."""
    index = min(max(bisect.bisect(points, at), 1), len(points) - 1)
    low, high = points[index - 1], points[index]
    return max(value_of(low) + (value_of(high) - value_of(low)) * (at - low) / (high - low), 0.0)


def _curve(table):
    points = sorted(table)
    return lambda at: _between(points, at, table.__getitem__)


def _surface(tables):
    curves = {size: _curve(table) for size, table in tables.items() if len(table) > 1}
    sizes = sorted(curves)
    return lambda size, context: _between(sizes, size, lambda point: curves[point](context))


@functools.cache
def _costs(gpu):
    """Return the seconds of the dense layers, of attention while decoding, and of attention while prefilling."""
    dense, decode, prefill = defaultdict(float), defaultdict(dict), defaultdict(dict)
    for row in _rows(f"{gpu}-dense"):
        dense[int(row["tokens"])] += float(row["time_us"]) * _TIMES_IN_A_STEP.get(row["layer"], _LAYERS) / 1e6
    for row in _rows(f"{gpu}-attention"):
        chunk, batch, seconds = int(row["prefill_chunk"]), int(row["n_decode"]), float(row["time_us"]) * _LAYERS / 1e6
        if not chunk:
            decode[batch][int(row["kv_decode"])] = seconds
        elif not batch:
            prefill[chunk][int(row["kv_prefill"])] = seconds
    return _curve(dense), _surface(decode), _surface(prefill)


@dataclass(frozen=True, kw_only=True)
class MeasuredHardware:
    gpu: str
    max_batch: int
    kv_tokens: int
    chunk: int = 2048
    jitter: float = 0.03
    kind: str = "vllm"

    @property
    def step(self):
        return _OUTSIDE_THE_KERNELS + _costs(self.gpu)[0](1)

    def decode_seconds(self, batch, context):
        dense, attention, _ = _costs(self.gpu)
        return _OUTSIDE_THE_KERNELS + dense(batch) + attention(batch, context / batch)

    def prefill_seconds(self, tokens, before):
        dense, _, attention = _costs(self.gpu)
        return dense(tokens) - dense(1) + attention(tokens, before)
