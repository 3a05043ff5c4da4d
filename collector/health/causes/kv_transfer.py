"""KV caches fail to move from the workers that prefill to those that decode, and the server is no slower."""

from collector.health.cause import RULED_OUT, UNCLEAR, Cause, Clue, Onset, moved
from collector.health.causes.traffic import LEVEL
from collector.health.seen.target import Seen
from collector.health.words import amount

_FEWEST = 3
_SHARE_OF_REQUESTS = 0.02  # Fewer failures than this could not have opened a condition.
_RISEN = 5.0  # Failures must have become this many times as frequent.


def look(seen: Seen, onset: Onset) -> Clue:
    trends, since, now = seen.trends, onset.since, onset.now
    failures, requests = trends.since("kv_transfer_failures", since, now), trends.since("requests", since, now)
    if failures is None:
        return UNCLEAR
    if not failures.amount:
        return RULED_OUT
    shift = trends.shift("kv_transfer_failures", since, now)
    before = shift.before.mean if shift else 0.0  # Some servers have no such counter until the first failure.
    if failures.amount < _FEWEST or failures.mean < _RISEN * before:
        return UNCLEAR
    rate = f"{amount(failures.mean * 60)} a minute."
    sentence = (
        f"Failed KV transfers rose from {amount(before * 60)} to {rate}" if shift else f"KV transfers fail, {rate}"
    )
    # Transfers also time out behind a slower server.
    is_minor = requests is not None and failures.mean < _SHARE_OF_REQUESTS * requests.mean
    return Clue("unclear", sentence) if is_minor or seen.learners.slowdown(now) > LEVEL else moved(sentence)


CAUSE = Cause(
    "kv_transfer",
    "failing KV transfers",
    "Check the workers that prefill and the network to them. Both sides' logs name the peer that fails.",
    ("errors", "probes_failing", "stalled", "first_token_slow", "overloaded"),
    look,
)
