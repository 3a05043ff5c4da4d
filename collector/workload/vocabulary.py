"""Find the words that are one token each: under a tokenizer, on the server, or by assumption."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from collector.base.errors import TokenpulseError
from collector.workload.words import INSTRUCTION, WORDS

Count = Callable[[str], int]

_ENOUGH_WORDS = 32
_SERVER_GROUP_CHECKS = 24
_SERVER_OPENER_CHECKS = 16
_ADVICE = "--tokenizer makes them exact"


def estimate_tokens(text: str) -> int:
    """A token for each word and each punctuation mark."""
    return len(re.findall(r"\w+|[^\w\s]", text))


@dataclass(frozen=True)
class Vocabulary:
    words: Sequence[str] = WORDS  # one token after a space
    openers: Sequence[str] = WORDS  # one token at the start of a text as well
    tokens_per_word: float = 1  # more where too few words are one token
    instruction_tokens: int = estimate_tokens(INSTRUCTION)
    notes: tuple[str, ...] = ()


def assumed(reason: str = "no tokenizer is given") -> Vocabulary:
    return Vocabulary(notes=(f"Prompt lengths are approximate, at one token a word: {reason}. {_ADVICE}.",))


def _measured(count: Count, words: Sequence[str], openers: Sequence[str]) -> Vocabulary:
    alone = count("the")
    instruction_tokens = count("the" + INSTRUCTION) - alone
    if len(words) >= _ENOUGH_WORDS and len(openers) > 1:
        return Vocabulary(words, openers, instruction_tokens=instruction_tokens)
    tokens_per_word = (count(" ".join(["the", *WORDS])) - alone) / len(WORDS)
    return Vocabulary(tokens_per_word=tokens_per_word, instruction_tokens=instruction_tokens)


def from_tokenizer(count: Count) -> Vocabulary:
    alone = count("the")
    words = [word for word in WORDS if count(f"the {word}") == alone + 1]
    return _measured(count, words, [word for word in words if count(word) == 1])


def _one_token_words(count: Count, alone: int) -> list[str]:
    """Check many words with one request, and halve a group that holds a longer word, within a budget."""
    words: list[str] = []
    groups = deque([WORDS])
    for _ in range(_SERVER_GROUP_CHECKS):
        if not groups:
            break
        group = groups.popleft()
        if count(" ".join(["the", *group])) == alone + len(group):
            words += group
        elif len(group) > 1:
            half = len(group) // 2
            groups += [group[:half], group[half:]]
    return words


def _ask_server(count: Count) -> Vocabulary:
    alone = count("the")  # with whatever the server adds to every text, such as a BOS token
    words = _one_token_words(count, alone)
    candidates = words[:: max(1, len(words) // _SERVER_OPENER_CHECKS)][:_SERVER_OPENER_CHECKS]
    vocabulary = _measured(count, words, [word for word in candidates if count(word) == alone])
    if vocabulary.tokens_per_word < 0.5 or vocabulary.instruction_tokens < 1:
        return assumed("the server's tokenize route gave implausible counts")
    sample = [vocabulary.openers[-1], *reversed(vocabulary.words)]
    if count(" ".join(sample) + INSTRUCTION) - (alone - 1) == len(sample) + vocabulary.instruction_tokens:
        return vocabulary
    note = f"Prompt lengths are approximate, at the server's {vocabulary.tokens_per_word:.2f} tokens a word. {_ADVICE}."
    return replace(vocabulary, notes=(note,))


def from_server(count: Count) -> Vocabulary:
    """Ask the server's tokenize route, at most 45 times."""
    try:
        return _ask_server(count)
    except TokenpulseError as error:
        return assumed(f"the server did not count tokens ({error})")
