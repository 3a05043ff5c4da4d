"""A live page that is fed by hand, on a clock that the test moves."""

from collector.data.health import CONDITIONS, Condition, Health, Readings
from msgspec import structs

from collector.data.observation import ProbeFinished, RequestSettled, ScrapeFinished, VerdictReached
from collector.data.record import Record
from collector.data.request import Request
from collector.data.snapshot import Scrape
from collector.data.status import Identity, ProbeStatus, TargetStatus
from exporters.web.live.history import History
from exporters.web.live.page import LivePage

START = 1_800_000_000.0
HEALTHY = {"queue": 0.01, "inference": 0.4, "outside": 0.002}


class Stage:
    def __init__(self):
        self.now = START
        self.live = LivePage(History(clock=lambda: self.now))
        self.statuses = {}

    def judge(self, target="t", status=None, model="m", readings=None, labels=(), **holding):
        conditions = {name: Condition(False, f"{name} is fine.") for name in CONDITIONS} | holding
        status = status or next((name for name in CONDITIONS if conditions[name].holds), "ok")
        health = Health(status=status, conditions=conditions, readings=readings or Readings(), starting=False)
        self.statuses[target] = TargetStatus(
            name=target,
            labels=labels,
            started_at=START,
            identity=Identity("tgi", "TGI", model, "3"),
            server=None,
            probes=(ProbeStatus("default", 10, 0),),
            health=health,
        )
        self.live.observe(VerdictReached(target, health, labels))

    def request(self, phases=HEALTHY, tenant=None, target="t", **fields):
        """A probe, or with a tenant a user's request, which ends now."""
        fields = {"mode": "stream", "outcome": "ok", "duration_seconds": sum((phases or HEALTHY).values()), **fields}
        record = Record(started_at=self.now - fields["duration_seconds"], **fields)
        if record.outcome == "ok" and phases:
            record = structs.replace(record, phases=phases, phase_source="spans")
        if tenant:
            self.live.observe(RequestSettled(target, Request("tap", record, route="/generate", tenant=tenant)))
        else:
            self.live.observe(ProbeFinished(target, 0, "default", record))
            self.live.observe(RequestSettled(target, Request("probe", record, probe="default")))

    def scrape(self, snapshot):
        self.live.observe(ScrapeFinished("t", Scrape(0, 0, snapshot)))

    def play(self, seconds, phases=HEALTHY, **holding):
        for _ in range(seconds // 10):
            self.now += 10
            self.request(phases)
            self.judge(**holding)

    def document(self, **query):
        return self.live.document(list(self.statuses.values()), None, query)

    def verdict(self):
        return self.document()["target"]["verdict"]
