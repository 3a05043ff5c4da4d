"""Users' requests for the history, with round numbers that tests can check. They come once a second."""

from collector.data.record import Record
from collector.data.request import Request

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"


def _request(route, tenant, queue=0.05, source="tap", **changes):
    phases = {"validation": 0.01, "queue": queue, "inference": 2.0, "unexplained": 0.01}
    if source == "tap":
        phases["outside"] = 0.03
    fields = {
        "started_at": 0,
        "mode": "stream",
        "outcome": "ok",
        "duration_seconds": sum(phases.values()),
        "ttft_seconds": queue + 0.12,
        "tpot_seconds": 0.02,
        "input_tokens": 500,
        "output_tokens": 100,
        "phases": phases,
        "phase_source": "spans",
        "empty": False if source == "tap" else None,
    }
    return Request(source, Record(**fields | changes), route=route, tenant=tenant)


def _failure(route, tenant, outcome):
    record = Record(started_at=0, mode="stream", outcome=outcome, duration_seconds=0.01)
    return Request("tap", record, route=route, tenant=tenant)


def flood(second, fault):
    """From `fault` on, the tenant `batch` sends long prompts, everyone queues, and a third of its requests fail."""
    if second < fault:
        return [_request(CHAT, "shop"), _request(COMPLETIONS, "batch", tpot_seconds=0.025)]
    long = _request(COMPLETIONS, "batch", 1.05, input_tokens=4000, tpot_seconds=0.025)
    return [_request(CHAT, "shop", 1.05), long, long, _failure(COMPLETIONS, "batch", "server_error")]


def oddities(second):
    """These are the requests that must not spoil a mean or a share."""
    return [
        _request(CHAT, None),
        _request(CHAT, None, source="spans"),
        _request(CHAT, None, duration_seconds=700, ttft_seconds=650, phases=None, output_tokens=None),
        *(_failure(CHAT, None, outcome) for outcome in ("cancelled", "invalid", "unknown")),
    ]


def glacial(second):
    """Every first token of this route and tenant is above the top bucket."""
    return [_request("/generate_stream", "archive", 650)]
