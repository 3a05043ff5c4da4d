"""OTLP over HTTP/1.1, in protobuf or JSON."""

import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from collector.base import limits
from collector.sources.otlp.batch import Spans, parse_json, parse_protobuf
from collector.sources.otlp.intake import Intake
from collector.sources.otlp.refusal import Refusal, too_large

_PARSERS = {"application/x-protobuf": parse_protobuf, "application/json": parse_json}
_STATUS_OF_REASON = {"too_large": 413, "malformed": 400, "busy": 503}


@asynccontextmanager
async def serving_http(intake: Intake, host: str) -> AsyncIterator[int]:
    """Serve on a free port of the host, and yield that port. Any other signal, such as /v1/metrics, gets 404."""

    async def export(request: web.Request) -> web.Response:
        refusal = await intake.take(lambda: _read(request))
        if refusal:
            return _response_to(refusal, request.content_type)
        empty_message = b"{}" if request.content_type == "application/json" else b""
        return web.Response(body=empty_message, content_type=request.content_type)

    app = web.Application(client_max_size=limits.SPAN_BATCH_BYTES)
    app.router.add_post("/v1/traces", export)
    app.router.add_post("/", export)  # Some servers post to their endpoint just as it was given.
    app.on_response_prepare.append(_close_connection)
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, 0).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _response_to(refusal: Refusal, content_type: str) -> web.Response:
    """OTLP asks for a google.rpc.Status, encoded like the request. A span's status has the same field for it."""
    status = _STATUS_OF_REASON[refusal.reason]
    if content_type == "application/json":
        return web.json_response({"message": str(refusal)}, status=status)
    body = Status(message=str(refusal)).SerializeToString()
    return web.Response(status=status, body=body, content_type="application/x-protobuf")


async def _close_connection(request: web.Request, response: web.StreamResponse) -> None:
    """A connection carries one export, so that one deadline covers its whole life."""
    response.force_close()
    response.headers["Connection"] = "close"


async def _read(request: web.Request) -> Spans:
    parse = _PARSERS.get(request.content_type)
    if parse is None:
        raise Refusal("malformed", f"the Content-Type must be {' or '.join(_PARSERS)}")
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise Refusal("malformed", "the only Content-Encoding that is read is gzip")
    if (request.content_length or 0) > limits.SPAN_BATCH_BYTES:
        raise too_large()
    try:
        body = await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large() from None
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise Refusal("malformed", "the batch was cut short") from None
    return parse(_gunzip(body) if encoding == "gzip" else body)


def _gunzip(body: bytes) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limits.SPAN_BATCH_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal("malformed", "the batch is not valid gzip") from None
    if len(data) > limits.SPAN_BATCH_BYTES:
        raise too_large()
    return data
