"""Open a stored run and work out all its metrics."""

import re
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from collector.base.errors import ConfigError
from collector.config.objectives import parse_objective
from collector.data.objective import Objective
from collector.data.record import Record
from collector.measure.advice import DOUBTS
from collector.results.cautions import Note, cautions
from collector.results.steps import summarise_step
from collector.results.store import MANIFEST, RECORDS, SCRAPES, Manifest, StoredScrape, read_lines, read_manifest
from collector.results.stored_config import without_text
from collector.results.summary import Summary
from collector.results.tally import Tally
from collector.results.timeline import Timeline
from collector.results.verdicts.conclusion import conclude, was_cut_for_time

_LONGEST_RUN_SECONDS = 366 * 86400
# Earlier releases took these names for metrics too, and stored the rules as they were written.
_FORMER_METRICS = {
    **dict.fromkeys(("duration", "request_duration", "e2e"), "latency"),
    "itl": "gap",
    "error_rate": "errors",
}


class StoredRun(NamedTuple):
    """This is a run that has been read from its folder, with all that is worked out from it."""

    folder: Path
    manifest: Manifest
    summary: Summary
    tallies: list[Tally]
    timeline: Timeline
    notes: list[Note]  # The summary has only their texts.

    def with_note(self, note: Note) -> "StoredRun":
        summary = structs.replace(self.summary, notes=[*self.summary.notes, note.text])
        return self._replace(summary=summary, notes=[*self.notes, note])


def _is_plausible(record: Record, step_count: int) -> bool:
    return (
        0 < record.duration_seconds < _LONGEST_RUN_SECONDS
        and 0 <= (record.offset_seconds or 0) < _LONGEST_RUN_SECONDS
        and record.step in range(step_count)
    )


def _stored_objective(rule: str) -> Objective:
    renamed = re.sub(r"^\w+", lambda name: _FORMER_METRICS.get(name[0].lower(), name[0]), rule)
    return parse_objective(renamed)._replace(text=rule)


def _objectives(folder: Path, manifest: Manifest) -> list[Objective]:
    try:
        return [_stored_objective(rule) for rule in manifest.config.get("slo", ())]
    except ValueError as error:
        raise ConfigError(f"{folder / MANIFEST}: is damaged: {error}") from None


def open_run(folder: Path) -> StoredRun:
    manifest = read_manifest(folder)
    manifest.config = without_text(manifest.config)
    timeline = Timeline()
    damaged: list[str] = []
    objectives = _objectives(folder, manifest)
    threshold = manifest.config.get("threshold_tps")
    tallies = [Tally(objectives, threshold, open_loop=not step.concurrency) for step in manifest.steps]
    for record in read_lines(folder / RECORDS, Record, damaged):
        if record.step is None or not _is_plausible(record, len(tallies)):
            damaged.append(f"a record of step {record.step} in {RECORDS}")
            continue
        tallies[record.step].add(record)
        timeline.add(record, manifest.steps[record.step].offset_seconds)

    brackets = []
    scrape_error = None
    for scrape in read_lines(folder / SCRAPES, StoredScrape, damaged):
        scrape_error = scrape_error or scrape.error
        if scrape.role != "during":
            brackets.append(scrape)
        timeline.add_scrape(scrape)
    steps = [
        summarise_step(manifest, index, tally, [scrape for scrape in brackets if scrape.step == index])
        for index, tally in enumerate(tallies)
    ]

    notes = [*cautions(manifest, steps, tallies, objectives), *map(Note, manifest.notes)]
    if scrape_error and any(step.requests.ok for step in steps):
        notes.append(Note(f"A scrape failed: {scrape_error}."))
    for reason in dict.fromkeys(step.gpu_note for step in steps if step.gpu_note):
        notes.append(Note(f"Joules a token are unknown, because {reason}."))
    if timeline.several_processes:
        notes.append(Note(f"Server metrics: {DOUBTS['several']}."))
    if damaged:
        text = f"{len(damaged)} stored lines could not be read and are left out, the first being {damaged[0]}."
        notes.append(Note(text))

    partial = not manifest.finished or any(step.partial and not was_cut_for_time(manifest, step) for step in steps)
    conclusion = conclude(manifest, steps, tallies)
    verdict = "inconclusive" if partial and conclusion.verdict == "passed" else conclusion.verdict
    summary = Summary(
        format=manifest.format,
        partial=partial,
        stopped_by=manifest.stopped_by,
        verdict=verdict,
        conclusion=conclusion.text,
        capacity=conclusion.capacity,
        first_missed=conclusion.first_missed,
        unconfirmed_capacity=conclusion.unconfirmed_capacity,
        plan=conclusion.plan,
        notes=[note.text for note in notes],
        steps=steps,
        started_at=manifest.started_at,
        server=manifest.server,
        config=manifest.config,
        versions=manifest.versions,
        host=manifest.host,
    )
    return StoredRun(folder, manifest, summary, tallies, timeline, notes)
