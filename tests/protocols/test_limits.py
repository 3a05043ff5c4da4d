"""What is exactly at a limit passes and one more is refused, however the bytes are cut into reads."""

import gzip
import json

import pytest

from collector.base import limits
from collector.base.errors import ConfigError
from collector.config import values, yaml_nodes
from collector.history import recording
from collector.protocols.decoder import Decoder
from collector.protocols.failures import ReplyError
from collector.protocols.json_values import parse_json
from collector.protocols.prometheus_text import ExpositionError, parse_exposition
from collector.protocols.reply_reader import ReplyReader
from collector.sources.relay.messages import RelaySettings
from collector.sources.relay.replies import ReplyScanner
from collector.sources.relay.requests import HeadTooLarge, RequestScanner
from tests.servers.test_hosted import frame

LIMIT = 100
SSE, LINES = {"content-type": "text/event-stream"}, {"content-type": "application/x-ndjson"}
AWS, GZIP = {"content-type": "application/vnd.amazon.eventstream"}, {"content-encoding": "gzip"}


class Anything(Decoder):
    def read_event(self, data, now):
        self.ended = True

    def read_whole(self, data):
        self.ended = True


def stream_of(size):
    return b"data: x\n\n" * 5 + b"data: " + b"x" * (size - 53) + b"\n\n"


REPLIES = {
    "plain": ("NON_STREAMING_REPLY_BYTES", {}, lambda size: b"x" * size),
    "plain, gzip": ("NON_STREAMING_REPLY_BYTES", GZIP, lambda size: gzip.compress(b"x" * size, 0)),
    "stream": ("byte_limit", SSE, stream_of),
    "stream without a type": ("byte_limit", {}, stream_of),
    "stream, gzip": ("byte_limit", SSE | GZIP, lambda size: gzip.compress(stream_of(size), 0)),
    "events": ("REPLY_EVENTS", SSE, lambda count: b"data: x\n\n" * count),
    "events, the last unended": ("REPLY_EVENTS", LINES, lambda count: b"\n".join([b"{}"] * count)),
    "event": ("EVENT_BYTES", SSE, lambda size: b"data: %b\n\n" % (b"x" * size)),
    "event, CRLF": ("EVENT_BYTES", SSE, lambda size: b"data:%b\r\n\r\n" % (b"x" * size)),
    "event of two lines": ("EVENT_BYTES", SSE, lambda size: b"data: x\ndata: %b\n\n" % (b"x" * (size - 2))),
    "line": ("EVENT_BYTES", LINES, lambda size: b"x" * size + b"\r\n"),
    "frame": ("EVENT_BYTES", AWS, lambda size: frame(b"x" * size, message_type="event", event_type="PayloadPart")),
}


def read(headers, data, step):
    reader = ReplyReader(Anything(), expects_stream=True)
    reader.read_head(200, headers)
    for start in range(0, len(data), step):
        reader.read_pieces([data[start : start + step]], [0.0])
    reader.end(0.0)
    return reader.decoder.ended


@pytest.mark.parametrize("step", [1, 9, 64, 10_000])
@pytest.mark.parametrize("kind", REPLIES)
def test_a_reply(monkeypatch, kind, step):
    name, headers, reply_of = REPLIES[kind]
    monkeypatch.setattr(Anything if name == "byte_limit" else limits, name, LIMIT)
    assert read(headers, reply_of(LIMIT), step)
    with pytest.raises(ReplyError, match=f"over the limit of {LIMIT} "):
        read(headers, reply_of(LIMIT + 1), step)


def test_a_recordings_line_is_measured_in_bytes(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "RECORDING_LINE_BYTES", LIMIT)
    path = tmp_path / "recording.jsonl"
    line = json.dumps({"at": 0, "target": "é" * 15, "server": {"kind": "tgi"}}, ensure_ascii=False).encode()
    path.write_bytes(line.ljust(LIMIT) + b"\n" + line.ljust(LIMIT + 1) + b"\n")
    with pytest.raises(ConfigError, match=r"jsonl:2: is over the limit of 100 bytes"):
        list(recording._parsed_lines(path, []))


