"""Check the reply to a probe that asked for a tool call or for JSON of a schema."""

import re

import msgspec

from collector.base import limits
from collector.base.schemas import Schema, broken_rule
from collector.config.settings import RequestSettings
from collector.data.probe_text import MISFITS, Misfit, ReplyCheck
from collector.data.prompt import Tool
from collector.data.record import Record
from collector.data.replies import finish_label
from collector.protocols.decoder import Decoder

_Fault = tuple[Misfit, str | None]  # The second is the schema's rule that was broken.
_UNCHECKED = {
    "cut": "the reply reached its length limit before it held what was asked for, so it is not judged; "
    "raise --output-tokens, unless the server ignores tools or schemas on this API",
    "unreadable": "the reply is too large or too deep to check, or has several choices, so it is not judged",
}


def check_fit(record: Record, decoder: Decoder, settings: RequestSettings, asked: int) -> ReplyCheck:
    """Such a reply is no prose, so it has no sequences to compare, and JSON may rightly repeat itself."""
    text, calls = "".join(decoder.texts), decoder.tool_calls.whole()
    unreadable = ReplyCheck(asked=asked, unchecked="unreadable")
    if calls is None or decoder.several_choices or len(text) > limits.CHECKED_JSON_CHARS:
        return unreadable
    try:
        if settings.tool:
            fault = _fault_of_calls(calls, settings.tool)
        else:
            fault = _fault_of_json(text, settings.json_schema or {}, "not_json", "wrong_json")
    except (RecursionError, OverflowError, msgspec.ValidationError):  # The last two are for huge numbers.
        return unreadable
    if fault and _is_cut(record):
        is_stuck = record.repetitive and not re.match(r'\s*[\[{"]', text)
        return ReplyCheck(asked=asked, unchecked="cut", flaw="repetitive" if is_stuck else None)
    if fault:
        return ReplyCheck(asked=asked, is_expected=False, misfit=fault[0], rule=fault[1])
    answers = [arguments for _, arguments in calls] if settings.tool else [text]
    return ReplyCheck(asked=asked, is_expected=not settings.expect or any(map(settings.expect.search, answers)))


def _is_cut(record: Record) -> bool:
    """Some servers give the reason for a natural end even at the limit."""
    limit = record.asked_output_tokens
    return finish_label(record.finish_reason) == "length" or bool(limit and (record.output_tokens or 0) >= limit)


def _fault_of_calls(calls: list[tuple[str, str]], tool: Tool) -> _Fault | None:
    for name, arguments in calls:
        if name != tool.name:
            return "other_tool", None
        if fault := _fault_of_json(arguments, tool.parameters, "arguments_not_json", "wrong_arguments"):
            return fault
    return None if calls else ("no_call", None)


def _fault_of_json(text: str, schema: Schema, not_json: Misfit, wrong: Misfit) -> _Fault | None:
    try:
        value = msgspec.json.decode(text.encode(errors="replace"))
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return not_json, None
    rule = broken_rule(schema, value)
    return (wrong, rule) if rule else None


def advice_on_fit(probe: str, check: ReplyCheck | None) -> str | None:
    """A probe whose replies are not judged raises no condition, so its user has to be told."""
    return f"For the probe '{probe}', {_UNCHECKED[check.unchecked]}." if check and check.unchecked else None


def problem_of_fit(check: ReplyCheck) -> str | None:
    if check.misfit is None:
        return _UNCHECKED[check.unchecked] if check.unchecked else None
    return f"the reply had {MISFITS[check.misfit]}" + (f"; the rule at {check.rule} is broken" if check.rule else "")
