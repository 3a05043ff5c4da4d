"""Send one request and make its record. The sidecar, `probe` and `bench` all come through here."""

import asyncio
import os
import time
from time import perf_counter

from collector.base.errors import TokenpulseError
from collector.base.event_loop import in_thread
from collector.base.lag import LagMonitor
from collector.base.redact import excerpt
from collector.data.prompt import Prompt
from collector.data.record import Record
from collector.measure import recorder as measure
from collector.net.auth import auth_scheme
from collector.net.request import HttpRequest, make_post, require_valid
from collector.net.sigv4 import Signer
from collector.net.transport import StaleConnection, StampingTransport, Transport
from collector.net.upstream import OUT_OF_SOCKETS, Upstream, explain, root_cause
from collector.protocols.failures import ReplyError, retry_after
from collector.protocols.receiver import Receiver
from collector.servers.endpoint import Endpoint, transcript
from collector.workload.tokenizer import load_tokenizer


def _transport(upstream: Upstream) -> Transport:
    tls = upstream.tls if upstream.address.scheme == "https" else None
    if upstream.proxy is None:
        return StampingTransport(upstream.address.host, upstream.address.port, tls)
    from collector.net.proxied import HttpxTransport

    return HttpxTransport(tls, upstream.target.proxy)


class Client:
    """Making one may take seconds, to load a tokenizer or credentials, and needs no event loop."""

    def __init__(self, upstream: Upstream, transport: Transport | None = None) -> None:
        target = upstream.target
        self._upstream = upstream
        require_valid(upstream.address.url(upstream.address.path))
        self._transport = transport or _transport(upstream)
        self._signer = (
            Signer(upstream.address, target.aws_region) if auth_scheme(target, upstream.address) == "sigv4" else None
        )
        self._tokenizer = load_tokenizer(target.tokenizer) if target.tokenizer else None
        self._deadlines: set[asyncio.Timeout] = set()
        self._aborted = False

    @property
    def in_flight(self) -> int:
        return len(self._deadlines)

    def abort(self) -> None:
        """End every request now. Each still gets its record, as `cancelled`."""
        self._aborted = True
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    async def close(self) -> None:
        await self._transport.close()

    async def send(
        self, endpoint: Endpoint, prompt: Prompt, mode: str, lag: LagMonitor, headers: dict[str, str] | None = None
    ) -> measure.Exchange:
        """Never raises for anything that the server or the network does."""
        call = endpoint.call(prompt, mode)
        receiver = Receiver(call.decoder, call.mode, keep_tail=bool(endpoint.phase_rules))
        record = Record(started_at=0.0, mode=call.mode, outcome="ok", duration_seconds=0.0)
        record.asked_input_tokens, record.asked_output_tokens = prompt.input_tokens, prompt.output_tokens
        request = self._request(call.url, call.body, record, headers)
        failure = await self._sign(self._signer, request) if self._signer else None

        record.started_at, start = time.time(), perf_counter()
        delay_before = lag.delay(start)
        failure = failure or await self._exchange(request, receiver, record, endpoint.timeout)
        now = perf_counter()
        record.duration_seconds = (now if failure else receiver.now) - start
        record.client_lag_seconds = (lag.delay(now) - delay_before) / (now - start)
        record.client_stall_seconds = lag.longest_stall(start, now)
        record.status = receiver.status

        exchange = measure.Exchange(record, start, receiver)
        if failure:
            record.outcome, record.error = failure.outcome, excerpt(str(failure))
            record.retry_after_seconds = retry_after(receiver.headers)
            return exchange
        measure.read_counts(exchange)
        if self._tokenizer and (record.output_tokens is None or record.input_tokens is None):
            await asyncio.to_thread(self._count_tokens, exchange, prompt, endpoint.api == "chat")
        measure.read_timings(exchange, endpoint)
        return exchange

    def _request(self, url: str, body: bytes, record: Record, extra: dict[str, str] | None) -> HttpRequest:
        ids = os.urandom(24).hex()
        record.trace_id = ids[:32]
        headers = {"traceparent": f"00-{ids[:32]}-{ids[32:]}-01", **self._upstream.credentials.headers()}
        return make_post(url, headers | extra if extra else headers, body)

    async def _sign(self, signer: Signer, request: HttpRequest) -> ReplyError | None:
        try:
            await in_thread(signer.sign, request)
        except TokenpulseError as error:
            return ReplyError("unauthorized", str(error))
        return None

    async def _exchange(
        self, request: HttpRequest, receiver: Receiver, record: Record, timeout: float
    ) -> ReplyError | None:
        deadline = asyncio.timeout(0 if self._aborted else timeout)
        try:
            try:
                async with deadline:
                    self._deadlines.add(deadline)
                    try:
                        await self._transport.exchange(request, receiver, fresh=False)
                    except StaleConnection:
                        record.reconnects = 1
                        await self._transport.exchange(request, receiver, fresh=True)
            except (ReplyError, OSError):
                receiver.catch_up()  # a failure in what came before is the real cause
                raise
            receiver.end()
        except ReplyError as error:
            return error
        except OSError as error:
            if not deadline.expired():
                ours = getattr(root_cause(error), "errno", None) in OUT_OF_SOCKETS
                where = (self._upstream.proxy or self._upstream.address).label
                return ReplyError("cancelled" if ours else "unreachable", explain(error, where))
            if self._aborted:
                return ReplyError("cancelled", "the run was interrupted")
            progress = "no reply" if receiver.status is None else f"{len(receiver.decoder.times)} chunks"
            return ReplyError("timeout", f"not finished within {timeout:g} s ({progress} so far); see --timeout")
        except Exception as error:  # no reply, however strange, may take the monitor down
            return ReplyError("bad_reply", f"the reply could not be read: {error!r}")
        finally:
            self._deadlines.discard(deadline)
        return None

    def _count_tokens(self, exchange: measure.Exchange, prompt: Prompt, chat: bool) -> None:
        assert self._tokenizer
        record, decoder = exchange.record, exchange.receiver.decoder
        if record.output_tokens is None and decoder.countable:
            record.output_tokens = sum(self._tokenizer.count("".join(t)) for t in (decoder.reasoning, decoder.texts))
            record.token_source = "tokenizer"
        if record.input_tokens is None and prompt.body is None:
            messages = prompt.messages or [{"role": "user", "content": prompt.text}]
            try:
                templated = self._tokenizer.count_chat(messages) if chat else None
            except TokenpulseError:  # it has no chat template
                templated = None
            record.input_tokens = templated or self._tokenizer.count(transcript(messages))
