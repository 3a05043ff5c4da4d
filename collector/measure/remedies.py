"""Recognise a refusal that something in our own request caused, and say how to do without that."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from collector.config.settings import RequestSettings
from collector.protocols.failures import ReplyError
from collector.protocols.request import HttpRequest

# A server may quote the whole request in its refusal. A name that is followed by its value is only such a quotation.
_NOT_QUOTED = r"""(?!\\*["']\s*:\s*[{tT])"""
_STREAM_OPTIONS = re.compile(rf"(stream_options|include_usage){_NOT_QUOTED}")
# gpt-oss's parser fails on whatever the model is made to write after the end of its turn.
_IGNORE_EOS = re.compile(rf"ignore_eos{_NOT_QUOTED}|Unexpected token.* (while expecting|remaining in)|[Hh]armony")
_NO_CHAT = re.compile(
    r"(no|provide an?|missing|without an?|have an?|default) chat.template|chat.template.{0,30}(not|missing)"
    r"|template not found|not a chat model|does not support chat.?completion",
    re.IGNORECASE,
)
_TEMPLATED_FIELDS = (b'"messages"', b'"input"')
_OUTPUT_LIMIT = re.compile(r"output limit was reached")
_ONLY_ENCODES = re.compile(r"The model does not support (Chat )?Completions API")


class Remedy(NamedTuple):
    advice: str  # This names the flag.
    # This returns the settings that a probe may go on with unasked, or None if it may not.
    adapt: Callable[[RequestSettings], RequestSettings | None] = lambda settings: None
    adapted: str = ""  # This says what a probe did, once that has worked.


def _without_stream_options(settings: RequestSettings) -> RequestSettings | None:
    extra_body = settings.extra_body or {}
    if settings.body or "stream_options" in extra_body:
        return None
    return replace(settings, extra_body={**extra_body, "stream_options": None})


def _with_completions(settings: RequestSettings) -> RequestSettings | None:
    """A user who chose the API, or gave a system prompt, wants the chat API to be watched."""
    return replace(settings, api="completions") if settings.api == "auto" and not settings.system_prompt else None


_DROP_STREAM_OPTIONS = Remedy(
    """to leave stream_options out, give --extra-body '{"stream_options": null}'""",
    _without_stream_options,
    """The server refuses stream_options, so probes leave it out, as --extra-body '{"stream_options": null}' does.""",
)
_STOP_NATURALLY = Remedy(
    "tokenpulse's own ignore_eos can cause this; give --natural-stop",
    lambda settings: replace(settings, natural_stop=True),
    "The server fails with ignore_eos, so probes let the model stop by itself, as --natural-stop does.",
)
_USE_COMPLETIONS = Remedy(
    "for a model without a chat template, give --api completions",
    _with_completions,
    "The model has no chat template, so probes use the completions API, as --api completions does.",
)
_USE_EMBEDDINGS = Remedy(
    "for a model that generates nothing, give --api embeddings or --api rerank",
    lambda settings: replace(settings, api="embeddings") if settings.api == "auto" else None,
    "The model generates nothing, so probes ask for embeddings, as --api embeddings does.",
)
_ALLOW_MORE_TOKENS = Remedy("the model's reasoning used up the limit; raise --output-tokens")


def remedy_for(failure: ReplyError, request: HttpRequest, forces_length: bool) -> Remedy | None:
    if failure.outcome not in ("invalid", "server_error"):
        return None
    message = failure.message
    if b'"stream_options"' in request.body and _STREAM_OPTIONS.search(message):
        return _DROP_STREAM_OPTIONS
    if forces_length and _IGNORE_EOS.search(message):
        return _STOP_NATURALLY
    if _ONLY_ENCODES.search(message):
        return _USE_EMBEDDINGS
    if any(field in request.body for field in _TEMPLATED_FIELDS) and _NO_CHAT.search(message):
        return _USE_COMPLETIONS
    return _ALLOW_MORE_TOKENS if _OUTPUT_LIMIT.search(message) else None
