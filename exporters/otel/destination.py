"""Set up the official exporter from a URL and the OTEL_ variables, and say in our own words why an export failed.

The library's log would quote headers and a receiver's replies, so none of it is passed on while spans are sent.
"""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.util.re import parse_env_headers

from collector.base.errors import ConfigError
from collector.base.logs import log
from collector.base.redact import excerpt

_GRPC_PORT = 4317
_PROTOCOLS = ("grpc", "http/protobuf")
_CAUSES = (
    (requests.exceptions.SSLError, "TLS failed; it may need http://, or OTEL_EXPORTER_OTLP_CERTIFICATE"),
    (requests.exceptions.ProxyError, "the proxy cannot be reached"),
    (requests.Timeout, "it does not answer in time"),
    (requests.ConnectionError, "it cannot be reached, or does not speak OTLP over HTTP"),
)


def _variable(ending: str) -> tuple[str, str]:
    """Return the name and the value of an exporter's variable. The one for traces wins."""
    name = f"OTEL_EXPORTER_OTLP_TRACES_{ending}"
    name = name if os.environ.get(name) else f"OTEL_EXPORTER_OTLP_{ending}"
    return name, os.environ.get(name, "").strip()


def _check_variables() -> None:
    name, headers = _variable("HEADERS")
    for number, item in enumerate(headers.split(","), start=1):
        values = parse_env_headers(item, liberal=True).values()
        if item.strip() and not (values and all(value.isascii() and value.isprintable() for value in values)):
            raise ConfigError(f"{name}: item {number} is not a header; write them like name=value,other=value")
    for name, path in map(_variable, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")):
        if path and not (os.access(path, os.R_OK) and Path(path).is_file()):
            raise ConfigError(f"{name}: does not name a file that can be read")


def _protocol_of(url: str) -> str:
    parts, (name, protocol) = urlsplit(url), _variable("PROTOCOL")
    if protocol and protocol not in _PROTOCOLS:
        raise ConfigError(f"{name}: must be {' or '.join(_PROTOCOLS)}")
    if protocol == "grpc" and parts.path:
        raise ConfigError(f"{name} is grpc, so the URL of 'otlp_endpoint' can have no path")
    return protocol or ("grpc" if parts.port == _GRPC_PORT and not parts.path else "http/protobuf")


class _Session(requests.Session):
    cause: str | None = None

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            reply = super().send(request, **options)
        except OSError as error:
            self.cause = next((words for kind, words in _CAUSES if isinstance(error, kind)), type(error).__name__)
            raise
        self.cause = f"it answers with HTTP {reply.status_code}"
        if reply.status_code in range(300, 400):  # The library would take a redirect for a success.
            raise requests.TooManyRedirects
        return reply


class _LibraryLog(logging.Handler):
    """This takes the place of the library's log, and keeps the last complaint."""

    last: logging.LogRecord | None = None

    def __init__(self) -> None:
        super().__init__()
        logger = logging.getLogger("opentelemetry")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        self.last = record

    def grpc_cause(self) -> str | None:
        arguments = self.last.args if self.last else None
        codes = [getattr(each, "name", "") for each in arguments or () if type(each).__name__ == "StatusCode"]
        return f"gRPC says {codes[0]}" if codes else None


class Destination:
    """Making one raises ConfigError if a variable is wrong, and connects to nothing."""

    def __init__(self, url: str) -> None:
        self._log, self._session = _LibraryLog(), _Session()
        _check_variables()
        parts, self.protocol = urlsplit(url), _protocol_of(url)
        self.name = f"{parts.scheme}://{parts.netloc}"  # A path may hold a key.
        try:
            provider = TracerProvider(shutdown_on_exit=False)
            self._exporter = self._grpc(url) if self.protocol == "grpc" else self._http(url)
        except Exception as error:
            raise ConfigError(f"an OTEL_ variable is wrong: {excerpt(str(error))}") from None
        if self._log.last:  # A platform may set these for every pod, and that must not keep a tap from starting.
            log.warning("a part of an OTEL_ variable is ignored: %s", excerpt(self._log.last.getMessage()))
        self.sampler, self.resource = provider.sampler, provider.resource
        if str(self.resource.attributes.get(SERVICE_NAME)).startswith("unknown_service"):
            self.resource = self.resource.merge(Resource({SERVICE_NAME: "tokenpulse"}))

    def _grpc(self, url: str) -> SpanExporter:
        # gRPC would write to standard error by itself, and would step in whenever the tap's process is started.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        return OTLPSpanExporter(url, insecure=url.startswith("http:"))

    def _http(self, url: str) -> SpanExporter:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        return OTLPSpanExporter(url if "/trace" in urlsplit(url).path else f"{url}/v1/traces", session=self._session)

    def send(self, spans: Sequence[ReadableSpan]) -> str | None:
        """Block while the library tries, and tries again. Return why it gave up, if it did."""
        self._log.last = self._session.cause = None
        if self._exporter.export(spans) is SpanExportResult.SUCCESS:
            return None
        return self._session.cause or self._log.grpc_cause() or "the export failed"
