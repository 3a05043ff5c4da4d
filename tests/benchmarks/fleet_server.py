"""Many TGI-like servers behind one port, each under a path of its own. Those under /hung-N accept and never answer.

/truth gives, for each request so far, its trace id, its server, its arrival and the time that its first token took.
"""

import asyncio
import gc
import re
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from time import perf_counter

from tests.benchmarks.wire import Connection, serve
from tests.support.mock import END, chunk, completion, delta, event, reply, stream_head, usage
from tests.support.programs import ROOT

FIRST, GAP, TOKENS = 0.05, 0.02, 32
TOKEN = chunk(event(delta(" the")))
LAST = chunk(event(delta(" the", "length"))) + chunk(event(usage(TOKENS))) + chunk(event("[DONE]")) + END
TOOK = round(1000 * (FIRST + GAP * (TOKENS - 1)))  # TGI states this only with a whole reply.
TIMINGS = {"x-total-time": TOOK, "x-inference-time": TOOK, "x-queue-time": 0, "x-validation-time": 0}
WHOLE = reply(completion(" the" * TOKENS, TOKENS), headers=TIMINGS)
INFO = reply({"model_id": "m", "version": "3.3.6"})
CAPTURE = ROOT / "tests/captures/tgi/queueing_6_on_batch_2/metrics_after.response.http"
MOVING = rb"^(tgi_request_(?:(?:inference_|queue_|validation_)?duration|generated_tokens)_(?:sum|count)) (\S+)\n"


class Metrics:
    """A real TGI's metrics, in which each server's sums and counts follow its requests."""

    def __init__(self):
        metrics = CAPTURE.read_bytes().partition(b"\r\n\r\n")[2]
        self.fixed = re.sub(MOVING, b"", metrics, flags=re.MULTILINE)
        first = {name.decode(): float(value) for name, value in re.findall(MOVING, metrics, flags=re.MULTILINE)}
        self.moving = defaultdict(lambda: Counter(first))

    def count(self, server, seconds):
        sums = {"duration": seconds, "inference_duration": seconds, "queue_duration": 0, "validation_duration": 0}
        for name, value in (sums | {"generated_tokens": TOKENS}).items():
            self.moving[server].update({f"tgi_request_{name}_sum": value, f"tgi_request_{name}_count": 1})

    def of(self, server):
        moving = "".join(f"{name} {value}\n" for name, value in self.moving[server].items())
        return reply(self.fixed + moving.encode(), kind="text/plain")


@contextmanager
def fleet_server(core):
    """Yields the URL."""
    command = ["taskset", "-c", str(core), sys.executable, "-m", "tests.benchmarks.fleet_server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.kill()


def main():
    metrics, truth = Metrics(), []

    class Server(Connection):
        def on_message_begin(self):
            self.body = b""

        def on_header(self, name, value):
            if name == b"traceparent":
                self.trace_id = value.decode().split("-")[1]

        def on_body(self, body):
            self.body += body

        def answer(self):
            self.server, _, route = self.path.decode()[1:].partition("/")
            if self.server == "truth":
                self.transport.write(reply(truth))
            elif self.server.startswith("hung"):
                pass
            elif route == "v1/chat/completions":
                self.generate()
            elif route == "metrics":
                self.transport.write(metrics.of(self.server))
            else:
                self.transport.write(INFO if route == "info" else reply("", 404))

        def generate(self):
            self.entry = {"trace_id": self.trace_id, "server": self.server, "at": time.time(), "ttft": None}
            truth.append(self.entry)
            if re.search(rb'"stream": ?true', self.body):
                self.transport.write(stream_head())
                asyncio.get_running_loop().call_later(FIRST, self.stream, TOKENS)
            else:
                asyncio.get_running_loop().call_later(TOOK / 1000, self.finish, WHOLE)

        def stream(self, left):
            if left == 1:
                self.finish(LAST)
            elif not self.transport.is_closing():
                if left == TOKENS:
                    self.entry["ttft"] = perf_counter() - self.arrived
                self.transport.write(TOKEN)
                asyncio.get_running_loop().call_later(GAP, self.stream, left - 1)

        def finish(self, data):
            if not self.transport.is_closing():
                metrics.count(self.server, perf_counter() - self.arrived)
                self.transport.write(data)

    gc.disable()
    serve(Server)


if __name__ == "__main__":
    main()
