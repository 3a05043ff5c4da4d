"""Undo what may be wrapped around a reply's bytes: compression, and SageMaker's binary event stream."""

import zlib
from collections.abc import Iterator

from collector.base import limits
from collector.protocols.failures import ReplyError, error_inside_reply


class Inflater:
    """We ask for no compression, but some proxies compress anyway."""

    def __init__(self, encoding: str) -> None:
        if encoding not in ("gzip", "x-gzip", "deflate"):
            raise ReplyError("bad_reply", f"the reply is compressed with {encoding}, which was not asked for")
        self._stream = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def unwrap(self, data: bytes) -> Iterator[bytes]:
        """Yield small pieces, so that the size limit stops a reply that inflates without bound."""
        try:
            while piece := self._stream.decompress(data, 1 << 16):
                yield piece
                data = self._stream.unconsumed_tail
        except zlib.error as error:
            raise ReplyError("bad_reply", f"the compressed reply is damaged: {error}") from None
        if self._stream.unused_data:
            raise ReplyError("bad_reply", "the compressed reply goes on after its end")

    @property
    def complete(self) -> bool:
        return self._stream.eof


class AwsEventStream:
    def __init__(self) -> None:
        try:
            from botocore import eventstream
        except ImportError:
            raise ReplyError("bad_reply", "an AWS event stream needs botocore; install the 'aws' extra") from None
        self._frames = eventstream.EventStreamBuffer()
        self._unread = 0

    def unwrap(self, data: bytes) -> Iterator[bytes]:
        self._unread += len(data)
        self._frames.add_data(data)
        try:
            frames = list(self._frames)
        except Exception as error:  # botocore lets struct, key and Unicode errors out as well as its own.
            raise ReplyError("bad_reply", f"the AWS event stream is damaged: {error}") from None
        for frame in frames:
            self._unread -= frame.prelude.total_length
            if frame.headers.get(":message-type") != "event":
                kind = frame.headers.get(":exception-type") or frame.headers.get(":error-code")
                said = frame.payload.decode(errors="replace") or frame.headers.get(":error-message", "")
                raise error_inside_reply({"error": f"{kind}: {said}"})
            if frame.headers.get(":event-type") == "PayloadPart":
                yield frame.payload
        if self._unread > limits.EVENT_BYTES:
            raise ReplyError("bad_reply", f"a stream event is over the limit of {limits.describe(limits.EVENT_BYTES)}")

    @property
    def complete(self) -> bool:
        return not self._unread
