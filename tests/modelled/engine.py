"""A continuous-batching engine. It advances a step at a time, or many at once while nothing watches them."""

import heapq
import math
from collections import Counter, deque
from dataclasses import dataclass, field

_MOST_WAITING = 2000
_PREFILL_BUDGET = 8192  # A stalling server prefills several prompts together up to this many tokens.


@dataclass(slots=True)
class Request:
    arrival: float
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    admitted: float | None = None
    prefilled: int = 0
    first_token: float = 0.0
    last_step: int = 0  # The request finishes with this decode step.
    finished: float | None = None
    token_times: list | None = None  # Only probes keep these.
    refused: bool = False
    cancelled: bool = False


@dataclass(kw_only=True)
class Speeds:
    """Faults multiply the time that work takes."""

    decode: float = 1.0
    prefill: float = 1.0


@dataclass
class Engine:
    hardware: object
    rng: object
    now: float = 0.0
    speeds: Speeds = field(default_factory=Speeds)
    totals: Counter = field(default_factory=Counter)
    waiting: deque = field(default_factory=deque)
    prefilling: deque = field(default_factory=deque)
    decoding: list = field(default_factory=list)  # This is a heap by each request's last step.
    watched: list = field(default_factory=list)
    steps: int = 0
    context: int = 0
    reserved: int = 0

    @property
    def idle(self):
        return not (self.waiting or self.prefilling or self.decoding)

    def submit(self, request):
        if len(self.waiting) >= _MOST_WAITING:
            request.refused, request.finished = True, request.arrival
            self.totals["overloaded"] += 1
            return
        self.waiting.append(request)
        self.totals["arrived_tokens"] += request.input_tokens

    def cancel(self, request):
        """Only a request that still waits is dropped. One that runs is short, and is left to finish."""
        request.cancelled = True
        if request.admitted is None and request in self.waiting:
            self.waiting.remove(request)
            self.totals["cancelled"] += 1

    def begin_step(self, horizon):
        """Return when the next step ends, and a function that completes it at a given time.

        Nothing arrives before `horizon`.
        """
        self._admit()
        hardware = self.hardware
        noise = math.exp(self.rng.gauss(0, hardware.jitter))
        work, prefill_seconds = self._plan_prefill()
        prefill_seconds *= self.speeds.prefill
        decodes = bool(self.decoding) and (hardware.chunk is not None or not work)
        seconds = hardware.decode_seconds(len(self.decoding), self.context) if decodes else hardware.step
        seconds *= self.speeds.decode
        count = 1
        if decodes and not work and not self.watched:
            count = max(1, min(self.decoding[0][0] - self.steps, int((horizon - self.now) / seconds)))
            noise **= count**-0.5
        end = self.now + (seconds * count + prefill_seconds) * noise
        return end, lambda at: self._end_step(at, work, count if decodes else 0)

    def _admit(self):
        hardware = self.hardware
        budget = hardware.chunk or _PREFILL_BUDGET
        planned = sum(request.input_tokens - request.prefilled for request in self.prefilling)
        while self.waiting and planned < budget and len(self.decoding) + len(self.prefilling) < hardware.max_batch:
            request = self.waiting[0]
            needs = request.input_tokens + request.output_tokens
            if self.reserved and self.reserved + needs > hardware.kv_tokens:
                break
            self.waiting.popleft()
            request.admitted, request.prefilled = self.now, request.cached_tokens
            self.reserved += needs
            self.context += request.cached_tokens
            self.prefilling.append(request)
            self.totals["admitted_tokens"] += request.input_tokens
            self.totals["cached_tokens"] += request.cached_tokens
            planned += request.input_tokens - request.prefilled

    def _plan_prefill(self):
        hardware, room = self.hardware, self.hardware.chunk or math.inf
        work, seconds = [], 0.0
        for request in self.prefilling:
            tokens = min(request.input_tokens - request.prefilled, room)
            if tokens <= 0:
                break
            room -= tokens
            work.append((request, tokens))
            seconds += hardware.prefill_seconds(tokens, request.prefilled)
        return work, seconds

    def _end_step(self, end, work, decode_steps):
        totals, seconds, batch = self.totals, end - self.now, len(self.decoding)
        self.now = end
        method = "prefill" if work else "decode"
        totals[f"{method}_steps"] += max(decode_steps, 1)
        totals[f"{method}_seconds"] += seconds
        totals["gap_seconds"] += seconds * batch
        if decode_steps:
            self.steps += decode_steps
            self.context += decode_steps * batch
            totals["output_tokens"] += decode_steps * batch
            totals["gaps"] += decode_steps * batch
            for request in self.watched:
                request.token_times.append(end)
        for request, tokens in work:
            request.prefilled += tokens
            self.context += tokens
            if request.prefilled == request.input_tokens:
                self._start_decoding(self.prefilling.popleft())
        while self.decoding and self.decoding[0][0] <= self.steps:
            self._finish(heapq.heappop(self.decoding)[2])

    def _start_decoding(self, request):
        request.first_token = self.now
        request.last_step = self.steps + request.output_tokens - 1
        self.context += 1
        self.totals["output_tokens"] += 1
        self.totals["prefilled_tokens"] += request.input_tokens
        self.totals["started"] += 1
        self.totals["first_token_seconds"] += self.now - request.arrival
        heapq.heappush(self.decoding, (request.last_step, self.totals["started"], request))
        if request.token_times is not None:
            request.token_times.append(self.now)
            self.watched.append(request)

    def _finish(self, request):
        request.finished = self.now
        size = request.input_tokens + request.output_tokens
        self.context -= size
        self.reserved -= size
        if request.token_times is not None:
            self.watched = [other for other in self.watched if other is not request]
        totals = self.totals
        totals["finished"] += 1
        totals["finished_tokens"] += request.output_tokens
        totals["queue_seconds"] += request.admitted - request.arrival
        totals["inference_seconds"] += self.now - request.admitted
