"""Write repeatable text of a given number of tokens."""

import bisect
import hashlib
from collections.abc import Sequence

from msgspec import Struct

from collector.workload.vocabulary import Count, Vocabulary
from collector.workload.words import INSTRUCTION

# A prime near 2**32 / golden ratio, so that batches lie far apart in a serial number's low digits too.
_BATCH_STRIDE = 2_654_435_761
_SERIALS = 1 << 48
_TOKENS_BEFORE_INSTRUCTION = 16
_FIT_ATTEMPTS = 8


class Passage(Struct, frozen=True):
    """A run of tokens. Passages of one `series` open with different words; a shorter one is a prefix of a longer."""

    series: str
    tokens: int
    batch: int = 0
    index: int = 0


class Writer:
    """With `count`, every text is counted again as a whole and corrected. Without it, the vocabulary is trusted."""

    def __init__(self, vocabulary: Vocabulary, seed: int, count: Count | None = None) -> None:
        self.vocabulary = vocabulary
        self.count = count
        self._seed = seed
        self._word_of_byte = [vocabulary.words[byte % len(vocabulary.words)] for byte in range(256)]
        self._digits = [vocabulary.openers]
        serials = len(vocabulary.openers)
        while serials < _SERIALS:
            self._digits.append(vocabulary.words)
            serials *= len(vocabulary.words)
        self._first_serials: dict[str, int] = {}

    def write(self, passages: Sequence[Passage], *, instruct: bool = False, count: Count | None = None) -> str:
        """The passages as one text. If `instruct` is set and the last has room, it ends in the instruction.

        `count` replaces the writer's own, for text that is measured inside something else.
        """
        *leading, last = passages
        room = last.tokens - self.vocabulary.instruction_tokens
        ending = INSTRUCTION if instruct and room >= _TOKENS_BEFORE_INSTRUCTION else ""
        words = [word for passage in leading for word in self._words(passage, passage.tokens)]
        words += self._words(last, room if ending else last.tokens)
        body = " ".join(words)
        count = count or self.count
        if count is None:
            return body + ending
        target = sum(passage.tokens for passage in passages)
        excess = count(body + ending) - target
        return self._fit(body, ending, target, excess, count) if excess else body + ending

    def _words(self, passage: Passage, tokens: int) -> list[str]:
        """The passage's serial number, spelled with words for digits and the lowest first, then random words."""
        if tokens <= 0:
            return []
        length = max(1, round(tokens / self.vocabulary.tokens_per_word))
        serial = self._first_serial(passage.series) + passage.batch * _BATCH_STRIDE + passage.index
        noise = hashlib.shake_128(b"%d" % serial).digest(max(0, length - len(self._digits)))
        words = []
        for digit_words in self._digits[:length]:
            serial, digit = divmod(serial, len(digit_words))
            words.append(digit_words[digit])
        word_of_byte = self._word_of_byte
        return words + [word_of_byte[byte] for byte in noise]

    def _first_serial(self, series: str) -> int:
        if series not in self._first_serials:
            self._first_serials[series] = int.from_bytes(hashlib.shake_128(f"{self._seed} {series}".encode()).digest(8))
        return self._first_serials[series]

    def _fit(self, body: str, ending: str, target: int, excess: int, count: Count) -> str:
        """Lengthen the body with spare words, then cut it at the character where the count is right."""
        for attempt in range(_FIT_ATTEMPTS):
            spare = self._words(Passage("spare", 0, attempt), 2 * abs(excess) + 32)
            text = _cut(" ".join([body, *spare]), ending, target, count)
            if count(text) == target:
                break
            body = text.removesuffix(ending).rsplit(" ", 2)[0]  # the count jumps over the target here: try other words
        return text


def _cut(body: str, ending: str, target: int, count: Count) -> str:
    end = bisect.bisect_left(range(len(body)), target, lo=1, key=lambda end: count(body[:end] + ending))
    return body[:end] + ending
