"""Say what is wrong with a reply that succeeded. A check that does not apply gives None."""

from collector.base import limits
from collector.data.replies import finish_label
from collector.protocols.asks import Asks
from collector.protocols.decoder import REASONING_MARKERS, TAIL_CHARS, Decoder
from collector.protocols.tool_calls import is_json

_FEWEST_REPEATS = 8  # A refrain or a table's rule repeats too, but is not all that a reply holds.
_FEWEST_REPEATED_CHARS = 16


def is_repetitive(text: str) -> bool:
    """Tell whether the end of a text, or all of a short one, is one thing over and over."""
    tail = text.strip()[-TAIL_CHARS:]
    if len(tail) < _FEWEST_REPEATED_CHARS:
        return False
    period = tail.find(tail[: len(tail) // 2], 1)
    return 0 < period <= len(tail) / _FEWEST_REPEATS and tail[period:] == tail[:-period]


def check_reply(decoder: Decoder, asks: Asks | None, output_tokens: int | None) -> dict[str, bool | None]:
    """Return those fields of Record. A reply that was cut short cannot be whole JSON, so it is not checked for that."""
    if decoder.task:
        return {"bad_vector": decoder.bad_vector}
    text, is_whole = decoder.answer()
    finish, limit = finish_label(decoder.finish_reason), asks.output_limit if asks else None
    # A server may give `tool_calls` as the reason for a call that ran into the limit.
    is_cut = finish == "length" or (limit is not None and (output_tokens or 0) >= limit)
    is_refused = finish == "content_filter" or decoder.refused
    has_text = decoder.forgot_content or bool(text.strip())
    has_reasoned = bool(decoder.reasoning or decoder.reasoning_tokens) or decoder.withheld_reasoning
    has_other = has_reasoned or decoder.may_withhold_reasoning or decoder.tool_calls.seen or not decoder.countable
    # The first tokens may be marks or a part of a character, which have no text.
    room = output_tokens if limit is None else limit
    had_no_room = is_cut and room is not None and room <= REASONING_MARKERS
    may_have_stopped = bool(asks and asks.stops) and output_tokens != 0

    bad_json = None
    is_one_answer = not (decoder.several_choices or decoder.tool_calls.seen or is_cut or is_refused)
    if asks and asks.json and is_one_answer and is_whole and len(text) <= limits.CHECKED_JSON_CHARS:
        bad_json = None if (valid := is_json(text)) is None else not valid
    return {
        "empty": not (has_text or has_other or had_no_room or may_have_stopped or is_refused),
        "repetitive": None if decoder.several_choices else is_repetitive(text or decoder.thought_tail()),
        "bad_tool_call": None if is_cut or is_refused else decoder.tool_calls.are_broken(),
        "bad_json": bad_json,
    }
