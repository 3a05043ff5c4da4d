"""A fast server that looks like TGI, misbehaves at random, and counts the outcome that each reply deserves.

As a program it takes REQUESTS. After that many it tells every probe to stay away, so that counts can be compared.
A request with an `X-Team` header is a user's, and is counted apart. GET /log gives its counts.
After POST /spans with a URL, it exports there a span for each success.
"""

import asyncio
import random
import sys
import time
from collections import Counter

from collector.simulator.span_exporter import SpanExporter
from tests.benchmarks.wire import Connection, serve
from tests.support.mock import END, chunk, completion, delta, event, reply, stream_head, usage

TIMED = {"x-total-time": 0, "x-queue-time": 0, "x-inference-time": 0}
STARTED = stream_head() + chunk(event(delta("a")))
WHOLE = STARTED + chunk(event(delta("b", "length")) + event(usage(2)) + event("[DONE]")) + END
FAULTS = (  # outcome, the reply to request n, whether to hang up, weight
    ("server_error", lambda n: reply({"error": f"boom {n}"}, 500), False, 100),
    ("server_error", lambda n: STARTED + chunk(event({"error": f"lost {n}"})) + END, False, 100),
    ("overloaded", lambda n: reply({"error": "Model is overloaded"}, 429), False, 100),
    ("unauthorized", lambda n: reply("", 401), False, 100),
    ("invalid", lambda n: reply({"error": "too long", "error_type": "validation"}, 422), False, 100),
    ("bad_reply", lambda n: reply(f"<html>{n}</html>", kind="text/html"), False, 100),
    ("bad_reply", lambda n: b"no HTTP %d\r\n\r\n" % n, True, 100),
    ("truncated", lambda n: STARTED + b'40\r\ndata: {"cho', True, 100),
    ("timeout", lambda n: STARTED, False, 0.5),
)
USERS_FAULTS = [fault for fault in FAULTS if fault[0] not in ("bad_reply", "timeout")]  # The tap names those otherwise.
FAULT_SHARE, RESTART_EVERY = 0.05, 500
SUCCESSES_A_SCRAPE = 40  # This is more than the probes between two scrapes, so that the page shows users too.
SPAN_TIMINGS = ("total_time", "validation_time", "queue_time", "inference_time", "time_per_token")
chance, outcomes, users, served = random.Random(0), Counter(), Counter(), Counter()
exporters = {}  # Each span exporter, with the task that runs it.


def handler_span(traceparent):
    _, trace_id, parent_id, _ = traceparent.decode().split("-")
    values = {"code.namespace": "text_generation_router::server"} | dict.fromkeys(SPAN_TIMINGS, "0ns")
    values |= {"total_time": "20µs", "inference_time": "20µs", "time_per_token": "10µs"}
    return {
        "traceId": trace_id,
        "spanId": chance.randbytes(8).hex(),
        "parentSpanId": parent_id,
        "name": "chat_completions",
        "startTimeUnixNano": str(time.time_ns() - 20_000),
        "endTimeUnixNano": str(time.time_ns()),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in values.items()],
    }


def metrics_reply():
    served["scrapes"] += 1
    number = served["scrapes"]
    if chance.random() < FAULT_SHARE:
        return chance.choice([reply("", 500), reply(f"<html>{number}</html>"), reply("tgi_queue_size x\n")])
    count = number % RESTART_EVERY
    lines = ["tgi_queue_size 1", "tgi_batch_current_size 4", f"tgi_request_success {SUCCESSES_A_SCRAPE * count}"]
    lines += [f"tgi_request_skipped_tokens_count {9 * count}", "tgi_request_skipped_tokens_sum 0"]
    lines += [f'tgi_request_failure{{err="never seen before {number}"}} {count}']
    lines += [f"tgi_request_duration{part} {count}" for part in ('_bucket{le="1"}', "_sum", "_count")]
    return reply("\n".join(lines) + "\n", kind="text/plain")


class Faulty(Connection):
    def on_message_begin(self):
        self.headers, self.body = {}, b""

    def on_header(self, name, value):
        self.headers[name.lower()] = value

    def on_body(self, body):
        self.body += body

    def answer(self):
        if self.path == b"/spans":
            exporter = SpanExporter(self.body.decode())
            exporters[exporter] = asyncio.create_task(exporter.run())
            self.transport.write(reply({}))
        elif self.method == b"POST":
            self.generate()
        elif self.path == b"/metrics":
            self.transport.write(metrics_reply())
        elif self.path == b"/log":
            self.transport.write(reply({"outcomes": outcomes, "users": users, **served}))
        else:
            self.transport.write(reply({"model_id": f"model-{outcomes.total() // 50_000}", "version": "3.3.6"}))

    def generate(self):
        counts, faults = (users, USERS_FAULTS) if b"x-team" in self.headers else (outcomes, FAULTS)
        number, hang_up = counts.total(), False
        if counts is outcomes and number >= int(sys.argv[1]):
            outcome, data = "overloaded", reply("", 429, {"Retry-After": 3600})
        elif chance.random() < FAULT_SHARE:
            [(outcome, make, hang_up, _)] = chance.choices(faults, [fault[3] for fault in faults])
            data = make(number)
        else:
            outcome, data = "ok", WHOLE if b'"stream":true' in self.body else reply(completion(), headers=TIMED)
            for exporter in exporters:
                exporter.add([handler_span(self.headers[b"traceparent"])])
                served["spans"] += 1
        counts[outcome] += 1
        self.transport.write(data)
        if hang_up:
            self.transport.close()


if __name__ == "__main__":
    serve(Faulty)
