"""What every cause has, and what it answers. The causes themselves are in `causes/`."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from collector.health.seen.target import Seen

SLOWNESS = ("slow", "replica_slow", "first_token_slow", "overloaded")
FAILURES = ("probes_failing", "stalled", "errors")


class Onset(NamedTuple):
    """The incident that is to be explained."""

    condition: str
    since: float
    now: float
    share: float | None = None  # For a loss of speed, this is what is left of the usual one.


class Clue(NamedTuple):
    """`unclear` is for evidence that may be an effect, or that this server has no use for. It is not listed."""

    state: Literal["moved", "ruled out", "unseen", "unclear"]
    sentence: str = ""  # This has the figures before and after. Beside `unclear`, it is told if no cause is named.
    tenant: str | None = None  # The sentence names this tenant as the holder of the work.


RULED_OUT, UNSEEN, UNCLEAR = Clue("ruled out"), Clue("unseen"), Clue("unclear")


def moved(sentence: str) -> Clue:
    return Clue("moved", sentence)


class Cause(NamedTuple):
    name: str
    title: str  # These few words follow "Likely cause:" or "Ruled out:".
    advice: str
    explains: tuple[str, ...] = ()  # A cause that only a symptom's own Finding gives has neither this nor `look`.
    look: Callable[[Seen, Onset], Clue] = lambda seen, onset: UNCLEAR
