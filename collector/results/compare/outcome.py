"""These records are what `compare --json` prints."""

from typing import Literal

import msgspec
from msgspec import Struct

# A metric is "same" if it stays within the tolerance. The verdict is empty where the metric is not judged.
MetricVerdict = Literal["worse", "better", "same", "unclear", ""]
Verdict = Literal["pass", "regression", "inconclusive"]


class Difference(Struct, frozen=True):
    metric: str = msgspec.field(name="figure")  # Scripts know this key as `figure`.
    unit: str
    first: float
    second: float
    change: float  # This is `second` minus `first`, without the luck of the lengths that each run drew.
    low: float | None  # `low` and `high` are the 95% interval of the change.
    high: float | None
    verdict: MetricVerdict
    limit: float | None = None  # A pass must rule out a change beyond this. It is None if a pass does not need to.
    ruled_out: bool = False
    caveat: str | None = None  # This names what, other than the server, may have made it better or worse.


class StepComparison(Struct, frozen=True):
    load: str
    differences: list[Difference]
    moved: str | None
    verdict: Verdict
    reasons: list[str]  # These say why the step is not a pass.
    needed_seconds: float | None = None  # If noise left the verdict open, steps of this length should settle it.
    needed_requests: int | None = None  # This is the same length in requests.


class Comparison(Struct, frozen=True):
    regressed: bool
    tolerance: float
    steps: list[StepComparison]
    warnings: list[str]
    verdict: Verdict
    reasons: list[str]
    partial: bool  # This is true if either run is.
