"""`--otlp-endpoint`: tapped requests as spans, and what happens when they cannot be sent."""

import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from collector.base.errors import ConfigError
from collector.config.values import otlp_url
from collector.data.observation import RequestSettled
from collector.data.record import Record
from collector.data.request import Request
from collector.data.spans import SpansUnknown
from exporters.otel import exporter as exporting
from exporters.otel.destination import Destination
from exporters.otel.exporter import TraceExporter
from exporters.otel.spans import spans_of
from exporters.web.status import own_troubles
from tests.spans.exporting import Gathering, captured, export, receiving, span, spans_in
from tests.support.programs import free_port, tokenpulse, wait_for
from tests.support.sidecar import sidecar
from tests.support.simulator import FAST, simulator
from tests.support.web import WEB

TRACE, PARENT = "ab" * 16, "cd" * 8
CHAT = {"model": "moon", "messages": [{"role": "user", "content": "my private words"}], "max_tokens": 5}


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.may_answer.wait(60)
        self.send_response(self.server.status, "your key is hunter22")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def collector(status=200):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.status, server.posts = f"http://127.0.0.1:{server.server_port}", status, []
        server.may_answer = threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


def tapped(route="/v1/chat/completions", source="tap", parent_id=PARENT, **changes):
    fields = {"started_at": 1e9, "mode": "stream", "outcome": "ok", "duration_seconds": 2.0, "trace_id": TRACE}
    return Request(source, Record(**fields | changes), route=route, parent_id=parent_id)


def spans(request):
    return spans_of(request, int(TRACE, 16), None, Destination("http://127.0.0.1:1").resource)


def exported(url, *requests):
    exporter = TraceExporter(Destination(url), list)
    for request in requests:
        exporter.observe(RequestSettled("t", request))
    exporter.start()
    exporter.close()
    wait_for(lambda: not exporter._thread.is_alive())
    return exporter.status()


def values(attributes):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in attributes}


