"""Feed bytes to the real decoders and formulas on a made-up clock, so that metrics can be checked exactly."""

import io
import json
from http.client import HTTPResponse
from types import SimpleNamespace

import httptools

from collector.config.address import parse_address
from collector.measure.recorder import Recorder
from collector.measure.request_facts import RequestFacts
from collector.servers.endpoint import Endpoint
from collector.servers.registry import read_snapshot
from collector.servers.server_info import ServerInfo
from tests.support.mock import event
from tests.support.programs import ROOT
from tests.support.settings import request_settings

CAPTURES = ROOT / "tests" / "captures"
SSE = {"content-type": "text/event-stream"}


def replay(pieces, headers=SSE, status=200, kind="openai", mode="stream", url="localhost/v1", **settings):
    """`pieces` are pairs of a time and bytes or an event. The result has the `record` and the `text`."""
    endpoint = Endpoint(parse_address(url), ServerInfo(kind=kind, model="m"), request_settings(**settings))
    recorder = Recorder(endpoint.reply_format(endpoint.api, mode))
    recorder.on_head(status, headers)
    for recorder.arrived_at, data in pieces:
        recorder.on_body(data if isinstance(data, bytes) else event(data))
    recorder.end(recorder.arrived_at)
    return SimpleNamespace(record=recorder.record(RequestFacts(start=0.0, started_at=0.0)), text=recorder.text)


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
    return read_snapshot(captured_body(kind, name).decode(), ServerInfo(kind=kind, model=model))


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
