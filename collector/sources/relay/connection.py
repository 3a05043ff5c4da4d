"""One user's connection. It has a link to the server of its own, so its bytes need no rewriting.

No byte is ever sent twice, because the server may have acted on it. Where the server closes, so does the tap.
The tap itself may replace the link between two requests, as it does after a reload.
"""

import asyncio
import json
import re
import socket
import struct
from dataclasses import dataclass
from time import perf_counter
from typing import cast

from collector.base import limits
from collector.sources.relay.messages import Ending, RelaySettings, TurnedAway
from collector.sources.relay.replies import ReplyScanner
from collector.sources.relay.reporter import FollowedRequest, Reporter
from collector.sources.relay.requests import HeadTooLarge, RequestHead, RequestScanner, tenant_of
from collector.sources.relay.server_link import Server, ServerLink

_FIRST_HEAD_SECONDS = 60.0
_IDLE_SECONDS = 620.0  # Load balancers keep an idle connection for up to ten minutes, and should be first to close it.
_LINGER_SECONDS = 2.0
_LAST_BYTES_SECONDS = 300.0  # Once one side has ended its part, the other has this long to finish.
_CLOSES_WITHIN = 1.0  # A server that closes after every stream has done so by then.


def _own_reply(status: str, kind: str, message: str) -> bytes:
    body = json.dumps({"error": {"message": f"tokenpulse: {message}", "type": kind}})
    headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close\r\n"
    return f"HTTP/1.1 {status}\r\n{headers}\r\n{body}".encode()


_BAD_GATEWAY = _own_reply("502 Bad Gateway", "server_unreachable", "the server behind this tap gave no reply")
NO_ROOM = _own_reply("503 Service Unavailable", "tap_overloaded", "this tap cannot open another connection now")
_HEAD_TOO_LARGE = _own_reply(
    "431 Request Header Fields Too Large",
    "head_too_large",
    f"the request's head is over the limit of {limits.describe(limits.TAP_HEAD_BYTES)}",
)


@dataclass
class Shared:
    """What all connections have in common. A reload replaces the first two fields."""

    settings: RelaySettings
    server: Server
    reporter: Reporter
    connections: set["Connection"]
    # Some servers promise to keep a connection, and close it after every stream. The next request would cross that
    # close, so a link that has carried a stream is used again only once one such link has been seen to stay open.
    reuses_after_streams: bool = False

    def trust_links(self) -> None:
        self.reuses_after_streams = True