def test_the_sidecar_exports_into_the_callers_trace(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    variables = {"OTEL_EXPORTER_OTLP_HEADERS": "x-key=hunter22", "OTEL_RESOURCE_ATTRIBUTES": "zone=lunar"}
    with collector() as receiver, simulator(*FAST, "--otlp-endpoint", f"http://{address}") as server:
        flags = ("--tap", "127.0.0.1:0", "--spans", address, "--interval", "200ms")
        flags += ("--otlp-endpoint", f"{receiver.url}/hunter22")
        with sidecar(tmp_path, server.url, *flags, env=os.environ | variables) as running:
            running.until(lambda metrics: metrics("traced_requests_total", result="joined"))
            for parent in (f"00-{TRACE}-{PARENT}-01", f"00-{'ef' * 16}-{PARENT}-00", None):
                headers = {"authorization": "Bearer private"} | ({"traceparent": parent} if parent else {})
                url = f"{running.listener('tap')}/v1/chat/completions"
                assert WEB.post(url, json=CHAT | {"stream": True}, headers=headers).is_success
            strangers = export(*[span("my private words", {"gen_ai.system": "private"})] * 2, span("private"))
            for _ in range(2):
                headers = {"content-type": "application/x-protobuf"}
                assert WEB.post(f"http://{address}/v1/traces", content=strangers, headers=headers).is_success
            metrics = running.until(
                lambda metrics: metrics("exported_requests_total") == 3 and metrics("unknown_spans_total") == 6
            )
    assert [metrics("exported_requests_total", result=each) for each in ("sent", "unsampled", "dropped")] == [2, 1, 0]
    assert metrics("unknown_spans_total", kind="gen_ai") == 4
    assert running.log.count("2 of GenAI calls, as an application traces them; 1 of no convention") == 1
    assert "private" not in running.log and "hunter22" not in running.log
    for path, headers, body in receiver.posts:
        assert (path, headers["x-key"]) == ("/hunter22/v1/traces", "hunter22")
        assert b"lunar" in body and b"private" not in body and b"unknown_service" not in body

    found = spans_in(*[body for _, _, body in receiver.posts])
    root, child = sorted((each for each in found if each.name == "chat moon"), key=lambda each: each.parent_span_id)
    assert (child.trace_id.hex(), child.parent_span_id.hex()) == (TRACE, PARENT)
    assert (root.parent_span_id, root.span_id) == (b"", root.trace_id[8:])
    expected = {"gen_ai.provider.name": "tgi", "gen_ai.usage.output_tokens": 5, "server.address": "127.0.0.1"}
    assert values(child.attributes).items() >= expected.items()
    phases = {each.name: each for each in found if each.parent_span_id == child.span_id}
    assert phases.keys() >= {"queue", "inference", "outside"}
    lengths = [each.end_time_unix_nano - each.start_time_unix_nano for each in (child, *phases.values())]
    assert sum(lengths[1:]) == pytest.approx(lengths[0], abs=100)


@pytest.mark.parametrize(
    ("route", "name"),
    [
        ("/api/embed", "embeddings"),
        ("/v1/embeddings", "embeddings"),
        ("/v1/rerank", "rerank"),
        ("/v1/messages", "chat"),
        ("/v1/completions", "text_completion"),
    ],
)
def test_the_route_names_the_operation(route, name):
    [only] = spans(tapped(route))
    assert only.name == only.attributes["gen_ai.operation.name"] == name


def test_prefill_and_decode_lie_in_inference():
    phases = {"queue": 0.5, "inference": 1.5}
    top, queue, inference, prefill, decode = spans(tapped(phases=phases, prefill_seconds=0.25, decode_seconds=1.251))
    assert queue.parent == inference.parent == top.context
    assert prefill.parent == decode.parent == inference.context
    assert (decode.start_time - top.start_time, decode.end_time) == (750_000_000, top.end_time)


def test_what_is_unknown_or_doubtful_is_left_out():
    assert [each.name for each in spans(tapped(ttft_seconds=0.5))[1:]] == ["to_first_token", "after_first_token"]
    [only] = spans(tapped(ttft_seconds=0.5, client_stall_seconds=1.0, output_tokens=3, token_source="chunks"))
    assert not [key for key in only.attributes if key.startswith(("gen_ai.usage", "gen_ai.response"))]


@pytest.mark.parametrize(("outcome", "error"), [("overloaded", "overloaded"), ("cancelled", None)])
def test_a_failure_has_its_outcome_and_no_words(outcome, error):
    [only] = spans(tapped(outcome=outcome, error="private", finish_reason="private"))
    assert (only.attributes.get("error.type"), only.status.is_ok) == (error, error is None)
    assert "private" not in only.to_json()


def test_the_sampler_decides_only_where_no_caller_has(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_always_off")
    with collector() as receiver:
        status = exported(receiver.url, tapped(), tapped(parent_id=None, trace_id=None), tapped(source="spans"))
    assert status.results == {"sent": 1, "unsampled": 1, "dropped": 0}


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_our_own_receiver_finds_no_request_in_an_export(monkeypatch, protocol):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    with receiving() as receiver:
        assert exported(receiver.url, tapped(phases={"queue": 0.5, "inference": 1.5})).results["sent"] == 1
        assert receiver.emitted == [SpansUnknown({"tokenpulse": 3})]


@pytest.mark.parametrize("status", [401, 308])
def test_a_refusal_or_a_redirect_is_a_drop(status, caplog):
    with collector(status) as receiver:
        found = exported(receiver.url, tapped(), tapped())
    assert list(own_troubles(None, (), found)) == [
        f"Spans do not reach {receiver.url}, and those of 2 requests are lost: it answers with HTTP {status}."
    ]
    assert "hunter22" not in caplog.text


@pytest.mark.parametrize(("protocol", "cause"), [("grpc", "gRPC says"), ("http/protobuf", "it ")])
def test_a_dead_receiver_is_a_drop(monkeypatch, protocol, cause):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    with collector() as gone:
        pass
    status = exported(gone.url, tapped())
    assert status.results["dropped"] == 1 and status.problem.startswith(cause)


def test_a_hung_receiver_holds_up_nothing_and_is_forgiven(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "120")
    monkeypatch.setattr(exporting, "_MOST_WAITING", 10)
    monkeypatch.setattr(exporting, "_PAUSE_SECONDS", 0.01)
    with collector() as receiver:
        receiver.may_answer.clear()
        exporter = TraceExporter(Destination(receiver.url), list)
        exporter.start()
        exporter.observe(RequestSettled("t", tapped()))
        wait_for(lambda: receiver.posts)
        for _ in range(24):
            exporter.observe(RequestSettled("t", tapped()))
        assert exporter.status().results == {"sent": 0, "unsampled": 0, "dropped": 15}
        assert "slowly" in exporter.status().problem
        receiver.may_answer.set()
        wait_for(lambda: exporter.status().results["sent"] == 10 and not exporter._waiting)
        exporter.observe(RequestSettled("t", tapped()))
        wait_for(lambda: exporter.status().problem is None)
        exporter.close()


def test_the_port_chooses_the_protocol():
    urls = ("http://127.0.0.1:4317", "http://127.0.0.1:4317/v1/traces", "http://127.0.0.1:4318")
    assert [Destination(url).protocol for url in urls] == ["grpc", "http/protobuf", "http/protobuf"]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,Bearer hunter22", "HEADERS: item 2 is not a header"),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "a=hunter22%0A1", "TRACES_HEADERS: item 1"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "must be grpc or http/protobuf"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "/missing.pem", "CERTIFICATE: does not name a file"),
    ],
)
def test_a_wrong_variable_is_named(monkeypatch, name, value, words):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=words) as error:
        Destination("http://127.0.0.1:1")
    assert "hunter22" not in str(error.value)


@pytest.mark.parametrize(("name", "value"), [("OTEL_TRACES_SAMPLER", "xray"), ("OTEL_RESOURCE_ATTRIBUTES", "a=b,")])
def test_what_the_library_passes_over_is_a_warning(monkeypatch, caplog, name, value):
    monkeypatch.setenv(name, value)
    Destination("http://127.0.0.1:1")
    assert "a part of an OTEL_ variable is ignored" in caplog.text


@pytest.mark.parametrize("url", ["host:4317", "http://me:hunter22@host", "http://host?key=hunter22", "http://host:x"])
def test_a_wrong_url_is_not_repeated(url):
    with pytest.raises(ValueError, match="a key goes in OTEL_EXPORTER_OTLP_HEADERS") as error:
        otlp_url(url)
    assert "hunter22" not in str(error.value)


def test_the_export_needs_a_tap():
    result = tokenpulse("run", "http://127.0.0.1:1", "--otlp-endpoint", "http://127.0.0.1:1", "--check-config")
    assert result.returncode == 2 and "add --tap" in result.stderr


@pytest.mark.parametrize("folder", ["tgi/spans_default", "tgi/spans_server_only", "vllm/spans"])
def test_no_span_of_a_real_server_is_unknown(folder):
    assert {sum(Gathering().select(body).unknown.values()) for body in captured(folder)} == {0}
