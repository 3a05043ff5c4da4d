"""The simulator as a real process on a free loopback port."""

import json
import select
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.programs import ROOT, TOKENPULSE, wait_for

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Simulator:
    url: str
    process: subprocess.Popen

    def _call(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        with _DIRECT.open(self.url + path, data, timeout=30) as reply:
            return json.load(reply)

    def faults(self, **keys):
        """Replace the whole fault set; with no keys, clear it."""
        return self._call("/sim/faults", keys)

    def restart(self, down_seconds, model=None):
        """Returns as soon as the port has closed. `wait_until_up` waits for it to open again."""
        self._call("/sim/restart", {"down_seconds": down_seconds, "model": model})

    def wait_until_up(self):
        wait_for(lambda: self._call("/info"))

    def timings(self):
        return self._call("/sim/timings")


@contextmanager
def simulator(*flags):
    """Whatever else a test expects, it never expects a traceback from the simulator."""
    command = [*TOKENPULSE, "simulate", "--listen", "127.0.0.1:0", "--exit-with-stdin", *map(str, flags)]
    with tempfile.TemporaryFile("a+") as errors:

        def complaints():
            errors.seek(0)
            return errors.read()

        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True, cwd=ROOT) as process:
            try:
                line = process.stdout.readline() if select.select([process.stdout], [], [], 60)[0] else ""
                assert "http://" in line, f"the simulator did not start: {complaints()}"
                yield Simulator(line.split()[-1], process)
            finally:
                process.terminate()
                try:
                    process.wait(15)
                except subprocess.TimeoutExpired:
                    process.kill()
        assert "Traceback" not in complaints(), complaints()
