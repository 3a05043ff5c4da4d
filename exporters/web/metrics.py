"""Render /metrics for any number of scrapers in bounded time and memory."""

import gzip
import io
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from exporters.prometheus.exposition import Registry, content_type_for

_PIECE_BYTES = 128 << 10
_MOST_FORMATS = 4


@dataclass(frozen=True)
class Rendering:
    """A fleet's scrape has tens of megabytes, and a slow scraper holds on to it. So it is only ever kept compressed."""

    started_at: float  # This is when rendering began, on the monotonic clock.
    content_type: str
    gzipped: bytes
    plain_size: int

    def plain_pieces(self) -> Iterator[bytes]:
        with gzip.open(io.BytesIO(self.gzipped)) as file:
            while piece := file.read(_PIECE_BYTES):
                yield piece


class SharedRenderings:
    """Callers that waited together share one scrape, begun after they arrived, so that no backlog builds up."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._lock = threading.Lock()
        self._latest: dict[str, Rendering] = {}  # The key is a content type, and the oldest scrape comes first.

    def get(self, accept: str) -> Rendering:
        arrived_at = time.monotonic()
        content_type = content_type_for(accept)
        with self._lock:
            rendering = self._latest.pop(content_type, None)
            if rendering is None or rendering.started_at <= arrived_at:
                rendering = self._render(accept, content_type)
            self._latest = dict([*self._latest.items(), (content_type, rendering)][-_MOST_FORMATS:])
            return rendering

    def _render(self, accept: str, content_type: str) -> Rendering:
        started_at = time.monotonic()
        gzipped = io.BytesIO()
        # Each call of zlib gives up the interpreter and has to wait for it again, so the buffer makes them few.
        with io.BufferedWriter(gzip.GzipFile(fileobj=gzipped, mode="wb", compresslevel=1), _PIECE_BYTES) as file:
            plain_size = sum(map(file.write, self._registry.render(accept)))
        return Rendering(started_at, content_type, gzipped.getvalue(), plain_size)
