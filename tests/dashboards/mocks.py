"""Loopback stand-ins for the servers that the simulator is not. Their figures are made up, and rise with the clock."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

VLLM_HISTOGRAMS = (
    *("request_queue_time", "request_inference_time", "e2e_request_latency"),
    *("time_to_first_token", "inter_token_latency"),
)
TOP_BUCKET = 7.0


def vllm_page(ticks, share_over):
    """`share_over` of the requests take longer than the top bucket."""
    lines = ["num_requests_waiting 0", "num_requests_running 3", "kv_cache_usage_perc 0.4"]
    lines += [f"{name}_total {ticks * 10}" for name in ("generation_tokens", "prompt_tokens", "prefix_cache_queries")]
    lines += [f"prefix_cache_hits_total {ticks * 6}"]
    lines += [f'request_success_total{{finished_reason="{why}"}} {ticks}' for why in ("stop", "abort", "error")]
    for name in VLLM_HISTOGRAMS:
        under = round(ticks * (1 - share_over))
        counts = {0.3: under // 2, TOP_BUCKET: under, "+Inf": ticks}
        lines += [f'{name}_seconds_bucket{{le="{bound}"}} {count}' for bound, count in counts.items()]
        lines += [f"{name}_seconds_count {ticks}", f"{name}_seconds_sum {under * 0.4 + (ticks - under) * 20}"]
    return [f"vllm:{line}" for line in lines]


def llamacpp_page(ticks, jump_every):
    """100 tokens/s, counted in one jump every `jump_every` seconds."""
    tokens = int(ticks / 10 // jump_every * jump_every * 100)
    return [
        "llamacpp:requests_deferred 0",
        "llamacpp:requests_processing 1",
        f"llamacpp:tokens_predicted_total {tokens}",
    ]


def triton_page(ticks, _):
    each = {"request_success": 1, "request_duration_us": 90_000, "queue_duration_us": 10_000}
    each |= {"compute_infer_duration_us": 80_000, "pending_request_count": 0}
    lines = [f'nv_inference_{name}{{model="mock"}} {ticks * size}' for name, size in each.items()]
    return [*lines, f'nv_inference_request_failure{{model="mock",reason="REJECTED"}} {ticks}']


PAGES = {"vllm": vllm_page, "llamacpp": llamacpp_page, "triton": triton_page}
TIMINGS = {
    "vllm": {"metrics": {"queue_time_ms": 5, "time_to_first_token_ms": 15, "generation_time_ms": 70}},
    "llamacpp": {"timings": {"prompt_ms": 15, "predicted_ms": 70}},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        kind = self.server.kind
        if self.path == "/metrics" and kind in PAGES:
            ticks = int((time.monotonic() - self.server.started) * 10)
            self.reply("\n".join(PAGES[kind](ticks, self.server.setting)) + "\n", "text/plain")
        elif self.path == "/v2" and kind == "triton":
            self.reply(json.dumps({"name": "triton"}))
        elif self.path == "/v1/models" and kind != "triton":
            self.reply(json.dumps({"data": [{"id": f"mock-{kind}", "owned_by": kind}]}))
        else:
            self.reply("{}", status=404)

    def do_POST(self):
        stream = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("stream")
        ending = {"usage": {"prompt_tokens": 9, "completion_tokens": 4}, **TIMINGS.get(self.server.kind, {})}
        if not stream:
            time.sleep(0.1)
            self.reply(json.dumps({"choices": [{"message": {"content": "a a"}, "finish_reason": "length"}], **ending}))
            return
        self.reply("", "text/event-stream")
        for _ in range(4):
            time.sleep(0.025)
            self.wfile.write(b'data: {"choices": [{"delta": {"content": " a"}}]}\n\n')
        last = json.dumps({"choices": [{"delta": {}, "finish_reason": "length"}], **ending})
        self.wfile.write(f"data: {last}\n\ndata: [DONE]\n\n".encode())

    def reply(self, body, content_type="application/json", status=200):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass


@contextmanager
def mock(kind, setting=0):
    """Yields the URL. `setting` is the second argument of the kind's page; a kind with no page is a hosted API."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.kind, server.setting, server.started = kind, setting, time.monotonic()
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
