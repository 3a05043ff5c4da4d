"""The source that measures users' requests. The relay passes them on, and this decodes what it reports."""

import asyncio
import ipaddress
import socket
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from msgspec import structs

from collector.base import limits
from collector.base.logs import FaultLog, log
from collector.base.redact import excerpt
from collector.config.address import Address
from collector.config.settings import TargetConfig
from collector.data.observation import Sink, UserRequestEnded, UserRequestOpened, UsersOpen
from collector.data.prompt import Prompt
from collector.data.record import Record
from collector.data.request import Request
from collector.data.status import TapStatus
from collector.data.users import RequestKind
from collector.data.work import BYTES_PER_TOKEN
from collector.measure.held_work import HeldWork, OpenWork
from collector.measure.kind_waits import KindsWatch, Waiting
from collector.measure.observed_target import ObservedTarget
from collector.measure.open_contexts import OpenContexts, seconds_between_samples
from collector.measure.patience import Patience
from collector.measure.probe_budget import OUTAGE_OUTCOMES
from collector.measure.recorder import Recorder
from collector.measure.request_facts import RequestFacts
from collector.measure.tapped import conclude, delivered_counts, has_waited_in_vain, tapped_record
from collector.measure.token_counts import TokenCounts, complete_counts
from collector.measure.tokenizing import NotTokenized, tokenize_aside
from collector.protocols.asks import Asks
from collector.protocols.decoder import TAIL_CHARS
from collector.servers.registry import profile_of
from collector.servers.user_routes import ENCODER_PATHS, UserRoutes
from collector.sources.child import ChildProcess
from collector.sources.relay.messages import (
    Ending,
    Generating,
    Opened,
    Progress,
    RelaySettings,
    Report,
    Sampled,
    TurnedAway,
)
from collector.workload.tokenizer import Tokenizer, load_tokenizer

