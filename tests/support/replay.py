"""Feed bytes to the real decoders and formulas on a made-up clock, so that figures can be checked exactly."""

import io
import json
from http.client import HTTPResponse
from types import SimpleNamespace

import httptools

from collector.config.address import parse_address
from collector.config.settings import RequestSettings
from collector.data.prompt import Prompt
from collector.data.record import Record
from collector.measure import recorder as measure
from collector.measure.scraper import read_snapshot
from collector.protocols.failures import ReplyError
from collector.protocols.receiver import Receiver
from collector.servers.endpoint import Endpoint
from collector.servers.profile import Server
from tests.support.mock import event
from tests.support.programs import ROOT

CAPTURES = ROOT / "tests" / "captures"
SSE = {"content-type": "text/event-stream"}


def replay(pieces, headers=SSE, status=200, kind="openai", mode="stream", url="localhost/v1", **ask):
    """`pieces` are (seconds, bytes or an event). Returns the exchange, with its `record` and `text`."""
    endpoint = Endpoint(parse_address(url), Server(kind=kind, model="m"), RequestSettings(**ask))
    receiver = Receiver(endpoint.call(Prompt("hi"), mode).decoder, mode, keep_tail=bool(endpoint.phase_rules))
    record = Record(started_at=0, mode=mode, outcome="ok", status=status, duration_seconds=pieces[-1][0])
    exchange = measure.Exchange(record, 0.0, receiver)
    try:
        receiver.head(status, headers)
        for receiver.now, data in pieces:
            receiver.body(data if isinstance(data, bytes) else event(data))
        receiver.end()
    except ReplyError as error:
        record.outcome, record.error = error.outcome, str(error)
        return exchange
    measure.read_counts(exchange)
    measure.read_timings(exchange, endpoint)
    return exchange


def replay_plain(whole, headers=(), seconds=1.0, **options):
    data = whole if isinstance(whole, bytes) else json.dumps(whole).encode()
    return replay([(seconds, data)], {"content-type": "application/json", **dict(headers)}, mode="plain", **options)


def captured(kind, name):
    return (CAPTURES / kind / f"{name}.response.http").read_bytes()


def captured_body(kind, name):
    response = HTTPResponse(SimpleNamespace(makefile=lambda mode: io.BytesIO(captured(kind, name))))
    response.begin()
    return response.read()


def captured_snapshot(kind, name, model=None):
    return read_snapshot(captured_body(kind, name).decode(), Server(kind=kind, model=model))


def replay_capture(kind, name, **options):
    """A real reply, cut and timed as it really arrived."""
    lines = map(json.loads, (CAPTURES / kind / "arrival_times.jsonl").read_text().splitlines())
    arrivals = next(line for line in lines if line["capture"] == name)["recv_ms_after_send_and_total_bytes"]
    raw, headers, pieces, done = captured(kind, name), {}, [], 0
    callbacks = SimpleNamespace(
        on_header=lambda key, value: headers.update({key.decode().lower(): value.decode()}),
        on_body=lambda data: pieces.append((now, data)),
    )
    parser = httptools.HttpResponseParser(callbacks)
    for milliseconds, total in arrivals:
        now = milliseconds / 1000
        parser.feed_data(raw[done:total])
        done = total
    mode = "stream" if "stream" in name.replace("nonstream", "") else "plain"
    return replay([*pieces, (now, b"")], headers, parser.get_status_code(), kind, mode, **options)
