"""Take a reply as it arrives and pass it through unwrapping and framing to its decoder."""

from collections import deque
from collections.abc import Callable

from collector.base import limits
from collector.protocols import failures, framing, wrappers
from collector.protocols.decoder import Decoder
from collector.protocols.failures import ReplyError

_ERROR_BODY_BYTES = 64 * 1024
_CHECK_EVERY = limits.MIB
_BATCH, _SMALL = 32, 2048  # pieces, and bytes in each
_LINE_TYPES = ("ndjson", "jsonl", "json-seq", "json-lines")
_SSE_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")


class Receiver:
    """A transport sets `now` to each read's arrival time, and calls `head`, `body` and `end`. Any may raise."""

    def __init__(self, decoder: Decoder, mode: str, keep_tail: bool = False) -> None:
        self.decoder = decoder
        self.now = 0.0
        self.status: int | None = None
        self.headers: dict[str, str] = {}
        self.tail: deque[bytes] = deque(maxlen=8)  # with `keep_tail`: the whole reply, or a stream's last events
        self._keep_tail = keep_tail
        self._expect_stream = mode == "stream"
        self._pieces: list[bytes] = []
        self._times: list[float] = []
        self._batch = 1
        self._size = 0
        self._next_check = _CHECK_EVERY
        self._buffer = bytearray()
        self._wrappers: list[wrappers.Inflater | wrappers.AwsEventStream] = []
        self._framer: framing.Lines | None = None
        self._take: Callable[[bytes, float], None] = self._sniff
        self._next: Callable[[bytes, float], None] = self._sniff

    @property
    def streamed(self) -> bool:
        return self._framer is not None

    def head(self, status: int, headers: dict[str, str]) -> None:
        """Header names are in lower case."""
        self.status, self.headers = status, headers
        kind = headers.get("content-type", "").lower()
        if (encoding := headers.get("content-encoding", "identity").lower()) not in ("identity", ""):
            self._wrappers.append(wrappers.Inflater(encoding))
        if not 200 <= status < 300:
            self._route(self._collect_error)
        elif "amazon.eventstream" in kind:
            self._wrappers.append(wrappers.AwsEventStream())
            self._route(self._sniff)
        elif "event-stream" in kind:
            self._frame(framing.ServerSentEvents)
        elif any(name in kind for name in _LINE_TYPES):
            self._frame(framing.Lines)
        else:
            self._route(self._sniff)

    def body(self, data: bytes) -> None:
        """A stream's pieces wait with their times, because framing and decoding a batch costs far less for each."""
        pieces = self._pieces
        pieces.append(data)
        self._times.append(self.now)
        if len(pieces) >= self._batch or len(data) > _SMALL or data.find(b"error") >= 0:
            self.catch_up()

    def catch_up(self) -> None:
        pieces, times, self._pieces, self._times = self._pieces, self._times, [], []
        self._size += sum(map(len, pieces))
        if self._size > self._next_check:
            self._check_limits()
        if self._framer and not self._wrappers:
            self._framer.feed_all(pieces, times)
            self._batch = _BATCH if self.decoder.times else 1
        elif pieces:
            self._take(pieces[0], times[0])

    def end(self) -> None:
        """The HTTP message is complete."""
        self.catch_up()
        if self.status is not None and not 200 <= self.status < 300:
            raise failures.from_status(self.status, self.headers, bytes(self._buffer))
        if not all(wrapper.complete for wrapper in self._wrappers):
            raise ReplyError("truncated", "the reply ended in the middle of a frame")
        if self._framer is None:
            whole = bytes(self._buffer).removeprefix(framing.BOM)
            self.tail.extend([whole] * self._keep_tail)
            self.decoder.whole(whole)
            return
        try:
            self._framer.close(self.now)
        except ReplyError as error:
            if error.outcome == "bad_reply":
                raise ReplyError("truncated", "the stream ended in the middle of an event") from None
            raise
        self.decoder.finish()

    def _route(self, take: Callable[[bytes, float], None]) -> None:
        self._next = take
        self._take = self._unwrap if self._wrappers else take

    def _frame(self, framer: type[framing.Lines]) -> None:
        self._framer = framer(self._kept_event if self._keep_tail else self.decoder.event)
        self._route(self._framer.feed)

    def _kept_event(self, data: bytes, now: float) -> None:
        self.tail.append(data)
        self.decoder.event(data, now)

    def _unwrap(self, data: bytes, now: float, depth: int = 0) -> None:
        if depth == len(self._wrappers):
            self._next(data, now)
            return
        for piece in self._wrappers[depth].unwrap(data):
            self._size += len(piece)
            self._check_limits()
            self._unwrap(piece, now, depth + 1)

    def _check_limits(self) -> None:
        self._next_check = self._size + _CHECK_EVERY
        limit = self.decoder.byte_limit if self.streamed else limits.PLAIN_REPLY_BYTES
        if self._size > limit:
            raise ReplyError("bad_reply", f"the reply is over the limit of {limits.describe(limit)}")
        if len(self.decoder.times) > limits.REPLY_EVENTS:
            raise ReplyError("bad_reply", f"the stream is over the limit of {limits.REPLY_EVENTS:,} events")

    def _collect(self, data: bytes, now: float) -> None:
        self._buffer += data

    def _collect_error(self, data: bytes, now: float) -> None:
        self._buffer += data
        if len(self._buffer) > _ERROR_BODY_BYTES:
            self.end()

    def _sniff(self, data: bytes, now: float) -> None:
        """The content type does not say how the body is framed, so its first line has to."""
        self._buffer += data
        start = bytes(self._buffer[:64]).removeprefix(framing.BOM).lstrip()
        if start.startswith(_SSE_STARTS):
            self._replay(framing.ServerSentEvents, now)
        elif len(self._buffer) < 64 and (len(self._buffer) < 3 or any(mark.startswith(start) for mark in _SSE_STARTS)):
            return
        elif not self._expect_stream or not start.startswith(b"{"):
            self._route(self._collect)
        elif b"\n" in data:
            first, ended, _ = self._buffer.lstrip().partition(b"\n")
            if ended and first.rstrip().endswith(b"}") and "content-length" not in self.headers:
                self._replay(framing.Lines, now)
            elif ended:
                self._route(self._collect)

    def _replay(self, framer: type[framing.Lines], now: float) -> None:
        self._frame(framer)
        data, self._buffer = bytes(self._buffer), bytearray()
        self._next(data, now)
