"""Answer the web UI's requests: for its files, and for what it shows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from collector import __version__
from collector.data.status import TargetStatus
from collector.history.incidents import find_incident
from collector.history.keeper import History
from collector.history.past import Past, Period
from exporters.web.live.context import context_of
from exporters.web.live.look_back import incident_document, period_document
from exporters.web.live.present import Document, fleet_document, target_document
from exporters.web.live.verdict import shown_verdict
from exporters.web.queries import NotFound, Query, period_of, whole_number

_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MOST_POINTS = 120
_USUAL_BUCKETS = 360
_FEWEST_BUCKETS = 30
_LONGEST_PERIOD = 400 * 86_400


@cache
def static_files() -> dict[str, tuple[bytes, str]]:
    """Return each file's bytes and content type, by the path that serves it. No other path reaches the disk."""
    found = {}
    for file in files(__package__).joinpath("static").iterdir():
        path = "/" if file.name == "index.html" else f"/static/{file.name}"
        found[path] = (file.read_bytes(), f"{_CONTENT_TYPES[PurePath(file.name).suffix]}; charset=utf-8")
    return found


def _period(past: Past, query: Query, now: float) -> Period:
    """A period that ends now does not reach back far before the history began."""
    step = past.steps[0]
    seconds = whole_number(query, "seconds", _USUAL_BUCKETS * step, _LONGEST_PERIOD)
    end = period_of({"to": query.get("to", str(now))}).end
    first = min(past.earliest() or now, end - _FEWEST_BUCKETS * step)
    start = period_of(query, max(end - seconds, first, 0), end).start
    return Period(max(start, end - _LONGEST_PERIOD), end)


@dataclass
class WebUi:
    """`note` is shown above everything else, as the demo's scene is. A bad query raises BadQuery."""

    history: History
    note: Callable[[], str | None] = lambda: None
    config_ok: Callable[[], bool] = lambda: True

    def present(self, statuses: list[TargetStatus], problem: str | None, troubles: list[str], query: Query) -> Document:
        """Describe the target that `query` names, or the only one, or else list them."""
        if problem is None and not self.config_ok():
            problem = "its last reload was refused, so the old config is still in force; see the log"
        document: Document = {
            "version": __version__,
            "now": self.history.clock(),
            "usual_seconds": _USUAL_BUCKETS * self.history.steps[0],
            "keep_seconds": self.history.limits.seconds,
            "has_folder": self.history.folder is not None,
            "problem": problem,
            "troubles": troubles,
            "note": self.note(),
            "target_count": len(statuses),
        }
        name = query.get("target") or (statuses[0].name if len(statuses) == 1 else None)
        if name is None:
            return {**document, "targets": fleet_document(statuses)}
        chosen = next((status for status in statuses if status.name == name), None)
        return {**document, "target": chosen and target_document(chosen, self.history.incidents)}

    def look_back(self, past: Past, statuses: Callable[[], Iterable[TargetStatus]], query: Query) -> Document:
        now, points = self.history.clock(), whole_number(query, "points", _MOST_POINTS, _MOST_POINTS)
        if "incident" in query:
            if (incident := find_incident(past, query["incident"])) is None:
                raise NotFound("this sidecar has no such incident; it may be another's, or older than what is kept")
            return incident_document(past, incident, points, now)
        name = query.get("target")
        document = period_document(past, _period(past, query, now), name, points)
        status = next((each for each in statuses() if each.name == name), None) if name else None
        return {**document, "context": status and context_of(shown_verdict(status), past, status.name, now)}
