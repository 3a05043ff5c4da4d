"""What the two transports have in common: their interface, and how they class a broken exchange."""

from time import perf_counter
from typing import Protocol

from collector.base import limits
from collector.protocols.failures import ReplyError
from collector.protocols.request import HttpRequest

IDLE_SECONDS = 60.0  # An older connection may have been dropped silently on the way.
_STALE_WITHIN = 0.5  # A server that hangs up later than this had taken the request, so it is not sent again.


class StaleConnection(Exception):
    """The server had closed a kept-alive connection. No byte of a reply came, so the request can be sent again."""


class ReplySink(Protocol):
    """A transport sets `arrived_at` to the time of each read, and then hands over what it held. No call raises."""

    arrived_at: float
    failure: ReplyError | None  # Once this is set, the rest of the reply is of no use.

    @property
    def status(self) -> int | None: ...

    @property
    def byte_limit(self) -> int: ...

    @property
    def awaits_first_token(self) -> bool: ...

    def on_head(self, status: int, headers: dict[str, str]) -> None: ...

    def on_body(self, data: bytes) -> None: ...


class Transport(Protocol):
    async def exchange(self, request: HttpRequest, sink: ReplySink, new_connection: bool) -> None:
        """Send a request, and feed the sink until the reply ends or the sink fails.

        This raises ReplyError, OSError or StaleConnection.
        """

    async def close(self) -> None: ...


def may_send_again(request: HttpRequest, sent_at: float) -> bool:
    """Tell whether to resend a request whose kept-alive connection closed before any byte of the reply."""
    return request.is_repeatable or perf_counter() - sent_at < _STALE_WITHIN


def head_too_large() -> ReplyError:
    return ReplyError("bad_reply", f"the reply's headers are over the limit of {limits.describe(limits.HEADER_BYTES)}")


def hung_up(sink: ReplySink) -> ReplyError:
    if sink.status is None:
        message = "the server closed the connection without a reply"
        return ReplyError("unreachable", message, address_hint="does it speak https?")
    return ReplyError("truncated", "the connection closed in the middle of the reply")


def not_http(detail: object) -> ReplyError:
    message = f"the reply is not valid HTTP ({detail})"
    return ReplyError("bad_reply", message, address_hint="check the URL's port and scheme")
