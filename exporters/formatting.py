"""Format numbers for people to read. An unknown value is shown as a dash."""

import math
import time

from collector.data.snapshot import Histogram

UNKNOWN = "-"
PHASE_COLOURS = {
    "validation": "#56B4E9",
    "queue": "#E69F00",
    "inference": "#0072B2",
    "outside": "#CC79A7",
    "unexplained": "#999999",
}


def seconds(value: float | None) -> str:
    """Format a duration, in milliseconds if it is under a second."""
    if value is None:
        return UNKNOWN
    if abs(value) >= 10:
        return f"{value:,.1f} s"
    if abs(value) >= 1:
        return f"{value:.2f} s"
    if abs(value) >= 0.1:
        return f"{value * 1000:.0f} ms"
    return f"{value * 1000:.1f} ms"


def number(value: float | None) -> str:
    """Format a number with three significant digits, or with all of its whole part if that is longer."""
    if value is None:
        return UNKNOWN
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    if abs(value) >= 10:
        return f"{value:.1f}"
    return f"{value:.3g}"


def money(amount: float | None) -> str:
    """The currency is the user's, so it has no sign."""
    if amount is None:
        return UNKNOWN
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.{1 - math.floor(math.log10(amount))}f}"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def bucket_quantile(histogram: Histogram, quantile: float) -> str:
    """A server's buckets are coarse, so a quantile is given as the bucket that holds it."""
    bounds = histogram.quantile_bounds(quantile)
    if bounds is None:
        return UNKNOWN
    lower, upper = bounds
    return f"over {lower:.3g} s" if upper is None else f"under {seconds(upper)}"


def in_unit(value: float | None, unit: str) -> str:
    """Format a value whose unit is `ratio` or `seconds`. Any other unit gives a bare number."""
    if unit == "ratio":
        return UNKNOWN if value is None else f"{value:.1%}"
    return seconds(value) if unit == "seconds" else number(value)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(at))


def span(length: float) -> str:
    """Format how long something lasted, in its two largest units."""
    rest = max(round(length), 0)
    parts: list[str] = []
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(filter(None, parts[:2])) or "0 s"
