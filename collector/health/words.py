"""The words that the detector's sentences share."""

import time

_FIRST_UNIX_TIME = 1e9  # A smaller time counts from the start of a recording.


def clock(at: float) -> str:
    if at >= _FIRST_UNIX_TIME:
        return time.strftime("%H:%M UTC", time.gmtime(at))
    minutes, seconds = divmod(round(max(at, 0)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 2 * 3600 else f"{seconds / 3600:.0f} hours"


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def counted(value: float, noun: str) -> str:
    number = amount(value)
    return f"{number} {noun}" if number == "1" else f"{number} {noun}s"
