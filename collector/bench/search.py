"""Find the highest load that meets the objectives: double until one is missed, then halve the gap."""

from collections.abc import Mapping

_RATE_PRECISION = 0.05
_CLIENT_PRECISION = 0.02
_MOST_HALVINGS = 3  # below the starting rate: each makes a step of a given count twice as long


def next_level(verdicts: Mapping[float, bool], highest: float, whole: bool) -> float | None:
    """`verdicts` holds whether each level tried so far met them. None ends the search."""
    missed = min((level for level, met in verdicts.items() if not met), default=None)
    met = max((level for level, met in verdicts.items() if met), default=None)
    if missed is None:
        level = min(2 * max(verdicts), highest)
    elif met is None:
        level = missed / 2 if whole or len(verdicts) <= _MOST_HALVINGS else 0
    elif missed - met > (_CLIENT_PRECISION if whole else _RATE_PRECISION) * met:
        level = (met + missed) / 2
    else:
        return None
    level = int(level) if whole else float(f"{level:.4g}")
    return level if level > (met or 0) and level not in verdicts else None
