"""A scripted server on a loopback socket, for replies that no honest server would give."""

import contextlib
import json
import socket
import socketserver
import struct
import threading
import time
from dataclasses import dataclass
from http.client import parse_headers

CLOSE, RESET = "close", "reset"
END = b"0\r\n\r\n"


@dataclass
class Request:
    method: str
    target: str
    headers: object
    body: bytes
    at: float
    earlier_on_connection: int

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def streams(self):
        return self.path.endswith("stream") or self.json.get("stream") is True


def head(status=200, headers=()):
    return (f"HTTP/1.1 {status} X\r\n" + "".join(f"{k}: {v}\r\n" for k, v in dict(headers).items()) + "\r\n").encode()


def reply(body, status=200, headers=(), kind="application/json"):
    """A whole reply. Anything but bytes and text is sent as JSON."""
    data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
    return head(status, {"Content-Type": kind, "Content-Length": len(data), **dict(headers)}) + data


def stream_head(kind="text/event-stream", headers=()):
    return head(200, {"Content-Type": kind, "Transfer-Encoding": "chunked", **dict(headers)})


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def event(data):
    return b"data: %b\n\n" % (data if isinstance(data, str) else json.dumps(data)).encode()


def sse(*parts, headers=()):
    """A stream. A number is a pause, bytes go as they are, and anything else is an event."""
    framed = [p if isinstance(p, int | float) else chunk(p if isinstance(p, bytes) else event(p)) for p in parts]
    return [stream_head(headers=headers), *framed, END]


def delta(content=None, finish=None, **fields):
    fields = fields if content is None else {"content": content, **fields}
    choice = {"index": 0, "delta": fields, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def usage(output, prompt=5, **more):
    counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output, **more}
    return {**delta(), "choices": [], "usage": counts}


def completion(text="a b c", tokens=3):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "length"}
    return {**usage(tokens), "object": "chat.completion", "choices": [choice]}


def chat(request, first=0.005, gap=0.005, tokens=3):
    """A well-behaved OpenAI-style answer."""
    if not request.streams:
        return [first + gap * (tokens - 1), reply(completion("a " * tokens, tokens))]
    later = [part for _ in range(tokens - 1) for part in (gap, delta("a "))]
    return sse(first, delta("a "), *later, delta(finish="length"), usage(tokens), "[DONE]")


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def handle(self):
        count = 0
        while line := self.rfile.readline():
            method, target, _ = line.decode().split()
            headers = parse_headers(self.rfile)
            body = self.rfile.read(int(headers.get("Content-Length", 0)))
            if not self._play(self.server.answer(Request(method, target, headers, body, time.monotonic(), count))):
                return
            count += 1

    def _play(self, script):
        for part in [script] if isinstance(script, bytes | str) else script:
            if part == RESET:
                self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.rfile.close()
                self.request.close()
            if isinstance(part, bytes):
                self.wfile.write(part)
            elif isinstance(part, str) or self.server.closed.wait(part):
                return False
        return not self.server.closed.is_set()


class Mock(socketserver.ThreadingTCPServer):
    """`post`, and each of `pages` by path, is a script or a function from a request to one. Both can be swapped.

    A script is bytes, or an iterable of bytes, pauses in seconds, CLOSE and RESET.
    """

    daemon_threads = allow_reuse_address = True
    request_queue_size = 1024

    def __init__(self, post=chat, pages=(), tls=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.post, self.pages, self.tls = post, dict(pages), tls
        self.requests, self.closed = [], threading.Event()
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def posts(self):
        return [request for request in self.requests if request.method == "POST" and request.path != "/tokenize"]

    def answer(self, request):
        self.requests.append(request)
        generates = request.method != "GET" and request.path != "/tokenize"
        script = self.pages.get(request.path, self.post if generates else reply("Not found", 404))
        return script(request) if callable(script) else script

    def handle_error(self, request, client_address):
        with contextlib.suppress(OSError, ValueError):  # a client that hangs up or speaks TLS unasked
            raise

    def __exit__(self, *details):
        self.closed.set()
        self.shutdown()
        self.server_close()


def tgi_routes(metrics="", model="m"):
    """What makes a mock be detected as TGI. `metrics` is the page's text, or a function that gives it."""
    exposition = (
        (lambda request: reply(metrics(), kind="text/plain"))
        if callable(metrics)
        else reply(metrics, kind="text/plain")
    )
    return {"/info": reply({"model_id": model, "version": "3.3.6"}), "/metrics": exposition}
