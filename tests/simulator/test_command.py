"""`tokenpulse simulate` as a process."""

import json
import signal
import socket
import subprocess

import pytest

from tests.support.programs import ROOT, TOKENPULSE, tokenpulse
from tests.support.simulator import FAST, simulator


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly_with_a_request_stuck(number):
    with simulator() as sim:
        sim.faults(hang=True)
        with sim.http.stream("POST", "/generate_stream", json={"inputs": "Hi"}):
            sim.process.send_signal(number)
            assert sim.process.wait(20) == 0


def test_it_ends_with_standard_input_even_while_down():
    with simulator() as sim:
        sim.restart(3600)
        sim.process.stdin.close()
        assert sim.process.wait(20) == 0


def test_it_prints_one_line():
    command = [*TOKENPULSE, "simulate", "--listen", "127.0.0.1:0", "--exit-with-stdin"]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, cwd=ROOT)
    (line,) = result.stdout.splitlines()
    assert "simulated" in line.lower()
    assert line.split()[-1].startswith("http://127.0.0.1:")
    assert (result.returncode, result.stderr) == (0, "")


def test_the_timings_file_holds_the_log(tmp_path):
    trace_id = "0af7651916cd43dd8448eb211c80319c"
    with simulator(*FAST, "--timings", tmp_path / "true.jsonl") as sim:
        sim.generate()
        sim.http.headers["traceparent"] = f"00-{trace_id}-b7ad6b7169203331-01"
        sim.chat(stream=True)
        log = sim.timings()
        assert [json.loads(line) for line in (tmp_path / "true.jsonl").read_text().splitlines()] == log
    assert [true["trace_id"] for true in log] == [None, trace_id]
    assert [true["route"] for true in log] == ["/generate", "/v1/chat/completions"]
    assert [true["stream"] for true in log] == [False, True]


def refusal(*flags):
    result = tokenpulse("simulate", "--listen", "127.0.0.1:0", *flags, cwd=ROOT, timeout=60)
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    return line


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("--listen", f"127.0.0.1:{taken.getsockname()[1]}")


def test_bad_flags(tmp_path):
    (tmp_path / "empty").touch()
    assert "from 1.4.0" in refusal("--tgi-version", "0.9")
    assert "--max-total-tokens" in refusal("--max-input-tokens", 9000)
    assert "API key" in refusal("--api-key-file", tmp_path / "empty")
    assert "cannot be written" in refusal("--timings", tmp_path / "missing" / "file")
