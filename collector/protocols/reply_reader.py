"""Pass a reply's bytes through decompression and framing to its decoder."""

from collections import deque
from collections.abc import Callable

from collector.base import limits
from collector.protocols import failures, framing, wrappers
from collector.protocols.decoder import Decoder
from collector.protocols.encoders import cut_to_excerpt
from collector.protocols.failures import ReplyError

_ERROR_BODY_BYTES = 64 * 1024
_JSON_LINES_TYPES = ("ndjson", "jsonl", "json-seq", "json-lines")
_SSE_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":")
_OPENING_BYTES = 64
_KEPT_EVENTS = 8


class ReplyReader:
    """The calls are `read_head`, `read_pieces` as often as needed, and `end`. Each may raise ReplyError."""

    def __init__(self, decoder: Decoder, expects_stream: bool, keeps_events: bool = False) -> None:
        self.decoder = decoder
        self.status: int | None = None
        self.headers: dict[str, str] = {}
        # With `keeps_events`, this holds the whole reply or a stream's last events.
        self.last_events: deque[bytes] = deque(maxlen=_KEPT_EVENTS)
        self._keeps_events = keeps_events
        self._expects_stream = expects_stream
        self._size = 0  # This counts the body as the decoder gets it.
        self._wrapped_size = 0
        self._buffer = bytearray()
        self._wrappers: list[wrappers.Inflater | wrappers.AwsEventStream] = []
        self._framer: framing.Lines | None = None
        self._take_payload: Callable[[bytes, float], None] = self._find_framing

    @property
    def streamed(self) -> bool:
        return self._framer is not None

    def read_head(self, status: int, headers: dict[str, str]) -> None:
        """Header names are in lower case."""
        self.status, self.headers = status, headers
        content_type = headers.get("content-type", "").lower()
        encoding = headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", ""):
            self._wrappers.append(wrappers.Inflater(encoding))

        if not 200 <= status < 300:
            self._take_payload = self._collect_error
        elif "amazon.eventstream" in content_type:
            self._wrappers.append(wrappers.AwsEventStream())
        elif "event-stream" in content_type:
            self._start_framing(framing.ServerSentEvents)
        elif any(name in content_type for name in _JSON_LINES_TYPES):
            self._start_framing(framing.Lines)

    def read_pieces(self, pieces: list[bytes], times: list[float]) -> None:
        """Read pieces of the body, each of which arrived at its own time."""
        if self._framer and not self._wrappers:
            self._size += sum(map(len, pieces))
            self._framer.feed_all(pieces, times)
            self._check_limits()
            return
        for data, now in zip(pieces, times, strict=True):
            self._unwrap(data, now)

    def end(self, now: float) -> None:
        """The HTTP message is complete."""
        if self.status is not None and not 200 <= self.status < 300:
            raise failures.error_of_status(self.status, self.headers, bytes(self._buffer))
        if not all(wrapper.complete for wrapper in self._wrappers):
            raise ReplyError("truncated", "the reply ended in the middle of a frame")
        if self._framer is None:
            whole = bytes(self._buffer).removeprefix(framing.BOM)
            if self._keeps_events:
                self.last_events.append(whole)
            self.decoder.read_whole(whole)
            return
        try:
            self._framer.close(now)
        except ReplyError as error:
            if error.outcome == "bad_reply":
                raise ReplyError("truncated", "the stream ended in the middle of an event") from None
            raise
        self._check_limits()
        self.decoder.end_stream()

    def close(self) -> None:
        """Drop our reference to ourselves, so that the reply is freed without waiting for the cycle collector."""
        self._take_payload = lambda data, now: None

    def _start_framing(self, framer: type[framing.Lines]) -> None:
        keep, decode = self.last_events.append, self.decoder.read_event

        def keep_and_decode(data: bytes, now: float) -> None:
            keep(data)
            decode(data, now)

        self._framer = framer(keep_and_decode if self._keeps_events else decode)
        self._take_payload = self._framer.feed

    def _unwrap(self, data: bytes, now: float, depth: int = 0) -> None:
        if depth == len(self._wrappers):
            self._size += len(data)
            self._take_payload(data, now)
            self._check_limits()
            return
        self._wrapped_size += len(data)
        if self._wrapped_size > (limit := 2 * self.decoder.byte_limit):
            raise ReplyError("bad_reply", f"the reply's framing is over the limit of {limits.describe(limit)}")
        for piece in self._wrappers[depth].unwrap(data):
            self._unwrap(piece, now, depth + 1)

    def _check_limits(self) -> None:
        limit = self.decoder.byte_limit if self.streamed else limits.NON_STREAMING_REPLY_BYTES
        limit = limits.ENCODER_REPLY_BYTES if self.decoder.task else limit
        if self._size > limit:
            raise ReplyError("bad_reply", f"the reply is over the limit of {limits.describe(limit)}")
        if self._framer and self._framer.events > limits.REPLY_EVENTS:
            raise ReplyError("bad_reply", f"the stream is over the limit of {limits.REPLY_EVENTS:,} events")

    def _collect(self, data: bytes, now: float) -> None:
        self._buffer += data
        if self.decoder.task:
            cut_to_excerpt(self._buffer, self.decoder.excerpt_bytes)

    def _collect_error(self, data: bytes, now: float) -> None:
        self._buffer += data
        if len(self._buffer) > _ERROR_BODY_BYTES:
            self.end(now)

    def _find_framing(self, data: bytes, now: float) -> None:
        """The content type does not say how the body is framed, so its first line has to.

        SageMaker's payloads have no type, and in-house servers often label a stream as JSON or plain text.
        """
        self._buffer += data
        opening = bytes(self._buffer[:_OPENING_BYTES]).removeprefix(framing.BOM).lstrip()
        if opening.startswith(_SSE_OPENINGS):
            self._frame_from_start(framing.ServerSentEvents, now)
        elif self._could_become_sse(opening):
            return
        elif not self._expects_stream or not opening.startswith(b"{"):
            self._take_payload = self._collect
        elif b"\n" in data:
            self._judge_first_line(now)

    def _could_become_sse(self, opening: bytes) -> bool:
        if len(self._buffer) >= _OPENING_BYTES:
            return False
        return len(self._buffer) < len(framing.BOM) or any(mark.startswith(opening) for mark in _SSE_OPENINGS)

    def _judge_first_line(self, now: float) -> None:
        """A first line that is a whole object, in a reply of unknown length, starts a stream of JSON lines."""
        first_line, line_end, _ = self._buffer.lstrip().partition(b"\n")
        if not line_end:
            return
        if first_line.rstrip().endswith(b"}") and "content-length" not in self.headers:
            self._frame_from_start(framing.Lines, now)
        else:
            self._take_payload = self._collect

    def _frame_from_start(self, framer: type[framing.Lines], now: float) -> None:
        self._start_framing(framer)
        data, self._buffer = bytes(self._buffer), bytearray()
        self._take_payload(data, now)
