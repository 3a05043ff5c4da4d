"""Decide which parts of their prompts a trace's requests share, from `hash_ids` or from `cached_tokens`."""

import bisect
import math
import sqlite3
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache

import msgspec

from collector.config.workload import WorkloadSpec
from collector.workload.datasets.rows import Report, line_error
from collector.workload.datasets.spool import Spool
from collector.workload.datasets.trace import TracedRequest

# A part is a text's id, and how many of that text's first tokens the prompt holds.
Part = tuple[int, int]
PartsOfRequest = Callable[[int, TracedRequest], list[Part]]

_MOONCAKE_BLOCK_TOKENS = 512  # This is the default, unless it does not fit and exactly one other power of two does.
_USUAL_BLOCK_TOKENS = [1 << power for power in range(14)]


def _named(trace: Sequence[TracedRequest]) -> Iterator[TracedRequest]:
    return (request for request in trace if request.hash_ids)


def _fits(trace: Sequence[TracedRequest], block_tokens: int) -> bool:
    """Tell whether every row has one id for each block of this size, or one for each full block."""
    return any(
        all(len(request.hash_ids) == rounded(request.input_tokens / block_tokens) for request in _named(trace))
        for rounded in (math.ceil, math.floor)
    )


def block_tokens_of(trace: Sequence[TracedRequest], spec: WorkloadSpec, report: Report) -> int | None:
    """Return how many tokens a hash id stands for, if the trace has any."""
    if not any(_named(trace)):
        if spec.trace_block_tokens:
            raise spec.origins.error("trace_block_tokens", f"has no use with {report.path}, which has no hash_ids")
        return None
    size = spec.trace_block_tokens or _MOONCAKE_BLOCK_TOKENS
    if _fits(trace, size):
        return size
    fitting = [other for other in _USUAL_BLOCK_TOKENS if _fits(trace, other)]
    if len(fitting) == 1 and not spec.trace_block_tokens:
        report.note(
            f"a hash id is read as {fitting[0]} tokens, the only power of two that fits every row; "
            "--trace-block-tokens states the size"
        )
        return fitting[0]
    for request in _named(trace):
        if len(request.hash_ids) > math.ceil(request.input_tokens / size):
            cause = f"{len(request.hash_ids)} hash_ids are too many for {request.input_tokens} tokens"
            raise line_error(report.path, request.line, f"{cause} in blocks of {size}; see --trace-block-tokens")
    if any(len(request.hash_ids) < request.input_tokens // size for request in _named(trace)):
        report.note(
            f"in blocks of {size} tokens, the hash_ids leave the ends of some prompts unshared; "
            "see --trace-block-tokens"
        )
    return size


def _numbered_blocks(trace: Sequence[TracedRequest], block_tokens: int) -> Iterator[list[int]]:
    """Renumber the hash ids from 0. A block that a row does not name is shared with no other.

    A trace can have more ids than fit in memory, so SQLite keeps them in a temporary file.
    """
    add = "INSERT OR IGNORE INTO blocks SELECT value FROM json_each(?)"
    look_up = "SELECT (SELECT rowid - 1 FROM blocks WHERE name = value) FROM json_each(?)"
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE blocks (name UNIQUE)")
        for index, request in enumerate(trace):
            unnamed = range(len(request.hash_ids), math.ceil(request.input_tokens / block_tokens))
            names = msgspec.json.encode([*request.hash_ids, *(f"{index}#{place}" for place in unnamed)]).decode()
            database.execute(add, [names])
            yield [number for (number,) in database.execute(look_up, [names])]


def _from_hash_ids(trace: Sequence[TracedRequest], block_tokens: int) -> PartsOfRequest:
    blocks = Spool(list[int], _numbered_blocks(trace, block_tokens))

    def parts(index: int, request: TracedRequest) -> list[Part]:
        tokens = request.input_tokens
        return [(block, min(block_tokens, tokens - place * block_tokens)) for place, block in enumerate(blocks[index])]

    return parts


def _from_cached_tokens(trace: Sequence[TracedRequest], report: Report) -> PartsOfRequest:
    """A prompt repeats the start of the shortest earlier prompt that is long enough, as a chat's next turn does."""
    lengths, latest_of_length = array("Q"), array("Q")  # These two are in step, by ascending length.
    # Each request has the number of tokens that it repeats, and the earlier request that first sent the last of them.
    repeats = Spool(tuple[int, int])
    repeat_of: Callable[[int], tuple[int, int]] = lru_cache(maxsize=1 << 14)(repeats.__getitem__)
    short = 0
    for index, request in enumerate(trace):
        tokens = min(request.cached_tokens, lengths[-1] if lengths else 0)
        short += tokens < request.cached_tokens
        source = index
        if tokens:
            source = latest_of_length[bisect.bisect_left(lengths, tokens)]
            while (earlier := repeat_of(source))[0] >= tokens:
                source = earlier[1]
        repeats.append((tokens, source))
        place = bisect.bisect_left(lengths, request.input_tokens)
        if place == len(lengths) or lengths[place] != request.input_tokens:
            lengths.insert(place, request.input_tokens)
            latest_of_length.insert(place, index)
        latest_of_length[place] = index

    if any(tokens for tokens, _ in repeats):
        report.note(
            "each prompt repeats its cached_tokens from an earlier one; the trace does not say from which, "
            "so a cache that evicts may hit more or less often than it would on the real traffic"
        )
    if short:
        report.note(f"{short:,} of the prompts repeat less than their cached_tokens, as no earlier one is that long")

    def parts(index: int, request: TracedRequest) -> list[Part]:
        backwards = []
        end = request.input_tokens
        while end:
            repeated, source = repeat_of(index)
            backwards.append((index, end - repeated))
            index, end = source, repeated
        return backwards[::-1]

    return parts


def prompt_parts(trace: Sequence[TracedRequest], block_tokens: int | None, report: Report) -> PartsOfRequest:
    """Return a function from a request and its index to the parts of its prompt."""
    if block_tokens:
        return _from_hash_ids(trace, block_tokens)
    if any(request.cached_tokens for request in trace):
        return _from_cached_tokens(trace, report)
    return lambda index, request: [(index, request.input_tokens)]
