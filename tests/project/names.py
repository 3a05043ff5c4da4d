"""The names that users rely on, as the code has them now."""

import click
from msgspec import structs

from collector.cli import COMMANDS, cli
from collector.config import options
from collector.data.fleet import FleetStatus
from collector.data.gpu import Gpu, GpuStatus
from collector.data.observation import RequestSettled
from collector.data.record import OUTCOMES, PHASES, Record
from collector.data.request import Request
from collector.data.snapshot import Scrape, ServerView
from collector.data.status import (
    OBJECTIVE_SOURCES,
    ExportStatus,
    Identity,
    ObjectiveStatus,
    ProbeStatus,
    ReceiverStatus,
    ServiceStanding,
    SpansStatus,
    StepStatus,
    TapStatus,
    TargetStatus,
)
from collector.data.verdict import NOT_JUDGED, Condition, Readings
from collector.health.catalog import SYMPTOMS
from collector.health.causes.table import CAUSES
from collector.history import incidents
from collector.history.backtest import Incident
from collector.history.usage import Usage
from collector.results.summary import Counts, Stat, StepSummary, Summary
from collector.servers.registry import identity, read_snapshot
from collector.servers.server_info import ServerInfo
from exporters.notify.message import Message
from exporters.prometheus.endpoint import MetricsEndpoint
from exporters.web.status import TargetDocument
from tests.support.exposition import families
from tests.support.replay import captured_snapshot
from tests.support.simulator import FAST, simulator
from tests.ui.stage import FINE, Stage


def flags():
    for name in COMMANDS:
        parameters = [p for p in cli.get_command(None, name).params if isinstance(p, click.Option)]
        yield from (f"flag {name} {flag}" for parameter in parameters for flag in parameter.opts)
    for option in options.ALL.values():
        yield f"setting {option.key} {option.variable}"
    for parameter in cli.get_command(None, "bench").params:
        if "|" in (parameter.metavar or ""):
            yield from (f"choice {parameter.name} {choice}" for choice in parameter.metavar.split("|"))


def fields():
    status = (TargetDocument, Identity, Condition, Readings, TapStatus, SpansStatus, ObjectiveStatus, ServiceStanding)
    for kind in (Record, Summary, StepSummary, Stat, Counts, Incident, *status):
        yield from (f"field {kind.__name__} {name}" for name in kind.__struct_fields__)
    for name, kind in {"KeptIncident": incidents.Incident, "Message": Message, "Usage": Usage}.items():
        yield from (f"field {name} {field}" for field in kind.__struct_fields__ if field != "lines")
    yield from (f"outcome {name}" for name in (*OUTCOMES, "unknown"))
    yield from (f"phase {name}" for name in PHASES)
    yield from (f"cause {name}" for name in CAUSES)
    yield from (f"condition {symptom.name}" for symptom in SYMPTOMS)


def verdict_with_every_value():
    readings = {name: "timeout" if name.endswith("outcome") else 1 for name in Readings.__struct_fields__}
    grading = {
        "since": 1,
        "recovering_since": 2,
        "severity": "page",
        "alert": "TokenThroughputDrop",
        "cause": "rollout",
    }
    conditions = dict.fromkeys(("stalled", "probes_failing"), FINE) | {
        "slow": Condition(holds=True, level="fault", headline="", summary="", **grading)
    }
    return structs.replace(NOT_JUDGED, status="slow", conditions=conditions, readings=Readings(**readings))


def every_family(folder):
    """TGI and vLLM between them fill every server series."""
    with simulator(*FAST) as server:
        server.generate()
        tgi = read_snapshot(server.http.get("/metrics").text, ServerInfo(kind="tgi"))
    vllm = captured_snapshot("vllm", "five_requests/metrics_after")
    rare = dict.fromkeys(("speculative_steps", "speculative_accepted_tokens", "kv_transfer_failures"), 1)
    vllm = structs.replace(vllm, counters=vllm.counters | rare, gauges=vllm.gauges | {"speculative_tokens_per_step": 1})
    endpoint, known = MetricsEndpoint(), identity(ServerInfo(kind="tgi", model="m", version="1"))
    endpoint.config_ok = lambda: True
    rest = {"started_at": 1, "identity": known, "loop_lag": 0.0, "step": StepStatus(0, 1, 1, 1)}
    rest |= {"verdict": verdict_with_every_value(), "accepted_at": 1, "hourly_cost": 1}
    counts = dict.fromkeys(OBJECTIVE_SOURCES, 1)
    objective = ObjectiveStatus(rule="r", target_ratio=0.9, source="users", limit=1, good=counts, events=counts)
    rest |= {
        "gpu": GpuStatus(gpus=(Gpu(name="0", clock_mhz=1, celsius=1, watts=1, joules=1, use=1),), joules_per_token=1),
        "tap": TapStatus("", 1, 1, 1),
        "spans": SpansStatus("", {"busy": 1}, {"late": 1}, 1.0, {"other": 1}),
        "objectives": [objective],
    }
    views = [ServerView(Scrape(0, 1, found, None), 1, found, 1, 0, False) for found in (tgi, vllm)]
    endpoint.statuses = lambda: [
        TargetStatus(name="t", server=v, probes=(ProbeStatus("p", 1, 0),), **rest) for v in views
    ]
    stage = Stage(folder)
    stage.show(rest["verdict"])
    endpoint.history, endpoint.receivers = stage.history, lambda: [ReceiverStatus(name="slack-1")]
    endpoint.export = lambda: ExportStatus("", {"sent": 1})
    endpoint.fleets = lambda: [FleetStatus(name="f", succeeded=True, replicas=1)]
    figures = dict.fromkeys(("duration", "ttft", "tpot", "reported_time_per_token"), 1)
    figures = {f"{name}_seconds": value for name, value in figures.items()} | {"input_tokens": 1, "output_tokens": 1}
    figures |= {"phases": {"queue": 1}, "phase_source": "body", "inconsistency": "implausible", "empty": False}
    for probe, step in (("p", None), ("bench", 0)):
        endpoint.add_record("t", probe, Record(started_at=0, mode="stream", outcome="ok", step=step, **figures))
    endpoint.observe(RequestSettled("t", Request("tap", Record(started_at=0, mode="stream", outcome="ok", **figures))))
    return families(endpoint)


def metrics(found):
    for family in found:
        for sample in family.samples:
            yield f"metric {family.name} {family.type} {','.join(sorted(sample.labels.keys() - {'le'})) or '-'}"