_MOST_TO_TOKENIZE = 256  # With more replies than this waiting for the tokenizer, the next gets no count.
_LONGEST_COUNT = 30.0
_UNSEEN_PROMPT = Prompt(body={})


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass
class _OpenRequest:
    opened: Opened
    route: str
    tenant: str | None
    recorder: Recorder | None = None
    sampled: Sampled | None = None
    last_waiting: Waiting | None = None  # This is set if it had no token at the last sample.

    @property
    def has_token(self) -> bool:
        """A reply that cannot be followed is taken to have one."""
        if self.sampled and self.sampled.is_flowing:
            return True
        return self.recorder is not None and not (self.recorder.awaits_first_token and self.recorder.shows_its_tokens)

    def kind(self, asks: Asks | None, asks_for_stream: bool) -> RequestKind:
        asks = asks or Asks()
        stream = asks_for_stream or self.route.endswith("stream")
        return RequestKind(self.route, asks.model, stream, asks.tools, asks.schema)

    def waiting(self) -> Waiting | None:
        """A request whose body could not be read may be of any kind, and may ask for any amount of work."""
        sampled = self.sampled
        if not (sampled and sampled.asks and sampled.waits_since) or self.has_token:
            return None
        kind = self.kind(sampled.asks, sampled.is_stream)
        return Waiting(sampled.waits_since, kind, sampled.text_bytes // BYTES_PER_TOKEN, sampled.asks.output_limit)


class Tap:
    """A tap outlives reloads, as its streams must. `follow` gives it a target, and must come before `run`."""

    name = "tap"
    _emit: Sink

    def __init__(self, listener: socket.socket) -> None:
        self._relay = ChildProcess("the tap", "collector.sources.relay", listener, Report)
        self._open: dict[int, _OpenRequest] = {}
        self._tokenizing: set[asyncio.Task[None]] = set()
        self._unmeasured = 0
        self._turned_away = 0
        self._patience = Patience()
        self._contexts = OpenContexts()
        self._work = HeldWork()
        self._kinds = KindsWatch()
        self._checks_host_at: Address | None = None  # This outlasts a reload, after which the kind is found anew.
        self._is_exposed = not _is_loopback(listener.getsockname()[0])

    def follow(self, target: ObservedTarget, config: TargetConfig) -> None:
        settings, address = config.target, config.target.url
        self._target = target
        target.open_user_requests = len(self._open)
        self._faults = FaultLog(target.name)
        self._routes = UserRoutes(address, config.probes[0].request)
        self._tokenizer = load_tokenizer(settings.tokenizer) if settings.tokenizer else None  # It is loaded already.
        self._settings = RelaySettings(
            host=address.host,
            port=address.port,
            tls=address.scheme == "https",
            ca_file=settings.ca_file,
            insecure=settings.insecure,
            measured_paths=self._routes.measured_paths,
            excerpted_paths=ENCODER_PATHS,
            tenant_header=settings.tenant_header and settings.tenant_header.lower(),
            adds_traceparent=settings.spans is not None,
            sample_seconds=seconds_between_samples(settings.learn_for),
        )
        self._kinds.sample_seconds = self._settings.sample_seconds
        self._address = address
        self._tell_relay()
        log.info("%s: tap on http://%s", target.name, self._relay.address)

    def follow_detection(self) -> None:
        self._checks_host_at = self._address if profile_of(self._target.server.kind).checks_host else None
        self._tell_relay()

    def _tell_relay(self) -> None:
        """A server on loopback may refuse a foreign `Host`, as a guard against DNS rebinding.

        A tap on loopback keeps that guard. Any other tap rewrites `Host`, because users call it by its own name.
        """
        checks_host = self._checks_host_at == self._address and _is_loopback(self._address.host)
        host_header = f"localhost:{self._address.port}" if checks_host and self._is_exposed else None
        self._relay.tell(structs.replace(self._settings, host_header=host_header))

    def status(self) -> TapStatus:
        return TapStatus(
            self._relay.address, len(self._open), self._unmeasured, self._relay.restarts, self._turned_away
        )

    def stop(self, seconds: float) -> None:
        """Refuse new connections. `run` returns when the open requests have ended, or after `seconds`."""
        if self._open:
            log.info("%s: the tap waits up to %g s for %d open requests", self._target.name, seconds, len(self._open))
        self._relay.stop(seconds)

    async def run(self, emit: Sink) -> None:
        self._emit = emit
        await self._relay.run(self._take_report, self._end_lost_requests)
        await asyncio.gather(*self._tokenizing)

    def _take_report(self, report: Report) -> None:
        """A fault in measuring one request must not end the relay, which users depend on."""
        try:
            if isinstance(report, Opened):
                route = self._routes.route_of(report.path, self._target.server)
                tenant = excerpt(report.tenant or "", limits.TENANT_CHARS) or None
                self._open[report.number] = _OpenRequest(report, route, tenant)
                self._work.meet(tenant)
                self._target.open_user_requests = len(self._open)
                self._emit(UserRequestOpened(self._target.name, report.trace_id, report.parent_id))
            elif isinstance(report, Progress):
                self._add_progress(report)
            elif isinstance(report, Generating):
                self._add_sample(report.requests, perf_counter())
            elif isinstance(report, TurnedAway):
                self._turned_away += 1
                self._faults.report("tap", "turned_away", f"users get a 503: {report.cause}")
            else:
                self._unmeasured += report.count
        except Exception as error:
            self._unmeasured += 1
            self._faults.report("tap", "measuring", f"a request could not be measured: {type(error).__name__}")

    def _add_sample(self, samples: list[Sampled], now: float) -> None:
        work, sizes = [], []
        for sampled in samples:
            request = self._open[sampled.number]
            has_advanced = sampled.pieces > (request.sampled.pieces if request.sampled else 0)
            request.sampled, since = sampled, sampled.waits_since or request.opened.start
            request.last_waiting = request.waiting()
            if has_advanced and request.has_token:
                self._kinds.serve(request.kind(sampled.asks, sampled.is_stream), since, now)
            # A stream is taken to be queued until its first piece. Any other request gives no such sign.
            if sampled.pieces or (sampled.waits_since and not sampled.is_stream):
                sizes.append((sampled.text_bytes, sampled.pieces))
            if sampled.pieces or sampled.waits_since:
                tokens = self._contexts.tokens(sampled.text_bytes, sampled.pieces)
                work.append(OpenWork(since, request.tenant, tokens, sampled.is_stream, request.has_token))
        snapshot = self._target.history.view(now).snapshot
        running = snapshot.gauges.get("requests_running") if snapshot else None
        self._work.add_sample(work, running, self._kinds.newest_answered)
        if (longest := self._contexts.add_sample(sizes)) is not None:
            kinds = self._kinds.report([each.last_waiting for each in self._open.values() if each.last_waiting], now)
            token_seconds = self._kinds.token_seconds if kinds else None
            self._emit(UsersOpen(self._target.name, now, longest, self._work.holder(), kinds, token_seconds))

    def _follow_kind(self, request: _OpenRequest, progress: Progress, record: Record) -> None:
        now = perf_counter()
        if record.outcome == "ok" or record.ttft_seconds is not None:
            kind = request.kind(progress.asks, progress.asks_for_stream)
            self._kinds.serve(kind, progress.waits_since or request.opened.start, now)
            self._kinds.learn(kind, record, now)
        elif request.last_waiting and record.outcome != "unknown":
            self._kinds.give_up(request.last_waiting, now)

    def _end_lost_requests(self) -> None:
        for number in list(self._open):
            self._add_progress(Progress(number, ending="lost", ended_at=perf_counter()))

    def _add_progress(self, progress: Progress) -> None:
        request = self._open.pop(progress.number) if progress.ending else self._open[progress.number]
        self._target.open_user_requests = len(self._open)
        if request.recorder is None:
            mode = "stream" if progress.asks_for_stream or request.route.endswith("stream") else "plain"
            opening = b"".join(progress.pieces[:2])
            request.recorder = Recorder(self._routes.reply_format(self._target.server, request.route, mode, opening))
        recorder = request.recorder
        recorder.asks = progress.asks
        if progress.status is not None:
            recorder.on_head(progress.status, progress.headers)
        recorder.on_pieces(progress.pieces, progress.times)
        if self._tokenizer is None:
            recorder.decoder.forget_text(
                limits.CHECKED_JSON_CHARS if progress.asks and progress.asks.json else TAIL_CHARS
            )
        if progress.ending:
            self._finish(request, recorder, progress, progress.ending)

    def _finish(self, request: _OpenRequest, recorder: Recorder, progress: Progress, ending: Ending) -> None:
        if ending == "complete":
            recorder.arrived_at = progress.ended_at
        gave_up = ending == "hang_up" and self._has_given_up(request.route, recorder, progress)
        conclude(recorder, "gave_up" if gave_up else ending, progress.ended_at, progress.cause)
        if not recorder.decoder.is_generation:
            return
        if ending == "unreachable":
            self._faults.report("tap", "unreachable", f"users get no reply: {recorder.failure}")
        elif recorder.failure is None:
            self._faults.clear("tap")
        counts = delivered_counts(recorder)
        lacks_count = counts.output_tokens is None and (recorder.failure is None or not recorder.awaits_first_token)
        if lacks_count and self._tokenizer and len(self._tokenizing) < _MOST_TO_TOKENIZE:
            task = asyncio.create_task(self._count_and_emit(request, recorder, progress, self._tokenizer))
            self._tokenizing.add(task)
            task.add_done_callback(self._tokenizing.discard)
        else:
            self._emit_request(request, recorder, progress, counts)

    def _has_given_up(self, route: str, recorder: Recorder, progress: Progress) -> bool:
        """A user who was still sending, or who held the reply back, was not waiting for the server."""
        if progress.waits_since is None or progress.held_seconds:
            return False
        patience = self._patience.seconds(route, recorder.mode)
        return has_waited_in_vain(recorder, progress.waits_since, progress.ended_at, patience)

    async def _count_and_emit(
        self, request: _OpenRequest, recorder: Recorder, progress: Progress, tokenizer: Tokenizer
    ) -> None:
        counts = delivered_counts(recorder)
        count = partial(complete_counts, counts, tokenizer, recorder.decoder, _UNSEEN_PROMPT, False)
        try:
            with suppress(NotTokenized):  # The request is still counted, with the tokens that the server reported.
                counts = await tokenize_aside(tokenizer.name, _LONGEST_COUNT, count)
        finally:
            self._emit_request(request, recorder, progress, counts)

    def _emit_request(self, request: _OpenRequest, recorder: Recorder, progress: Progress, counts: TokenCounts) -> None:
        opened, name = request.opened, self._target.name
        facts = RequestFacts(
            start=opened.start,
            started_at=opened.started_at,
            trace_id=opened.trace_id,
            target=name,
            client_stall_seconds=progress.held_seconds,
        )
        record, model = tapped_record(recorder, facts, counts), progress.asks.model if progress.asks else None
        ended = Request(
            "tap",
            record,
            route=request.route,
            tenant=request.tenant,
            model=model,
            prompt_bytes=progress.text_bytes or None,
            parent_id=opened.parent_id,
            is_sampled=opened.is_sampled,
        )
        self._target.failed_user_requests += ended.record.outcome in OUTAGE_OUTCOMES
        self._patience.learn(request.route, ended.record)
        self._contexts.learn(ended.record)
        self._follow_kind(request, progress, ended.record)
        self._emit(UserRequestEnded(name, ended, opened.parent_id, recorder.decoder.several_choices, opened.is_sampled))
