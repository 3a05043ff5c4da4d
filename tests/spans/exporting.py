"""A receiver on a thread of its own, and exporters that send it batches."""

import asyncio
import base64
import gzip
import json
import os
import socket
import threading
from contextlib import contextmanager, suppress

import grpc
import httpx
import uvloop
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from collector.data.spans import BatchRefused, TracedRequest
from collector.servers.registry import PROFILES
from collector.sources.otlp.batch import Selection, parse_protobuf
from collector.sources.otlp.gatherer import WAIT_SECONDS, Gatherer
from collector.sources.otlp.receiver import receive
from tests.support.programs import ROOT

CAPTURES = ROOT / "tests/captures"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
PROTOCOLS = ("grpc", "grpc+gzip", "protobuf", "protobuf+gzip", "json", "json+gzip")
TRACE = bytes(range(1, 17))
EPOCH = 1_800_000_000


class Receiver:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.emitted = []

    @property
    def requests(self):
        return [item for item in self.emitted if isinstance(item, TracedRequest)]

    @property
    def refusals(self):
        return [item.reason for item in self.emitted if isinstance(item, BatchRefused)]

    def channel(self):
        return grpc.insecure_channel(f"127.0.0.1:{self.port}", [("grpc.enable_http_proxy", 0)])

    def call(self, body, method=EXPORT, compressed=False):
        """Return the gRPC status code."""
        compression = grpc.Compression.Gzip if compressed else None
        with self.channel() as channel:
            return channel.unary_unary(method).future(body, timeout=30, compression=compression).code()

    def post(self, body, content_type="application/x-protobuf", path="/v1/traces", encoding="identity"):
        headers = {"Content-Type": content_type, "Content-Encoding": encoding}
        return httpx.post(self.url + path, content=body, headers=headers, timeout=30, verify=False)

    def send(self, body, protocol="grpc"):
        name, _, encoding = protocol.partition("+")
        if name == "grpc":
            assert self.call(body, compressed=bool(encoding)) == grpc.StatusCode.OK
            return
        content_type = "application/x-protobuf"
        if name == "json":
            body, content_type = as_json(body), "application/json"
        if encoding:
            body = gzip.compress(body)
        reply = self.post(body, content_type, encoding=encoding or "identity")
        assert (reply.status_code, reply.headers["Content-Type"]) == (200, content_type)


@contextmanager
def receiving():
    """The receiver must stop when it is cancelled, and leave no error on its loop."""
    listener = socket.create_server(("127.0.0.1", 0))
    receiver = Receiver(listener.getsockname()[1])
    errors = []
    loop = uvloop.new_event_loop()
    loop.set_exception_handler(lambda loop, context: errors.append(context))
    task = loop.create_task(receive(listener, receiver.emitted.append))

    def run():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield receiver
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join(30)
    assert task.cancelled()
    assert errors == []
    loop.close()


class Gathering:
    """This is the receiver without its sockets, on a clock that the test sets."""

    def __init__(self):
        mappings = [profile.spans for profile in PROFILES.values() if profile.spans]
        self.requests = []
        self.selection = Selection(mappings)
        self.gatherer = Gatherer(mappings, self.requests.append)

    def select(self, body):
        return self.selection.select(parse_protobuf(body))

    def add(self, body, now=0.0):
        self.gatherer.add(self.select(body), now)


def gathered(*bodies):
    """Return the requests in some exports, once every wait is over."""
    gathering = Gathering()
    for body in bodies:
        gathering.add(body)
    gathering.gatherer.expire(WAIT_SECONDS)
    return gathering.requests


def captured(folder):
    return [gzip.decompress(path.read_bytes()) for path in sorted((CAPTURES / folder).glob("*.pb.gz"))]


def spans_in(*bodies):
    resources = [resource for body in bodies for resource in ExportTraceServiceRequest.FromString(body).resource_spans]
    return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]


def export(*spans):
    return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()


def span(name, attributes=(), parent=None, start=0.0, end=1.0, failed=False, events=()):
    fields = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value", bytes: "bytes_value"}
    values = {key: AnyValue(**{fields[type(value)]: value}) for key, value in dict(attributes).items()}
    return Span(
        trace_id=TRACE,
        span_id=os.urandom(8),
        parent_span_id=parent.span_id if parent else b"",
        name=name,
        start_time_unix_nano=EPOCH * 10**9 + round(start * 1e9),
        end_time_unix_nano=EPOCH * 10**9 + round(end * 1e9),
        attributes=[KeyValue(key=key, value=value) for key, value in values.items()],
        events=[Span.Event(name=event) for event in events],
        status=Status(code=Status.STATUS_CODE_ERROR if failed else Status.STATUS_CODE_UNSET),
    )


def as_json(body):
    def with_hex_ids(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: base64.b64decode(fields[key]).hex() for key in ids}

    text = json_format.MessageToJson(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    return json.dumps(json.loads(text, object_hook=with_hex_ids)).encode()
