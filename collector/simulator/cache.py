"""The prefix cache: which starts of prompts need no prefill."""

from collections import OrderedDict

BLOCK_TOKENS = 16


class PrefixCache:
    """Holds a hash for each block of a prompt, chained to the blocks before it. The least recently used go first."""

    def __init__(self, tokens: int) -> None:
        self._capacity = tokens // BLOCK_TOKENS
        self._blocks: OrderedDict[int, None] = OrderedDict()

    def use(self, words: list[str]) -> int:
        """Remember a prompt, and return how many of its tokens were known. The last one always needs a prefill."""
        keys = [0]
        for start in range(0, len(words), BLOCK_TOKENS):
            keys.append(hash((keys[-1], *words[start : start + BLOCK_TOKENS])))
        del keys[0]
        known = next((index for index, key in enumerate(keys) if key not in self._blocks), len(keys))
        # Backwards, so that a prompt's end is evicted before its start, without which the end is of no use.
        for key in reversed(keys):
            self._blocks[key] = None
            self._blocks.move_to_end(key)
        while len(self._blocks) > self._capacity:
            self._blocks.popitem(last=False)
        return min(known * BLOCK_TOKENS, len(words) - 1)
