"""Recorded traffic as a plan needs to know it, and how to find its peak."""

from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MOST_REQUESTS = 2_000_000  # A stretch of traffic is held in memory, so it may have this many.


class Traffic(Struct, frozen=True, kw_only=True):
    """A stored run keeps this, so a new field needs a default."""

    seconds: float  # These two cover all the time in which a sidecar was recording.
    output_tokens: float
    peak_seconds: float  # The peak is the stretch that is replayed.
    peak_requests: int
    replicas: int | None = None  # So many targets served the peak.
    of_one_tenant: bool = False


def busiest_start(times: "ArrayLike", work: "ArrayLike", seconds: float) -> float:
    """Return the one of `times` at which the stretch of that length with the most work begins. They ascend."""
    import numpy as np  # The sidecar imports this module, and must not pay for numpy.

    times = np.asarray(times, dtype=float)
    done = np.append(0, np.cumsum(work))
    within = done[np.searchsorted(times, times + seconds)] - done[:-1]
    return float(times[within.argmax()])
