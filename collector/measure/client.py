"""Send one request, with a Recorder to take its reply. The sidecar, `probe` and `bench` all come through here."""

import asyncio
import os
import time
from functools import partial
from time import perf_counter
from typing import NamedTuple

from collector.base import limits
from collector.base.errors import TokenpulseError
from collector.base.lag import LagMonitor
from collector.base.logs import FaultLog
from collector.base.redact import excerpt
from collector.base.threads import NoThread, Threads
from collector.data.probe_text import ReplyCheck
from collector.data.prompt import Prompt
from collector.data.record import Record
from collector.data.request import PROBE_TRACE_PREFIX
from collector.measure.deadline import Deadline
from collector.measure.recorder import Recorder
from collector.measure.remedies import Remedy, remedy_for
from collector.measure.request_facts import Placement, RequestFacts
from collector.measure.token_counts import TokenCounts, complete_counts
from collector.measure.tokenizing import NotTokenized, tokenize_aside
from collector.net.errors import explain, is_out_of_descriptors, root_cause
from collector.net.sigv4 import Signer
from collector.net.transport import StaleConnection, Transport
from collector.net.upstream import Upstream
from collector.protocols.failures import ReplyError
from collector.protocols.request import HttpRequest
from collector.servers.api_choice import APIS_WITH_ROLES
from collector.servers.endpoint import Endpoint
from collector.workload.tokenizer import load_tokenizer

_SIGNERS = Threads("signers", 4)


class Exchange(NamedTuple):
    """A finished request. Its recorder still has the reply's text."""

    record: Record
    start: float  # This is on time.perf_counter's clock.
    recorder: Recorder
    remedy: Remedy | None = None  # This is set if something in our own request caused its failure.
    reply: ReplyCheck | None = None  # Only a probe has this.


