"""The sidecar as a real process, and its metrics endpoint as a lookup."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import TOKENPULSE, running, tokenpulse, wait_for

QUICK = ("--interval", "100ms", "--scrape-interval", "100ms")
OPENER = build_opener(ProxyHandler({}))


def get(url, **headers):
    with OPENER.open(Request(url, headers=headers), timeout=30) as response:
        return response.read().decode()


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def find(self, name, **labels):
        return [s for s in self.samples if s.name == f"tokenpulse_{name}" and labels.items() <= s.labels.items()]

    def __call__(self, name, **labels):
        """The sum over the matching series, or None if there is none."""
        found = self.find(name, **labels)
        return sum(sample.value for sample in found) if found else None

    def mean(self, name, **labels):
        return self(f"{name}_sum", **labels) / self(f"{name}_count", **labels)


@dataclass
class Sidecar:
    url: str
    process: object
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def listener(self, kind):
        """The URL of the latest tap or span receiver that the log names."""
        return wait_for(lambda: re.findall(rf": {kind} on (\S+)", self.log))[-1]

    def requests(self, query=""):
        return json.loads(get(f"{self.url}/api/requests?{query}"))

    def status(self):
        return json.loads(get(f"{self.url}/api/status"))["targets"][0]

    def metrics(self):
        return Metrics(get(f"{self.url}/metrics"))

    def until(self, condition):
        """Return a page for which `condition` holds.

        A page is written while the sidecar runs on, so its first series may be from before the condition held.
        The next page is wholly from after, and is returned if the condition still holds.
        """
        first = wait_for(lambda: metrics if condition(metrics := self.metrics()) else None)
        second = self.metrics()
        return second if condition(second) else first

    def more(self, outcome, count=1, **labels):
        """Wait for more requests with this outcome."""
        before = self.metrics()("requests_total", outcome=outcome, **labels) or 0
        return self.until(lambda metrics: (metrics("requests_total", outcome=outcome, **labels) or 0) >= before + count)


@contextmanager
def sidecar(tmp_path, *arguments, command="run", **options):
    """Whatever else a test expects, it expects no traceback."""
    log = tmp_path / f"sidecar-{len(list(tmp_path.glob('sidecar-*')))}.log"
    with running([*TOKENPULSE, command, *arguments, "--listen", "127.0.0.1:0"], log, **options) as process:
        found = wait_for(lambda: re.search(r"serving (\S+)/metrics", log.read_text()) or process.poll() is not None)
        assert found is not True, log.read_text()
        yield Sidecar(found[1], process, log)
    assert "Traceback" not in log.read_text(), log.read_text()


def probe(*arguments, **options):
    """The records of `tokenpulse probe --json`."""
    result = tokenpulse("probe", *arguments, "--json", **options)
    assert result.stdout, result.stderr
    records = json.loads(result.stdout)
    assert result.returncode == int(any(record["outcome"] != "ok" or record["empty"] for record in records))
    return records
