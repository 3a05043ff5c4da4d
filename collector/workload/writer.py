"""Write repeatable text of a given number of tokens."""

import bisect
import hashlib
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from collector.workload.vocabulary import CountTokens, Vocabulary
from collector.workload.words import INSTRUCTION

# This is a prime near 2**32 / golden ratio, so that batches lie far apart in a serial number's low digits too.
_BATCH_STRIDE = 2_654_435_761
_DISTINCT_SERIALS = 1 << 48
_TOKENS_BEFORE_INSTRUCTION = 16
_FIT_ATTEMPTS = 8
_MOST_TOKENS_WRITTEN_AT_ONCE = 4096  # A longer text would hold up the thread that takes timestamps.


class Passage(Struct, frozen=True):
    """A passage is a run of tokens whose words depend only on the seed, `series`, `batch` and `index`.

    The passages of one series open with different words. Two that differ only in `tokens` start alike.
    """

    series: str
    tokens: int
    batch: int = 0
    index: int = 0


@lru_cache(maxsize=1024)
def _first_serial(seed: int, series: str) -> int:
    return int.from_bytes(hashlib.shake_128(f"{seed} {series}".encode()).digest(8))


def _digit_words(vocabulary: Vocabulary) -> list[Sequence[str]]:
    """Return, for each digit of a serial number, the words that can stand for it. The first digit opens the text."""
    digit_words = [vocabulary.openers]
    distinct_serials = len(vocabulary.openers)
    while distinct_serials < _DISTINCT_SERIALS:
        digit_words.append(vocabulary.words)
        distinct_serials *= len(vocabulary.words)
    return digit_words


class Writer:
    """With `count`, every text is counted again as a whole and corrected. Without it, the vocabulary is trusted."""

    def __init__(self, vocabulary: Vocabulary, seed: int, count: CountTokens | None = None) -> None:
        self.vocabulary = vocabulary
        self.count = count
        self._seed = seed
        self._word_of_byte = [vocabulary.words[byte % len(vocabulary.words)] for byte in range(256)]
        self._digit_words = _digit_words(vocabulary)

    def is_slow(self, tokens: float) -> bool:
        """Tell whether texts of this length must be written ahead, on another thread."""
        return self.count is not None or tokens > _MOST_TOKENS_WRITTEN_AT_ONCE

    def write(self, passages: Sequence[Passage], *, instruct: bool = False, count: CountTokens | None = None) -> str:
        """Return the passages as one text. With `instruct`, it ends in the instruction if the last passage has room.

        `count` replaces the writer's own, for text that is measured inside something else.
        """
        *leading, last = passages
        words = []
        for passage in leading:
            words += self._words(passage, passage.tokens)
        tokens_before_instruction = last.tokens - self.vocabulary.instruction_tokens
        if instruct and tokens_before_instruction >= _TOKENS_BEFORE_INSTRUCTION:
            words += self._words(last, tokens_before_instruction)
            ending = INSTRUCTION
        else:
            words += self._words(last, last.tokens)
            ending = ""
        body = " ".join(words)

        count = count or self.count
        if count is None:
            return body + ending
        wanted_tokens = sum(passage.tokens for passage in passages)
        excess = count(body + ending) - wanted_tokens
        if excess == 0:
            return body + ending
        return self._fit(body, ending, wanted_tokens, excess, count)

    def _words(self, passage: Passage, tokens: int) -> list[str]:
        """Spell the passage's serial number with a word for each digit, the lowest first, then add random words."""
        if tokens <= 0:
            return []
        word_count = max(1, round(tokens / self.vocabulary.tokens_per_word))
        serial = _first_serial(self._seed, passage.series) + passage.batch * _BATCH_STRIDE + passage.index
        random_word_count = max(0, word_count - len(self._digit_words))
        random_bytes = hashlib.shake_128(b"%d" % serial).digest(random_word_count)
        words = []
        for choices in self._digit_words[:word_count]:
            serial, digit = divmod(serial, len(choices))
            words.append(choices[digit])
        word_of_byte = self._word_of_byte
        return words + [word_of_byte[byte] for byte in random_bytes]

    def _fit(self, body: str, ending: str, wanted_tokens: int, excess: int, count: CountTokens) -> str:
        """Lengthen the body with spare words, then cut it at the character where the count is right."""
        for attempt in range(_FIT_ATTEMPTS):
            spare_words = self._words(Passage("spare", tokens=0, batch=attempt), 2 * abs(excess) + 32)
            text = _cut(" ".join([body, *spare_words]), ending, wanted_tokens, count)
            if count(text) == wanted_tokens:
                break
            # The count jumps over the wanted one here, so the last two words give way to others.
            body = text.removesuffix(ending).rsplit(" ", 2)[0]
        return text


def _cut(body: str, ending: str, wanted_tokens: int, count: CountTokens) -> str:
    """Return the shortest start of the body that, with the ending, has at least the wanted tokens."""

    cut_at = bisect.bisect_left(range(len(body)), wanted_tokens, lo=1, key=lambda end: count(body[:end] + ending))
    return body[:cut_at] + ending