class Client:
    """The constructor needs no event loop, and may take seconds to load a tokenizer or credentials."""

    def __init__(self, upstream: Upstream, transport: Transport | None = None) -> None:
        target = upstream.target
        self._target = target
        self._upstream = upstream
        self._credentials = upstream.credentials
        self._transport = transport or upstream.open_transport(upstream.address)
        self._signer = Signer(target.url, target.aws_region) if target.url.is_signed(target.auth) else None
        self._tokenizer = load_tokenizer(target.tokenizer, target.origins) if target.tokenizer else None
        self._deadlines: set[Deadline] = set()
        self._aborted = False
        self._faults = FaultLog(target.name)

    @property
    def in_flight(self) -> int:
        return len(self._deadlines)

    def abort(self) -> None:
        """End every request now. Each still gets its record, as `cancelled`."""
        self._aborted = True
        for deadline in self._deadlines:
            deadline.end_now()

    async def close(self) -> None:
        await self._transport.close()

    async def send(
        self,
        endpoint: Endpoint,
        prompt: Prompt,
        mode: str,
        lag: LagMonitor,
        placement: Placement | None = None,
        extra_headers: dict[str, str] | None = None,
    ) -> Exchange:
        """Send a probe or, with a placement, a request of a load test. No fault of the server or the network raises."""
        await self._credentials.refresh()
        random_hex = os.urandom(24).hex()
        trace_id, span_id = random_hex[:32], random_hex[32:]
        if placement is None:
            trace_id = PROBE_TRACE_PREFIX + trace_id[len(PROBE_TRACE_PREFIX) :]
        credentials = self._credentials.headers_for(endpoint.api_for(prompt))
        headers = {"traceparent": f"00-{trace_id}-{span_id}-01", **credentials, **(extra_headers or {})}
        request, reply_format = endpoint.prepare(prompt, mode, headers)
        recorder = Recorder(reply_format)
        if placement is None:  # Probes are rare, so all their vectors can be checked.
            recorder.decoder.excerpt_bytes = limits.NON_STREAMING_REPLY_BYTES
        failure = await _sign(self._signer, request, endpoint.timeout) if self._signer else None

        started_at, start = time.time(), perf_counter()
        lateness_before = lag.lateness(start)
        reconnects = 0
        if failure is None:
            # A load test gets no time back for a stall. It reports the step as limited by the client.
            deadline = Deadline(0 if self._aborted else endpoint.timeout, None if placement else lag)
            failure, reconnects = await self._exchange(request, recorder, deadline)
        end = perf_counter()
        stall = lag.longest_stall(start, end)
        if failure:
            recorder.fail(failure, end)
        else:
            recorder.end(end)
        self._upstream.has_answered |= recorder.status is not None
        remedy = None
        if recorder.failure and recorder.failure.outcome != "cancelled":
            remedy = remedy_for(recorder.failure, request, endpoint.forces_length)
            recorder.failure = self._explained(recorder.failure, request, remedy)

        facts = RequestFacts(
            start=start,
            started_at=started_at,
            trace_id=trace_id,
            target=None if placement else self._target.name,
            asked_input_tokens=prompt.input_tokens,
            asked_output_tokens=request.output_tokens,
            inputs=None if prompt.body or endpoint.replaces_inputs else 1 + len(prompt.others),
            reconnects=reconnects,
            client_lag_seconds=(lag.lateness(end) - lateness_before) / (end - start),
            client_stall_seconds=stall,
            placement=placement,
        )
        counts = await self._count_tokens(recorder, prompt, endpoint) if self._tokenizer else None
        return Exchange(recorder.record(facts, counts), start, recorder, remedy)

    def _explained(self, failure: ReplyError, request: HttpRequest, remedy: Remedy | None) -> ReplyError:
        """Add the way out and the path that was tried. A long message from the server is cut to make room."""
        address_hint = "" if self._upstream.has_answered else failure.address_hint
        hint = remedy.advice if remedy else address_hint
        path = excerpt(request.path_and_query.partition("?")[0], limits.LABEL_CHARS)
        ending = f"; {hint} (POST {path})" if hint else f" (POST {path})"
        return ReplyError(failure.outcome, excerpt(str(failure), limits.ERROR_CHARS - len(ending)) + ending)

    async def _exchange(
        self, request: HttpRequest, recorder: Recorder, deadline: Deadline
    ) -> tuple[ReplyError | None, int]:
        """Return why the exchange broke off, if it did, and how many times the request was sent again."""
        reconnects = 0
        try:
            async with deadline:
                self._deadlines.add(deadline)
                try:
                    await self._transport.exchange(request, recorder, new_connection=False)
                except StaleConnection:
                    reconnects = 1
                    await self._transport.exchange(request, recorder, new_connection=True)
        except ReplyError as error:
            return error, reconnects
        except OSError as error:  # TimeoutError is one of these.
            failure = self._past_deadline(recorder, deadline) if deadline.has_passed else self._unreachable(error)
            return failure, reconnects
        except Exception as error:  # No fault in an HTTP library may take the monitor down.
            return ReplyError("bad_reply", f"the reply could not be read: {error!r}"), reconnects
        finally:
            self._deadlines.discard(deadline)
        return None, reconnects

    def _unreachable(self, error: OSError) -> ReplyError:
        message = explain(error, (self._target.proxy or self._target.url).label, self._upstream.has_answered)
        if is_out_of_descriptors(error):
            return ReplyError("cancelled", message, "descriptor_limit")
        if isinstance(root_cause(error), NoThread):
            return ReplyError("cancelled", message, "thread_limit")
        return ReplyError("unreachable", message)

    def _past_deadline(self, recorder: Recorder, deadline: Deadline) -> ReplyError:
        if self._aborted:
            return ReplyError("cancelled", "the run was interrupted", "interruption")
        if deadline.was_missed_by_us:
            return ReplyError("cancelled", "tokenpulse itself was stalled past the deadline", "stall")
        progress = "no reply" if recorder.status is None else f"{recorder.count_chunks()} chunks"
        return ReplyError("timeout", f"not finished within {deadline.seconds:g} s ({progress} so far); see --timeout")

    async def _count_tokens(self, recorder: Recorder, prompt: Prompt, endpoint: Endpoint) -> TokenCounts | None:
        counts = recorder.reported_counts()
        if recorder.failure or counts.complete or self._tokenizer is None:
            return None
        is_chat = endpoint.api in APIS_WITH_ROLES
        count = partial(complete_counts, counts, self._tokenizer, recorder.decoder, prompt, is_chat)
        try:
            return await tokenize_aside(self._target.tokenizer, endpoint.timeout, count)
        except NotTokenized as error:
            self._faults.report("counting tokens", "failed", str(error))
            return None


async def _sign(signer: Signer, request: HttpRequest, timeout: float) -> ReplyError | None:
    try:
        async with asyncio.timeout(timeout):
            await _SIGNERS.run(signer.sign, request, key=signer)
    except NoThread as error:
        return ReplyError("cancelled", str(error), "thread_limit")
    except TimeoutError:
        return ReplyError("unauthorized", f"AWS credentials were not renewed within {timeout:g} s")
    except TokenpulseError as error:
        return ReplyError("unauthorized", str(error))
    return None
