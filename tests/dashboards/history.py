"""Load the scenes into a real Prometheus, as history."""

import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import yaml

from tests.dashboards.reading import View
from tests.dashboards.scenes import FAULT, NOW, WITHOUT_RULES, scenes
from tests.dashboards.scrapes import EPOCH, SCRAPE_INTERVAL
from tests.support.programs import ROOT, free_port, program, serving
from tests.support.prometheus import is_ready

_ALERT_DELAY = 120


def shipped_thresholds():
    """Return each threshold's value in the shipped rules, by the name of its series."""
    groups = yaml.safe_load((ROOT / "deploy/prometheus/rules.yml").read_text())["groups"]
    rules = [rule for group in groups for rule in group["rules"] if rule["record"].startswith("threshold:")]
    return {rule["record"]: float(re.fullmatch(r"vector\((.*)\)", rule["expr"])[1]) for rule in rules}


def line(name, labels, value, at):
    pairs = ",".join(f'{label}="{text}"' for label, text in labels.items() if text)
    return f"{name}{{{pairs}}} {float(value)} {EPOCH + at}\n"


def _times(start, end):
    return range(start, end + 1, SCRAPE_INTERVAL)


def _scene_lines(scene):
    own = {"job": scene.job, "instance": scene.instance, **dict(scene.labels)}
    for at, metrics in scene.pages:
        yield line("up", own, 1, at)
        for metric in metrics:
            for sample in metric.samples:
                labels = {f"exported_{name}" if name in own else name: text for name, text in sample.labels.items()}
                yield line(sample.name, own | labels, sample.value, at)
    if scene.down_from is not None:
        for at in _times(scene.down_from + SCRAPE_INTERVAL, WITHOUT_RULES):
            yield line("up", own, 0, at)
    for alert in scene.alerts:
        for at in _times(FAULT + _ALERT_DELAY, NOW):
            yield line("ALERTS", own | alert | {"alertstate": "firing"}, 1, at)


def _lines():
    for scene in scenes():
        yield from _scene_lines(scene)
    for name, value in shipped_thresholds().items():
        for at in _times(0, NOW):
            yield line(name, {}, value, at)


@dataclass(frozen=True)
class History:
    url: str

    def view(self, at=NOW, since=SCRAPE_INTERVAL, step=SCRAPE_INTERVAL, window=60, **menus):
        """Times are seconds from the start of the history."""
        return View(self.url, EPOCH + since, EPOCH + at, step, window, menus)


@contextmanager
def history(folder, lines=None):
    """`lines` are samples to load in place of the scenes."""
    promtool, prometheus = program("promtool"), program("prometheus")
    with (folder / "samples").open("w") as file:
        file.writelines(lines or _lines())
        file.write("# EOF\n")
    backfill = [promtool, "tsdb", "create-blocks-from", "openmetrics", folder / "samples", folder / "data"]
    backfill.append("--max-block-duration=1000h")
    subprocess.run(backfill, check=True, stdout=subprocess.DEVNULL)
    (folder / "prometheus.yml").write_text("{}")
    address = f"127.0.0.1:{free_port()}"
    command = [
        prometheus,
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--storage.tsdb.retention.time=1y",
        f"--web.listen-address={address}",
        # Backfilled series have no staleness markers. This ends each one at the first scrape that lacks it.
        f"--query.lookback-delta={SCRAPE_INTERVAL * 1000 - 1}ms",
    ]
    with serving(command, folder / "log", lambda: is_ready(f"http://{address}")):
        yield History(f"http://{address}")