def test_the_values_of_a_config(monkeypatch, tmp_path):
    monkeypatch.setattr(yaml_nodes, "_MOST_NODES", LIMIT)
    assert len(yaml_nodes.compose(tmp_path, json.dumps([1] * (LIMIT - 1))).value) == LIMIT - 1
    with pytest.raises(ConfigError, match="100 values"):
        yaml_nodes.compose(tmp_path, json.dumps([1] * LIMIT))


@pytest.mark.parametrize(
    "parse", [lambda text: parse_json(text.encode()), values.json_object, lambda text: yaml_nodes.compose("f", text)]
)
def test_nesting(parse):
    def nested(levels):
        return '{"a": ' * levels + "1" + "}" * levels

    assert parse(nested(limits.NESTING))
    with pytest.raises((ReplyError, ValueError, ConfigError), match="64 levels"):
        parse(nested(limits.NESTING + 1))


def test_a_label():
    assert values.label("x" * limits.LABEL_CHARS)
    with pytest.raises(ValueError, match="at most 200"):
        values.label("x" * (limits.LABEL_CHARS + 1))


def test_a_line_of_a_metrics_endpoint_is_measured_in_bytes(monkeypatch):
    monkeypatch.setattr(limits, "METRICS_LINE_BYTES", LIMIT)
    line = 'a_b{c="' + "é" * 44 + '"} 12'
    assert parse_exposition(line, "a_", ("b",)).total("b") == 12
    with pytest.raises(ExpositionError, match=r"a line of a_b .* over the limit of 100 bytes"):
        parse_exposition(line + "3", "a_", ("b",))


def test_the_series_of_a_metrics_endpoint(monkeypatch):
    monkeypatch.setattr(limits, "METRICS_SERIES", LIMIT)
    exposition = "".join(f'a_b{{c="{number}"}} 1\n' for number in range(LIMIT))
    assert parse_exposition(exposition, "a_", ("b",)).total("b") == LIMIT
    with pytest.raises(ExpositionError, match="over the limit of 100 series"):
        parse_exposition(exposition + "a_b 1", "a_", ("b",))


def reads_of_a_message(first_line, head_size, step):
    head = (first_line + b"\r\nContent-Length: 300\r\nX: ").ljust(head_size - 4, b"x") + b"\r\n\r\n"
    data = head + b"y" * 300
    return [data[start : start + step] for start in range(0, len(data), step)]


@pytest.mark.parametrize("step", [1, 9, 100, 10_000])
def test_a_requests_head_at_the_tap(monkeypatch, step):
    monkeypatch.setattr(limits, "TAP_HEAD_BYTES", LIMIT)
    unused = {"host": "", "port": 0, "tls": False, "ca_file": None, "insecure": False, "tenant_header": None}
    scanner = RequestScanner(RelaySettings(measured_paths="/", adds_traceparent=False, **unused))
    reads = reads_of_a_message(b"POST / HTTP/1.1", LIMIT, step)
    assert b"".join(scanner.feed(data)[0] for data in reads) == b"".join(reads)
    with pytest.raises(HeadTooLarge):
        list(map(scanner.feed, reads_of_a_message(b"POST / HTTP/1.1", LIMIT + 1, step)))


@pytest.mark.parametrize("step", [1, 9, 100, 10_000])
def test_a_replys_head_at_the_tap(monkeypatch, step):
    monkeypatch.setattr(limits, "HEADER_BYTES", LIMIT)
    scanner = ReplyScanner()
    for size in (LIMIT, LIMIT, LIMIT + 1):
        for data in reads_of_a_message(b"HTTP/1.1 200 OK", size, step):
            scanner.feed(data, 0.0)
        assert scanner.is_opaque == (size > LIMIT)
