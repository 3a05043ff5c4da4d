"""The source that sends one probe, round after round. A round is one request in each mode, one at a time.

After an `overloaded` reply the wait doubles, or follows `Retry-After` if that is longer.
Unless the user gave the interval, rounds also wait for the `ProbeBudget`.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

from collector.base.logs import log
from collector.config.settings import ProbeConfig
from collector.data.observation import ProbeFinished, ProbeScheduled, Sink
from collector.data.probe_text import ReplyCheck
from collector.data.record import Outcome, Record
from collector.data.status import ProbeStatus
from collector.measure.client import Exchange
from collector.measure.probe_budget import OUTAGE_OUTCOMES, ProbeBudget
from collector.measure.probe_fit import advice_on_fit
from collector.measure.prober import Prober
from collector.measure.request_advice import PAUSED, about_speed
from collector.measure.tokenizing import NotTokenized
from collector.sources.detection import detect_and_report
from collector.sources.source import SourceContext

_LONGEST_STAGGER = 10.0
_LONGEST_WAIT = 45.0
_NO_REPLY = ("timeout", "unreachable")


def extra_wait(interval: float, rest: float, backoff: float, retry_after: float | None) -> float:
    """Return how much longer than the `rest` of its interval a refused probe waits.

    The whole wait is bounded, whatever the server asks for, because an outage is seen only by probing.
    """
    wanted = max(rest + backoff, retry_after or 0)
    return min(wanted, max(interval, _LONGEST_WAIT)) - rest


def _asks_to_back_off(record: Record) -> bool:
    return record.outcome == "overloaded" or bool(record.retry_after_seconds)


@dataclass(frozen=True)
class ProbeSource:
    context: SourceContext
    prober: Prober
    probe: ProbeConfig
    rated: Callable[[ProbeFinished], ProbeFinished]  # This compares a reply with the earlier ones.

    @property
    def name(self) -> str:
        return f"probe {self.probe.name}"

    async def run(self, emit: Sink) -> None:
        running = self.context.target.running_probes
        running.add(self.probe.name)
        try:
            await self._send_rounds(emit)
        finally:
            running.discard(self.probe.name)

    async def _send_rounds(self, emit: Sink) -> None:
        context, interval = self.context, self.probe.interval
        await asyncio.sleep(context.stagger * min(interval, _LONGEST_STAGGER))
        await context.first_detection_done.wait()
        budget = ProbeBudget(interval)
        backoff = 0.0
        trusts_errors = True
        while True:
            start = perf_counter()
            exchanges = await self._send_round(emit, budget)
            records, end = [exchange.record for exchange in exchanges], perf_counter()
            had_tokens = any(exchange.recorder.count_chunks() for exchange in exchanges)
            budget.add_round(start, end, records, had_tokens, self.prober.slots_each)
            rest = max(start + interval - end, 0)
            if records and _asks_to_back_off(records[-1]):
                backoff = min(2 * backoff or interval, _LONGEST_WAIT)
                extra = extra_wait(interval, rest, backoff, records[-1].retry_after_seconds)
            else:
                backoff = extra = 0.0
            period = interval if self.probe.interval_given else max(interval, budget.paid_at - start)
            emit(ProbeScheduled(context.target.name, ProbeStatus(self.probe.name, period, extra)))
            await asyncio.sleep(rest + extra)
            if not self.probe.interval_given:
                trusts_errors = await self._rest(emit, budget, end, trusts_errors)

    async def _rest(self, emit: Sink, budget: ProbeBudget, since: float, trusts_errors: bool) -> bool:
        """Wait until the next round is within the budget. Return False at once if the server seems to be down.

        A server may fail every check and serve every round. So an error does not end two rests in a row.
        """
        while (due := since + budget.seconds_between_checks(self.prober.slots_each)) < budget.paid_at:
            await asyncio.sleep(max(due - perf_counter(), 0))
            outcome = await self._check(emit, budget)
            if outcome in _NO_REPLY:
                budget.note_silence()
                return False
            if outcome in OUTAGE_OUTCOMES and trusts_errors:
                return False
            trusts_errors |= outcome == "ok"
            since = perf_counter()
        await asyncio.sleep(max(budget.paid_at - perf_counter(), 0))
        return True

    async def _check(self, emit: Sink, budget: ProbeBudget) -> Outcome | None:
        """A check is no measurement, so it is reported only if it gets no reply, as any probe would have."""
        view, guard = self.context.target.view(), self.prober.sleep_guard
        snapshot = view.snapshot if view else None
        scrapes_would_show_a_hang = snapshot and snapshot.open_requests and snapshot.counts_as_it_generates
        if scrapes_would_show_a_hang or await self._must_pause(emit, budget):
            return None
        with guard.sending():
            record = await self.prober.check(self.probe, self.context.lag)
            await guard.settle(record.outcome == "ok")
        if record.outcome == "ok":
            budget.add_check(record, self.prober.slots_each)
        elif record.outcome in _NO_REPLY:
            await self._report(emit, record.mode, record)
        return record.outcome

    async def _send_round(self, emit: Sink, budget: ProbeBudget) -> list[Exchange]:
        context, guard = self.context, self.prober.sleep_guard
        if not context.target.detected:
            await detect_and_report(context, emit)
        if await self._must_pause(emit, budget):
            return []
        guard.follow_users(self.probe.name)
        with guard.sending():
            exchanges = await self._send_each_mode(emit)
            await guard.settle(all(exchange.record.outcome == "ok" for exchange in exchanges))
        return exchanges

    async def _send_each_mode(self, emit: Sink) -> list[Exchange]:
        """Send the requests one after the other, until the server falls asleep or asks us to back off."""
        context = self.context
        exchanges: list[Exchange] = []
        for mode in self.prober.endpoints[self.probe.name].modes:
            if exchanges and (_asks_to_back_off(exchanges[-1].record) or await self._has_fallen_asleep(emit)):
                break
            try:
                exchange = await self.prober.send(self.probe, mode, context.lag)
            except NotTokenized as error:
                context.faults.report(f"{self.name} ({mode})", "unsent", f"not sent: {error}")
                break
            if not await self._report(emit, mode, exchange.record, exchange.reply):
                break
            exchanges.append(exchange)
        return exchanges

    async def _report(self, emit: Sink, mode: str, record: Record, reply: ReplyCheck | None = None) -> bool:
        """Return whether the request counts. One that was cut off by the server's going to sleep does not."""
        context = self.context
        may_be_cut_off = record.error and not context.target.server.loads_on_demand  # A crash unloads a model too.
        if may_be_cut_off and await self.prober.sleep_guard.is_asleep():
            return False
        emit(self.rated(ProbeFinished(context.target.name, perf_counter(), self.probe.name, record, reply)))
        self._log(f"{self.name} ({mode})", record)
        if reply and (unjudged := advice_on_fit(self.probe.name, reply)):
            context.faults.report(f"{self.name}'s replies", "unjudged", unjudged)
        if record.error:
            context.server_may_have_changed.set()
        return True

    async def _has_no_model(self, emit: Sink) -> bool:
        """A server that loads on demand is asked what it has loaded, and with which settings, before each request."""
        target = self.context.target
        return target.server.loads_on_demand and await detect_and_report(self.context, emit) and not target.server.model

    async def _has_fallen_asleep(self, emit: Sink) -> bool:
        return await self._has_no_model(emit) or await self.prober.sleep_guard.is_asleep()

    async def _must_pause(self, emit: Sink, budget: ProbeBudget) -> bool:
        """A probe must not wake or load a model, and perhaps evict another, nor keep an idle one loaded."""
        context = self.context
        if await self._has_no_model(emit):
            reason: str | None = PAUSED
        else:
            reason = await self.prober.sleep_guard.reason_to_wait(self.probe.name, budget.is_wary(perf_counter()))
        if reason != self.prober.advice.get("paused"):
            context.server_may_have_changed.set()  # Whether it may be scraped can depend on its sleep.
        self.prober.pause(reason)
        if reason:
            context.target.running_probes.discard(self.probe.name)
            context.faults.report(self.name, "paused", reason)
        else:
            context.target.running_probes.add(self.probe.name)
            context.faults.clear(self.name)
        return reason is not None

    def _log(self, activity: str, record: Record) -> None:
        target, faults = self.context.target, self.context.faults
        log.debug("%s: %s: %s in %.3f s", target.name, activity, record.outcome, record.duration_seconds)
        if record.error:
            if target.detected:
                faults.report(activity, record.outcome, f"{record.outcome}: {record.error}")
        elif record.inconsistency:
            faults.report(activity, record.inconsistency, f"the server's timings are in doubt: {record.inconsistency}")
        elif record.no_tpot_reason:
            faults.report(activity, record.no_tpot_reason, str(about_speed(record)))
        else:
            faults.clear(activity)
