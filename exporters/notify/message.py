"""The message about a fault. It stands by itself, and nothing that a tenant or a server wrote can act in it."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct, structs

from collector.base.redact import excerpt, printable
from collector.data.request import NO_TENANT
from collector.history.incidents import ENDINGS, Ending, Incident
from collector.history.usage import Usage
from exporters.formatting import counted, moment, seconds, span
from exporters.notify.faults import News

_NAMES_TOLD = 5
_MOST_TENANTS = 20
_SHORTEST_LINE = 60
# In chat, these mention people, make links or change the look of text. Each gives way to one that looks like it.
_LOOKALIKES = str.maketrans(
    {"@": "＠", "<": "‹", ">": "›", "[": "(", "]": ")", "`": "'", "*": "∗", "~": "∼", "&": "＆"}
)
_START_OF_A_LINK = re.compile(r":(?=//)|(?<=\bwww)\.", re.IGNORECASE)


class Message(Struct, frozen=True, kw_only=True):
    """A plain URL gets this as JSON. It is also saved while it waits, so a new field needs a default."""

    state: Literal["firing", "resolved", "test"]
    id: str  # This is the same in all messages about one fault.
    title: str
    text: str  # This is the whole message in words, the title included.
    severity: str = "warning"
    target: str | None = None
    url: str | None = None
    condition: str | None = None
    alert: str | None = None
    cause: str | None = None
    start: float | None = None
    end: float | None = None
    ending: str | None = None
    summary: str | None = None
    advice: str | None = None
    link: str | None = None
    targets: tuple[str, ...] = ()
    incidents: tuple[str, ...] = ()
    tenants: tuple[Usage, ...] = ()
    lines: tuple[str, ...] = ()  # These stand between the title and the link in `text`. A plain URL does not get them.

    def as_json(self) -> bytes:
        return msgspec.json.encode({name: value for name, value in structs.asdict(self).items() if name != "lines"})

    def body(self, most_chars: int) -> str:
        """Return the text without the title. If it is too long, the longest lines are cut, and never the link."""
        lines = list(self.lines or [self.text])
        link = _link_line(self.link, is_test=self.state == "test")
        length = max(map(len, lines))
        while length > _SHORTEST_LINE and len("\n".join([*lines, *link])) > most_chars:
            length -= 10
            lines = [excerpt(line, length) for line in lines]
        return "\n".join([*lines, *link])


def _link_line(link: str | None, is_test: bool = False) -> list[str]:
    return [f"{'Web UI' if is_test else 'Incident'}: {link}"] if link else []


def inert(text: str) -> str:
    return _START_OF_A_LINK.sub(lambda found: f"({found[0]})", printable(text).translate(_LOOKALIKES))


def _some_of(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _NAMES_TOLD:,} more" if len(names) > _NAMES_TOLD else ""
    return ", ".join(names[:_NAMES_TOLD]) + rest


def _endings(news: News) -> list[Ending]:
    """Return how the lead's condition last ended on each target."""
    last = {each.target: each.ending for each in news.incidents if each.condition == news.lead.condition}
    return [ending for ending in last.values() if ending]


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _subject(lead: Incident, targets: list[str], services: list[str]) -> str:
    if len(targets) == 1:
        return lead.target
    return f"{len(targets):,} replicas of {services[0]}" if len(services) == 1 else f"{len(targets):,} servers"


def _tenant(row: Usage) -> str:
    outcomes = {"failed": row.failed, "refused": row.refused, "hung up": row.hung_up}
    facts = [counted(row.requests, "request"), *(f"{count:,} {word}" for word, count in outcomes.items() if count)]
    if row.duration_seconds is not None:
        facts.append(f"mean latency {seconds(row.duration_seconds)}")
    return f"{'users' if row.tenant == NO_TENANT else row.tenant} ({', '.join(facts)})"


def who_is_hurt(tenants: list[Usage] | None, sees_users: bool, open_requests: int) -> str:
    """`tenants` is None if the history could not be read."""
    waiting = f" The tap has {counted(open_requests, 'request')} open." if open_requests else ""
    if tenants:
        return f"{_some_of([_tenant(row) for row in tenants])}.{waiting}"
    if not sees_users:
        return "Possibly all its users. With --tap, the sidecar could name them."
    why = "The history could not be read." if tenants is None else "No user's request has ended in this time."
    return why + waiting


def _story(news: News, start: float, end: float | None, now: float) -> list[tuple[str, str | None]]:
    lead = news.lead
    others = _distinct(
        each.headline for each in news.incidents if each.end is None and each.condition != lead.condition
    )
    also = "; ".join(others) + "." if others else None
    explained = next((each for each in (lead, *news.incidents) if each.cause), lead)
    likely = ("Likely cause", explained.why())
    if end is None:
        since = f"{moment(start)}, {span(now - start)} ago."
        return [("What", lead.summary), ("Also", also), ("Since", since), likely]
    endings = _distinct(ENDINGS[ending] for ending in _endings(news))
    when = f"{moment(start)} to {moment(end)}, {span(end - start)}. {' '.join(endings)}"
    return [("When", when), ("What", f"{lead.summary} {lead.how_bad() or ''}"), likely, ("Still open", also)]


def message_of(news: News, tenants: list[Usage], hurt: str, ui_url: str | None, now: float) -> Message:
    lead, has_ended = news.lead, news.change == "ended"
    targets = _distinct(each.target for each in (lead, *news.incidents))
    services = _distinct(each.service for each in (lead, *news.incidents))
    start = min(each.start for each in news.incidents)
    end = max(each.end for each in news.incidents if each.end is not None) if has_ended else None
    severity = lead.severity if has_ended else lead.present_severity or lead.severity
    has_recovered = all(ending == "recovered" for ending in _endings(news))
    word = {
        "opened": "Fault" if severity == "page" else "Warning",
        "worsened": "Worse",
        "ended": "Resolved" if has_recovered else "No longer seen",
    }[news.change]
    title = inert(f"{word}: {_subject(lead, targets, services)}: {lead.headline}")
    facts = [
        ("Affected", _some_of(targets) if len(targets) > 1 else None),
        *_story(news, start, end, now),
        ("Who was hurt" if has_ended else "Who is hurt", hurt),
        ("What to do", None if has_ended else lead.advice),
    ]
    link = f"{ui_url}/#incident={lead.id}" if ui_url else None
    address = f" at {printable(lead.url).translate(_LOOKALIKES)}" if lead.url else ""
    lines = (f"Server: {inert(lead.target)}{address}", *(f"{name}: {inert(text)}" for name, text in facts if text))
    return Message(
        state="resolved" if has_ended else "firing",
        id=news.fault_id,
        title=title,
        text="\n".join([title, *lines, *_link_line(link)]),
        lines=lines,
        severity=severity,
        start=start,
        end=end,
        ending=lead.ending if has_ended else None,
        link=link,
        targets=tuple(targets),
        incidents=tuple(each.id for each in news.incidents),
        tenants=tuple(tenants[:_MOST_TENANTS]),
        **{name: getattr(lead, name) for name in ("target", "url", "condition", "alert", "cause", "summary", "advice")},
    )


def trial_message(targets: Sequence[str], ui_url: str | None, now: float) -> Message:
    title, link = "Test: tokenpulse can reach you", f"{ui_url}/" if ui_url else None
    line = inert(f"Incidents of {_some_of(targets) or 'its targets'} will be told here. Nothing is wrong.")
    text = "\n".join([title, line, *_link_line(link, is_test=True)])
    return Message(
        state="test", id=f"test-{now:.0f}", title=title, text=text, lines=(line,), link=link, targets=tuple(targets)
    )
