"""Work through a long text without holding the interpreter throughout.

One search of a 16 MiB scrape would keep the event loop from its timestamps for a tenth of a second.
"""

import re
from collections.abc import Iterator

_SECTION_CHARS = 64 * 1024


def _sections(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each section. All but the first start with a newline."""
    start = 0
    while (end := text.find("\n", start + _SECTION_CHARS)) >= 0:
        yield start, end
        start = end
    yield start, len(text)


def matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """This is `finditer` for a pattern that matches within one line, with or without the newlines around it."""
    for start, end in _sections(text):
        yield from pattern.finditer(text, start, end + 1)


def without_lines(text: str, holding: str) -> str:
    kept = ([line for line in text[start:end].split("\n") if holding not in line] for start, end in _sections(text))
    return "".join(["\n".join(lines) for lines in kept])
