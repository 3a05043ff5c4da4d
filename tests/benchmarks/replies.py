"""Keep the replies that a real model gives to probes, sound or damaged.

Ollama serves it, because its build of llama.cpp uses the CPU's vector instructions, and conda-forge's does not.
"""

import asyncio
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

from collector.base.event_loop import run_loop
from collector.base.lag import LagMonitor
from collector.config.resolve import resolve
from collector.measure.observed_target import ObservedTarget
from collector.measure.prober import Prober
from tests.support.programs import program
from tests.support.real import MODEL, ollama

_SLOTS = 16  # A batch makes the replies several times as fast.


def _weights(folder, noise, rope_base):
    """`noise` is added to each layer's matrices, as a share of their own spread. Four bits a weight make it faster."""
    path, rng = shutil.copy(MODEL / "smollm2.gguf", folder / "weights.gguf"), np.random.default_rng(0)
    model = gguf.GGUFReader(path, "r+")
    if rope_base:
        model.fields["llama.rope.freq_base"].parts[-1][0] = rope_base
    for tensor in model.tensors:
        if noise and tensor.name.startswith("blk.") and tensor.data.ndim == 2:
            spread = tensor.data.astype("f4").std()
            tensor.data[:] += (noise * spread * rng.standard_normal(tensor.data.shape, "f4")).astype("f2")
    quantized = folder / "quantized.gguf"
    command = [Path(program("llama-server")).resolve().with_name("llama-quantize"), path, quantized, "Q4_0", "1"]
    subprocess.run(command, check=True, capture_output=True)
    return quantized


async def _probe(url, settings, count, file):
    [config] = resolve("run", {"url": url, "timeout": "20m", "model": "smollm2", **settings}).targets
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


def replies(path, count, noise=0.0, rope_base=None, **settings):
    """Return the outcome, tokens and text of each. Only those that the file does not yet hold are generated."""
    path.touch()
    if (lacking := count - len(path.read_text().splitlines())) > 0:
        with tempfile.TemporaryDirectory() as name, path.open("a") as file:
            batch = {"OLLAMA_NUM_PARALLEL": str(_SLOTS), "OLLAMA_CONTEXT_LENGTH": "128"}
            with ollama(Path(name), _weights(Path(name), noise, rope_base), **batch) as url:
                run_loop(_probe(url, settings, lacking, file))
    return [json.loads(line) for line in path.read_text().splitlines()[:count]]
