"""Find the words that are one token each: under a tokenizer, on the server, or by assumption."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from collector.base.errors import TokenpulseError
from collector.workload.words import INSTRUCTION, WORDS

CountTokens = Callable[[str], int]

_ENOUGH_WORDS = 32
_SERVER_GROUP_CHECKS = 24
_SERVER_OPENER_CHECKS = 16
_ADVICE = "--tokenizer makes them exact"


def estimate_tokens(text: str) -> int:
    """Count a token for each word and each punctuation mark."""
    return len(re.findall(r"\w+|[^\w\s]", text))


@dataclass(frozen=True)
class Vocabulary:
    """A vocabulary holds the words that prompts are written with, and what they cost in tokens."""

    words: Sequence[str] = WORDS  # Each is one token after a space.
    openers: Sequence[str] = WORDS  # Each is one token at the start of a text as well.
    tokens_per_word: float = 1  # This is more than 1 where too few words are one token.
    instruction_tokens: int = estimate_tokens(INSTRUCTION)
    notes: tuple[str, ...] = ()


def assumed(reason: str = "no tokenizer is given") -> Vocabulary:
    """Assume one token a word, and give the reason in a note."""
    return Vocabulary(notes=(f"Prompt lengths are approximate, at one token a word: {reason}. {_ADVICE}.",))


def _measured(count: CountTokens, words: Sequence[str], openers: Sequence[str]) -> Vocabulary:
    """Use the one-token words if there are enough of them. Otherwise use all words, at their mean cost."""
    base_tokens = count("the")
    instruction_tokens = count("the" + INSTRUCTION) - base_tokens
    if len(words) >= _ENOUGH_WORDS and len(openers) > 1:
        return Vocabulary(words, openers, instruction_tokens=instruction_tokens)
    tokens_per_word = (count(" ".join(["the", *WORDS])) - base_tokens) / len(WORDS)
    return Vocabulary(tokens_per_word=tokens_per_word, instruction_tokens=instruction_tokens)


def from_tokenizer(count: CountTokens) -> Vocabulary:
    """Check each word on its own, since a local tokenizer is cheap to call."""
    base_tokens = count("the")
    words = [word for word in WORDS if count(f"the {word}") == base_tokens + 1]
    openers = [word for word in words if count(word) == 1]
    return _measured(count, words, openers)


def _one_token_words(count: CountTokens, base_tokens: int) -> list[str]:
    """Check many words with one request, and halve a group that holds a longer word, within a budget."""
    words: list[str] = []
    groups = deque([WORDS])
    for _ in range(_SERVER_GROUP_CHECKS):
        if not groups:
            break
        group = groups.popleft()
        if count(" ".join(["the", *group])) == base_tokens + len(group):
            words += group
        elif len(group) > 1:
            half = len(group) // 2
            groups += [group[:half], group[half:]]
    return words


def _ask_server(count: CountTokens) -> Vocabulary:
    base_tokens = count("the")  # This includes whatever the server adds to every text, such as a BOS token.
    words = _one_token_words(count, base_tokens)
    stride = max(1, len(words) // _SERVER_OPENER_CHECKS)
    candidates = words[::stride][:_SERVER_OPENER_CHECKS]
    openers = [word for word in candidates if count(word) == base_tokens]
    vocabulary = _measured(count, words, openers)
    if vocabulary.tokens_per_word < 0.5 or vocabulary.instruction_tokens < 1:
        return assumed("the server's tokenize route gave implausible counts")

    # The lengths are called exact only if a whole prompt comes out as predicted.
    sample = [vocabulary.openers[-1], *reversed(vocabulary.words)]
    special_tokens = base_tokens - 1
    predicted = special_tokens + len(sample) + vocabulary.instruction_tokens
    if count(" ".join(sample) + INSTRUCTION) == predicted:
        return vocabulary
    note = f"Prompt lengths are approximate, at the server's {vocabulary.tokens_per_word:.2f} tokens a word. {_ADVICE}."
    return replace(vocabulary, notes=(note,))


def from_server(count: CountTokens) -> Vocabulary:
    """Ask the server's tokenize route, at most 45 times."""
    try:
        return _ask_server(count)
    except TokenpulseError as error:
        return assumed(f"the server did not count tokens ({error})")
