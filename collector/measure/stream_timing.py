"""Turn the arrival times of a stream's tokens into its metrics.

TPOT is (last token's time - first token's time) / (output tokens - 1).
It holds only if the tokens that were counted are those that were timed, give or take `_spare_tokens`.
Otherwise it is None, and `no_tpot_reason` says why.
"""

import re
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from collector.protocols.decoder import Decoder

_BURST_SECONDS = 0.001  # Chunks this close together were held back and released at once.
_FEWEST_LUMPS = 4
_FEWEST_IN_A_GROUP = 4  # With fewer tokens in a chunk, a stream is read well enough as any other.
_UNEQUAL_GROUP = 3  # Groups are measured by their text, so equal ones may seem to differ by this factor.
_ODD_GROUPS = 0.1  # This share of a long stream's groups may be unequal, or be read late and so with the next.
_SPARE_TOKENS = 2  # A count and its stream may differ by an end-of-text token, or by a chunk that opens a tool call.
_SPARE_SHARE = 0.15
# Splitting UTF-8 text like this gives more pieces than a model's tokenizer does.
_SHORT_TOKEN = re.compile(rb"[A-Za-z]{1,3}|[^A-Za-z ]")


class StreamTiming(NamedTuple):
    ttft: float | None = None
    first_answer: float | None = None
    tpot: float | None = None
    chunk_gaps_us: list[int] | None = None
    no_tpot_reason: str | None = None  # This is a key of record.NO_TPOT_REASONS.
    grouped_by_server: bool = False


def _opens_with_a_burst(times: list[float]) -> bool:
    """A buffering proxy releases many chunks at once, whereas only a few can come from one step of the model.

    So a burst is at least 4 chunks and 5% of the stream. In a very short stream, half of it is enough.
    """
    last_of_burst = min(len(times) // 2, max(3, len(times) // 20))
    return times[last_of_burst] - times[0] < _BURST_SECONDS


def _time_per_token(times: list[float], tokens: int) -> float | None:
    return (times[-1] - times[0]) / (tokens - 1) if tokens > 1 else None


def _spare_tokens(tokens: int) -> float:
    return max(_SPARE_TOKENS, _SPARE_SHARE * tokens)


def time_per_token_of_chunks(times: list[float], tokens: int) -> tuple[float | None, str | None]:
    """Return the time per token, or the reason for none, when a count comes after the stream's text is gone."""
    if _opens_with_a_burst(times):
        return None, "buffered"
    if abs(len(times) - tokens) > _spare_tokens(tokens):
        return None, "undercounted" if len(times) > tokens else "unseen_tokens"
    return _time_per_token(times, tokens), None


def _most_tokens_shown(decoder: Decoder) -> int:
    text = "".join([*decoder.reasoning, *decoder.texts]).encode(errors="replace")
    return _SHORT_TOKEN.subn(b"", text)[1] + decoder.forgotten_characters


def _chunk_sizes(decoder: Decoder, tokens: int) -> list[float]:
    """Return the tokens in each chunk, estimated from its share of the text unless the API tells them.

    Chunks whose text is not known count as equal, as do those of a tool call.
    """
    chunks = len(decoder.token_times)
    if len(decoder.chunk_tokens) == chunks:
        return list(decoder.chunk_tokens)
    pieces = [*decoder.reasoning, *decoder.texts]
    characters = sum(map(len, pieces)) + decoder.forgotten_characters
    if not (decoder.countable and characters):
        return [tokens / chunks] * chunks
    first = min(tokens * len(pieces[0]) / characters, tokens - chunks + 1)
    if len(pieces) == chunks and not decoder.forgotten_characters:
        return [first, *(tokens * len(piece) / characters for piece in pieces[1:])]
    return [first, *((tokens - first) / (chunks - 1) for _ in range(chunks - 1))]


def _is_grouped_by_server(decoder: Decoder, tokens: int) -> bool:
    """A server with a `stream_interval` sends a lone first token, then equal groups, and then what is left.

    A proxy does not merge events. It holds them back, so that several arrive at once.
    """
    times = decoder.token_times
    if len(times) < 3 or tokens - 1 < _FEWEST_IN_A_GROUP * (len(times) - 1):
        return False
    first, *later = _chunk_sizes(decoder, tokens)
    group = median(later[:-1])
    odd = sum(
        size > _UNEQUAL_GROUP * group or (size >= _FEWEST_IN_A_GROUP and end - start < _BURST_SECONDS)
        for size, (start, end) in zip(later, pairwise(times), strict=True)
    )
    return first <= min(group / 2, 1 + _spare_tokens(tokens)) and odd <= _ODD_GROUPS * len(later)


def _why_no_time_per_token(decoder: Decoder, tokens: int) -> str | None:
    """The formula holds only if the tokens that were counted are the tokens that were timed."""
    chunks = len(decoder.token_times)
    spare = _spare_tokens(tokens)
    if decoder.hides_reasoning:
        return "hidden_reasoning"
    is_only_a_call = decoder.tool_calls.seen and not (decoder.texts or decoder.reasoning)
    if is_only_a_call and tokens > chunks + spare:
        return "held_call"
    if _opens_with_a_burst(decoder.token_times):
        return "buffered"
    if chunks > tokens + spare:
        return "undercounted"
    if tokens <= chunks + spare:
        return None
    if decoder.may_withhold_reasoning:
        return "hidden_reasoning"
    if decoder.countable and tokens > _most_tokens_shown(decoder) + spare:
        return "unseen_tokens"
    if _is_grouped_by_server(decoder, tokens):
        return None
    few_large_lumps = chunks < _FEWEST_LUMPS <= tokens / chunks
    return "buffered" if few_large_lumps or _chunk_sizes(decoder, tokens)[0] > 1 + spare else None


def stream_timing(decoder: Decoder, start: float, output_tokens: int | None) -> StreamTiming:
    times = decoder.token_times
    if not times:
        unseen = "hidden_reasoning" if decoder.hides_reasoning or decoder.may_withhold_reasoning else "unseen_tokens"
        return StreamTiming(no_tpot_reason=unseen if (output_tokens or 0) > 1 else None)
    ttft = times[0] - start
    first_answer = None if decoder.first_answer_time is None else decoder.first_answer_time - start
    if decoder.several_choices:  # The chunks of several generations are mixed, so their gaps mean nothing.
        return StreamTiming(ttft, first_answer, no_tpot_reason="several_choices")

    gaps = [int((later - earlier) * 1e6) for earlier, later in pairwise(times)]
    if output_tokens is None or (output_tokens < 2 and len(times) <= output_tokens + _SPARE_TOKENS):
        return StreamTiming(ttft, first_answer, None, gaps)
    reason = _why_no_time_per_token(decoder, output_tokens)
    if reason:
        return StreamTiming(ttft, first_answer, None, gaps, reason)
    tpot = _time_per_token(times, output_tokens)
    return StreamTiming(ttft, first_answer, tpot, gaps, None, _is_grouped_by_server(decoder, output_tokens))
