"""Parse one setting from the text that a user wrote. Each parser raises ValueError with what was expected."""

import json
import math
import re
import time
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from collector.base import limits
from collector.base.errors import suggest
from collector.base.json_text import require_sendable

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+) *(ns|us|ms|s|m|h|d)?")
_SIZE = re.compile(r"(\d{1,12}(?:\.\d+)?) *([kmgt])(i?)b?")
_RECEIVER_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://\S+")
_BASE_URL = re.compile(r"https?://[^\s/?#@]+[^\s?#]*")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_MISTYPED_WORD = re.compile(r"[A-Za-z_ -]{0,21}|[\w-]{0,8}")  # Anything else may be a key, and is not repeated.
_JOINERS = "\u200c\u200d"  # Emoji, and scripts such as Persian, need these.
_SHORT_ZONE = re.compile(r"(?<=:\d\d)(\.\d+)? *([+-])(\d(?::\d\d)?)$")  # YAML allows `-5` for `-05`.
_DAY = 86400
_YEAR = 366 * _DAY


def duration(text: str) -> float:
    match = _DURATION.fullmatch(text.strip().lower())
    seconds = float(match[1]) * UNITS[match[2] or "s"] if match else math.inf
    if seconds > _YEAR:
        raise ValueError(f"'{text}' is not a duration; write it like 500ms, 10s or 2m")
    return seconds


def positive_duration(text: str) -> float:
    seconds = duration(text)
    if seconds <= 0:
        raise ValueError("must be longer than 0")
    return seconds


def size(lowest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        match = _SIZE.fullmatch(text.strip().lower())
        if not match:
            raise ValueError(f"'{text}' is not a size; write it like 500MB or 2GiB")
        found = int(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1))
        if found < lowest:
            raise ValueError(f"must be at least {limits.describe(lowest)}")
        return found

    return parse


def receiver_url(text: str) -> str:
    """The message never repeats the URL, which is a secret."""
    if not (_RECEIVER_URL.fullmatch(url := text.strip()) and url.isprintable()):
        raise ValueError("is not one URL; write it like slack://T000/B000/XXXX or https://HOST/PATH, with no spaces")
    return url


def base_url(text: str) -> str:
    """Parse a URL that people open, to which a path or an anchor will be added."""
    if not (_BASE_URL.fullmatch(url := text.strip()) and url.isprintable()):
        raise ValueError("must be like https://HOST/PATH, with no user name, '?' or '#'")
    return url.rstrip("/")


def otlp_url(text: str) -> str:
    """The message never repeats the URL, in which a key may have been put."""
    try:
        parts = urlsplit(url := base_url(text))
        if parts.hostname and parts.port != 0 and "@" not in parts.netloc:
            return url
    except ValueError:
        pass
    raise ValueError(
        "must be like http://HOST:4318, with no user name or '?'; a key goes in OTEL_EXPORTER_OTLP_HEADERS"
    )


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(nonempty(text))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None


def moment(text: str) -> float:
    """Parse an ISO 8601 time or a YAML timestamp into Unix time. It may lie ahead by as much as clocks and zones do."""
    example = "write it like 2026-03-01T14:30:00Z or 2026-03-01T15:30+01:00"
    try:
        parsed = datetime.fromisoformat(_SHORT_ZONE.sub(r"\1\g<2>0\3", text.strip().upper()))
    except ValueError:
        raise ValueError(f"'{text}' is not a time; {example}") from None
    if parsed.tzinfo is None:
        raise ValueError(f"'{text}' needs a time of day and a zone; {example}")
    if parsed.timestamp() > time.time() + _DAY:
        raise ValueError(f"'{text}' is more than a day in the future")
    return parsed.timestamp()


