"""Find when the process behind a metrics endpoint started, which tells it from every other process."""

import re
from collections.abc import Mapping

from collector.protocols.long_text import matches

_NUMBER = r"[ \t]+(\d+(?:\.\d*)?(?:[eE]\+?\d{1,2})?)\s"
_PROCESS_START = re.compile(rf"\nprocess_start_time_seconds(?:\{{.*\}})?{_NUMBER}")
_SERIES_CREATED = re.compile(rf"_created(?:\{{[^\n]{{0,2048}}\}})?{_NUMBER}")
_EARLIEST = 1e9  # A smaller number is no Unix time, but a count of things that were created.


def process_start(text: str) -> float | None:
    """Return a Unix time. Without `process_start_time_seconds`, the oldest `_created` series stands in."""
    text = "\n" + text
    for pattern in (_PROCESS_START, _SERIES_CREATED):
        found = (float(match[1]) for match in matches(pattern, text))
        if times := [time for time in found if time >= _EARLIEST]:
            return min(times)
    return None


def start_in_headers(headers: Mapping[str, str]) -> float | None:
    """Despite this header's name, it may count microseconds since the host booted, so it is only good for comparing."""
    value = headers.get("process-start-time-unix", "")
    return int(value) / 1e6 if re.fullmatch(r"[0-9]{1,19}", value) else None
