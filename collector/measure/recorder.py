"""The formulas that turn a successful reply into a record's figures. docs/formulas.md states them."""

from itertools import pairwise
from typing import NamedTuple

from collector.base.redact import excerpt
from collector.data.lineup import line_up
from collector.data.record import Record
from collector.protocols.decoder import count
from collector.protocols.failures import ReplyError
from collector.protocols.phasemap import mapped_timing
from collector.protocols.receiver import Receiver
from collector.servers import PROFILES
from collector.servers.endpoint import Endpoint
from collector.servers.triton import plausible_share

_ONE_BURST = 0.001  # chunks this close together were held back and released at once; a few can share a step


class Exchange(NamedTuple):
    record: Record
    start: float  # on time.perf_counter's clock
    receiver: Receiver

    @property
    def text(self) -> str:
        """Fit to store or to send back: JSON inside a JSON string can hold half of a surrogate pair."""
        return "".join(self.receiver.decoder.texts).encode(errors="replace").decode()


def _header_count(text: str) -> int | None:
    return count(int(text)) if text.isascii() and text.isdigit() and len(text) < 12 else None


def read_counts(exchange: Exchange) -> None:
    record, decoder, headers = exchange.record, exchange.receiver.decoder, exchange.receiver.headers
    if decoder.output_tokens is None:
        decoder.counted("headers", _header_count(headers.get("x-generated-tokens", "")))
    if decoder.output_tokens == 0 and (any(decoder.texts) or decoder.reasoning):
        decoder.output_tokens = decoder.token_source = None  # some gateways fill usage with zeros
    record.output_tokens, record.token_source = decoder.output_tokens, decoder.token_source
    record.input_tokens = decoder.input_tokens or _header_count(headers.get("x-prompt-tokens", "")) or None
    record.cached_tokens, record.reasoning_tokens = decoder.cached_tokens, decoder.reasoning_tokens
    record.finish_reason = decoder.finish_reason and excerpt(decoder.finish_reason, 40)


def read_timings(exchange: Exchange, endpoint: Endpoint) -> None:
    record, receiver, decoder = exchange.record, exchange.receiver, exchange.receiver.decoder
    if endpoint.mode_is_fixed:
        record.mode = "stream" if receiver.streamed else "plain"
    if record.mode == "stream" and decoder.times:
        _read_stream(exchange)
    if decoder.several:  # TGI adds up the timings of prompts that ran side by side
        return
    try:
        if endpoint.phase_rules:
            rules = [rule for rule in endpoint.phase_rules if rule.fits_a_stream or not receiver.streamed]
            timing = mapped_timing(rules, receiver.headers, receiver.tail)
        else:
            timing = PROFILES[endpoint.server.kind].timing(receiver.headers, decoder.report)
    except ReplyError:
        record.inconsistency = "malformed"
        return
    # A stream's headers were sent before its tokens, so they cannot cover the generation.
    if timing and not (receiver.streamed and timing.source == "headers" and not endpoint.phase_rules):
        line_up(record, timing, plausible_share(endpoint.server))


def _read_stream(exchange: Exchange) -> None:
    record, decoder = exchange.record, exchange.receiver.decoder
    times = decoder.times
    record.ttft_seconds = times[0] - exchange.start
    if decoder.first_answer is not None:
        record.first_answer_seconds = decoder.first_answer - exchange.start
    if decoder.several:
        return
    record.chunk_gaps_us = [int((later - earlier) * 1e6) for earlier, later in pairwise(times)]
    hidden_reasoning = bool(record.reasoning_tokens) and not decoder.reasoning
    buffered = times[min(len(times) // 2, max(3, len(times) // 20))] - times[0] < _ONE_BURST
    if record.output_tokens is not None and record.output_tokens > 1 and not hidden_reasoning and not buffered:
        record.tpot_seconds = (times[-1] - times[0]) / (record.output_tokens - 1)
