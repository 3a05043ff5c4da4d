"""Find where a message quotes some texts, though it has escaped them or cut them short, and mask those places.

Only letters and digits are compared, after escapes have been undone, so the way of quoting does not matter.
A passage may be as short as a name, so each word that the message shares with a text is masked too.
"""

import html
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from collector.base.error_words import ERROR_WORDS

MASK = "[prompt]"
# These lengths are in bytes of UTF-8, so that a few Chinese characters count as much as a few English words.
_ANY_PART = 16  # A shorter match may be chance, unless it is all of a text, or an end of it beside a cut.
_SAMPLE = 8  # A text is cut into samples of this length, so every part of `_ANY_PART` holds a whole one.
_CUT_END = 5
_WHOLE = 4
_SHORTEST_WORD = 3
_PART_OF_A_WORD = 5  # A word this long is also looked for inside the texts' words, because it may have been cut.
_TWO_WIDE_LETTERS = 6  # Chinese, Japanese and Thai have no spaces, and a name may be two letters of three bytes.
_BETWEEN_PARTS = 8  # Two quoted parts this close together are masked as one.
_KEPT_END_CHARS = 1024

_ESCAPE = (
    r"(?P<bytes>(?:(?:\\+x|%)[0-9a-fA-F]{2})+)|\\+u\{?(?P<code>(?<=\{)[0-9a-fA-F]{1,5}(?=\})|[0-9a-fA-F]{4})"
    r"|(?P<entity>&#?\w{1,8};)|\\+(?:U[0-9a-fA-F]{8}|[nrtbf]|)"
)
_ESCAPES = re.compile(_ESCAPE)
_MAY_HOLD_ESCAPES = re.compile(r"[\\%&]\S*")  # A long text is searched for these, which is far quicker.
_ESCAPE_OR_LETTER = re.compile(rf"{_ESCAPE}|(?P<letter>[^\W_])")
_NOT_COMPARED = re.compile("[\\W_\U00010000-\U0010ffff]+")  # JSON spells the last of these as two escapes.
_ASCII_NOT_COMPARED = bytes(code for code in range(128) if not chr(code).isalnum())
_ASCII_TO_SPACES = bytes.maketrans(_ASCII_NOT_COMPARED, b" " * len(_ASCII_NOT_COMPARED))
_CUT_FOLLOWS = re.compile(r"""\W{0,3}(?:\.\.\.|…|$)|\W?['"]""")
_CUT_PRECEDES = re.compile(r"(?:\.\.\.|…)\W{0,3}$")
_APART = b"\0"


def _unescaped(match: re.Match[str]) -> str:
    if match["bytes"]:
        return bytes.fromhex(re.sub(r"\\+x|%", "", match["bytes"])).decode(errors="ignore")
    if match["code"]:
        return chr(int(match["code"], 16))
    return html.unescape(match["entity"]) if match["entity"] else ""


def _words(text: str) -> bytes:
    """Return the letters that are compared, with spaces in place of everything else."""
    words = text.encode(errors="ignore").lower().translate(_ASCII_TO_SPACES)
    return words if words.isascii() else _NOT_COMPARED.sub(" ", words.decode().casefold()).encode()


def _letters(text: str) -> bytes:
    return _words(text).translate(None, b" ")


class _Texts(NamedTuple):
    """Each text's letters stand between two `_APART`."""

    whole: bytes
    ends: bytes  # This has only the beginning and the end of a long text.
    words: bytes  # Here each word stands between spaces.


def _gather(texts: Sequence[str]) -> _Texts:
    words = [_words(_MAY_HOLD_ESCAPES.sub(lambda run: _ESCAPES.sub(_unescaped, run[0]), text)) for text in texts]
    letters = [each.translate(None, b" ") for each in words]
    ends = [each if len(each) <= 2 * _ANY_PART else each[:_ANY_PART] + each[-_ANY_PART:] for each in letters]
    return _Texts(_APART.join([b"", *letters, b""]), _APART.join([b"", *ends, b""]), b" ".join([b"", *words, b""]))


class _Message(NamedTuple):
    text: str
    letters: bytes
    places: list[tuple[int, int]]  # Each byte of `letters` comes from this span of the text.

    def starts_word(self, index: int) -> bool:
        return index in (0, len(self.letters)) or self.places[index - 1][1] < self.places[index][0]

    def is_cut_after(self, end: int) -> bool:
        return _CUT_FOLLOWS.match(self.text, self.places[end - 1][1]) is not None

    def is_cut_before(self, start: int) -> bool:
        place = self.places[start][0]
        return _CUT_PRECEDES.search(self.text, max(place - 6, 0), place) is not None


