"""What the tap costs replies of 2,048 vectors, beside a direct connection and nginx."""

import http.client
import json
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from tests.benchmarks.reporting import cpu_seconds, judge, megabytes, table
from tests.benchmarks.tapped import nginx, tapped
from tests.support.encoding import embeddings
from tests.support.mock import Mock, reply

ROUNDS, REQUESTS = 5, 20
REPLY = reply(embeddings([[-0.012345678] * 1024] * 2048, tokens=100_000))
BODY = json.dumps({"model": "m", "input": ["a few words " * 16] * 2048})


def run_round(port, pid):
    """Return the median milliseconds of a request, and the proxy's milliseconds of CPU for each."""
    connection, durations = http.client.HTTPConnection("127.0.0.1", port), []
    before = cpu_seconds(pid) if pid else 0
    for _ in range(REQUESTS):
        start = perf_counter()
        connection.request("POST", "/v1/embeddings", BODY)
        assert REPLY.endswith(connection.getresponse().read()[-200:])
        durations.append(perf_counter() - start)
    connection.close()
    return 1000 * median(durations), 1000 * (cpu_seconds(pid) - before) / REQUESTS if pid else 0


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Mock(REPLY, {"/v1/models": reply({"data": []})}) as server,
        nginx(Path(folder), server.url) as (proxy, proxy_port),
        tapped(Path(folder), server.url) as (sidecar, tap_port),
    ):
        routes = {"direct": (server.server_address[1], None), "nginx": (proxy_port, proxy.pid)}
        routes["tap"] = (tap_port, sidecar.process.pid)
        memory = megabytes(sidecar.process.pid)
        rounds = [{name: run_round(*route) for name, route in routes.items()} for _ in range(ROUNDS)]
        sidecar.until(lambda metrics: metrics("user_input_tokens_total") == 100_000 * ROUNDS * REQUESTS)
        growth = megabytes(sidecar.process.pid, "VmHWM") - memory
    times, cpu = ({name: median(each[name][part] for each in rounds) for name in routes} for part in (0, 1))
    header = (f"{len(REPLY) / 1e6:.0f} MB a reply", "A request, ms", "CPU a request, ms")
    table(header, [(name, f"{times[name]:.1f}", f"{cpu[name]:.1f}") for name in routes])
    ratio = cpu["tap"] / cpu["nginx"]
    judge(
        [
            ("CPU a request, to nginx's", f"{ratio:.2f}", 2.5, ratio <= 2.5),
            ("growth of the sidecar's memory", f"{growth:.1f} MB", "under one reply", growth < len(REPLY) / 1e6),
        ]
    )


if __name__ == "__main__":
    main()
