"""The port: what it refuses, and what it does not hold on to."""

import gzip
import json
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import pytest
from grpc import StatusCode

from collector.base import limits
from collector.sources.otlp.batch import parse_protobuf
from tests.spans.exporting import EXPORT, PROTOCOLS, as_json, export, receiving, span
from tests.spans.test_gathering import TIMINGS
from tests.support.programs import ROOT, wait_for

pytestmark = pytest.mark.integration
HEAD = b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-protobuf\r\nContent-Length: %d\r\n\r\n"
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
HTTP2_SETTINGS = b"\0\0\0\x04\0\0\0\0\0"
OVERSIZED = bytes(limits.SPAN_BATCH_BYTES + 1)


def success():
    return export(span("generate", TIMINGS))


@pytest.fixture
def receiver():
    """Whatever a test has sent, the receiver must still work afterwards."""
    with receiving() as receiver:
        yield receiver
        before = len(receiver.requests)
        receiver.send(success(), "grpc")
        receiver.send(success(), "json")
        assert len(receiver.requests) == before + 2


@pytest.fixture
def impatient(monkeypatch):
    for module in ("intake", "over_grpc", "receiver"):
        monkeypatch.setattr(f"collector.sources.otlp.{module}.READ_SECONDS", 1.0)
    monkeypatch.setattr("collector.sources.otlp.over_grpc.IDLE_SECONDS", 1.0)


def connect(receiver, data=b""):
    connection = socket.create_connection(("127.0.0.1", receiver.port), timeout=60)
    connection.sendall(data)
    return connection


def read_until_closed(connection):
    data = b""
    with connection, suppress(ConnectionResetError):
        while chunk := connection.recv(4096):
            data += chunk
    return data


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_batch_of_just_the_limit_is_read(receiver, protocol):
    def batch(padding):
        return export(span("send_generation", {"generation": "x" * padding}), span("generate", TIMINGS))

    def size(padding):
        return len(as_json(batch(padding)) if protocol.startswith("json") else batch(padding))

    near = limits.SPAN_BATCH_BYTES - 4096
    padding = near + limits.SPAN_BATCH_BYTES - size(near)
    assert size(padding) == limits.SPAN_BATCH_BYTES
    receiver.send(batch(padding), protocol)
    assert [request.output_tokens for request in receiver.requests] == [9]


@pytest.mark.parametrize("compressed", [False, True])
def test_too_large_over_grpc(receiver, compressed):
    assert receiver.call(OVERSIZED, compressed=compressed) == StatusCode.RESOURCE_EXHAUSTED
    assert wait_for(lambda: receiver.refusals) == ["too_large"]


def test_too_large_over_http(receiver):
    assert receiver.post(OVERSIZED).status_code == 413
    assert receiver.post(iter([OVERSIZED])).status_code == 413
    assert receiver.post(gzip.compress(OVERSIZED), encoding="gzip").status_code == 413
    assert receiver.refusals == ["too_large"] * 3


def test_a_large_body_is_refused_before_it_is_sent(receiver):
    with connect(receiver, HEAD % 10**10) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (b"\xffsecret", {}),
        (b"secret", {"encoding": "gzip"}),
        (gzip.compress(b"secret", mtime=0)[:-9], {"encoding": "gzip"}),
        (b"", {"encoding": "secret"}),
        (b"", {"content_type": "text/secret"}),
        *(
            (body, {"content_type": "application/json"})
            for body in (
                b"secret",
                b'["secret"]',
                b'{"a": "\xff"}',
                b'{"a": ' + b"[" * 100_000,
                b'{"resourceSpans": "secret"}',
                b'{"resourceSpans": [7]}',
                b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"endTimeUnixNano": "secret"}]}]}]}',
                b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"endTimeUnixNano": 1e300}]}]}]}',
                b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"status": {"code": []}}]}]}]}',
            )
        ),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_malformed_over_http(receiver, body, options):
    assert receiver.post(body, **options).status_code == 400
    assert receiver.refusals == ["malformed"]
    assert "secret" not in receiver.emitted[0].message


def test_malformed_over_grpc(receiver):
    assert receiver.call(b"\xff\xff") == StatusCode.INVALID_ARGUMENT
    assert receiver.refusals == ["malformed"]


@pytest.mark.parametrize(
    ("trace_id", "found"), [("AB" * 16, ["ab" * 16]), ("q6urq6urq6urq6urq6urqw==", []), ("abc", []), (7, [])]
)
def test_ids_in_json_are_hex(receiver, trace_id, found):
    document = json.loads(as_json(success()))
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][0] |= {"traceId": trace_id, "newField": 1}
    assert receiver.post(json.dumps(document), "application/json").status_code == 200
    assert [request.trace_id for request in receiver.requests] == found


