"""The engine admits requests, queues them and generates their tokens with continuous batching.

Newcomers join between two steps and share one prefill, which costs a base time plus a time for each uncached token.
A decode step gives every running request a token, and costs a base time plus a time for each request.
"""

import asyncio
from collections.abc import Callable
from itertools import islice, takewhile

from collector.simulator import failures, tokens, validation
from collector.simulator.cache import PrefixCache
from collector.simulator.clock import now, pause, timer_delay
from collector.simulator.dialect import TgiDialect
from collector.simulator.failures import TgiFailure
from collector.simulator.faults import InjectedFaults
from collector.simulator.generation import Generation
from collector.simulator.metrics import TgiMetrics
from collector.simulator.settings import SimulatorSettings
from collector.simulator.timings import TimingLog, timing_of

# A step begins when the previous one was due to end, which makes up for a late timer. The engine makes up for at most
# this many seconds, because catching up after a longer stall would send a burst of tokens.
MAX_CATCH_UP = 0.01


class Engine:
    """An engine lasts until the server restarts. The next one has empty metrics and an empty cache."""

    def __init__(
        self, settings: SimulatorSettings, dialect: TgiDialect, faults: InjectedFaults, log: TimingLog
    ) -> None:
        self.settings = settings
        self.dialect = dialect
        self.faults = faults
        self.metrics = TgiMetrics(settings, dialect)
        self.on_step: Callable[[float, InjectedFaults], None] = lambda seconds, faults: None
        self._log = log
        self._cache = PrefixCache(settings.prefix_cache_tokens if dialect.since_2_3 else 0)
        self._admitted: set[Generation] = set()
        # A generation moves from the queue to a slot in the batch, where it awaits its prefill and then runs.
        # Both dicts are in order of arrival, and hold the time of arrival.
        self._queue: dict[Generation, float] = {}
        self._awaiting_prefill: dict[Generation, float] = {}
        self._running: list[Generation] = []
        self._uncounted_drops = 0
        self._last_step_due = 0.0
        self._changed = asyncio.Event()

    def set_faults(self, faults: InjectedFaults) -> None:
        self.faults = faults
        # An idle engine is not woken, because it would create gauges that TGI has only after its first request.
        if self._admitted or self._uncounted_drops:
            self._changed.set()

    async def submit(self, generation: Generation) -> None:
        """Queue the generation, or end it with a refusal. The caller must always call `abandon` afterwards."""
        if self.faults.overload or len(self._admitted) >= self.settings.max_concurrent_requests:
            self._end(generation, failures.OVERLOADED)
            return
        self._admitted.add(generation)
        await pause(self.faults.validation_delay_seconds)
        reason = validation.prepare(generation, self.settings, self.dialect)
        if reason:
            self._end(generation, failures.invalid(reason))
        else:
            generation.queued = self._enqueue(generation)

    def abandon(self, generation: Generation) -> None:
        """Drop the generation unless it has ended, because no client waits for it any more."""
        if generation.ended is None:
            self._queue.pop(generation, None)
            self._awaiting_prefill.pop(generation, None)
            self._end(generation, failures.DROPPED)
            self._changed.set()

    async def run(self) -> None:
        """Run the scheduler until the task is cancelled."""
        while True:
            await self._idle()
            self._last_step_due = now()
            while not self.faults.hang and await self._iterate():
                pass

    async def _idle(self) -> None:
        """Wait until there may be something to do."""
        ready_times = []
        if not self.faults.hang:
            if self._queue and len(self._awaiting_prefill) < self.settings.max_batch_size:
                ready_times.append(_first_arrival(self._queue) + self.faults.queue_delay_seconds)
            if self._awaiting_prefill:
                ready_times.append(_first_arrival(self._awaiting_prefill) + self.faults.inference_delay_seconds)
        timeout = min(ready_times) - now() if ready_times else None
        await self._wait(timeout)

    async def _wait(self, seconds: float | None) -> None:
        """Wait until a generation or the faults change, but no longer than `seconds` if that is given."""
        loop = asyncio.get_running_loop()
        timer = None if seconds is None else loop.call_later(timer_delay(seconds), self._changed.set)
        await self._changed.wait()
        self._changed.clear()
        if timer:
            timer.cancel()

    async def _iterate(self) -> bool:
        """Prefill the generations that are ready, then run one decode step. Return False if there was no work."""
        if self._uncounted_drops:
            self.metrics.add("request_failure", "dropped", self._uncounted_drops)
            self._uncounted_drops = 0
        self._running = [generation for generation in self._running if generation.ended is None]
        self._assign_slots()
        newcomers = _take(self._awaiting_prefill, self.faults.inference_delay_seconds, len(self._awaiting_prefill))
        if newcomers:
            await self._prefill(newcomers)
        batch = self._running
        self.metrics.set("batch_current_size", len(batch))
        reserved_tokens = sum(len(generation.words) + generation.round_tokens for generation in batch)
        self.metrics.set("batch_current_max_tokens", reserved_tokens)
        if not batch:
            return bool(newcomers)
        cost = self.settings.decode_base + self.settings.decode_per_request * len(batch)
        self._running = await self._step("decode", batch, lambda: cost * self.faults.decode_slowdown)
        return True

    def _enqueue(self, generation: Generation) -> float:
        """Put the generation at the back of the queue, and return the time at which it got there."""
        self.metrics.observe("request_input_length", len(generation.words) + len(generation.tokens))
        self.metrics.observe("request_max_new_tokens", generation.round_tokens)
        self.metrics.add("queue_size")
        self._queue[generation] = now()
        self._changed.set()
        return self._queue[generation]

    def _assign_slots(self) -> None:
        """Move generations from the queue to the batch's free slots."""
        free_slots = self.settings.max_batch_size - len(self._running) - len(self._awaiting_prefill)
        generations = _take(self._queue, self.faults.queue_delay_seconds, free_slots)
        if generations:
            self.metrics.observe("batch_next_size", len(generations))
        for generation in generations:
            self._awaiting_prefill[generation] = now()
            if generation.started is None:  # A later round keeps the start of the first.
                generation.started = self._awaiting_prefill[generation]
        self.metrics.set("queue_size", len(self._queue))

    async def _prefill(self, generations: list[Generation]) -> None:
        """Give each newcomer its first token and add it to the running batch, which stands still meanwhile."""
        uncached = 0
        for generation in generations:
            words = generation.words + [token.text.lstrip() for token in generation.tokens]
            cached = 0 if generation.parameters.decoder_input_details else self._cache.use(words)
            if generation.cached_tokens is None:
                generation.cached_tokens = cached
            uncached += len(words) - cached
        cost = self.settings.prefill_base + self.settings.prefill_per_token * uncached
        joining = await self._step("prefill", generations, lambda: cost)
        began = now()
        merged = bool(joining and self._running)
        self._running += joining
        if merged:
            self.metrics.add("batch_concat", "chunking" if self.dialect.chunked_prefill else "backpressure")
            self.metrics.observe("batch_concat_duration", now() - began, "decode")

    async def _forward(self, cost: Callable[[], float]) -> None:
        """Wait as long as the model's forward pass takes.

        The cost is read again after each wake-up, so that a change of faults applies at once.
        """
        began = max(self._last_step_due, now() - MAX_CATCH_UP)
        if began + cost() <= now():
            await asyncio.sleep(0)  # Even a step that costs nothing lets the request handlers run.
        while (remaining := began + cost() - now()) > 0 or self.faults.hang:
            await self._wait(None if self.faults.hang else remaining)
        self._last_step_due = began + cost()

    async def _step(self, method: str, batch: list[Generation], cost: Callable[[], float]) -> list[Generation]:
        """Give each generation a token, and return those that stay in the batch. `method` is TGI's metric label."""
        self.metrics.add("batch_inference_count", method)
        began = now()
        await self._forward(lambda: cost() / self.faults.gpu_clock_share)
        computed = now()
        self.on_step(computed - began, self.faults)
        failed = False
        served = []
        for generation in batch:
            if generation.ended is not None:
                continue
            failure = self._injected_failure(generation)
            if failure:
                if failure is failures.SHARD_ERROR:
                    failed = True
                self._end(generation, failure)
            else:
                self._generate(generation)
                served.append(generation)
        decoded = now()
        drafts = self.faults.accepted_drafts if method == "decode" else 0
        staying = [generation for generation in served if self._deliver_with_drafts(generation, drafts)]
        if failed:
            self.metrics.add("batch_inference_failure", method)
        else:
            self.metrics.add("batch_inference_success", method)
            ended = now()
            self.metrics.observe("batch_forward_duration", computed - began, method)
            self.metrics.observe("batch_decode_duration", decoded - computed, method)
            self.metrics.observe("batch_filter_duration", ended - decoded, method)
            self.metrics.observe("batch_inference_duration", ended - began, method)
        return staying

    def _injected_failure(self, generation: Generation) -> TgiFailure | None:
        error_after = self.faults.error_after_tokens
        if error_after is not None and len(generation.tokens) >= error_after:
            return failures.SHARD_ERROR
        cut_after = self.faults.cut_after_tokens
        if cut_after is not None and len(generation.tokens) >= cut_after:
            return failures.CUT
        return None

    def _generate(self, generation: Generation) -> None:
        """Append the next token, and set the finish reason if that token ends the answer."""
        position = len(generation.tokens)
        if generation.first_token is None:
            generation.first_token = now()
        if position + 1 == self.settings.eos_after or self.faults.replies == "empty":
            generation.tokens.append(tokens.EOS)
            generation.finish_reason = "eos_token"
            return
        token = tokens.reply_token(position, self.faults.replies)
        generation.tokens.append(token)
        generation.text += token.text
        for stop in generation.parameters.stop:
            tail = generation.text[-(len(stop) + len(token.text)) :]
            if stop and stop in tail:
                generation.finish_reason = "stop_sequence"

    def _deliver_with_drafts(self, generation: Generation, drafts: int) -> bool:
        """A speculative step gives further tokens at no cost, as far as the answer goes."""
        accepted = 0
        while (stays := self._deliver(generation)) and accepted < drafts and not self._injected_failure(generation):
            self._generate(generation)
            accepted += 1
        self.metrics.observe("request_skipped_tokens", accepted)
        return stays

    def _deliver(self, generation: Generation) -> bool:
        """Pass the new token to the request's handler, and return whether the generation stays in the batch.

        As in TGI, the token limit is checked only at the end of a round.
        """
        count = len(generation.tokens)
        round_over = count % generation.round_tokens == 0
        if round_over and not generation.finish_reason:
            context_tokens = len(generation.words) + count
            no_room = validation.length_error(context_tokens, generation.round_tokens, self.settings)
            if count >= generation.limit or no_room:
                generation.finish_reason = "length"
            else:
                self._enqueue(generation)
        if generation.finish_reason:
            self._end(generation, None)
        elif generation.stream:
            generation.progress.set()
        return not (round_over or generation.finish_reason)

    def _end(self, generation: Generation, failure: TgiFailure | None) -> None:
        """End the generation, record it in the metrics and the timing log, and wake its handler."""
        generation.ended = now()
        generation.failure = failure
        self._admitted.discard(generation)
        timing = timing_of(generation)
        if failure is None:
            inference = timing.inference_seconds or 0
            self.metrics.add("request_success")
            self.metrics.observe("request_duration", timing.total_seconds or 0)
            self.metrics.observe("request_validation_duration", timing.validation_seconds or 0)
            self.metrics.observe("request_queue_duration", timing.queue_seconds or 0)
            self.metrics.observe("request_inference_duration", inference)
            self.metrics.observe("request_mean_time_per_token_duration", inference / len(generation.tokens))
            self.metrics.observe("request_generated_tokens", len(generation.tokens))
        elif failure in (failures.DROPPED, failures.CUT):
            # TGI counts a drop when its scheduler next runs, so it counts none during a hang.
            self._uncounted_drops += 1
        else:
            self.metrics.add("request_failure", failure.kind)
        self._log.add(timing)
        generation.progress.set()


def _first_arrival(waiting: dict[Generation, float]) -> float:
    return next(iter(waiting.values()))


def _take(waiting: dict[Generation, float], delay: float, limit: int) -> list[Generation]:
    """Remove and return up to `limit` of the oldest generations that have waited for `delay` seconds."""
    cutoff = now() - delay
    taken = list(takewhile(lambda generation: waiting[generation] <= cutoff, islice(waiting, max(limit, 0))))
    for generation in taken:
        del waiting[generation]
    return taken
