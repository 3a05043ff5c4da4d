"""The body of a fetch, and the bound on the memory that all downloads take together."""

import threading

from collector.base import limits
from collector.base.errors import TokenpulseError
from collector.protocols.failures import ReplyError
from collector.protocols.wrappers import Inflater

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)


class FetchError(TokenpulseError):
    pass


class NoAnswer(FetchError):
    """No HTTP reply came, not even its head."""


class NotSent(FetchError):
    """tokenpulse itself lacked the means to ask, which says nothing about the server."""


class _Room:
    """This counts the bytes of all downloads that are not parsed yet. Over the limit, the largest is refused."""

    def __init__(self) -> None:
        self._sizes: dict[Download, int] = {}
        self._total = 0
        self._lock = threading.RLock()

    def take(self, download: "Download", size: int) -> None:
        with self._lock:
            self._sizes[download] = self._sizes.get(download, 0) + size
            self._total += size
            while self._total > limits.DOWNLOADS_AT_ONCE_BYTES:
                limit = limits.describe(limits.DOWNLOADS_AT_ONCE_BYTES)
                largest = max(self._sizes, key=self._sizes.__getitem__)
                largest.refuse(
                    f"the downloads of all targets together are over the limit of {limit}; this is the largest"
                )

    def give_back(self, download: "Download") -> None:
        with self._lock:
            self._total -= self._sizes.pop(download, 0)


_room = _Room()


class Download:
    """A transport feeds this as its `ReplySink`. Whoever asked for the download must close it."""

    awaits_first_token = False

    def __init__(self, byte_limit: int) -> None:
        self.byte_limit = byte_limit
        self.arrived_at = 0.0
        self.failure: ReplyError | None = None
        self.status: int | None = None
        self.redirect: str | None = None
        self.headers: dict[str, str] = {}
        self._encoding = ""
        self._body = bytearray()

    def on_head(self, status: int, headers: dict[str, str]) -> None:
        self.status, self.headers = status, headers
        self.redirect = headers.get("location") if status in _REDIRECT_STATUSES else None
        self._encoding = headers.get("content-encoding", "").lower()

    def on_body(self, data: bytes) -> None:
        if self.failure:
            return
        if len(self._body) + len(data) > self.byte_limit:
            self.refuse(self._over_the_limit())
        else:
            self._body += data
            _room.take(self, len(data))

    def _over_the_limit(self) -> str:
        return f"the download is over the limit of {limits.describe(self.byte_limit)}"

    def refuse(self, reason: str) -> None:
        self.failure = ReplyError("bad_reply", reason)
        self.close()

    def close(self) -> None:
        self._body = bytearray()
        _room.give_back(self)

    def read(self) -> bytes:
        """Return the body, or raise FetchError if it has been refused meanwhile. Any thread may call this."""
        body = bytes(self._body)
        if self.failure:
            raise FetchError(str(self.failure))
        try:
            return body if self._encoding in ("", "identity") else self._inflated(body)
        except ReplyError as error:
            raise FetchError(str(error)) from None

    def _inflated(self, compressed: bytes) -> bytes:
        inflater, body = Inflater(self._encoding), bytearray()
        for piece in inflater.unwrap(compressed):
            body += piece
            if len(body) > self.byte_limit:
                raise FetchError(self._over_the_limit())
        if not inflater.complete:
            raise FetchError("the compressed download is cut short")
        return bytes(body)
