"""Fuzz our parsers with Atheris (`pip install atheris`). Any exception but the parser's own refusal is a finding.

Findings go to tests/project/test_fuzz_findings.py.
"""

import math
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import click
import msgspec

with atheris.instrument_imports(include=["collector", "exporters"]):
    from collector.base.errors import ConfigError
    from collector.config.address import parse_address
    from collector.config.load_test import make_load_test
    from collector.config.resolve import resolve
    from collector.config.settings import RequestSettings
    from collector.config.template import NAMES, parse_template
    from collector.config.workload import WorkloadSpec
    from collector.data.prompt import Prompt
    from collector.protocols.failures import ReplyError
    from collector.protocols.json_values import parse_json
    from collector.protocols.prometheus_text import ExpositionError
    from collector.servers.endpoint import Endpoint
    from collector.servers.registry import PROFILES, identity, read_snapshot
    from collector.servers.server_info import ServerInfo
    from collector.workload.build import build_workload
    from tests.support.replay import CAPTURES, captured_body, replay

KINDS = tuple(PROFILES)
TYPES = ("text/event-stream", "application/json", "application/x-ndjson", "application/vnd.amazon.eventstream", "")
CUSTOM = {"body": '{"p": "{{prompt}}"}', "text_path": ("$..text", "$.a"), "tokens_path": ("$.n",)}
APIS = ({"api": "chat"}, {"api": "generate"}, CUSTOM, {"phase": ("total=$.timings.prompt_ms:ms", "queue=x-q:s")})
SUFFIXES = (".txt", ".jsonl", ".json", ".csv", ".tsv", "")
AWKWARD = (
    "null",
    "true",
    "[]",
    "{}",
    "-1",
    "1e999",
    "NaN",
    "9" * 30,
    "\\ud800",
    "\\u0000",
    "&a ",
    "*a",
    "!!",
    "~",
    "\r",
)
TIMING_HEADERS = ("x-total-time", "x-queue-time", "x-compute-time", "x-generated-tokens", "retry-after", "x-q")


def reply(data):
    """Five bytes choose the server, the API, the framing, the status and a cut. A NUL ends the header values."""
    kind, api, framing, status, cut = data[:5].ljust(5)
    values, _, body = data[5:].rpartition(b"\0") if status % 4 == 1 else (b"", b"", data[5:])
    headers = dict(zip(TIMING_HEADERS, values.decode("latin-1").split("|"), strict=False))
    headers["content-type"] = TYPES[framing % len(TYPES)]
    settings = {"kind": KINDS[kind % len(KINDS)], "mode": ("stream", "plain")[framing >> 7], **APIS[api % len(APIS)]}
    pieces = [(0.5, body[:cut]), (1.0, body[cut:])]
    record = replay(pieces, headers, 500 if status % 4 == 3 else 200, **settings).record
    msgspec.json.encode(record)
    if record.phases:
        assert min(record.phases.values()) >= 0 and math.isclose(sum(record.phases.values()), 1), record.phases


def metrics(data):
    with suppress(ExpositionError):
        snapshot = read_snapshot(data.decode("utf-8-sig", errors="replace"), ServerInfo(kind="openai", model="m"))
        assert all(0 <= value < math.inf for value in (*snapshot.gauges.values(), *snapshot.counters.values()))


def discovery(data):
    try:
        document = parse_json(data)
    except ReplyError:
        return
    for profile in PROFILES.values():
        if server := profile.identify(lambda path, body=None: document, None):
            msgspec.json.encode(identity(server))
            Endpoint(parse_address("localhost"), server, RequestSettings()).prepare(Prompt("hi"), "plain", {})


def config(data):
    Path("config.yml").write_bytes(data)
    with suppress(ConfigError):
        make_load_test(resolve("bench", {"config": "config.yml"}))


def dataset(data):
    path = Path("data" + SUFFIXES[sum(data[:1]) % len(SUFFIXES)])
    path.write_bytes(data[1:])
    with suppress(ConfigError):
        build_workload(WorkloadSpec(dataset=str(path), seed=0))


