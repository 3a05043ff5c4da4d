"""How to run each load generator in a closed loop, and where it leaves its mean TTFT."""

import json
import sys
from collections.abc import Callable
from typing import NamedTuple

from tests.support.programs import ROOT, TOKENPULSE, TOOLS

PEERS = ("guidellm", "aiperf", "inference-perf")
TOKENIZER = "openai-community/gpt2"
ENVIRONMENT = {
    **dict.fromkeys(("HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"), "1"),
    **dict.fromkeys(("TOKENIZERS_PARALLELISM", "OTEL_TRACES_ENABLED"), "false"),
    "GUIDELLM__MAX_WORKER_PROCESSES": "2",
}


class Call(NamedTuple):
    command: list
    ttft: Callable[[], float]  # in seconds, once the command has ended


def executable(peer):
    return TOOLS / "peers" / peer / "bin" / peer


def dig(file, *keys):
    value = json.loads(file.read_text())
    for key in keys:
        value = value[key]
    return value


def floor(url, streams, requests, tokens, folder):
    command = [sys.executable, ROOT / "tests/benchmarks/floor.py", url, streams, requests]
    return Call(command, lambda: dig(folder / "output"))


def tokenpulse(url, streams, requests, tokens, folder):
    command = [*TOKENPULSE, "bench", url, "--concurrency", streams, "--requests", requests]
    command += ["--output-tokens", tokens, "--out", "run"]
    return Call(command, lambda: dig(folder / "run/summary.json", "steps", 0, "ttft_seconds", "mean"))


def guidellm(url, streams, requests, tokens, folder):
    settings = {
        "backend": f"openai_http,target={url},model=m,request_format=/v1/chat/completions,validate_backend=false",
        "tokenizer": f"huggingface_auto,model={TOKENIZER}",
        "data": f"synthetic_text,prompt_tokens=128,output_tokens={tokens}",
        "profile": f"concurrent,streams={streams}",
        "constraint": f"max_requests,count={requests}",
        "output": "json,path=result.json",
    }
    flags = [f"--{name}=kind={value}" for name, value in settings.items()]
    keys = ("benchmarks", 0, "metrics", "time_to_first_token_ms", "successful", "mean")
    command = [executable("guidellm"), "run", "--disable-progress", *flags]
    return Call(command, lambda: dig(folder / "result.json", *keys) / 1000)


def aiperf(url, streams, requests, tokens, folder):
    """Without --no-gpu-telemetry it would look for DCGM on local ports."""
    settings = {"url": url, "model": "m", "tokenizer": TOKENIZER, "endpoint-type": "chat", "isl": 128, "osl": tokens}
    settings |= {"concurrency": streams, "request-count": requests, "workers-max": 1, "record-processors": 1}
    settings |= {"ui": "none", "artifact-dir": folder}
    switches = ("--streaming", "--use-server-token-count", "--no-gpu-telemetry", "--no-server-metrics")
    command = [executable("aiperf"), "profile", *switches, *(f"--{name}={value}" for name, value in settings.items())]
    return Call(command, lambda: dig(folder / "profile_export_aiperf.json", "time_to_first_token", "avg") / 1000)


def inference_perf(url, streams, requests, tokens, folder):
    """Its only generator for the chat API is `shared_prefix` with a `multimodal` block, which may be empty."""
    prompts = {"num_groups": 1, "num_prompts_per_group": min(requests, 1000), "system_prompt_len": 0}
    stage = {"num_requests": requests, "concurrency_level": streams}
    config = {
        "server": {"type": "vllm", "model_name": "m", "base_url": url},
        "api": {"type": "chat", "streaming": True},
        "load": {"type": "concurrent", "num_workers": 2, "interval": 0, "stages": [stage]},
        "tokenizer": {"pretrained_model_name_or_path": TOKENIZER},
        "data": {"type": "shared_prefix", "multimodal": {}},
        "storage": {"local_storage": {"path": "result"}},
    }
    config["data"]["shared_prefix"] = prompts | {"question_len": 128, "output_len": tokens}
    (folder / "config.yml").write_text(json.dumps(config))
    keys = ("successes", "latency", "time_to_first_token", "mean")
    command = [executable("inference-perf"), "-c", "config.yml"]
    return Call(command, lambda: dig(folder / "result/summary_lifecycle_metrics.json", *keys))


CALLS = {call.__name__.replace("_", "-"): call for call in (floor, tokenpulse, guidellm, aiperf, inference_perf)}
