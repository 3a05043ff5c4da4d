"""Errors that a user can act on. The command line prints them as one line, with no traceback."""

import difflib
from collections.abc import Iterable

from collector.base.keylike import mask_stray_keys


class TokenpulseError(Exception):
    """The message names the cause and, where there is one, the fix."""

    exit_code = 1


class ConfigError(TokenpulseError):
    """A bad flag, config file or input file."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(mask_stray_keys(message))  # The message may repeat a key that was typed in the wrong place.


def describe_error(error: Exception) -> str:
    """Our own errors and the system's are sentences. Any other needs its type to make sense."""
    return str(error) if isinstance(error, TokenpulseError | OSError) else repr(error)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown word: the nearest known one, or else all of them."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(choices)}"


def root_cause(error: BaseException) -> str:
    """Return the words of the first error in a chain. A library's wrappers around it would repeat the URL."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__