def past_moment(text: str) -> float:
    """Parse a time, which is in UTC unless it has a zone, or a duration such as `12h`, which means that long ago."""
    text = text.strip().upper().removesuffix("UTC").strip()
    if (match := _DURATION.fullmatch(text.lower())) and match[2]:
        return time.time() - duration(text)
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"'{text}' is not a time; write it like 2026-03-01, 2026-03-01T14:30Z or, for that long ago, 12h"
        ) from None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def whole(lowest: int, highest: int = 10**9) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"-?[0-9]{1,20}", text.strip()) or not lowest <= int(text) <= highest:
            raise ValueError(f"'{text}' is not a whole number from {lowest} to {highest:,}")
        return int(text)

    return parse


def number(lowest: float, highest: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not lowest <= value <= highest:
            raise ValueError(f"'{text}' is not a number from {lowest:g} to {highest:g}")
        return value

    return parse


def ratio(text: str) -> float:
    """Parse a share from 0 to 1, or a percentage with its sign."""
    text = text.strip()
    if text.endswith("%"):
        return number(0, 100)(text.removesuffix("%")) / 100
    return number(0, 1)(text)


def ratio_below_one(text: str) -> float:
    share = ratio(text)
    if share == 1:
        raise ValueError("must be at least 0 and under 1")
    return share


def comma_separated(parse: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
    return lambda text: tuple(parse(part.strip()) for part in text.split(","))


def choice(*known: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.strip().lower() not in known:
            shown = f"'{text}'" if _MISTYPED_WORD.fullmatch(text) else "the value"
            raise ValueError(f"{shown} is not known; {suggest(text, known)}")
        return text.strip().lower()

    return parse


def switch(text: str) -> bool:
    on = ("true", "yes", "on", "1")
    off = ("false", "no", "off", "0")
    return choice(*on, *off)(text) in on


def word(text: str) -> str:
    return nonempty(text).strip().lower()


def nonempty(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("is not valid UTF-8 text") from None
    return text


def label(text: str) -> str:
    for character in text:
        if not character.isprintable() and character not in _JOINERS and unicodedata.category(character) != "Zs":
            raise ValueError(f"must be a plain name, but holds the invisible character U+{ord(character):04X}")
    if not text.strip() or len(text) > limits.LABEL_CHARS or "://" in text:
        raise ValueError(f"must be a plain name of at most {limits.LABEL_CHARS} characters, not a URL")
    return text.strip()


def sd_pattern(text: str) -> str:
    """Prometheus has the same two rules for the files of `file_sd_configs`."""
    if not nonempty(text).lower().endswith((".json", ".yml", ".yaml")):
        raise ValueError(f"'{text}' must end in .json, .yml or .yaml, which tells the files' format")
    if "*" in text.rpartition("/")[0]:
        raise ValueError(f"'{text}' may have a * only in the file's name, not in a folder's")
    return text


def listen(text: str) -> tuple[str, int]:
    """Parse `HOST:PORT`, a bare port for loopback, or `:PORT` for every interface."""
    host, colon, port = text.strip().rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535 or "/" in host:
        raise ValueError(f"'{text}' is not an address to listen on; write it like 127.0.0.1:10108")
    implied_host = "0.0.0.0" if colon else "127.0.0.1"
    return host.strip("[]") or implied_host, int(port)


def header_name(text: str) -> str:
    if not _HEADER_NAME.fullmatch(text):
        raise ValueError("is not a valid header name")
    return text


def header_value(text: str) -> str:
    """The message never repeats the value, which may be a secret."""
    value = text.strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("holds a line break or a character that a header cannot carry")
    return value


def header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon or not _HEADER_NAME.fullmatch(name.strip()):
        raise ValueError("is not a header; write it like 'Name: value'")
    if name.strip().lower() in ("content-length", "transfer-encoding"):
        raise ValueError(f"{name.strip()} is worked out for each request; leave it out")
    return name.strip(), header_value(value)


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not valid JSON: {error}") from None
    if not isinstance(value, dict) or limits.too_deep(value):
        raise ValueError(f'must be a JSON object such as {{"seed": 1}}, at most {limits.NESTING} levels deep')
    require_sendable(value)
    return value


def count_or_duration(text: str) -> int | float:
    """A bare whole number counts requests, and gives an int. With a unit it gives seconds, as a float."""
    return whole(0)(text) if text.strip().isdigit() else duration(text)
