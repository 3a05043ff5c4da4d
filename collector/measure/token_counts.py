"""A request's token counts: the server's own where it gave them, or else a tokenizer's."""

from typing import NamedTuple

from collector.base.errors import TokenpulseError
from collector.data.prompt import Prompt, transcript
from collector.protocols.decoder import Decoder
from collector.protocols.json_values import token_count_in_text
from collector.servers.profile import Headers, Profile
from collector.workload.tokenizer import Tokenizer


class TokenCounts(NamedTuple):
    input_tokens: int | None
    output_tokens: int | None
    source: str | None  # This says where the count of output tokens came from.

    @property
    def complete(self) -> bool:
        return self.input_tokens is not None and self.output_tokens is not None


def reported_counts(decoder: Decoder, headers: Headers, profile: Profile) -> TokenCounts:
    input_tokens = decoder.input_tokens or token_count_in_text(headers.get(profile.input_tokens_header, ""))
    output_tokens, source = decoder.output_tokens, decoder.token_source
    if output_tokens is None:
        output_tokens, source = token_count_in_text(headers.get(profile.output_tokens_header, "")), "headers"
    # Some gateways fill the usage with zeros, which is no count of a reply that has text.
    if output_tokens is None or (output_tokens == 0 and (any(decoder.texts) or decoder.reasoning)):
        output_tokens, source = None, None
    return TokenCounts(input_tokens or None, output_tokens, source)


def complete_counts(
    counts: TokenCounts, tokenizer: Tokenizer, decoder: Decoder, prompt: Prompt, is_chat: bool
) -> TokenCounts:
    """Count what the server did not. This is slow, and must not run on the event loop."""
    if counts.output_tokens is None and decoder.countable:
        output_tokens = tokenizer.count("".join(decoder.reasoning)) + tokenizer.count("".join(decoder.texts))
        counts = counts._replace(output_tokens=output_tokens, source="tokenizer")
    is_only_text = prompt.body is None and not (prompt.images or prompt.tool or prompt.json_schema)
    if counts.input_tokens is None and is_only_text:
        counts = counts._replace(input_tokens=_count_prompt(tokenizer, prompt, is_chat))
    return counts


def _count_prompt(tokenizer: Tokenizer, prompt: Prompt, is_chat: bool) -> int:
    messages = prompt.as_messages()
    try:
        with_template = tokenizer.count_chat(messages) if is_chat else None
    except TokenpulseError:  # The tokenizer has no usable chat template.
        with_template = None
    return with_template or sum(map(tokenizer.count, (transcript(messages), *prompt.others)))
