"""Conduct a load test: tell the workers what to do, and store what they report."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from collector.base.redact import redact
from collector.bench.plan import levels, log_of, make_step, warmup_of
from collector.bench.pool import WorkerHandle, WorkerLost
from collector.bench.schedule import WorkerShare
from collector.bench.scraping import StepScraper
from collector.bench.search import MOST_STEPS, Search
from collector.bench.sizing import SizingSearch
from collector.bench.vigil import Vigil
from collector.bench.worker import WorkerInfo, WorkerReport
from collector.config.load_test import LoadTest
from collector.data.record import Record
from collector.data.status import StepStatus, TargetStatus
from collector.data.step import Step
from collector.net.upstream import Upstream
from collector.results.steps import summarise_step
from collector.results.store import RECORDS, SCRAPES, RunWriter, StepLog
from collector.results.tally import Tally
from collector.servers.server_info import ServerInfo

_POLL_SECONDS = 0.05
_SAVE_SECONDS = 1
_decode_records = msgspec.json.Decoder(Record).decode_lines


class Coordinator:
    """The coordinator runs the steps one after another, on workers that are already set up.

    `on_progress` is called with the current step, whether it is a warm-up, and the records since its last call.
    """

    def __init__(
        self,
        test: LoadTest,
        server: ServerInfo,
        vigil: Vigil,
        worker_info: WorkerInfo,
        workers: list[WorkerHandle],
        writer: RunWriter,
    ) -> None:
        self.workload_notes = worker_info.notes
        self._test = test
        self._timed_trace = worker_info.timed_trace
        self._writer = writer
        self._manifest = writer.manifest
        self._workers = dict(enumerate(workers))
        self._start = time.perf_counter()
        self._scraper = StepScraper(Upstream(test.target), server, self._start)
        self._current: StepStatus | None = None
        self._vigil = vigil
        self.on_progress: Callable[[Step, bool, list[Record]], None] = lambda step, warmup, records: None

    def stop(self, reason: str) -> None:
        """End the run early. The first reason is kept. A signal handler may call this."""
        self._manifest.stopped_by = self._manifest.stopped_by or reason

    @property
    def _stopping(self) -> bool:
        return self._manifest.stopped_by is not None or self._manifest.out_of_time

    @property
    def seconds_left(self) -> float:
        """This is infinite unless the test is a search with a time limit."""
        return self._start + (self._test.load.search_for or math.inf) - time.perf_counter()

    def statuses(self) -> list[TargetStatus]:
        status = TargetStatus(
            name=self._test.target.name,
            url=redact(self._test.target.url.shown),
            started_at=self._manifest.started_at,
            identity=self._manifest.server,
            server=self._scraper.view(),
            step=self._current,
            gpu=self._scraper.gpus.status if self._scraper.gpus else None,
        )
        return [status]

    def run(self) -> None:
        load = self._test.load
        planned = levels(load, self._timed_trace)
        try:
            if load.search and load.scale and self._manifest.traffic:
                self._search(SizingSearch(load.scale[0], load.search_max, self._manifest.traffic))
            elif load.search:
                self._search(Search(load, planned[0] or 1))
            else:
                for level in planned:
                    self._measure(make_step(load, len(self._manifest.steps), level))
            self._manifest.finished = self._manifest.stopped_by is None
        finally:
            self._scraper.close()
        self._writer.save_manifest()

    def _search(self, search: Search | SizingSearch) -> None:
        """A search needs each result at once. Other results are worked out later, from the stored run."""
        load, steps = self._test.load, self._manifest.steps
        while not self._stopping and (trial := search.next_trial(self.seconds_left)):
            if len(steps) == MOST_STEPS:
                self.stop(f"the results did not settle in {MOST_STEPS} steps")
                return
            step = make_step(load, len(steps), trial.level, trial.stretch, trial.confirming)
            tally = Tally(load.slo, load.threshold_tps, open_loop=not step.concurrency)
            if not self._measure(step, tally, trial.hurried):
                return
            search.record(trial, summarise_step(self._manifest, len(steps) - 1, tally, self._scraper.brackets), tally)
        self._manifest.out_of_time = search.is_out_of_time

    def _measure(self, step: Step, tally: Tally | None = None, hurried: bool = False) -> bool:
        """Run and store a step, after its warm-up, and return whether it ran to its end."""
        load = self._test.load
        if load.warmup:
            for _ in self._run_step(warmup_of(step, load.warmup), log=None):
                pass
        log = log_of(step, hurried)
        count = successes = 0
        for records in self._run_step(step, log):
            count += len(records)
            successes += sum(record.outcome == "ok" for record in records)
            if tally:
                for record in records:
                    tally.add(record)
        log.records = count
        if self._scraper.gpus:
            log.gpu = self._scraper.gpus.take_use(self._start + log.offset_seconds, time.perf_counter())
        log.finished = not self._stopping
        if log.finished:
            self._scraper.end_step(step.index, successes)
            self._check_server(log)
        self._writer.append(SCRAPES, self._scraper.take_lines())
        self._writer.save_manifest()
        return log.finished

    def _check_server(self, log: StepLog) -> None:
        """Stop the run if the server has gone or changed, because further steps would measure something else."""
        if self._vigil.is_gone:
            self.stop("the server stopped answering")
        elif other := self._vigil.other_server():
            log.server_after = other
            self.stop(f"the server became {other}")

    def _run_step(self, step: Step, log: StepLog | None) -> Iterator[list[Record]]:
        """Run a step and yield its records as they come. A warm-up has no log, and nothing of it is stored."""
        worker_count = len(self._workers)
        if not self._stopping:
            self._call_workers("prepare", lambda index: (step, WorkerShare(index, worker_count)))
        if log and not self._stopping:
            self._scraper.begin_step(step.index)
        if self._stopping:
            return
        if log:
            log.offset_seconds = time.perf_counter() - self._start
            self._manifest.steps.append(log)
            self._writer.save_manifest()
        wall_start = self._manifest.started_at + time.perf_counter() - self._start
        self._call_workers("start", lambda index: (wall_start,))
        told_to_stop = False
        while True:
            time.sleep(_POLL_SECONDS)
            self._manifest.out_of_time = self.seconds_left <= 0
            if self._stopping and not told_to_stop:
                self._call_workers("stop")
                told_to_stop = True
            reports: list[WorkerReport] = self._call_workers("poll")
            yield self._take_reports(step, log, reports)
            if all(report.done for report in reports):
                return

    def _take_reports(self, step: Step, log: StepLog | None, reports: list[WorkerReport]) -> list[Record]:
        lines = b"".join(report.lines for report in reports)
        records = _decode_records(lines)
        if log:
            self._writer.append(RECORDS, lines)
            self._writer.append(SCRAPES, self._scraper.take_lines())
            log.cpu_share = max((report.cpu_share for report in reports if report.cpu_share), default=None)
            log.unsent = sum(report.unsent for report in reports)
            ran_seconds = time.perf_counter() - self._start - log.offset_seconds
            if ran_seconds >= (log.ran_seconds or 0) + _SAVE_SECONDS:
                log.ran_seconds = ran_seconds
                self._writer.save_progress()
        in_flight = sum(report.in_flight for report in reports)
        self._current = StepStatus(step.index, step.concurrency, step.rate, in_flight)
        self.on_progress(step, log is None, records)
        self._vigil.add(records)
        if self._vigil.is_hopeless and log and step.duration:
            self.stop("every request failed")
        return records

    def _call_workers(self, method: str, arguments: Callable[[int], tuple[Any, ...]] = lambda index: ()) -> list[Any]:
        """Call all workers at once. Losing one ends the run, because the rest would offer less load than was asked."""
        pending = {index: worker.call(method, *arguments(index)) for index, worker in self._workers.items()}
        answers = []
        for index, wait_for_answer in pending.items():
            try:
                answers.append(wait_for_answer())
            except WorkerLost as error:
                del self._workers[index]
                self.stop(f"worker {index} was lost: {error}")
        return answers
