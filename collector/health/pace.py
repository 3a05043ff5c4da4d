"""The times that the user gives the detector."""

from msgspec import Struct

_MINUTES_OF_LEARNING = 5


class Pace(Struct, frozen=True):
    learn_for: float  # Speeds are judged once they have been observed for this long.
    accept_after: float  # A slowdown that has paged for this long only warns from then on.
    accepted_at: float | None = None  # A person has accepted the speed that the server had at this time.

    @property
    def minute(self) -> float:
        """This is the unit of every `_MINUTES` constant. A `learn_for` under five minutes shortens it, for demos."""
        return min(self.learn_for / _MINUTES_OF_LEARNING, 60.0)