def _read(text: str) -> _Message:
    letters, places = bytearray(), []
    for match in _ESCAPE_OR_LETTER.finditer(text):
        found = _letters(match["letter"] or _unescaped(match))
        letters += found
        places += [match.span()] * len(found)
    return _Message(text, bytes(letters), places)


def _likely_starts(letters: bytes, whole: bytes) -> set[int]:
    """Return where a part of `whole` may start in `letters`, because a search from every letter would be slow."""
    samples = memoryview(whole)[: len(whole) - len(whole) % _SAMPLE].cast("Q")
    pieces = [int.from_bytes(letters[start : start + _SAMPLE], sys.byteorder) for start in range(len(letters))]
    shared = set(pieces).intersection(samples)
    starts = range(len(letters) - _ANY_PART + 1)
    return {start for start in starts if not shared.isdisjoint(pieces[start : start + _SAMPLE])}


def _quoted_length(message: _Message, start: int, texts: _Texts, likely_starts: set[int]) -> int:
    """Return how many letters from `start` on are a quotation."""
    letters = message.letters
    place = texts.whole.find(letters[start : start + _ANY_PART]) if start in likely_starts else -1
    if place >= 0:
        pairs = enumerate(zip(letters[start:], texts.whole[place : place + len(letters)], strict=False))
        return next((count for count, (ours, theirs) in pairs if ours != theirs), len(letters) - start)

    follows_cut = message.is_cut_before(start)
    opens_text = message.starts_word(start) and _APART + letters[start : start + _WHOLE] in texts.ends
    if not (follows_cut or opens_text):
        return 0
    for end in range(min(start + _ANY_PART - 1, len(letters)), start + _WHOLE - 1, -1):
        part = letters[start:end]
        if not message.starts_word(end):
            continue
        is_beginning = message.is_cut_after(end) and _APART + part in texts.ends
        is_ending = follows_cut and part + _APART in texts.ends
        if _APART + part + _APART in texts.ends or (len(part) >= _CUT_END and (is_beginning or is_ending)):
            return len(part)
    return 0


def _shared_word_length(message: _Message, start: int, texts: _Texts) -> int:
    """Return the length of the word at `start` if a text has it too, and it is not one that errors are made of."""
    letters = message.letters
    if 0xE0 <= letters[start] < 0xF0:  # In UTF-8, this opens a letter of three bytes.
        ends = range(start + _TWO_WIDE_LETTERS, min(start + _ANY_PART, len(letters)) + 1, 3)
        shared = list(takewhile(lambda end: letters[start:end] in texts.whole, ends))
        if shared:
            return shared[-1] - start
    if not message.starts_word(start):
        return 0
    end = next(index for index in range(start + 1, len(letters) + 1) if message.starts_word(index))
    word = letters[start:end]
    if len(word) < _SHORTEST_WORD or word in ERROR_WORDS:
        return 0
    is_shared = word in texts.whole if len(word) >= _PART_OF_A_WORD else b" %b " % word in texts.words
    return len(word) if is_shared else 0


def _quotations(message: _Message, texts: _Texts, room: int) -> Iterator[tuple[int, int]]:
    """Yield spans of letters. Once `room` letters have been left standing, the rest counts as one quotation."""
    start, likely_starts = 0, _likely_starts(message.letters, texts.whole)
    while start < len(message.letters):
        length = _quoted_length(message, start, texts, likely_starts) if room else len(message.letters) - start
        length = length or _shared_word_length(message, start, texts)
        if length:
            yield start, start + length
        else:
            room -= 1
        start += length or 1


def without_middle(message: str) -> str:
    """Keep only the ends of a long message, where the server's own words are. Searching it all would stall the loop."""
    is_long = len(message) > 2 * _KEPT_END_CHARS
    return f"{message[:_KEPT_END_CHARS]}...{message[-_KEPT_END_CHARS:]}" if is_long else message


def mask_echoes(text: str, quoted: Sequence[str], room: int) -> str:
    """Mask the parts of `text` that come from `quoted`. The caller will show at most `room` characters."""
    message, texts = _read(text), _gather(quoted)
    pieces, copied, last_end = [], 0, None
    for start, end in _quotations(message, texts, 3 * room):
        if last_end is None or start - last_end > _BETWEEN_PARTS:
            pieces += [text[copied : message.places[start][0]], MASK]
        copied, last_end = message.places[end - 1][1], end
    return "".join(pieces) + text[copied:]
