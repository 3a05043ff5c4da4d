"""Real inference servers on loopback. .ci/install fetches llama.cpp, its models, Ollama and Triton."""

import os
import subprocess
from contextlib import contextmanager

from tests.support.programs import ROOT, TOOLS, free_port, missing, program, serving
from tests.support.sidecar import get

MODEL = TOOLS / "model"
ENCODERS = {kind: TOOLS / "encoders" / f"{kind}.gguf" for kind in ("embeddings", "rerank")}


def installed(path):
    return path if path.exists() else missing(f"{path.name} is not installed; .ci/install shows how to get it")


def _serving(command, health_url, log, timeout=120, **options):
    return serving(command, log, lambda: get(health_url) is not None, timeout, 0.2, **options)


@contextmanager
def llama_server(folder, *flags):
    port = free_port()
    command = [program("llama-server"), "-m", installed(MODEL / "smollm2.gguf"), "--alias", "smollm2"]
    command += ["--host", "127.0.0.1", "--port", port, "-c", 2048, "-t", 1, "--no-ui", "--offline", *flags]
    with _serving(command, f"http://127.0.0.1:{port}/health", folder / "llama.log"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def llama_encoder(folder, kind, *flags, weights=None, port=None):
    """It offers `minilm`. `kind` is "embeddings" or "rerank"."""
    port, mode = port or free_port(), {"embeddings": "--embeddings", "rerank": "--reranking"}[kind]
    command = [program("llama-server"), "-m", installed(weights or ENCODERS[kind]), "--alias", "minilm", mode]
    command += ["--host", "127.0.0.1", "--port", port, "-t", 1, "--no-ui", "--offline", *flags]
    with _serving(command, f"http://127.0.0.1:{port}/health", folder / f"llama-{kind}.log"):
        yield f"http://127.0.0.1:{port}"


_MODELFILE = '''FROM {gguf}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER num_thread 1
'''


@contextmanager
def ollama(folder, weights=MODEL / "smollm2.gguf", **settings):
    """It offers `smollm2` and `other`, and has loaded neither. `settings` are environment variables."""
    executable, host = installed(TOOLS / "ollama") / "bin/ollama", f"127.0.0.1:{free_port()}"
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NUM_PARALLEL": "1",
        **settings,
    }
    modelfile = folder / "Modelfile"
    modelfile.write_text(_MODELFILE.format(gguf=installed(weights)))
    with _serving([executable, "serve"], f"http://{host}/api/version", folder / "ollama.log", env=environment):
        for arguments in (["create", "smollm2", "--file", modelfile], ["cp", "smollm2", "other"]):
            subprocess.run([executable, *arguments], env=environment, check=True, capture_output=True)
        yield f"http://{host}"


@contextmanager
def llama_router(folder, *names):
    """A router that offers the model under each of these names, with none loaded."""
    models, port = folder / "models", free_port()
    models.mkdir()
    for name in names:
        (models / f"{name}.gguf").symlink_to(installed(MODEL / "smollm2.gguf"))
    command = [program("llama-server"), "--models-dir", models, "--host", "127.0.0.1", "--port", port]
    command += ["-c", 512, "-t", 1, "--no-ui", "--offline", "--metrics"]
    with _serving(command, f"http://127.0.0.1:{port}/health", folder / "llama.log"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def triton(folder):
    """Yields the URLs of the server and of its metrics."""
    venv, port, metrics_port = installed(TOOLS / "triton"), free_port(), free_port()
    packages = venv / "lib/python3.11/site-packages"
    home = packages / "pytriton/tritonserver"
    base = subprocess.check_output([venv / "bin/python", "-c", "import sys; print(sys.base_prefix)"], text=True).strip()
    environment = {
        **os.environ,
        "PATH": f"{venv / 'bin'}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{base}/lib:{packages / 'nvidia_pytriton.libs'}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    command = [home / "bin/tritonserver", "--model-repository", ROOT / "tests/captures/triton/models"]
    command += ["--backend-directory", home / "backends", "--allow-grpc", "false", "--exit-timeout-secs", 1]
    command += ["--http-address", "127.0.0.1", "--http-port", port]
    command += ["--metrics-address", "127.0.0.1", "--metrics-port", metrics_port]
    with _serving(command, f"http://127.0.0.1:{port}/v2/health/ready", folder / "triton.log", env=environment):
        yield f"http://127.0.0.1:{port}", f"http://127.0.0.1:{metrics_port}/metrics"


VLLM_ENVIRONMENT = {
    **dict.fromkeys(("VLLM_NO_USAGE_STATS", "DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE"), "1"),
    **dict.fromkeys(("VLLM_HOST_IP", "VLLM_LOOPBACK_IP"), "127.0.0.1"),
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
}


@contextmanager
def vllm(executable, folder, *flags):
    port = free_port()
    command = [executable, "serve", installed(MODEL), "--served-model-name", "smollm2", "--host", "127.0.0.1"]
    command += ["--port", port, "--dtype", "float32", "--max-model-len", 1024, "--max-num-seqs", 2, "--enforce-eager"]
    command += ["--enable-per-request-metrics", "--enable-prompt-tokens-details", *flags]
    environment = {**os.environ, **VLLM_ENVIRONMENT}
    with _serving(command, f"http://127.0.0.1:{port}/health", folder / "vllm.log", 900, env=environment):
        yield f"http://127.0.0.1:{port}"
