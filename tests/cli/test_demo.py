"""The demo: when its scenes end, what it shows, and how it stops."""

import json
import os
import re
import signal
from contextlib import contextmanager

import psutil
import pytest

from collector.cli.demo_scenes import FAULTS, RECOVERY, Cue
from exporters.web.live.verdict import ShownVerdict
from tests.support.programs import TOKENPULSE, running, wait_for
from tests.support.sidecar import get

pytestmark = pytest.mark.integration
OK = ShownVerdict(level="ok", headline="No fault found", evidence=[])
SUSPECT = ShownVerdict(level="suspect", headline="Something looks wrong", evidence=[])
SLOW = ShownVerdict(level="fault", headline="Generation is slower than usual", evidence=[], condition="slow")
STALLED = ShownVerdict(level="fault", headline="Generation has stalled", evidence=[], condition="stalled")


@pytest.mark.parametrize(
    ("scene", "verdict_from", "end"),
    [
        (FAULTS[0], {0: OK, 5: SUSPECT, 20: SLOW}, 30),
        (FAULTS[0], {0: SLOW, 8: STALLED}, 18),
        (FAULTS[0], {0: OK}, 45),
        (FAULTS[1], {0: OK, 12: SLOW}, 22),
        (RECOVERY, {0: SLOW, 15: OK}, 19),
        (RECOVERY, {0: OK, 2: SUSPECT, 10: OK}, 14),
        (RECOVERY, {0: SLOW}, 45),
    ],
)
def test_a_scene_ends_when_a_settled_verdict_has_been_read_or_its_time_is_up(scene, verdict_from, end):
    cue, verdict = Cue(scene), None
    for second in range(end + 1):
        verdict = verdict_from.get(second, verdict)
        assert cue.is_over(verdict, second) == (second == end)


def live_target(url):
    return json.loads(get(f"{url}api/live"))["target"]


def past(url):
    return json.loads(get(f"{url}api/past?target=simulator"))


@contextmanager
def demo(log, **options):
    """Yield the process and its page's address, once both tenants' requests have passed the tap."""
    with running([*TOKENPULSE, "demo", "--listen", "127.0.0.1:0"], log, **options) as process:
        url = wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+/", log.read_text()))[0]
        wait_for(lambda: len(past(url)["tenants"]) == 2)
        yield process, url


def test_the_first_fault_gets_its_verdict_in_the_output_and_on_the_page(tmp_path):
    log = tmp_path / "log"
    with demo(log) as (_, url):
        wait_for(lambda: f"Fault: {SLOW.headline}" in log.read_text(), timeout=150)
        wait_for(lambda: "GPU 3's clock fell from 1,980 to 810 MHz at 90 °C" in str(live_target(url)["verdict"]))
        live, shown = json.loads(get(f"{url}api/live")), past(url)
    assert live["target"]["verdict"]["condition"] == "slow"
    assert "the GPU slows down" in live["note"]
    assert "learns for only 30 s" in live["note"]
    routes = {row["tenant"]: row["route"] for row in shown["tenants"]}
    assert routes == {"chat": "/v1/chat/completions", "search": "/v1/completions"}
    [streams] = [group for group in shown["series"]["groups"] if group["title"] == "Users, streaming"]
    assert any(streams["columns"]["inference"])

    healthy, faulty = log.read_text().split("Fault: the GPU slows down")
    assert "learns for only 30 s" in healthy
    assert SLOW.headline not in healthy
    assert "grown most in inference" in faulty
    assert "\x1b" not in healthy + faulty


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_process(tmp_path, number, code):
    with demo(tmp_path / "log") as (process, _):
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait(30) == code
    assert children
    wait_for(lambda: all(map(has_ended, children)))
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_a_terminal_shows_the_verdict_beside_bars_of_probes(tmp_path):
    log = tmp_path / "log"
    with demo(log, env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "100"}):
        wait_for(lambda: "█████" in log.read_text(errors="replace"))
        wait_for(lambda: "its speed cannot be judged yet" in log.read_text(errors="replace"))
