"""Send a target's probes. One whose reply has no timings is lined up with scrapes around it, where that can work."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from collector.base.errors import ConfigError
from collector.base.lag import LagMonitor
from collector.base.logs import log
from collector.base.mappings import drop_none
from collector.config.options import default
from collector.config.settings import ProbeConfig, RequestSettings
from collector.data import lineup
from collector.data.prompt import Prompt
from collector.data.record import Record
from collector.data.snapshot import Snapshot
from collector.measure import request_advice
from collector.measure.bracket import Bracket
from collector.measure.client import Client, Exchange
from collector.measure.detection import wrong_model
from collector.measure.observed_target import ObservedTarget
from collector.measure.probe_fit import advice_on_fit
from collector.measure.probe_text import check_text
from collector.measure.sleep_guard import SleepGuard
from collector.measure.tokenizing import tokenize_aside
from collector.net.download import FetchError
from collector.net.fetch import Fetcher
from collector.servers import registry
from collector.servers.endpoint import Endpoint
from collector.servers.server_info import ServerInfo
from collector.workload.probe import encoder_prompts
from collector.workload.probe_extras import full_probe_prompts

_BRACKET_TIMEOUT = 1.0  # A slow metrics endpoint may delay a probe by this much.
_LEAST_OVERDUE = 5.0
_MOST_REMEDIES = 3


class Prober:
    """The constructor checks the probes' settings and loads tokenizers. It sends nothing."""

    def __init__(self, target: ObservedTarget, probes: Iterable[ProbeConfig]) -> None:
        self._target = target
        self._probes = tuple(probes)
        self._client = Client(target.upstream)
        self._prompts = {
            probe.name: full_probe_prompts(probe.request, target.settings.tokenizer) for probe in self._probes
        }
        self.sleep_guard = SleepGuard(target)
        self._fetcher = Fetcher(target.upstream)
        self._fetcher_lock = asyncio.Lock()
        self._self_timed: set[tuple[str, str]] = set()  # These probes and modes get timings in their replies.
        self._open_since: dict[str, float] = {}
        self._checked_server: ServerInfo | None = None
        self._wrong_model: str | None = None
        self._last_durations: dict[str, float] = {}
        self.advice: dict[str, str] = {}  # This says what the latest probes lacked, by topic and mode.
        self._build_endpoints()

    def _build_endpoints(self) -> None:
        self._settings = {probe.name: probe.request for probe in self._probes}  # A refusal may change these.
        self.endpoints = {probe.name: self._endpoint(probe.request) for probe in self._probes}
        self._server = self._target.server
        self._self_timed.clear()

    def _endpoint(self, settings: RequestSettings) -> Endpoint:
        return Endpoint(self._target.settings.url, self._target.server, settings, force_length=settings.prompt is None)

    def follow_detection(self) -> None:
        """Adapt to the server as it is now known. This raises ConfigError if a probe's settings do not fit it."""
        if self._server is not self._target.server:
            self._build_endpoints()
        if self._target.detected:
            for endpoint in self.endpoints.values():
                endpoint.require_model()

    @property
    def slots_each(self) -> float:
        """The probes whose interval the user has left to us share the server's batch evenly."""
        return self._target.slots / max(sum(not probe.interval_given for probe in self._probes), 1)

    def pause(self, reason: str | None) -> None:
        self.advice = drop_none({**self.advice, "paused": reason})

    async def check(self, probe: ProbeConfig, lag: LagMonitor) -> Record:
        """Ask for one token, which is the cheapest proof that the server still generates."""
        endpoint = self.endpoints[probe.name]
        return (await self._client.send(endpoint, Prompt("Hi", output_tokens=1), endpoint.modes[0], lag)).record

    async def send(self, probe: ProbeConfig, mode: str, lag: LagMonitor) -> Exchange:
        """A successful probe also renews `advice`. This raises NotTokenized if there is no prompt to send."""
        self._open_since[probe.name] = time.perf_counter()
        try:
            prompt = await self._next_prompt(probe)
            exchange = await self._send_and_line_up(probe, prompt, mode, lag)
        finally:
            del self._open_since[probe.name]
        record = await self._unless_of_another_model(exchange.record)
        reply = check_text(record, exchange.recorder.decoder, prompt, probe.request)
        exchange = exchange._replace(record=record, reply=reply)
        if record.outcome == "ok":
            self._last_durations[probe.name] = record.duration_seconds
            profile = registry.profile_of(self._target.server.kind)
            latest = {
                f"phases_{mode}": request_advice.about_phases(record, profile, bool(probe.request.phase)),
                f"tokens_{mode}": request_advice.about_tokens(record, exchange.recorder.decoder),
                f"speed_{mode}": request_advice.about_speed(record),
                f"fit_{probe.name}": advice_on_fit(probe.name, reply),
            }
            self.advice = drop_none({**self.advice, **latest})
        return exchange

    async def _unless_of_another_model(self, record: Record) -> Record:
        """The model is checked once, and again after any failure, because the server may have been restarted."""
        server = self._target.server
        if record.outcome != "ok":
            self._checked_server = None
            return record
        if server != self._checked_server:
            with suppress(FetchError):
                self._wrong_model = await wrong_model(self._target.upstream, server)
                self._checked_server = server
        if self._wrong_model is None:
            return record
        kept = ("target", "trace_id", "started_at", "mode", "status", "duration_seconds")
        return Record(outcome="invalid", error=self._wrong_model, **{name: getattr(record, name) for name in kept})

    def overdue_seconds(self) -> float | None:
        """Return how long a probe has been open, if it takes far longer than it last did. Any thread may call this."""
        for name, since in self._open_since.copy().items():
            seconds = time.perf_counter() - since
            if name in self._last_durations and seconds > max(3 * self._last_durations[name], _LEAST_OVERDUE):
                return seconds
        return None

    async def _next_prompt(self, probe: ProbeConfig) -> Prompt:
        make_prompt = self._prompts[probe.name]
        if self.endpoints[probe.name].task != "generation":
            make_prompt = encoder_prompts(make_prompt, probe.request.inputs or default("inputs"))
        if not (probe.request.input_tokens or probe.request.images):
            return make_prompt()
        return await tokenize_aside(self._target.settings.tokenizer, probe.request.timeout, make_prompt)

    async def _send_and_line_up(self, probe: ProbeConfig, prompt: Prompt, mode: str, lag: LagMonitor) -> Exchange:
        bracket = self._bracket_if_useful(probe, mode)
        before = await self._open(bracket) if bracket else None
        with lag.closely():
            exchange = await self._send_adapting(probe.name, prompt, mode, lag)

        record = exchange.record
        if record.outcome != "ok":
            return exchange
        if record.phases or record.inconsistency:
            self._self_timed.add((probe.name, mode))
            return exchange
        self._self_timed.discard((probe.name, mode))
        if bracket and before:
            return exchange._replace(record=await self._line_up(record, bracket, before))
        return exchange

    async def _send_adapting(self, name: str, prompt: Prompt, mode: str, lag: LagMonitor) -> Exchange:
        """If our own request caused a refusal, try without the cause, and keep to that once it has worked.

        That refusal says nothing of the server's health, so it counts only if the other requests fail too.
        """
        server, settings = self._server, self._settings[name]
        notes: list[str] = []
        refused = exchange = await self._client.send(self.endpoints[name], prompt, mode, lag)
        while exchange.remedy and len(notes) < _MOST_REMEDIES and (adapted := exchange.remedy.adapt(settings)):
            try:
                settings, endpoint = adapted, self._endpoint(adapted)
            except ConfigError:  # The URL names the API.
                break
            notes.append(exchange.remedy.adapted)
            mode = mode if mode in endpoint.modes else endpoint.modes[0]
            exchange = await self._client.send(endpoint, prompt, mode, lag)
            if exchange.record.outcome != "ok":
                continue
            if server is self._server:
                self._settings[name], self.endpoints[name] = settings, endpoint
            for note in notes:
                log.warning("%s: %s", self._target.name, note)
            return exchange
        return refused

    def _bracket_if_useful(self, probe: ProbeConfig, mode: str) -> Bracket | None:
        """Scrapes around a request can account for it only on a server that is otherwise idle.

        These scrapes stay out of the history. They never see our own request running, which would bias it.
        """
        target = self._target
        mapping = registry.profile_of(target.server.kind).metrics
        if (probe.name, mode) in self._self_timed or not (mapping and mapping.times_requests):
            return None
        view = target.history.view(time.perf_counter())
        may_be_idle = view.snapshot.open_requests <= 1 if view.snapshot else view.last is None
        if target.metrics_address is None or not may_be_idle:
            return None
        return Bracket(self._fetcher, target.metrics_address, target.server, _BRACKET_TIMEOUT, buckets=False)

    async def _open(self, bracket: Bracket) -> Snapshot | None:
        async with self._fetcher_lock:
            return (await bracket.open()).snapshot

    async def _line_up(self, record: Record, bracket: Bracket, before: Snapshot) -> Record:
        async with self._fetcher_lock:
            after = (await bracket.close(1)).snapshot
        timing = lineup.timing_between(before, after, 1, record.output_tokens, [record.token_source]) if after else None
        if timing is None:
            return record
        lined_up = lineup.with_phases(record, timing, registry.plausible_share(self._target.server))
        self._target.underreports = lined_up.inconsistency == "implausible"
        return lined_up

    async def close(self) -> None:
        await self._client.close()
        await self._fetcher.aclose()