class Connection(asyncio.Protocol):
    _user: asyncio.Transport

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._requests = RequestScanner(shared.settings)
        self._replies = ReplyScanner()
        self._link: ServerLink | None = None
        self._linked_at = 0.0
        self._refused: RequestHead | None = None  # Its 431 waits for the replies that are ahead of it.
        self._deadline: asyncio.TimerHandle | None = None
        self._held_since: float | None = None
        self._user_has_ended = False
        self._is_retired = False
        self._is_over = False

    @property
    def _is_idle(self) -> bool:
        return self._requests.is_idle and self._replies.is_idle

    def retire(self) -> None:
        """Close as soon as no request is open."""
        self._is_retired = True
        if self._is_idle and not self._is_over:
            self._close("hang_up")

    def abort(self, ending: Ending = "stopped") -> None:
        self._end(ending)
        self._user.abort()

    # The event loop calls these for the user's side.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._user = cast(asyncio.Transport, transport)
        self._shared.connections.add(self)
        self._abort_after(_FIRST_HEAD_SECONDS)

    def data_received(self, data: bytes) -> None:
        if self._is_over or self._refused:
            return
        if self._is_idle:
            self._prepare_for_a_request()
        if self._replies.is_opaque:
            self._requests.is_opaque = True
        was_opaque = self._requests.is_opaque
        try:
            data, heads = self._requests.feed(data)
        except HeadTooLarge as error:
            self._refused = error.head
            self._refuse_in_turn()
            return
        if data:
            self._send_to_server(data)
        for head in heads:
            self._replies.expect(head, self._follow(head))
        if self._requests.is_opaque and not was_opaque:
            self._shared.reporter.count_unmeasured()

    def _prepare_for_a_request(self) -> None:
        self._requests.settings = self._shared.settings
        if self._link and self._link.server != self._shared.server:
            self._drop_link()
            self._abort_after(_FIRST_HEAD_SECONDS)

    def _follow(self, head: RequestHead) -> FollowedRequest | None:
        if not head.is_measured:
            return None
        settings = self._requests.settings
        is_excerpted = re.fullmatch(settings.excerpted_paths, head.path) is not None
        return self._shared.reporter.follow(head, tenant_of(head, settings.tenant_header), is_excerpted)

    def _refuse_in_turn(self) -> None:
        if self._replies.is_idle:
            self._answer(_HEAD_TOO_LARGE, "refused")

    def eof_received(self) -> bool:
        """A user who hangs up looks like one who has only finished sending. A generation is not left to find out."""
        self._user_has_ended = True
        if self._link is None or self._is_idle:
            self._close("hang_up")
        elif self._replies.followed or self._link.server.tls:
            self.abort("hang_up")
        else:
            self._link.end_upload()
            self._abort_after(_LAST_BYTES_SECONDS)
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self._end("hang_up")
        self._abort_after(None)
        self._shared.connections.discard(self)
        self._requests.close()
        self._replies.close()

    def pause_writing(self) -> None:
        self._held_since = perf_counter()
        if self._link:
            self._link.hold_reply()

    def resume_writing(self) -> None:
        self._count_held_time()
        if self._link:
            self._link.release_reply()

    def _count_held_time(self) -> None:
        if self._held_since is not None:
            for followed in self._replies.followed:
                followed.held_seconds += perf_counter() - self._held_since
            self._held_since = None

    # The server's side. The link calls the public methods.

    def _send_to_server(self, data: bytes) -> None:
        if self._link is None:
            self._abort_after(None)
            self._link, self._linked_at = ServerLink(self._shared.server, self), perf_counter()
        self._link.send(data)

    def on_server_data(self, data: bytes) -> None:
        now = perf_counter()
        if self._user.is_closing():
            return
        self._user.write(data)
        self._replies.feed(data, now)
        if self._held_since is not None and self._link:
            self._link.hold_reply()  # The link may be newer than the pause.
        if self._refused:
            self._refuse_in_turn()
        elif self._is_retired:
            self.retire()
        elif self._link and not self._shared.reuses_after_streams and self._rests_after_a_stream:
            self._link.set_aside(_CLOSES_WITHIN, self._shared.trust_links)
            self._link = None
            self._wait_without_a_link()

    @property
    def _rests_after_a_stream(self) -> bool:
        return self._replies.is_chunked and self._could_change_links

    @property
    def _could_change_links(self) -> bool:
        """The user expects the connection to stay, and the server has no part of a request."""
        replies = self._replies
        return replies.is_idle and replies.keeps_alive and not (self._requests.is_under_way or self._user_has_ended)

    def _wait_without_a_link(self) -> None:
        self.resume_upload()
        self._abort_after(_IDLE_SECONDS)

    def on_server_unreachable(self, cause: str) -> None:
        self._answer(_BAD_GATEWAY, "unreachable", cause)

    def on_shortage(self, cause: str) -> None:
        self._shared.reporter.send(TurnedAway(cause))
        self._answer(NO_ROOM, "turned_away", cause)

    def on_server_lost(self, was_reset: bool) -> None:
        replies, now = self._replies, perf_counter()
        self._drop_link()
        if not was_reset:
            replies.end_at_close(now)
        if replies.is_chunked and replies.keeps_alive and now - replies.last_ended_at < _CLOSES_WITHIN:
            self._shared.reuses_after_streams = False
        if self._could_change_links and not self._requests.is_idle:
            self._wait_without_a_link()  # The user has begun a head, which is still held here.
        elif replies.awaited and not replies.in_reply:
            self._end_unanswered()
        elif was_reset and replies.ends_at_close:
            # This reply has no length, so only a reset tells the user that it is not whole.
            self._user.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.abort("cut")
        else:
            self._end("cut")
            self._close_after_upload()

    def _end_unanswered(self) -> None:
        """Clients have their own rules for a kept-alive connection that closes, so they get that close, and no 502."""
        ending: Ending = "unfinished" if self._requests.is_under_way else "unreachable"
        if self._replies.last_ended_at < self._linked_at:
            self._answer(_BAD_GATEWAY, ending)
        else:
            self._end(ending if self._replies.keeps_alive else "after_last")
            self._close_after_upload()

    def _drop_link(self) -> None:
        if self._link:
            self._link.drop()
        self._link = None
        self.resume_upload()

    def pause_upload(self) -> None:
        self._requests.begin_wait()
        if not self._user.is_closing():
            self._user.pause_reading()

    def resume_upload(self) -> None:
        if not (self._user.is_closing() or self._user_has_ended):
            self._user.resume_reading()

    # The end.

    def _end(self, ending: Ending, cause: str | None = None) -> None:
        """Give each open request its ending, and let go of the server."""
        self._is_over = True
        self._count_held_time()
        self._replies.end_all(ending, perf_counter(), cause)
        if self._refused and (followed := self._follow(self._refused)):
            followed.end("refused", perf_counter())
        self._refused = None
        self._drop_link()

    def _close(self, ending: Ending) -> None:
        """The user still gets the bytes that wait for it."""
        self._end(ending)
        self._user.close()
        self._abort_after(_LAST_BYTES_SECONDS)

    def _answer(self, reply: bytes, ending: Ending, cause: str | None = None) -> None:
        """End with a reply of our own, unless the user has a part of the server's."""
        if not (self._replies.in_reply or self._user.is_closing()):
            self._user.write(reply)
        self._end(ending, cause)
        self._close_after_upload()

    def _close_after_upload(self) -> None:
        """Closing on unread bytes would send a reset, which can destroy a reply on its way. So we read on a little."""
        if self._user_has_ended or self._user.is_closing():
            self._close("hang_up")
        else:
            self._user.write_eof()
            self._abort_after(_LAST_BYTES_SECONDS if self._user.get_write_buffer_size() else _LINGER_SECONDS)

    def _abort_after(self, seconds: float | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None if seconds is None else asyncio.get_running_loop().call_later(seconds, self.abort)
