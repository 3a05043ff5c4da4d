"""The quickstart's commands, run in order as a reader would, with free ports and a receiver of our own."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.programs import ROOT, free_port, program, running, wait_for
from tests.support.receiver import receiver
from tests.support.sidecar import get

pytestmark = pytest.mark.integration
QUICKSTART = (ROOT / "docs/quickstart.md").read_text()
SLACK = "https://hooks.slack.com/services/T000/B000/XXXX"


def test_the_quickstart_delivers_its_alert(tmp_path):
    program("curl")
    server, sidecar = (f"127.0.0.1:{free_port()}" for _ in range(2))
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "TOKENPULSE_LISTEN": sidecar,
    }
    lines = "".join(re.findall(r"(?s)```sh\n(.*?)```", QUICKSTART)).splitlines()
    with ExitStack() as stack:
        phone, jobs = stack.enter_context(receiver()), []

        def alerts():
            return [body for body in phone.bodies if body["alert"] == "TokenThroughputDrop"]

        for line in lines:
            line = line.replace("127.0.0.1:8080", server).replace(SLACK, phone.url)
            line = line.replace("tokenpulse status", f"tokenpulse status {sidecar}")
            if exported := re.fullmatch(r"export (\w+)=(.*)", line):
                variables[exported[1]] = exported[2]
            elif line.endswith("&"):
                jobs.append(stack.enter_context(running(shlex.split(line)[:-1], tmp_path / "log", env=variables)))
                wait_for(lambda: get(f"http://{server}/info"))
            else:
                subprocess.run(["sh", "-c", line], cwd=tmp_path, env=variables, check=True, timeout=150)
            if "gpu_clock_share" in line:
                wait_for(lambda: alerts() and "gpu_throttled" in get(f"http://{sidecar}/api/incidents"), 100)
        for job in jobs:
            job.send_signal(signal.SIGTERM)
        assert [job.wait(30) for job in jobs] == [0, 0]

    assert phone.bodies[0]["state"] == "test"
    facts = set(re.findall(r"(?m)^([\w ]+): ", QUICKSTART.partition("The alert arrives")[2].split("```")[1]))
    assert facts and facts <= set(re.findall(r"(?m)^([\w ]+): ", alerts()[0]["text"]))
    assert alerts()[0]["incidents"][0] in (tmp_path / "incident.html").read_text()
