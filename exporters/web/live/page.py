"""Answer the live page's requests: for its files, and for what it shows."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from collector import __version__
from collector.data.observation import Observation
from collector.data.status import TargetStatus
from exporters.roster import Roster
from exporters.web.live.documents import Document, fleet_document, target_document
from exporters.web.live.history import History
from exporters.web.requests import BadQuery, RequestLog

_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MOST_POINTS = 120


@cache
def static_files() -> dict[str, tuple[bytes, str]]:
    """Return each file's bytes and content type, by the path that serves it. No other path reaches the disk."""
    found = {}
    for file in files(__package__).joinpath("static").iterdir():
        path = "/" if file.name == "index.html" else f"/static/{file.name}"
        found[path] = (file.read_bytes(), f"{_CONTENT_TYPES[PurePath(file.name).suffix]}; charset=utf-8")
    return found


def _whole_number(query: Mapping[str, str], name: str, most: int) -> int:
    text = query.get(name, str(most))
    if not (re.fullmatch("[0-9]{1,6}", text) and 0 < int(text) <= most):
        raise BadQuery(f"{name} goes from 1 to {most}")
    return int(text)


@dataclass
class LivePage:
    """This is a sink of observations. `note` is shown above everything else, as the demo's scene is."""

    history: History = field(default_factory=History)
    requests: RequestLog = field(default_factory=RequestLog)
    note: Callable[[], str | None] = lambda: None
    config_ok: Callable[[], bool] = lambda: True
    _roster: Roster = field(default_factory=Roster, init=False)

    def observe(self, observation: Observation) -> None:
        if self._roster.admits(observation):
            self.history.observe(observation)
            self.requests.observe(observation)

    def keep_only(self, statuses: list[TargetStatus]) -> None:
        """Forget the targets that have gone, and the past of those whose labels have changed."""
        staying = self._roster.update(statuses)
        self.history.keep_only(staying)
        self.requests.keep_only(status.name for status in staying)

    def document(self, statuses: list[TargetStatus], problem: str | None, query: Mapping[str, str]) -> Document:
        """Describe the target that `query` names, or the only one, or else list them. A bad query raises BadQuery."""
        if problem is None and not self.config_ok():
            problem = "its last reload was refused, so the old config is still in force; see the log"
        document: Document = {
            "version": __version__,
            "now": self.history.clock(),
            "history_seconds": self.history.seconds,
            "problem": problem,
            "note": self.note(),
            "target_count": len(statuses),
        }
        name = query.get("target") or (statuses[0].name if len(statuses) == 1 else None)
        chosen = next((status for status in statuses if status.name == name), None)
        if chosen is None:
            return {**document, "targets": fleet_document(statuses)}
        seconds = _whole_number(query, "seconds", int(self.history.seconds))
        points = _whole_number(query, "points", _MOST_POINTS)
        return {**document, "target": target_document(chosen, self.history, seconds, points)}
