"""A history and a web UI that are fed by hand, on a clock that the test moves."""

import msgspec
from msgspec import structs

from collector.data.observation import RequestSettled, ScrapeFinished, ServerDetected, VerdictReached
from collector.data.record import Record
from collector.data.request import Request
from collector.data.snapshot import Scrape, Snapshot
from collector.data.status import Identity, ProbeStatus, TargetStatus
from collector.data.verdict import Condition, Readings, Verdict
from collector.health.catalog import CONDITIONS
from collector.history.keeper import History
from collector.history.thinning import Limits
from exporters.web.incidents import incidents_document
from exporters.web.live.ui import WebUi
from exporters.web.requests import requests_document

START = 1_800_000_000.0
DAY = 86_400
LIMITS = Limits(14 * DAY, 1 << 30)
HEALTHY = {"queue": 0.01, "inference": 0.4, "outside": 0.002}
FINE = Condition(holds=False, level="ok", headline="No fault found", summary="All is well.")


def fault(headline, summary, since, alert="TokenThroughputDrop", **more):
    grading = {"level": "fault", "severity": "page", "confirmed": True, "first_step": "Look at it."} | more
    return Condition(holds=True, headline=headline, summary=summary, since=since, alert=alert, **grading)


def warning(headline, summary, since, alert="TokenThroughputDegraded", **more):
    return fault(headline, summary, since, alert, level="warning", severity="warning", **more)


def as_json(document):
    return msgspec.json.decode(msgspec.json.encode(document))


class Stage:
    """Without a folder, the history is in memory."""

    def __init__(self, folder=None, limits=LIMITS, now=START):
        self.now, self.folder, self.limits = now, folder, limits
        self.settings = {}  # These are further fields of each target's status.
        self._open()

    def _open(self):
        self.history = History(self.folder, self.limits, clock=lambda: self.now)
        self.live = WebUi(self.history)
        self.statuses = {}

    def restart(self, after=5):
        assert self.history.close()
        self.now += after
        self._open()

    def judge(self, target="t", model="m", readings=None, labels=(), releases=(), **given):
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
            lead=next(iter(given)) if first.holds else None,
        )
        self.show(verdict, target, model, labels, releases)

    def show(self, verdict, target="t", model="m", labels=(), releases=()):
        before = self.statuses.get(target)
        status = self.statuses[target] = TargetStatus(
            name=target,
            url="http://llm.internal:8080",
            labels=labels,
            started_at=START,
            identity=Identity("tgi", "TGI", model, "3"),
            server=None,
            probes=(ProbeStatus("default", 10, 0),),
            verdict=verdict,
            **self.settings,
        )
        if before is None or (before.labels, before.identity) != (labels, status.identity):
            self.history.follow(self.statuses.values())
            self.history.observe(ServerDetected(target, self.now, status.identity))
        self.history.observe(VerdictReached(target, verdict, labels, releases))
        self.history.tick()

    def remove(self, *targets):
        for target in targets:
            del self.statuses[target]
        self.history.follow(self.statuses.values())

    def request(self, phases=HEALTHY, tenant=None, target="t", model=None, source="tap", prompt_bytes=None, **fields):
        """A probe, or with a tenant a user's request, which ends now."""
        fields = {"mode": "stream", "outcome": "ok", "duration_seconds": sum((phases or HEALTHY).values()), **fields}
        record = Record(started_at=self.now - fields["duration_seconds"], **fields)
        if record.outcome == "ok" and phases:
            record = structs.replace(record, phases=phases, phase_source="spans")
        if tenant:
            request = Request(source, record, route="/generate", tenant=tenant, model=model, prompt_bytes=prompt_bytes)
        else:
            request = Request("probe", record, probe="default")
        self.history.observe(RequestSettled(target, request))

    def scrape(self, running, target="t"):
        self.history.observe(
            ScrapeFinished(target, Scrape(self.now, 0, Snapshot(gauges={"requests_running": running})))
        )

    def play(self, seconds, phases=HEALTHY, **holding):
        for _ in range(seconds // 10):
            self.now += 10
            self.request(phases)
            self.judge(**holding)

    def document(self, **query):
        return self.live.present(list(self.statuses.values()), None, [], query)

    def verdict(self):
        return self.document()["target"]["verdict"]

    def read(self, make_document):
        with self.history.reading() as past:
            return as_json(make_document(past))

    def past(self, target="t", **query):
        query = {name.rstrip("_"): str(value) for name, value in {"target": target, **query}.items() if value}
        return self.read(lambda past: self.live.look_back(past, self.statuses.values, query))

    def incidents(self):
        """The oldest comes first."""
        return self.read(lambda past: incidents_document(past, {}))[::-1]

    def requests(self, **query):
        query = {name.rstrip("_"): str(value) for name, value in query.items()}
        return self.read(lambda past: requests_document(past, query, 1, self.now))
