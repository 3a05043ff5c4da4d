"""Keep the replies that real llama-server gives to probes, sound or damaged."""

import asyncio
import json
import shutil

import gguf
import numpy as np

from collector.base.event_loop import run_loop
from collector.base.lag import LagMonitor
from collector.config.resolve import resolve
from collector.measure.observed_target import ObservedTarget
from collector.measure.prober import Prober
from tests.support.real import MODEL, llama_server

_SLOTS = 16  # A batch makes the replies several times as fast.


def noisy_weights(folder, share):
    """Add noise to each layer's matrices, as this share of their own spread."""
    path, rng = shutil.copy(MODEL / "smollm2.gguf", folder / "noisy.gguf"), np.random.default_rng(0)
    for tensor in gguf.GGUFReader(path, "r+").tensors:
        if tensor.name.startswith("blk.") and tensor.data.ndim == 2:
            spread = tensor.data.astype("f4").std()
            tensor.data[:] += (share * spread * rng.standard_normal(tensor.data.shape, "f4")).astype("f2")
    return path


async def _probe(url, settings, count, file):
    [config] = resolve("run", {"url": url, "timeout": "20m", "metrics_url": "none", **settings}).targets
    target, lag, [probe] = ObservedTarget(config.target), LagMonitor(0.1), config.probes
    await target.detect()
    turns = iter(range(count))

    async def send():
        prober = Prober(target, [probe])
        for _ in turns:
            exchange = await prober.send(probe, "plain", lag)
            record = exchange.record
            print(json.dumps([record.outcome, record.output_tokens, exchange.recorder.text]), file=file, flush=True)
        await prober.close()

    await asyncio.gather(*(send() for _ in range(_SLOTS)))
    lag.close()
    await target.close()


def replies(path, count, flags=(), noise=0.0, **settings):
    """Return the outcome, tokens and text of each. Only those that the file does not yet hold are generated."""
    path.touch()
    if (lacking := count - len(path.read_text().splitlines())) > 0:
        weights = ("-m", noisy_weights(path.parent, noise)) if noise else ()
        batch = ("-np", _SLOTS, "-c", 256 * _SLOTS, "--cache-ram", 0)
        with llama_server(path.parent, *batch, *weights, *flags) as url, path.open("a") as file:
            run_loop(_probe(url, settings, lacking, file))
    return [json.loads(line) for line in path.read_text().splitlines()[:count]]
