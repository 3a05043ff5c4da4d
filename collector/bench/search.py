"""Find the highest load that meets the objectives: double until one is missed, then halve the gap."""

from collections.abc import Mapping

_RATE_PRECISION = 0.05
_CLIENT_PRECISION = 0.02
# A search halves the starting rate at most this often, because each halving makes a counted step twice as long.
_MOST_HALVINGS = 3


def next_level(passed_by_level: Mapping[float, bool], highest: float, whole: bool) -> float | None:
    """Return the next level to try, or None to end the search. A `whole` level is a concurrency, not a rate."""
    lowest_failed = min((level for level, passed in passed_by_level.items() if not passed), default=None)
    highest_passed = max((level for level, passed in passed_by_level.items() if passed), default=None)
    precision = _CLIENT_PRECISION if whole else _RATE_PRECISION
    if lowest_failed is None:
        level = min(2 * max(passed_by_level), highest)
    elif highest_passed is None:
        if not whole and len(passed_by_level) > _MOST_HALVINGS:
            return None
        level = lowest_failed / 2
    elif lowest_failed - highest_passed > precision * highest_passed:
        level = (highest_passed + lowest_failed) / 2
    else:
        return None
    level = int(level) if whole else float(f"{level:.4g}")
    if level in passed_by_level or level <= (highest_passed or 0):
        return None
    return level
