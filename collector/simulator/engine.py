"""Admission, the queue and continuous batching."""

import asyncio
from collections.abc import Callable

from collector.simulator import failures, tokens, validation
from collector.simulator.cache import PrefixCache
from collector.simulator.clock import now, pause, timer_delay
from collector.simulator.dialect import Dialect
from collector.simulator.failures import Failure
from collector.simulator.faults import Faults
from collector.simulator.job import Job
from collector.simulator.metrics import Metrics
from collector.simulator.settings import Settings
from collector.simulator.timings import TimingLog, timing_of

# A step begins when the last was due to end, so a late timer is made up for. A stall beyond this is not: it would
# come out as a burst of tokens.
MAX_CATCH_UP = 0.01


class Engine:
    """One life of the server: a restart makes a new one, with empty metrics and an empty cache."""

    def __init__(self, settings: Settings, dialect: Dialect, faults: Faults, log: TimingLog) -> None:
        self.settings = settings
        self.dialect = dialect
        self.faults = faults
        self.metrics = Metrics(settings, dialect)
        self._log = log
        self._cache = PrefixCache(settings.prefix_cache_tokens if dialect.since_2_3 else 0)
        self._admitted: set[Job] = set()
        # Each in order of arrival, with the time of it. Placed jobs have a slot in the batch, and no prefill yet.
        self._queue: dict[Job, float] = {}
        self._placed: dict[Job, float] = {}
        self._running: list[Job] = []
        self._unnoticed_drops = 0
        self._due = 0.0
        self._changed = asyncio.Event()

    def set_faults(self, faults: Faults) -> None:
        self.faults = faults
        if self._admitted or self._unnoticed_drops:  # with nothing to do, a wake-up would only bring gauges into being
            self._changed.set()

    async def submit(self, job: Job) -> None:
        """Queue the job, or end it with a refusal. The caller must `abandon` it on leaving, whatever happened."""
        if self.faults.overload or len(self._admitted) >= self.settings.max_concurrent_requests:
            self._end(job, failures.OVERLOADED)
            return
        self._admitted.add(job)
        await pause(self.faults.validation_delay_seconds)
        if reason := validation.prepare(job, self.settings, self.dialect):
            self._end(job, failures.invalid(reason))
        else:
            job.queued = self._enqueue(job)

    def abandon(self, job: Job) -> None:
        """Nobody waits for this job any more. If it has not ended, it is dropped."""
        if job.ended is None:
            self._queue.pop(job, None)
            self._placed.pop(job, None)
            self._end(job, failures.DROPPED)
            self._changed.set()

    async def run(self) -> None:
        while True:
            await self._idle()
            self._due = now()
            while not self.faults.hang and await self._iterate():
                pass

    async def _idle(self) -> None:
        """Wait until there may be something to do."""
        times = []
        if not self.faults.hang:
            if self._queue and len(self._placed) < self.settings.max_batch_size:
                times.append(next(iter(self._queue.values())) + self.faults.queue_delay_seconds)
            if self._placed:
                times.append(next(iter(self._placed.values())) + self.faults.inference_delay_seconds)
        await self._wait(min(times) - now() if times else None)

    async def _wait(self, seconds: float | None) -> None:
        """For so long, or until a job or the faults change."""
        loop = asyncio.get_running_loop()
        timer = None if seconds is None else loop.call_later(timer_delay(seconds), self._changed.set)
        await self._changed.wait()
        self._changed.clear()
        if timer:
            timer.cancel()

    async def _iterate(self) -> bool:
        """A prefill for those that are ready for one, then a decode step for all. False when there was neither."""
        if self._unnoticed_drops:
            self.metrics.add("request_failure", "dropped", self._unnoticed_drops)
            self._unnoticed_drops = 0
        self._running = [job for job in self._running if job.ended is None]
        self._place()
        if fresh := _take(self._placed, self.faults.inference_delay_seconds, len(self._placed)):
            await self._prefill(fresh)
        batch = self._running
        self.metrics.set("batch_current_size", len(batch))
        self.metrics.set("batch_current_max_tokens", sum(len(job.words) + job.round_tokens for job in batch))
        if not batch:
            return bool(fresh)
        cost = self.settings.decode_base + self.settings.decode_per_request * len(batch)
        self._running = await self._step("decode", batch, lambda: cost * self.faults.decode_slowdown)
        return True

    def _enqueue(self, job: Job) -> float:
        self.metrics.observe("request_input_length", len(job.words) + len(job.tokens))
        self.metrics.observe("request_max_new_tokens", job.round_tokens)
        self.metrics.add("queue_size")
        self._queue[job] = now()
        self._changed.set()
        return self._queue[job]

    def _place(self) -> None:
        room = self.settings.max_batch_size - len(self._running) - len(self._placed)
        if jobs := _take(self._queue, self.faults.queue_delay_seconds, room):
            self.metrics.observe("batch_next_size", len(jobs))
        for job in jobs:
            self._placed[job] = now()
            job.started = job.started or self._placed[job]
        self.metrics.set("queue_size", len(self._queue))

    async def _prefill(self, jobs: list[Job]) -> None:
        """The running batch stands still meanwhile."""
        uncached = 0
        for job in jobs:
            words = job.words + [token.text.lstrip() for token in job.tokens]
            cached = 0 if job.parameters.decoder_input_details else self._cache.use(words)
            if job.cached_tokens is None:
                job.cached_tokens = cached
            uncached += len(words) - cached
        cost = self.settings.prefill_base + self.settings.prefill_per_token * uncached
        joining = await self._step("prefill", jobs, lambda: cost)
        began = now()
        merged = bool(joining and self._running)
        self._running += joining
        if merged:
            self.metrics.add("batch_concat", "chunking" if self.dialect.chunked_prefill else "backpressure")
            self.metrics.observe("batch_concat_duration", now() - began, "decode")

    async def _forward(self, cost: Callable[[], float]) -> None:
        """The model's pass. Its cost is read again after each wake-up, so a change of faults applies at once."""
        began = max(self._due, now() - MAX_CATCH_UP)
        if began + cost() <= now():
            await asyncio.sleep(0)  # even a step that costs nothing lets the handlers run
        while (remaining := began + cost() - now()) > 0 or self.faults.hang:
            await self._wait(None if self.faults.hang else remaining)
        self._due = began + cost()

    async def _step(self, method: str, batch: list[Job], cost: Callable[[], float]) -> list[Job]:
        """Give each job a token. Returns those that stay in the batch."""
        self.metrics.add("batch_inference_count", method)
        began = now()
        await self._forward(cost)
        computed = now()
        failed = False
        served = []
        for job in batch:
            if job.ended is not None:
                continue
            if failure := self._injected_failure(job):
                failed |= failure is failures.GENERATION
                self._end(job, failure)
            else:
                self._generate(job)
                served.append(job)
        decoded = now()
        staying = [job for job in served if self._deliver(job)]
        if served:
            self.metrics.observe("request_skipped_tokens", 0, times=len(served))
        self.metrics.add("batch_inference_failure" if failed else "batch_inference_success", method)
        if not failed:
            ended = now()
            self.metrics.observe("batch_forward_duration", computed - began, method)
            self.metrics.observe("batch_decode_duration", decoded - computed, method)
            self.metrics.observe("batch_filter_duration", ended - decoded, method)
            self.metrics.observe("batch_inference_duration", ended - began, method)
        return staying

    def _injected_failure(self, job: Job) -> Failure | None:
        error, cut = self.faults.error_after_tokens, self.faults.cut_after_tokens
        if error is not None and len(job.tokens) >= error:
            return failures.GENERATION
        return failures.CUT if cut is not None and len(job.tokens) >= cut else None

    def _generate(self, job: Job) -> None:
        position = len(job.tokens)
        job.first_token = job.first_token or now()
        if position + 1 == self.settings.eos_after:
            job.tokens.append(tokens.EOS)
            job.finish_reason = "eos_token"
            return
        token = tokens.reply_token(position)
        job.tokens.append(token)
        job.text += token.text
        if any(stop in job.text[-len(stop) - len(token.text) :] for stop in job.parameters.stop if stop):
            job.finish_reason = "stop_sequence"

    def _deliver(self, job: Job) -> bool:
        """Hand on the job's new token, and say whether it stays. As in TGI, the limit is looked at between rounds."""
        count = len(job.tokens)
        round_over = count % job.round_tokens == 0
        if round_over and not job.finish_reason:
            if count >= job.limit or validation.length_error(len(job.words) + count, job.round_tokens, self.settings):
                job.finish_reason = "length"
            else:
                self._enqueue(job)
        if job.finish_reason:
            self._end(job, None)
        elif job.stream:
            job.progress.set()
        return not (round_over or job.finish_reason)

    def _end(self, job: Job, failure: Failure | None) -> None:
        job.ended = now()
        job.failure = failure
        self._admitted.discard(job)
        timing = timing_of(job)
        if failure is None:
            inference = timing.inference_seconds or 0
            self.metrics.add("request_success")
            self.metrics.observe("request_duration", timing.total_seconds or 0)
            self.metrics.observe("request_validation_duration", timing.validation_seconds or 0)
            self.metrics.observe("request_queue_duration", timing.queue_seconds or 0)
            self.metrics.observe("request_inference_duration", inference)
            self.metrics.observe("request_mean_time_per_token_duration", inference / len(job.tokens))
            self.metrics.observe("request_generated_tokens", len(job.tokens))
        elif failure in (failures.DROPPED, failures.CUT):
            self._unnoticed_drops += 1  # TGI counts these when its scheduler gets to them, so not during a hang
        else:
            self.metrics.add("request_failure", failure.kind)
        self._log.add(timing)
        job.progress.set()


def _take(line: dict[Job, float], wait: float, most: int) -> list[Job]:
    """Remove jobs from the front of a line that have been in it for `wait` seconds."""
    latest = now() - wait
    taken: list[Job] = []
    for job, since in line.items():
        if len(taken) >= most or since > latest:
            break
        taken.append(job)
    for job in taken:
        del line[job]
    return taken
