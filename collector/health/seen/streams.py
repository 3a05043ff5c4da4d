"""Read the length of a decode step, and the signs of buffering, from the chunks of one stream."""

from statistics import median, median_low

from collector.data.record import Record

_LUMP_GAP = 0.0015  # Chunks that arrive closer together than this, and far faster than the mean, came in one lump.
_LUMP_SHARE_OF_MEAN = 0.2
_INSTANT_GAP = 0.0002  # No server makes tokens this fast.
_SHORT_GAP = 2.0  # A gap is short if it is at most this many times the lower quartile.
_FEWEST_TOKENS = 8
_FEWEST_LUMPS = 4
_BUFFERED_TOKENS = 6  # A server may itself send a few tokens at a time, as with speculative decoding.
_UNEVEN_GROUP = 1.5  # A change of load can make one group take this many times as long as the others.
# The chunks of such a stream do not stand for its counted tokens.
_OBSCURE = ("unseen_tokens", "held_call", "several_choices")


def _seconds_per_chunk(gaps: list[float]) -> list[float]:
    """Return one value for each lump: the wait for it, shared among its chunks."""
    within_lump = min(_LUMP_GAP, _LUMP_SHARE_OF_MEAN * sum(gaps) / len(gaps))
    lumps: list[list[float]] = []
    for gap in gaps:
        if gap > within_lump:
            lumps.append([gap])
        elif lumps:
            lumps[-1].append(gap)
    return [sum(lump) / len(lump) for lump in lumps]


def _chunk_gaps(record: Record) -> list[float]:
    return [microseconds / 1e6 for microseconds in record.chunk_gaps_us or ()]


def gaps_of(record: Record) -> list[float]:
    """Return the waits between chunks, less the time that a server which groups its tokens takes to make a group."""
    gaps = _chunk_gaps(record)
    if not _is_grouped(record):
        return gaps
    making = _UNEVEN_GROUP * median_low(gaps[:-1])
    return [max(gap - making, 0.0) for gap in gaps]


def _is_grouped(record: Record) -> bool:
    """A recording may leave the gaps out."""
    return record.grouped_by_server and len(record.chunk_gaps_us or ()) >= 2


def _step_of_groups(gaps: list[float], tokens: int) -> float:
    """Each group is taken to be as quick as the quick ones. The last may be smaller, and so be quicker still."""
    full = sorted(gaps[:-1])
    quick = full[len(full) // 4]
    return (quick * len(full) + min(gaps[-1], quick)) / (tokens - 1)


def step_seconds(record: Record) -> float | None:
    """Return the time for each token while nothing interrupted the stream.

    Other requests' prefills lengthen some gaps and shorten none, so this takes the median of the short gaps.
    Their lower quartile alone would be too low on a busy host, where a late read shortens the next gap.
    """
    gaps = _chunk_gaps(record)
    if record.mode != "stream":
        return None
    if not gaps:
        return record.tpot_seconds or None
    tokens = record.output_tokens
    hides_reasoning = tokens and record.reasoning_tokens and record.tpot_seconds is None
    if sum(gaps) < _INSTANT_GAP * len(gaps) or hides_reasoning or record.no_tpot_reason in _OBSCURE:
        return None
    if _is_grouped(record) and tokens and tokens > 1:
        return _step_of_groups(gaps, tokens)
    lumps = sorted(_seconds_per_chunk(gaps))
    if len(lumps) < _FEWEST_LUMPS:
        return record.tpot_seconds or None
    chunks_per_token = len(gaps) / max((tokens or 0) - 1, len(gaps))
    quartile = lumps[len(lumps) // 4]
    # Our own stall may have shortened the quartile too. It counts only so far that long prefills still stay out.
    longest_step = _SHORT_GAP * (quartile + min(record.client_stall_seconds, quartile))
    return median(seconds for seconds in lumps if seconds <= longest_step) * chunks_per_token


def tokens_per_lump(record: Record) -> float | None:
    """Return how many tokens arrived at a time, or None for a stream that is too short or too obscure to tell.

    A group that the server itself has made counts as one.
    """
    gaps = _chunk_gaps(record)
    tokens = (record.output_tokens or len(gaps) + 1) - (record.reasoning_tokens or 0)
    if tokens < _FEWEST_TOKENS or record.no_tpot_reason in _OBSCURE:
        return None
    if record.grouped_by_server:
        return 1.0
    if record.chunk_gaps_us is None:
        # A reply that was not a stream at all has no first token. A recording may also just leave the gaps out.
        return 1.0 if record.tpot_seconds else float(tokens)
    if sum(gaps) <= _INSTANT_GAP * len(gaps):
        return float(tokens)
    return tokens / (len(_seconds_per_chunk(gaps)) + 1)


def is_buffered(record: Record) -> bool:
    return record.mode == "stream" and (tokens_per_lump(record) or 0) >= _BUFFERED_TOKENS


def has_uneven_gaps(record: Record, step: float) -> bool:
    """A mean gap of half as much again as a step shows the prefills, so they did not lengthen every gap.

    The gap of a group spans so many steps that even the shortest may hold one.
    """
    return not record.grouped_by_server and (record.tpot_seconds or 0) >= 1.5 * step
