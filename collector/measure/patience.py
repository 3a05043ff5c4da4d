"""Tell a user who changed their mind (`cancelled`) from one who gave up on the server (`timeout`).

A user has given up after 3 times the usual wait, which is the p90 of recent answers on that route and in that mode.
"""

import math
from collections import defaultdict, deque

from collector.data.record import Record

ALWAYS_TOO_LONG = 30.0  # A stream that is silent for this long has failed its user, before or between tokens.
_NEVER_TOO_LONG = 2.0  # Editors and people drop requests that they no longer need within this time.
_TIMES_THE_USUAL = 3
_USUAL_QUANTILE = 0.9
_REMEMBERED = 1000


class Patience:
    """The user of a stream waits for its first token. Any other user sees nothing until the whole reply is there."""

    def __init__(self) -> None:
        self._waits: defaultdict[tuple[str, str], deque[float]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
        self._durations: deque[float] = deque(maxlen=_REMEMBERED)  # These stand in where a route and mode are new.

    def learn(self, route: str, record: Record) -> None:
        """Only a wait that ended in an answer shows what is usual, so a hang teaches nothing."""
        if not record.timings_trusted:
            return
        if record.outcome == "ok":
            self._durations.append(record.duration_seconds)
        if record.ttft_seconds is not None:
            self._waits[route, "stream"].append(record.ttft_seconds)
        elif record.outcome == "ok" and record.mode == "plain":
            self._waits[route, "plain"].append(record.duration_seconds)

    def seconds(self, route: str, mode: str) -> float:
        """Return the wait from which a user who leaves with nothing has been failed."""
        waits = sorted(self._waits.get((route, mode)) or self._durations)
        if not waits:
            return ALWAYS_TOO_LONG
        usual = waits[math.ceil(_USUAL_QUANTILE * len(waits)) - 1]
        # A plain reply hides its first token, so only the wait beyond the usual time shows that nothing is coming.
        longest = ALWAYS_TOO_LONG if mode == "stream" else usual + ALWAYS_TOO_LONG
        return min(max(_TIMES_THE_USUAL * usual, _NEVER_TOO_LONG), longest)
