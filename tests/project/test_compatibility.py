"""Names that users' scripts and dashboards rely on. Add a line to public.txt for a new one; never remove a line."""

import click
import pytest

from collector.cli import COMMANDS, cli
from collector.config import options
from collector.data.record import OUTCOMES, PHASES, Record
from collector.data.snapshot import Scrape, ServerView
from collector.data.status import ProbeStatus, StepStatus, TargetStatus
from collector.results.summary import Counts, Stat, StepSummary, Summary
from collector.servers.registry import identity, read_snapshot
from collector.servers.server_info import ServerInfo
from exporters.prometheus.page import MetricsPage
from tests.support.programs import ROOT
from tests.support.replay import captured_snapshot
from tests.support.simulator import FAST, simulator

PINNED = ROOT / "tests/project/public.txt"


def flags():
    for name in COMMANDS:
        parameters = [p for p in cli.get_command(None, name).params if isinstance(p, click.Option)]
        yield from (f"flag {name} {flag}" for parameter in parameters for flag in parameter.opts)
    for option in options.ALL.values():
        yield f"setting {option.key} {option.variable}"
        yield from (f"choice {option.key} {choice}" for choice in option.metavar.split("|") if "|" in option.metavar)


def fields():
    for kind in (Record, Summary, StepSummary, Stat, Counts):
        yield from (f"field {kind.__name__} {name}" for name in kind.__struct_fields__)
    yield from (f"outcome {name}" for name in OUTCOMES)
    yield from (f"phase {name}" for name in PHASES)


def metrics():
    """TGI and vLLM between them fill every server series."""
    with simulator(*FAST) as server:
        server.generate()
        tgi = read_snapshot(server.http.get("/metrics").text, ServerInfo(kind="tgi"))
    vllm = captured_snapshot("vllm", "five_requests/metrics_after")
    page, known = MetricsPage(), identity(ServerInfo(kind="tgi", model="m", version="1"))
    rest = {"started_at": 1, "identity": known, "loop_lag": 0.0, "config_ok": True, "step": StepStatus(0, 1, 1, 1)}
    views = [ServerView(Scrape(0, 1, found, None), 1, found, 1, 0, False) for found in (tgi, vllm)]
    page.statuses = lambda: [TargetStatus(name="t", server=v, probes=(ProbeStatus("p", 1, 0),), **rest) for v in views]
    figures = dict.fromkeys(("duration", "ttft", "tpot", "reported_time_per_token"), 1)
    figures = {f"{name}_seconds": value for name, value in figures.items()} | {"input_tokens": 1, "output_tokens": 1}
    figures |= {"phases": {"queue": 1}, "phase_source": "body", "inconsistency": "implausible"}
    for probe, step in (("p", None), ("bench", 0)):
        page.add_record("t", probe, Record(started_at=0, mode="stream", outcome="ok", step=step, **figures))
    for family in page.collect():
        for sample in family.samples:
            yield f"metric {family.name} {family.type} {','.join(sorted(sample.labels.keys() - {'le'}))}"


@pytest.fixture(scope="module")
def public():
    return {*flags(), *fields(), *metrics()}


def test_no_public_name_is_gone_or_changed(public):
    assert set(PINNED.read_text().splitlines()) - public == set()


def test_every_public_name_is_pinned(public):
    assert public - set(PINNED.read_text().splitlines()) == set()


@pytest.mark.parametrize("kind", ["metric", "setting", "field", "outcome"])
def test_the_manual_has_every_name(public, kind):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md")).replace("-", "_")
    names = {line.split()[2 if kind == "field" else 1] for line in public if line.startswith(kind)}
    assert {name for name in names if name.removeprefix("tokenpulse_") not in manual} == set()
