"""A live page that is fed by hand, on a clock that the test moves."""

from msgspec import structs

from collector.data.observation import RequestSettled, VerdictReached
from collector.data.record import Record
from collector.data.request import Request
from collector.data.status import Identity, ProbeStatus, TargetStatus
from collector.data.verdict import Condition, Readings, Verdict
from collector.health.catalog import CONDITIONS
from exporters.web.live.history import History
from exporters.web.live.page import LivePage

START = 1_800_000_000.0
HEALTHY = {"queue": 0.01, "inference": 0.4, "outside": 0.002}
FINE = Condition(holds=False, level="ok", headline="No fault found", summary="All is well.")


def fault(headline, summary, since, alert="TokenThroughputDrop"):
    return Condition(
        holds=True, level="fault", headline=headline, summary=summary, since=since, severity="page", alert=alert
    )


class Stage:
    def __init__(self):
        self.now = START
        self.live = LivePage(History(clock=lambda: self.now))
        self.statuses = {}

    def judge(self, target="t", model="m", readings=None, labels=(), **given):
        """The first condition that is given heads the verdict."""
        first = next(iter(given.values()), FINE)
        verdict = Verdict(
            level=first.level,
            status=next((name for name in given if given[name].holds), "ok"),
            headline=first.headline,
            evidence=(first.summary,),
            conditions=given | {name: FINE for name in CONDITIONS if name not in given},
            readings=readings or Readings(),
            starting=False,
        )
        self.show(verdict, target, model, labels)

    def show(self, verdict, target="t", model="m", labels=()):
        self.statuses[target] = TargetStatus(
            name=target,
            labels=labels,
            started_at=START,
            identity=Identity("tgi", "TGI", model, "3"),
            server=None,
            probes=(ProbeStatus("default", 10, 0),),
            verdict=verdict,
        )
        self.live.observe(VerdictReached(target, verdict, labels))

    def request(self, phases=HEALTHY, tenant=None, target="t", **fields):
        """A probe, or with a tenant a user's request, which ends now."""
        fields = {"mode": "stream", "outcome": "ok", "duration_seconds": sum((phases or HEALTHY).values()), **fields}
        record = Record(started_at=self.now - fields["duration_seconds"], **fields)
        if record.outcome == "ok" and phases:
            record = structs.replace(record, phases=phases, phase_source="spans")
        if tenant:
            self.live.observe(RequestSettled(target, Request("tap", record, route="/generate", tenant=tenant)))
        else:
            self.live.observe(RequestSettled(target, Request("probe", record, probe="default")))

    def play(self, seconds, phases=HEALTHY, **holding):
        for _ in range(seconds // 10):
            self.now += 10
            self.request(phases)
            self.judge(**holding)

    def document(self, **query):
        return self.live.document(list(self.statuses.values()), None, query)

    def verdict(self):
        return self.document()["target"]["verdict"]
