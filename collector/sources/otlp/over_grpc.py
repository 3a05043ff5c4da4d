"""OTLP over gRPC."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeAlias

import grpc

from collector.base import limits
from collector.sources.otlp.batch import Spans, parse_protobuf
from collector.sources.otlp.intake import READ_SECONDS, Intake
from collector.sources.otlp.refusal import Refusal, too_large

IDLE_SECONDS = 300.0

_Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"
_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_STATUS_OF_REASON = {
    "too_large": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "malformed": grpc.StatusCode.INVALID_ARGUMENT,
    "busy": grpc.StatusCode.UNAVAILABLE,
}


@asynccontextmanager
async def serving_grpc(intake: Intake, host: str) -> AsyncIterator[int]:
    """Serve on a free port of the host, and yield that port. Metrics and logs get UNIMPLEMENTED."""

    async def export(messages: AsyncIterator[bytes], context: _Context) -> bytes:
        refusal = await intake.take(lambda: _read(messages, context))
        if refusal:
            await context.abort(_STATUS_OF_REASON[refusal.reason], str(refusal))
        return b""

    # A unary call is a stream of one message. Taking it as a stream lets us refuse or time out before it is read.
    handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_unary_rpc_method_handler(export)
    options = {
        "grpc.max_receive_message_length": limits.SPAN_BATCH_BYTES,
        "grpc.max_concurrent_streams": limits.SPAN_BATCHES_AT_ONCE,
        "grpc.max_connection_idle_ms": int(IDLE_SECONDS * 1000),
        "grpc.server_handshake_timeout_ms": int(READ_SECONDS * 1000),
        "grpc.so_reuseport": 0,
    }
    service = grpc.method_handlers_generic_handler(_SERVICE, {"Export": handler})
    server = grpc.aio.server(handlers=[service], options=list(options.items()))
    port = server.add_insecure_port(f"{host}:0")
    await server.start()
    try:
        yield port
    finally:
        await server.stop(grace=None)


async def _read(messages: AsyncIterator[bytes], context: _Context) -> Spans:
    async for message in messages:
        return parse_protobuf(message)
    if context.time_remaining() == 0:
        raise Refusal("malformed", "the exporter's deadline passed before the batch had arrived")
    # The library refuses an oversized message itself, which looks to us like an exporter that has hung up.
    raise Refusal("too_large", f"{too_large()}, unless the exporter hung up")
