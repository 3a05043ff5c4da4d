"""The simulator is sent the requests that real TGI 3.3.7 was sent, and has to answer in the same form."""

import io
import json
import re
from http.client import HTTPResponse
from types import SimpleNamespace

import httpx
import pytest

from tests.support.programs import wait_for
from tests.support.replay import CAPTURES, captured, captured_body
from tests.support.simulator import FAST, events, simulator

METRIC_CHANGES = json.loads((CAPTURES / "tgi" / "metric_changes.json").read_text())
REFUSED = [name for name in METRIC_CHANGES if name.startswith("error")]
ANSWERED = [name for name in METRIC_CHANGES if name not in REFUSED]
OVERLOADED = [f"full_and_failing/overloaded{route}" for route in ("", "_stream", "_chat_stream")]
# These values do not depend on the model, the tokenizer or the time.
FIXED_FIELDS = ("object", "id", "index", "role", "finish_reason", "generated_tokens", "completion_tokens")
FIXED_HEADERS = ("content-type", "cache-control", "x-accel-buffering", "x-generated-tokens")


@pytest.fixture(scope="module")
def process():
    with simulator(*FAST, "--max-input-tokens", 2047, "--max-total-tokens", 2560) as sim:
        yield sim


@pytest.fixture
def sim(process):
    return process.reset()


def real(name):
    response = HTTPResponse(SimpleNamespace(makefile=lambda mode: io.BytesIO(captured("tgi", name))))
    response.begin()
    return httpx.Response(response.status, headers=response.getheaders(), content=response.read())


def send_again(sim, name):
    head, _, body = (CAPTURES / "tgi" / f"{name}.request.http").read_bytes().partition(b"\r\n\r\n")
    return sim.http.post(head.split()[1].decode(), json=json.loads(body))


def head_of(reply):
    names = {name for name in reply.headers if name.startswith("x-")}
    return reply.status_code, names, {name: reply.headers.get(name) for name in FIXED_HEADERS}


def documents(reply):
    return events(reply) if reply.headers["content-type"] == "text/event-stream" else [reply.json()]


def form(value, key=None):
    """The keys and the types of a document, with those of its values that are fixed."""
    if isinstance(value, dict):
        return {name: form(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [form(item) for item in value]
    is_token_id = key == "id" and isinstance(value, int)
    return value if value == "[DONE]" or (key in FIXED_FIELDS and not is_token_id) else type(value)


@pytest.mark.parametrize("name", ANSWERED)
def test_answers_have_the_real_headers_and_form(sim, name):
    reply = send_again(sim, name)
    assert head_of(reply) == head_of(real(name))
    assert form(documents(reply)) == form(documents(real(name)))


@pytest.mark.parametrize("name", REFUSED + OVERLOADED)
def test_refusals_are_the_real_bytes(sim, name):
    sim.faults(overload=name in OVERLOADED)
    reply = send_again(sim, name)
    assert (head_of(reply), reply.content) == (head_of(real(name)), real(name).content)


@pytest.mark.parametrize("name", METRIC_CHANGES)
def test_a_request_moves_the_same_counters(sim, name):
    def comparable(changes):
        """Times and the tokenizer are the simulator's own. So is whether two prompts share their first step."""
        own = "duration_sum|input_length_sum" + ("|^tgi_batch" if "two_prompts" in name else "")
        return {series: value for series, value in changes.items() if value and not re.search(own, series)}

    send_again(sim, name)
    gauges_and_buckets = re.compile("_bucket|current|queue_size")
    moved = {series: value for series, value in sim.metrics().items() if not gauges_and_buckets.search(series)}
    assert comparable(moved) == comparable(METRIC_CHANGES[name])


def test_info_has_the_real_keys(sim):
    assert list(sim.http.get("/info").json()) == list(real("info").json())


@pytest.mark.parametrize(("path", "name"), [("/health", "health"), ("/metrics", "metrics_after_start")])
def test_scrapes_that_are_empty(sim, path, name):
    reply = sim.http.get(path)
    assert (reply.status_code, reply.content) == (real(name).status_code, real(name).content)


def test_metrics_endpoint_has_the_real_families_and_buckets(sim):
    sim.generate("")
    sim.faults(decode_slowdown=20)
    with sim.http.stream("POST", "/generate_stream", json={"inputs": "Long", "parameters": {"max_new_tokens": 900}}):
        wait_for(lambda: sim.metrics().get("tgi_batch_current_size"))
        sim.generate()
        exposition = sim.http.get("/metrics").text

    def outline(text):
        """The captured shard had no chunked prefill, so it gives another reason for joining batches."""
        lines = text.replace("backpressure", "chunking").splitlines()
        return {re.sub(r"^(# HELP \S+|tgi_\S+) .*", r"\1", line) for line in lines}

    assert outline(exposition) == outline(captured_body("tgi", "queueing_6_on_batch_2/metrics_after").decode())
