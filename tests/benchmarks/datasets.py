"""The peak resident memory of `bench` with a large dataset in each format."""

import base64
import http.server
import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import click
import psutil

from tests.benchmarks.reporting import judge, megabytes, table
from tests.support.mock import completion
from tests.support.programs import TOKENPULSE

TARGET_RATIO = 2  # This is memory over the size of a file of 100 MB.
TEXT = "😀 " + "A harbour is busy in the morning. " * 150


def chat(content):
    return {"messages": [{"role": "user", "content": content}]}


def sharegpt(number):
    turns = [{"from": "human", "value": f"{number} {TEXT}"}, {"from": "gpt", "value": TEXT[:500]}]
    return "," * bool(number) + json.dumps({"conversations": turns}, ensure_ascii=False)


def image(number):
    """Two images of 30 MB, and then one of 15 MB, make 100 MB."""
    url = "data:image/png;base64," + base64.b64encode(os.urandom(30_000_000 if number < 2 else 15_000_000)).decode()
    return line(chat([{"type": "text", "text": TEXT}, {"type": "image_url", "image_url": {"url": url}}]))


def mooncake(number):
    ids = [number * 7919 % 1000, *range(1000 + number * 9, 1009 + number * 9)]
    return line({"timestamp": number * 100, "input_length": 5000, "output_length": 9, "hash_ids": ids})


def line(value):
    return json.dumps(value, ensure_ascii=False) + "\n"


# Each file has its start, a function from a number to a row, and its end.
FILES = {
    "text.txt": ("", lambda number: f"{number} {TEXT}\n", ""),
    "table.csv": ("id,prompt\n", lambda number: f'{number},"{TEXT}"\n', ""),
    "messages.jsonl": ("", lambda number: line(chat(f"{number} {TEXT}")), ""),
    "sharegpt.json": ("[", sharegpt, "]"),
    "bodies.jsonl": ("", lambda number: line({"model": "m", **chat(f"{number} {TEXT}")}), ""),
    "images.jsonl": ("", image, ""),
    "short.txt": ("", lambda number: f"What is {number} times nine?\n", ""),
    "unsorted-trace.csv": (
        "TIMESTAMP,ContextTokens,GeneratedTokens\n",
        lambda number: f"2024-05-10 00:00:{number % 60:02}.{number % 999983:06}+00:00,{number % 900 + 1},9\n",
        "",
    ),
    "mooncake.jsonl": ("", mooncake, ""),
}
TOO_MANY_TO_SEND = ("short.txt", "unsorted-trace.csv", "mooncake.jsonl")


class Sink(http.server.BaseHTTPRequestHandler):
    """This server answers at once, and keeps no request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps(completion()).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def log_message(self, *details):
        pass


def write(path, size):
    start, row, end = FILES[path.name]
    with path.open("wb") as file:
        file.write(start.encode())
        count = 0
        while file.tell() < size:
            file.write(row(count).encode())
            count += 1
        file.write(end.encode())
    return count


def measure(url, path, requests, workers):
    """Return each process's peak, and the seconds until the dataset was read."""
    folder = Path(tempfile.mkdtemp(dir=path.parent)) / "run"
    flags = ["--dataset", path, "--requests", requests, "--workers", workers, "--concurrency", workers, "--out", folder]
    command = [*TOKENPULSE, "bench", url, "--model", "m", "--mode", "plain", *map(str, flags)]
    peaks, start = {}, time.time()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.Error, OSError, TypeError):  # A process may end while we look.
                for process in (root := psutil.Process(run.pid), *root.children()):
                    peaks[process.pid] = megabytes(process.pid, "VmHWM")
            time.sleep(0.02)
    outcomes = [json.loads(record)["outcome"] for record in (folder / "records.jsonl").read_text().splitlines()]
    assert outcomes == ["ok"] * requests, f"{path.name}: {outcomes.count('ok')} of {requests} requests succeeded"
    return list(peaks.values()), json.loads((folder / "run.json").read_text())["started_at"] - start


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(FILES)))
def main(names):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    lines, ratios = [], []
    for name in names or FILES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / name
            rows = write(path, 100e6)
            many = 2000 if name in TOO_MANY_TO_SEND else rows
            few, seconds = measure(url, path, 2, 1)
            every = [] if name in TOO_MANY_TO_SEND else measure(url, path, rows, 1)[0]
            shared, _ = measure(url, path, many, 2)
            ratios.append(max(*few, *every, *shared) * 1e6 / path.stat().st_size)
        peaks = [
            f"{peak:.0f}" if peak else "" for peak in (max(few), max(every, default=None), max(shared), sum(shared))
        ]
        lines.append((name, f"{rows:,}", f"{many:,}", *peaks, f"{seconds:.0f}"))
        click.echo(lines[-1], err=True)
    memory = ("MB, 2 requests", "MB, all sent", "MB, 2 workers: largest", "MB, 2 workers: sum")
    table(("File", "Rows", "Sent", *memory, "Seconds to start"), lines)
    worst = max(ratios)
    judge([("A process's peak over the file's size", f"{worst:.2f}", f"under {TARGET_RATIO}", worst < TARGET_RATIO)])


if __name__ == "__main__":
    main()
