"""Conduct a load test: tell the workers what to do, and store what they report."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from collector.bench import search
from collector.bench.plan import levels, make_step, warmup_of
from collector.bench.pool import Handle, WorkerLost
from collector.bench.schedule import Share
from collector.bench.scraping import Scraping
from collector.bench.worker import Brief, WorkerReport
from collector.config.load_test import LoadTest
from collector.data.record import Record
from collector.data.status import StepStatus, TargetStatus
from collector.data.step import Step
from collector.net.upstream import Upstream
from collector.results.steps import summarise_step
from collector.results.store import RECORDS, SCRAPES, RunWriter, StepLog
from collector.results.tally import Tally
from collector.servers.server_info import ServerInfo

_POLL = 0.05
_HOPELESS = ("unreachable", "unauthorized", "invalid", "bad_reply")
_GIVE_UP_AFTER = 20
_decode = msgspec.json.Decoder(Record).decode_lines


class Coordinator:
    """`on_progress` gets the current step, whether it is a warm-up, and the records since its last call."""

    def __init__(
        self, job: LoadTest, server: ServerInfo, brief: Brief, workers: list[Handle], writer: RunWriter
    ) -> None:
        self._job, self._brief, self._writer = job, brief, writer
        self._workers = dict(enumerate(workers))
        self._start = time.perf_counter()
        self._scraping = Scraping(Upstream(job.target), server, self._start)
        self._current: StepStatus | None = None
        self._hopeless: int | None = 0  # None once any request has shown that the settings can work
        self.on_progress: Callable[[Step, bool, list[Record]], None] = lambda step, warmup, records: None

    def stop(self, reason: str) -> None:
        """Safe to call from a signal handler."""
        self._writer.manifest.stopped_by = self._writer.manifest.stopped_by or reason

    @property
    def _stopping(self) -> bool:
        return self._writer.manifest.stopped_by is not None

    def statuses(self) -> list[TargetStatus]:
        manifest, view = self._writer.manifest, self._scraping.view()
        name, began = self._job.target.name, manifest.started_at
        return [TargetStatus(name=name, started_at=began, identity=manifest.server, server=view, step=self._current)]

    def run(self) -> None:
        load, manifest = self._job.load, self._writer.manifest
        planned = list(levels(load, self._brief.timed_trace))
        verdicts: dict[float, bool] = {}
        try:
            while planned and not self._stopping:
                level = planned.pop(0)
                step = make_step(load, len(manifest.steps), level)
                if load.warmup:
                    for _ in self._offer(warmup_of(step, load.warmup), None):
                        pass
                tally = self._measure(step)
                if tally and level is not None:
                    verdicts[level] = summarise_step(manifest, step.index, tally, self._scraping.brackets).passed
                    planned += filter(None, [search.next_level(verdicts, load.search_max, whole=not load.rate)])
            manifest.finished = not self._stopping
        finally:
            self._scraping.close()
        self._writer.save_manifest()

    def _measure(self, step: Step) -> Tally | None:
        """A search needs its figures at once. Otherwise they are worked out from the stored run, at the end."""
        log = StepLog(concurrency=step.concurrency, rate=step.rate, duration=step.duration, offset_seconds=0.0)
        tally = (
            Tally(self._job.load.slo, self._job.load.threshold_tps, not step.concurrency)
            if self._job.load.search
            else None
        )
        count = successes = 0
        for records in self._offer(step, log):
            count += len(records)
            successes += sum(record.outcome == "ok" for record in records)
            if tally:
                for record in records:
                    tally.add(record)
        log.records, log.finished = count, not self._stopping
        if log.finished:
            self._scraping.end_step(step.index, successes)
        self._writer.append(SCRAPES, self._scraping.take_lines())
        self._writer.save_manifest()
        return tally if log.finished else None

    def _offer(self, step: Step, log: StepLog | None) -> Iterator[list[Record]]:
        """Run a step, or without a log its warm-up, and yield its records as they come."""
        total = len(self._workers)
        if not self._stopping:
            self._ask("prepare", lambda index: (step, Share(index, total)))
        if log and not self._stopping:
            self._scraping.begin_step(step.index)
        if self._stopping:
            return
        if log:
            log.offset_seconds = time.perf_counter() - self._start
            self._writer.manifest.steps.append(log)
            self._writer.save_manifest()
        wall_start = self._writer.manifest.started_at + time.perf_counter() - self._start
        self._ask("start", lambda index: (wall_start,))
        told_to_stop = False
        while True:
            time.sleep(_POLL)
            if self._stopping and not told_to_stop:
                told_to_stop = bool(self._ask("stop"))
            reports: list[WorkerReport] = self._ask("poll")
            yield self._take(step, log, reports)
            if all(report.cpu_share is not None for report in reports):
                return

    def _take(self, step: Step, log: StepLog | None, reports: list[WorkerReport]) -> list[Record]:
        lines = b"".join(report.lines for report in reports)
        records = _decode(lines)
        if log:
            self._writer.append(RECORDS, lines)
            self._writer.append(SCRAPES, self._scraping.take_lines())
            log.cpu_share = max((report.cpu_share for report in reports if report.cpu_share), default=None)
        self._current = StepStatus(step.index, step.concurrency, step.rate, sum(r.in_flight for r in reports))
        self.on_progress(step, log is None, records)
        if self._hopeless is not None:
            lost_causes = all(record.outcome in _HOPELESS for record in records)
            self._hopeless = self._hopeless + len(records) if lost_causes else None
            if log and step.duration and (self._hopeless or 0) >= _GIVE_UP_AFTER:
                self.stop("every request failed")
        return records

    def _ask(self, method: str, arguments: Callable[[int], tuple[Any, ...]] = lambda index: ()) -> list[Any]:
        """Call all workers at once. Losing one ends the run, because the rest would offer less load than was asked."""
        pending = {index: worker.call(method, *arguments(index)) for index, worker in self._workers.items()}
        answers = []
        for index, answer in pending.items():
            try:
                answers.append(answer())
            except WorkerLost as error:
                del self._workers[index]
                self.stop(f"worker {index} was lost: {error}")
        return answers
