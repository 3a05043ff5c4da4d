"""The simulated model takes a word or a punctuation mark as a token, and replies by repeating one text."""

import random
import re
import string
import zlib

import msgspec

_TOKEN_PATTERN = re.compile(r"\w+|[^\w\s]|\A\s+\Z")
_VOCABULARY_SIZE = 32_000
_REPLY_TEXT = (
    "These words come from a simulator , not from a model . Each request waits in line , joins a batch , "
    "pays once for its prompt and then earns one token at every step . When more requests share the batch , "
    "the steps take longer ; when it is full , the line grows ."
)


class GeneratedToken(msgspec.Struct, frozen=True):
    """This is a token of an answer, as TGI's own API sends it."""

    id: int
    text: str
    logprob: float = -0.25
    special: bool = False


class PromptToken(msgspec.Struct, frozen=True):
    """This is a token of a prompt with its character offsets, as `/tokenize` sends it."""

    id: int
    text: str
    start: int
    stop: int


def token_id(word: str) -> int:
    """Return a stable id. The ids below 3 are kept for special tokens."""
    return 3 + zlib.crc32(word.encode()) % (_VOCABULARY_SIZE - 3)


def split(text: str) -> list[str]:
    """Split text into tokens. Text that is all white space is one token, so every valid prompt has at least one."""
    return _TOKEN_PATTERN.findall(text)


def prompt_tokens(text: str) -> list[PromptToken]:
    return [PromptToken(token_id(word[0]), word[0], *word.span()) for word in _TOKEN_PATTERN.finditer(text)]


EOS = GeneratedToken(2, "</s>", special=True)
_REPLY = [GeneratedToken(token_id(word), f" {word}" if word.isalpha() else word) for word in _REPLY_TEXT.split()]


def reply_token(position: int, fault: str) -> GeneratedToken:
    if fault == "repeated":  # NaNs in the logits select the first token of the vocabulary, which is often this one.
        return GeneratedToken(token_id("!"), "!")
    if fault == "garbled":
        word = "".join(random.choices(string.ascii_lowercase, k=random.randint(2, 7)))
        return GeneratedToken(token_id(word), f" {word}")
    return _REPLY[position % len(_REPLY)]