@pytest.mark.parametrize("signal", ["metrics", "logs"])
def test_other_signals_are_turned_away(receiver, signal):
    method = f"/opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service/Export"
    assert receiver.call(b"", method) == StatusCode.UNIMPLEMENTED
    assert receiver.post(b"", path=f"/v1/{signal}").status_code == 404
    assert receiver.emitted == []


def test_an_exporter_that_uses_tls_is_named(receiver):
    assert read_until_closed(connect(receiver, b"\x16\x03\x01\x02\x00")) == b""
    assert "TLS" in receiver.emitted[0].message


@pytest.mark.parametrize(
    "start", [b"", b"POST /v1/tr", HEAD % 10 + b"half", HTTP2_PREFACE[:5], HTTP2_PREFACE + HTTP2_SETTINGS]
)
def test_a_silent_connection_is_closed(impatient, receiver, start):
    assert b"200 OK" not in read_until_closed(connect(receiver, start))


def test_a_call_that_sends_nothing_is_ended(impatient, receiver):
    done = threading.Event()
    with receiver.channel() as channel:
        call = channel.stream_unary(EXPORT).future(iter(done.wait, True))
        assert call.code() == StatusCode.INVALID_ARGUMENT
        done.set()
    assert receiver.refusals == ["malformed"]


def test_a_hang_up_in_mid_batch(receiver):
    connect(receiver, HEAD % 10 + b"half").close()
    assert wait_for(lambda: receiver.refusals) == ["malformed"]


def test_too_many_batches_at_once(monkeypatch):
    monkeypatch.setattr(limits, "SPAN_BATCHES_AT_ONCE", 1)
    with receiving() as receiver:
        with connect(receiver, HEAD % 10):
            wait_for(lambda: receiver.post(b"").status_code == 503)
            assert receiver.call(b"") == StatusCode.UNAVAILABLE
            assert receiver.refusals == ["busy", "busy"]
        wait_for(lambda: receiver.post(b"").status_code == 200)


def test_too_many_connections(monkeypatch):
    monkeypatch.setattr(limits, "SPAN_CONNECTIONS", 2)
    with receiving() as receiver:
        with connect(receiver), connect(receiver):
            assert read_until_closed(connect(receiver)) == b""
            assert receiver.refusals == ["busy"]
        wait_for(lambda: receiver.call(b"") == StatusCode.OK)


def test_cancelling_closes_the_port_and_its_connections():
    with ExitStack() as stack:
        with receiving() as receiver:
            connection = connect(receiver, HEAD % 10)
            channel = stack.enter_context(receiver.channel())
            channel.unary_unary(EXPORT)(success())
        assert read_until_closed(connection) == b""
    with pytest.raises(ConnectionRefusedError):
        connect(receiver)


def test_nothing_else_needs_the_extra():
    modules = "collector.cli, collector.sidecar.supervisor, collector.simulator.server, collector.sources.otlp"
    code = f"import sys; sys.modules.update(grpc=None, opentelemetry=None, google=None); import {modules}"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_an_endpoint_without_a_path_works(receiver):
    assert receiver.post(success(), path="/").status_code == 200
    assert len(receiver.requests) == 1


def test_a_refusal_is_a_status_in_the_requests_encoding(receiver):
    assert "JSON" in receiver.post(b"[", "application/json").json()["message"]
    answer = receiver.post(b"\xff")
    text = receiver.emitted[-1].message.encode()
    assert (answer.headers["Content-Type"], answer.content) == (
        "application/x-protobuf",
        b"\x12%c%b" % (len(text), text),
    )


def test_a_batch_is_limited_in_objects_too(receiver):
    assert receiver.post(export(*[{}] * 100_001)).status_code == 413
    assert receiver.post(b'{"resourceSpans": [%b{}]}' % (b"{}," * 250_000), "application/json").status_code == 413
    assert receiver.post(b"\x0a\x00" * 300_001).status_code == 413
    assert receiver.refusals == ["too_large"] * 3


def test_a_huge_span_is_read_without_what_does_not_fit():
    huge = span("generate", {"parameters": "x" * 300_000} | TIMINGS, events=[""] * 200_000, failed=True)
    [parsed] = parse_protobuf(export(huge))
    assert parsed.ByteSize() < 300_000
    assert (parsed.attributes[:], parsed.status) == (huge.attributes[1:], huge.status)
