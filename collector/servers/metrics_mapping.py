"""The part of a Profile that describes the server's metrics endpoint."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec import structs

from collector.base import limits
from collector.config.address import Address
from collector.data.snapshot import Engine, Snapshot
from collector.protocols.exposition import Exposition
from collector.protocols.process_start import process_start
from collector.protocols.prometheus_text import has_family, has_prefix, parse_exposition
from collector.servers.routes import Route

USUAL_PATH = "/metrics"
OTHER_MODELS = "the metrics have several models and none by this name; give --model as they spell it"
_MAIN_FIGURES = {
    "requests_waiting": "the queue",
    "requests_running": "the running requests",
    "output_tokens": "the output token counter",
}


def numbered_engines(noun: str, engines: Mapping[str, Engine]) -> dict[str, Engine]:
    """Name the engines, if there are several. Only a number gets into a name, which recordings and alerts hold."""
    named = {f"{noun} {label}": engine for label, engine in engines.items() if re.fullmatch("[0-9]{1,4}", label)}
    return named if 1 < len(named) <= limits.ENGINES else {}


@dataclass(frozen=True, kw_only=True)
class MetricsMapping:
    """How to read the server's metrics endpoint."""

    prefix: str  # A colon in the prefix is written as an underscore.
    other_prefixes: tuple[str, ...] = ()  # Products that embed the server give its metrics these prefixes.
    telltale: str | None = None  # Where a prefix is empty, this family shows that the scrape is this server's.
    families: tuple[str, ...]  # These are the families that `snapshot` reads, without the prefix.
    snapshot: Callable[[Exposition, str | None], Snapshot]  # The second argument is the model.
    times_requests: bool = False  # If this is true, scrapes around a request can account for it.
    prompts_counted_on_arrival: bool = False  # Each Snapshot gets this as its field of the same name.
    shows_sleep: bool = False  # The scrape may say whether the server is asleep.
    path: str = USUAL_PATH  # This is under the server's root. Detection tries it on unknown servers too.
    address: Callable[[Address, Route], Address | None] | None = None  # This replaces `path`, as for another port.
    main_figures: tuple[str, ...] = tuple(_MAIN_FIGURES)  # A user is told if the scrape lacks one of these.
    complete_from_start: bool = False  # Otherwise a family may appear only when a request has finished.

    def is_spelled(self, text: str, prefix: str) -> bool:
        """Tell whether a scrape has this server's metrics under this prefix."""
        if prefix:
            return has_prefix(text, prefix)
        return self.telltale is not None and has_family(text, self.telltale)

    def read(self, text: str, model: str | None) -> Snapshot:
        """This raises ExpositionError for a scrape that is broken, or is about something else."""
        prefixes = (self.prefix, *self.other_prefixes)
        found = next((prefix for prefix in prefixes if self.is_spelled(text, prefix)), None)
        exposition = parse_exposition(text, next(filter(None, prefixes)) if found is None else found, self.families)
        snapshot = self.snapshot(exposition, model)
        is_explained = snapshot.caveat and not (snapshot.gauges or snapshot.counters)
        caveats = (snapshot.caveat, None if found is None or is_explained else self._lack(snapshot))
        return structs.replace(
            snapshot,
            prompts_counted_on_arrival=self.prompts_counted_on_arrival,
            process_started=process_start(text),
            caveat="; ".join(filter(None, caveats)) or None,
        )

    def _lack(self, snapshot: Snapshot) -> str | None:
        lacking = [_MAIN_FIGURES[name] for name in self.main_figures if name not in snapshot.gauges | snapshot.counters]
        durations = snapshot.histograms.get("request_duration")
        has_served = snapshot.requests.get("ok") or (durations and durations.count)
        may_still_come = not (self.complete_from_start or has_served) and len(lacking) < len(self.main_figures)
        if not lacking or may_still_come:
            return None
        return f"the metrics endpoint lacks {' and '.join(lacking)}"