def text(data):
    for read in (parse_address, lambda body: parse_template(body).fill(dict.fromkeys(NAMES, '"\\'))):
        with suppress(ValueError):
            msgspec.json.encode(read(data.decode(errors="replace")))


def seeds(target):
    names = [(path.parent.name, path.name.split(".")[0]) for path in CAPTURES.glob("*/*.response.http")]
    if target == "metrics":
        return [captured_body(*name)[:8000] for name in names if "metrics" in name[1]] + [
            b'tgi_queue_size 1\ntgi_request_duration_bucket{le="1"} 1\ntgi_request_duration_count 1\n',
            b'sglang:num_running_reqs{tp_rank="0",model_name="m"} 3\n',
        ]
    if target == "reply":
        token = b'data:{"token":{"text":"a"},"generated_text":"a","details":{"generated_tokens":1}}\n\n'
        native = b'{"text":"{\\"a\\":\\"b\\"}","n":1,"meta_info":{"e2e_latency":0.5,"finish_reason":{"type":"stop"}}}'
        return [
            *(bytes([KINDS.index(kind), 0, 4, 0, 9]) + captured_body(kind, name)[-2000:] for kind, name in names),
            *(bytes([kind, api, 4, 0, 9]) + body for kind in range(6) for api in (1, 2) for body in (token, native)),
            bytes([KINDS.index("tgi"), 1, 1, 1, 9])
            + b'500|10|0.5|3|Fri, 25 Dec 2026 10:00:00 GMT\0{"generated_text":""}',
        ]
    return {
        "discovery": [
            b'{"model_id": "m", "version": "3", "data": [{"id": "m", "owned_by": "vllm"}], "model_path": "p"}',
            b'{"name": "triton", "inputs": [{"name": "t", "datatype": "BYTES", "shape": [1]}]}',
        ],
        "config": [
            b"url: localhost:80\nconcurrency: [1, 2]\nslo: ['ttft.p99<1s']\nextra_body: {a: [1]}\nwarmup: 2s\n",
            b"x: &a {url: 'http://u:p@h/v1?k=v'}\ntargets:\n- <<: *a\n  headers: {A: b}\n  probes: [{name: p}]\n",
            b'{"MAX_NEW_TOKEN": 256, "CONCURRENT_LEVELS": [1, 2], "MODEL_ENDPOINTS": "h/v1", "API_KEY": "k"}',
        ],
        "dataset": [
            b'\1{"prompt": "a", "max_tokens": 3}\n{"messages": [{"role": "user", "content": "b"}]}\n',
            b'\1{"timestamp": 0, "input_length": 9, "output_length": 2, "hash_ids": [1]}\n',
            b'\2[{"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]}]',
            b'\2{"5": "a", "25": "b"}',
            b'\3title\nid;prompt;output_tokens\n1;"a\nb";3\n',
        ],
        "text": [b"https://u:p@[::1]:8/v2/models/m/infer?a=b", b'{"a": "{{prompt}}", "b": "{\\"c\\": {{model}}}"}'],
    }[target]


TARGETS = {target.__name__: target for target in (reply, metrics, discovery, config, dataset, text)}


@click.command(help=__doc__)
@click.argument("target", type=click.Choice(list(TARGETS)))
@click.option("--seconds", default=120)
def main(target, seconds):
    os.chdir(tempfile.mkdtemp(prefix="tokenpulse-fuzz-"))
    Path("corpus").mkdir()
    for number, seed in enumerate(seeds(target)):
        Path(f"corpus/{number}").write_bytes(seed)
    Path("words").write_text("".join('"' + "".join(f"\\x{ord(c):02x}" for c in word) + '"\n' for word in AWKWARD))
    print(f"The corpus and any finding are kept in {Path.cwd()}", flush=True)
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=1024", "-verbosity=0", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], "corpus", "-dict=words", *limits], TARGETS[target])
    atheris.Fuzz()


if __name__ == "__main__":
    main()
