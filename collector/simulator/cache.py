"""The prefix cache decides how much of a prompt needs no prefill."""

from collections import OrderedDict
from itertools import takewhile

BLOCK_TOKENS = 16


class PrefixCache:
    """The cache holds a hash for each block of a prompt, and evicts the least recently used block first."""

    def __init__(self, tokens: int) -> None:
        self._capacity = tokens // BLOCK_TOKENS
        self._blocks: OrderedDict[int, None] = OrderedDict()

    def use(self, words: list[str]) -> int:
        """Remember a prompt, and return how many of its tokens were cached. The last one always needs a prefill."""
        keys = _block_keys(words)
        cached_blocks = len(list(takewhile(self._blocks.__contains__, keys)))
        # Blocks are refreshed backwards, so that a prompt's end is evicted first. It is of no use without the start.
        for key in reversed(keys):
            self._blocks[key] = None
            self._blocks.move_to_end(key)
        while len(self._blocks) > self._capacity:
            self._blocks.popitem(last=False)
        return min(cached_blocks * BLOCK_TOKENS, len(words) - 1)


def _block_keys(words: list[str]) -> list[int]:
    """Hash each block together with the key before it, so that equal keys mean equal prefixes."""
    keys = []
    key = 0
    for start in range(0, len(words), BLOCK_TOKENS):
        key = hash((key, *words[start : start + BLOCK_TOKENS]))
        keys.append(key)
    return keys
