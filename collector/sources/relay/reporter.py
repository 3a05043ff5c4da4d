"""Tell the sidecar about measured requests. Nothing here waits: if the sidecar falls behind, measuring gives way."""

import asyncio
import itertools
import math
import time

from collector.base import limits
from collector.sources.channel import Channel
from collector.sources.relay.messages import Ending, Generating, Opened, Progress, Report, Sampled, Unmeasured
from collector.sources.relay.requests import RequestHead

_FLUSH_SECONDS = 0.02  # Messages gather for this long, so that the sidecar does not wake beside each first token.
_PIECES_IN_A_MESSAGE = 256
_BYTES_IN_A_MESSAGE = 64 * 1024
_OPENING_PIECES = 16  # A stream may open with a few events that hold no token.


class Reporter:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._messages: list[Report] = []
        self.open: set[FollowedRequest] = set()

    @property
    def is_behind(self) -> bool:
        return self._channel.backlog > limits.CHANNEL_BACKLOG_BYTES

    def follow(self, head: RequestHead, tenant: str | None, is_excerpted: bool = False) -> "FollowedRequest | None":
        """Announce a request. Return None if it cannot be measured now."""
        if self.is_behind:
            self.count_unmeasured()
            return None
        number = next(self._numbers)
        started_at = time.time() - (time.perf_counter() - head.start)
        self.send(
            Opened(number, head.start, started_at, head.path, tenant, head.trace_id, head.parent_id, head.is_sampled)
        )
        followed = FollowedRequest(self, number, head, is_excerpted)
        self.open.add(followed)
        return followed

    def sample(self) -> None:
        if not self.is_behind:
            self.send(Generating([followed.sample() for followed in self.open]))

    def count_unmeasured(self) -> None:
        """These gather in one message, which hardly adds to a backlog."""
        if self._messages and isinstance(self._messages[-1], Unmeasured):
            self._messages[-1].count += 1
        else:
            self.send(Unmeasured(1))

    def send(self, message: Report) -> None:
        if not self._messages:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        self._messages.append(message)

    def flush(self) -> None:
        messages, self._messages = self._messages, []
        self._channel.send(messages)


class FollowedRequest:
    """This gathers the pieces of one reply, and sends them on in batches."""

    def __init__(self, reporter: Reporter, number: int, head: RequestHead, is_excerpted: bool) -> None:
        self.held_seconds = 0.0
        self._reporter = reporter
        self._head = head
        self._progress = Progress(number)
        self._size = 0
        self._has_lost_pieces = False
        self._earlier_pieces = 0
        self._room = limits.EXCERPT_START_BYTES + 1 if is_excerpted else math.inf
        self._last_bytes, self._last_time = b"", 0.0  # This is the end of what had no room.

    def sample(self) -> Sampled:
        """Only the sidecar can tell a token from a greeting or a ping, so it gets the first pieces and rare ones now.

        It chooses a decoder by the first two, which therefore go together.
        """
        head, unsent = self._head, len(self._progress.times)
        pieces = self._earlier_pieces + unsent
        if unsent and pieces > 1 and (unsent == 1 or self._earlier_pieces < _OPENING_PIECES):
            self._send_progress()
        is_flowing = self._has_lost_pieces or len(self._progress.times) > 1
        is_stream = head.asks_for_stream or head.path.endswith("stream")
        number = self._progress.number
        return Sampled(number, int(head.text_bytes), pieces, is_flowing, is_stream, head.waits_since, head.asks)

    def add_head(self, status: int, headers: dict[str, str]) -> None:
        self._progress.status = status
        self._progress.headers = headers
        if "content-encoding" in headers:  # Only the whole can be unpacked.
            self._room = math.inf

    def add_piece(self, piece: bytes, now: float) -> None:
        if self._room <= 0:
            kept = limits.EXCERPT_END_BYTES
            self._last_bytes, self._last_time = (self._last_bytes + piece[-kept:])[-kept:], now
            return
        self._room -= len(piece)
        progress = self._progress
        progress.pieces.append(piece)
        progress.times.append(now)
        self._size += len(piece)
        if self._size >= _BYTES_IN_A_MESSAGE or len(progress.times) >= _PIECES_IN_A_MESSAGE:
            self._send_progress()

    def end(self, ending: Ending, now: float, cause: str | None = None) -> None:
        self._reporter.open.discard(self)
        progress = self._progress
        if self._last_bytes:
            progress.pieces.append(self._last_bytes)
            progress.times.append(self._last_time)
        progress.ending = "unreadable" if self._has_lost_pieces and ending == "complete" else ending
        progress.ended_at = now
        progress.held_seconds = self.held_seconds
        progress.cause = cause
        progress.text_bytes = int(self._head.text_bytes)
        progress.waits_since = None if self._has_lost_pieces else self._head.waits_since
        self._send_progress()

    def _send_progress(self) -> None:
        progress = self._progress
        self._earlier_pieces += len(progress.times)
        is_large = self._size >= _BYTES_IN_A_MESSAGE
        self._progress, self._size = Progress(progress.number), 0
        progress.asks_for_stream, progress.asks = self._head.asks_for_stream, self._head.asks
        if progress.ending is None and self._reporter.is_behind:
            self._has_lost_pieces = True
        if self._has_lost_pieces:
            progress.pieces, progress.times = [], []
        if progress.pieces or progress.status or progress.ending:
            self._reporter.send(progress)
            if is_large:
                self._reporter.flush()  # Small frames keep both processes small.
