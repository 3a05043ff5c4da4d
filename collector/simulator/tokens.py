"""The simulated model's language: a word or a punctuation mark is a token, and replies are a fixed ring of words."""

import re
import zlib

import msgspec

_PIECE = re.compile(r"\w+|[^\w\s]")
_VOCABULARY_SIZE = 32_000
_RING = (
    "These words come from a simulator , not from a model . Each request waits in line , joins a batch , "
    "pays once for its prompt and then earns one token at every step . When more requests share the batch , "
    "the steps take longer ; when it is full , the line grows ."
)


class Token(msgspec.Struct, frozen=True):
    id: int
    text: str
    logprob: float = -0.25
    special: bool = False


class Piece(msgspec.Struct, frozen=True):
    """A token of a prompt, and where in the prompt it is."""

    id: int
    text: str
    start: int
    stop: int


def token_id(word: str) -> int:
    return 3 + zlib.crc32(word.encode()) % (_VOCABULARY_SIZE - 3)


def split(text: str) -> list[str]:
    """White space alone is one token, so that no prompt that passes validation has none."""
    return _PIECE.findall(text) or ([text] if text else [])


def pieces(text: str) -> list[Piece]:
    found = []
    stop = 0
    for word in split(text):
        start = text.index(word, stop)
        stop = start + len(word)
        found.append(Piece(token_id(word), word, start, stop))
    return found


EOS = Token(2, "</s>", special=True)
_REPLY = [Token(token_id(word), f" {word}" if word.isalpha() else word) for word in _RING.split()]


def reply_token(position: int) -> Token:
    return _REPLY[position % len(_REPLY)]
