"""A fast server that looks like TGI, misbehaves at random, and counts the outcome that each reply deserves.

As a program it takes REQUESTS. After that many it tells every probe to stay away, so that counts can be compared.
GET /log gives its counts.
"""

import random
import sys
from collections import Counter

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
FAULT_SHARE, RESTART_EVERY = 0.05, 500
chance, outcomes, served = random.Random(0), Counter(), Counter()


def metrics_page():
    served["scrapes"] += 1
    number = served["scrapes"]
    if chance.random() < FAULT_SHARE:
        return chance.choice([reply("", 500), reply(f"<html>{number}</html>"), reply("tgi_queue_size x\n")])
    count = number % RESTART_EVERY
    lines = ["tgi_queue_size 1", "tgi_batch_current_size 4", f"tgi_request_success {count}"]
    lines += [f"tgi_request_skipped_tokens_count {9 * count}", "tgi_request_skipped_tokens_sum 0"]
    lines += [f'tgi_request_failure{{err="never seen before {number}"}} {count}']
    lines += [f"tgi_request_duration{part} {count}" for part in ('_bucket{le="1"}', "_sum", "_count")]
    return reply("\n".join(lines) + "\n", kind="text/plain")


class Faulty(Connection):
    def on_body(self, body):
        self.streams = b'"stream":true' in body

    def answer(self):
        if self.method == b"POST":
            self.generate()
        elif self.path == b"/metrics":
            self.transport.write(metrics_page())
        elif self.path == b"/log":
            self.transport.write(reply({"outcomes": outcomes, **served}))
        else:
            self.transport.write(reply({"model_id": f"model-{outcomes.total() // 50_000}", "version": "3.3.6"}))

    def generate(self):
        number, hang_up = outcomes.total(), False
        if number >= int(sys.argv[1]):
            outcome, data = "overloaded", reply("", 429, {"Retry-After": 3600})
        elif chance.random() < FAULT_SHARE:
            [(outcome, make, hang_up, _)] = chance.choices(FAULTS, [fault[3] for fault in FAULTS])
            data = make(number)
        else:
            outcome, data = "ok", WHOLE if self.streams else reply(completion(), headers=TIMED)
        outcomes[outcome] += 1
        self.transport.write(data)
        if hang_up:
            self.transport.close()


if __name__ == "__main__":
    serve(Faulty)
