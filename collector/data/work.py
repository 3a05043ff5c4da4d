"""How much of a server's effort a user's request takes. Costs are split by it, and peaks are found by it."""

from collector.data.request import Request

# A GPU reads about ten tokens of a prompt in the time that it writes one token of a batched reply.
PROMPT_TOKENS_LIKE_A_REPLY_TOKEN = 10
BYTES_PER_TOKEN = 4
_MOST_SPANS = 1000


def work_of(uncached_input_tokens: float, output_tokens: float) -> float:
    """Return the work in output tokens."""
    return output_tokens + uncached_input_tokens / PROMPT_TOKENS_LIKE_A_REPLY_TOKEN


def chunks_of(request: Request) -> int | None:
    gaps = request.record.chunk_gaps_us
    return None if gaps is None else len(gaps) + 1


def work_done_for(request: Request) -> float:
    """A length that the server did not count is estimated. A request that got nothing is taken to have cost nothing."""
    record = request.record
    output_tokens = record.output_tokens or chunks_of(request) or 0
    if record.outcome != "ok" and not output_tokens:
        return 0.0
    input_tokens = record.input_tokens or (request.prompt_bytes or 0) / BYTES_PER_TOKEN
    return work_of(max(input_tokens - (record.cached_tokens or 0), 0), output_tokens)


class BusyTime:
    """This counts the time in which a server worked for at least one user, from requests as they end."""

    def __init__(self) -> None:
        self._spans: list[tuple[float, float]] = []  # These have been counted. They are in order, and do not overlap.

    def add(self, request: Request) -> float:
        """Return the seconds of this request that no earlier one has covered."""
        if not work_done_for(request):
            return 0.0
        start = request.record.started_at
        end, counted, later = start + request.record.duration_seconds, 0.0, []
        while self._spans and self._spans[-1][1] >= start:
            span = self._spans.pop()
            if span[0] > end:
                later.append(span)
            else:
                start, end, counted = min(start, span[0]), max(end, span[1]), counted + span[1] - span[0]
        self._spans += [(start, end), *reversed(later)]
        del self._spans[:-_MOST_SPANS]
        return max(end - start - counted, 0.0)
