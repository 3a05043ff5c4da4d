"""Say what is unknown about a target, and how to get it. None means that nothing is missing."""

from collector.base.mappings import drop_none
from collector.data.snapshot import ServerView
from collector.data.status import TargetStatus
from collector.measure.history import Doubt
from collector.servers.profile import Profile

DOUBTS: dict[Doubt, str] = {
    "damaged": "the metrics endpoint has lost counters that it had, as when it is cut short; its counters are withheld",
    "restart": "the counters have started over, as after a restart; they are withheld for one scrape",
    "several": (
        "several processes answer at the metrics URL, as behind a load balancer, so its figures are withheld; "
        "watch each replica (see docs/guides/fleets.md), or give --metrics-url none"
    ),
}


def about_target(status: TargetStatus, profile: Profile, scrapes: bool, about_probes: dict[str, str]) -> dict[str, str]:
    """Return all that a sidecar lacks of one target, by topic. Nothing is guessed of a server that has not answered."""
    found: dict[str, str | None] = dict(about_probes)
    for topic in ("phases_stream", "phases_plain"):
        if topic in about_probes and profile.spans:
            found[topic] = _about_spans(status, about_probes[topic])
    if not scrapes:
        found["metrics"] = "Server metrics: they are turned off; leave out --metrics-url none."
    elif status.identity:
        found["metrics"] = about_metrics(status.server, profile)
    if not status.probes:
        found["probes"] = "Probes: they are off; give --interval 10s."
    if not status.tap:
        lacking = "tenants, failures and the time outside the server are" if status.spans else "they are"
        either = " or --spans HOST:PORT" if profile.spans and not status.spans else ""
        found["users"] = f"Users' own requests: {lacking} not seen; give --tap HOST:PORT{either}."
    return drop_none(found)


def _about_spans(status: TargetStatus, without_spans: str) -> str | None:
    if status.spans is None:
        return f"{without_spans} The server's spans would give them; see --spans."
    if not status.spans.results.get("joined"):
        return f"Phases: no span of a probe has arrived at {status.spans.address}; check the server's OTLP endpoint."
    return None


def about_failed_scrape(view: ServerView, profile: Profile) -> str:
    """Suggest a server flag only if the metrics endpoint is missing and has never worked."""
    error = view.last.error if view.last else None
    needs_a_flag = view.last and view.last.endpoint_is_missing and view.age is None
    return f"{error}; {profile.metrics_advice}" if needs_a_flag else str(error)


def about_metrics(view: ServerView | None, profile: Profile) -> str | None:
    if view is None:
        return f"Server metrics: {profile.metrics_advice}."
    if view.last and view.last.error:
        return f"Server metrics: {about_failed_scrape(view, profile)}."
    if view.several_processes:
        return f"Server metrics: {DOUBTS['several']}."
    if view.snapshot and view.snapshot.caveat:
        return f"Server metrics: {view.snapshot.caveat}."
    return None
