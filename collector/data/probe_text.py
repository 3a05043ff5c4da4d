"""What is known of the content of a probe's reply. None of it is text."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

SEQUENCE_BITS = 2**15  # So many sequences share each bit that no text can be read back, and a usual set fills a tenth.
# A `textless` reply has no content either, but its server says that it generated some. Only a reply to our own
# prompt, which asks for prose, can be `symbols`, or `incoherent`: as unlike the earlier ones as they were each other.
Flaw = Literal["empty", "textless", "repetitive", "symbols", "incoherent", "bad_vector", "moved"]
Misfit = Literal["no_call", "other_tool", "arguments_not_json", "wrong_arguments", "not_json", "wrong_json"]
MISFITS: dict[Misfit, str] = {
    "no_call": "no tool call",
    "other_tool": "a call of a tool that was not offered",
    "arguments_not_json": "a tool call whose arguments are not JSON",
    "wrong_arguments": "a tool call whose arguments do not fit its parameters",
    "not_json": "an answer that is not JSON",
    "wrong_json": "JSON that does not fit the schema",
}
_Share = Annotated[float, Meta(ge=0, le=1)]


class ReplyCheck(Struct, frozen=True, kw_only=True, omit_defaults=True):
    asked: int = 0  # This changes with the settings that shape the probe's replies.
    is_prose: bool = False  # The probe asks for prose.
    flaw: Flaw | None = None
    is_expected: bool | None = None  # This is None without `expect`, `tool` or `json_schema`, and if unchecked.
    misfit: Misfit | None = None  # This says why a tool call or JSON was not as expected.
    rule: str | None = None  # This is where the schema has the rule that was broken. A recording leaves this out.
    unchecked: Literal["cut", "unreadable"] | None = None  # Whether the tool call or the JSON fits is unknown.
    sequences: int = 0  # Each sequence of four bytes in the text sets one bit. A recording leaves this out.
    vector: tuple[float, ...] = ()  # This is the embedding of our own fixed text. A recording leaves it out too.
    # The sidecar adds these from what the server has said before, once it knows enough.
    familiarity: _Share | None = None  # This is the share of the sequences that earlier replies have held.
    least_familiarity: _Share | None = None  # Below this the reply is garbled.

    @property
    def is_garbled(self) -> bool:
        return self.familiarity is not None and self.familiarity < (self.least_familiarity or 0)

    @property
    def is_wrong(self) -> bool:
        return bool(self.flaw) or self.is_garbled or self.is_expected is False
