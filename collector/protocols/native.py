"""The `/generate` routes of TGI and SGLang: one path, two formats."""

from typing import Any

import msgspec
from msgspec import Struct

from collector.base import limits
from collector.protocols.decoder import DONE, UNREADABLE, Decoder, count, field, parse, unrecognised


class _Token(Struct, gc=False):
    text: str
    special: bool = False


class _TgiEvent(Struct, gc=False):
    token: _Token
    generated_text: str | None = None
    details: Any = None
    error: Any = None


_decode_tgi = msgspec.json.Decoder(_TgiEvent).decode


class TgiDecoder(Decoder):
    def event(self, data: bytes, now: float) -> None:
        try:
            event = _decode_tgi(data)
        except UNREADABLE:
            if data == DONE:
                return
            raise unrecognised(data) from None
        if event.error:
            raise unrecognised(data)
        self.times.append(now)
        if not event.token.special:
            self.texts.append(event.token.text)
        if event.generated_text is not None or event.details is not None:
            self.counted("events", len(self.times))
            self._read_details(event.details)

    def whole(self, data: bytes) -> None:
        document = parse(data)
        if isinstance(document, list) and len(document) == 1:  # POST / wraps its reply
            document = document[0]
        if not isinstance(text := field(document, "generated_text"), str) or document.get("error"):
            raise unrecognised(data)
        self.texts.append(text)
        self._read_details(document.get("details"))

    def _read_details(self, details: Any) -> None:
        self.stopped(field(details, "finish_reason"))
        self.counted("details", field(details, "generated_tokens"), field(details, "input_length"))


class SglangDecoder(Decoder):
    byte_limit = 16 * limits.REPLY_BYTES  # each event repeats all the text so far

    def __init__(self) -> None:
        super().__init__()
        self._cumulative = True

    def event(self, data: bytes, now: float) -> None:
        if data != DONE:
            before = self.output_tokens or 0
            self._read(data)
            if self.texts[-1] if self.output_tokens is None else self.output_tokens > before:
                self.times.append(now)

    def whole(self, data: bytes) -> None:
        self._read(data)
        self.ended = True

    def _read(self, data: bytes) -> None:
        document = parse(data)
        text, meta = field(document, "text"), field(document, "meta_info")
        if not isinstance(text, str) or not isinstance(meta, dict) or document.get("error"):
            raise unrecognised(data)
        self._cumulative = self._cumulative and text.startswith("".join(self.texts))
        if self._cumulative:
            self.texts.clear()
        else:
            self.byte_limit = limits.REPLY_BYTES
        self.texts.append(text)
        self.counted("details", meta.get("completion_tokens"), meta.get("prompt_tokens"))
        self.cached_tokens = count(meta.get("cached_tokens"))
        if reason := meta.get("finish_reason"):
            self.stopped(field(reason, "type") or reason)
            self.report["meta_info"] = meta
