"""The decoder that reads any JSON reply with the user's JSONPath expressions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from collector.base.json_text import inner_json
from collector.config.origins import Origin, flag_of
from collector.config.reply_mapping import JsonPath
from collector.config.settings import RequestSettings
from collector.protocols import shape
from collector.protocols.decoder import DONE, Decoder, is_error
from collector.protocols.failures import ReplyError, error_inside_reply
from collector.protocols.json_values import parse_json, token_count, token_count_in_text

# The common APIs leave such a field null or false until their last event.
_END_FIELDS = ("finish_reason", "finishReason", "stop_reason", "done", "finished", "is_finished", "generated_text")


@dataclass(frozen=True)
class PathChain:
    """Paths that are applied in turn. Each later one looks inside the JSON string that the one before selected."""

    key: str
    origin: Origin
    paths: tuple[JsonPath, ...]

    def find(self, document: Any) -> list[Any]:
        first, *later = self.paths
        try:
            found = first.find(document)
            for path in later:
                opened = [inner_json(value) if isinstance(value, str) else value for value in found]
                found = [match for value in opened for match in path.find(value)]
        except ValueError as error:
            raise ReplyError("bad_reply", f"{self.origin.mention()} cannot be applied to the reply: {error}") from None
        return found

    def first_truthy(self, document: Any) -> Any:
        return next((value for value in self.find(document) if value), None)

    def no_match(self, document: Any, wanted: type) -> ReplyError:
        setting = self.origin.mention(" then ".join(path.text for path in self.paths))
        what = "text" if wanted is str else "count"
        description = shape.describe(document, flag_of(self.key), wanted)
        return ReplyError("bad_reply", f"{setting} matches no {what} in the reply: {description}")


@dataclass
class Habits:
    """What the earlier replies of an endpoint have shown."""

    marks_its_end: bool = False


class ReplyPaths(NamedTuple):
    text: PathChain | None
    tokens: PathChain | None
    input_tokens: PathChain | None
    end: PathChain | None
    error: PathChain | None
    habits: Habits


def reply_paths(settings: RequestSettings) -> ReplyPaths:
    def chain(key: str) -> PathChain | None:
        paths = getattr(settings, key)
        return PathChain(key, settings.origins[key], paths) if paths else None

    text, tokens, input_tokens = chain("text_path"), chain("tokens_path"), chain("input_tokens_path")
    return ReplyPaths(text, tokens, input_tokens, chain("end_path"), chain("error_path"), Habits())


def strings_in(values: list[Any]) -> list[str]:
    """Return the strings among the values, and those in any value that is a list."""
    found = []
    for value in values:
        items = value if isinstance(value, list) else [value]
        found += [item for item in items if isinstance(item, str)]
    return found


def _count_at(chain: PathChain | None, document: Any) -> int | None:
    """A count may be wrapped in a list of one, and may be written as text or as a float."""
    found = chain.find(document) if chain else []
    if not found:
        return None
    value = found[0]
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        return token_count_in_text(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return token_count(value)


def _end_fields(document: Any) -> list[tuple[str, Any]]:
    """Return the fields that usually mark the end, in an event or in its first choice."""
    if not isinstance(document, dict):
        return []
    choices = document.get("choices") or document.get("candidates")
    holders = (document, document.get("details"), choices[0] if choices and isinstance(choices, list) else None)
    return [(name, each[name]) for each in holders if isinstance(each, dict) for name in _END_FIELDS if name in each]


class PathDecoder(Decoder):
    finds_text_unaided = False  # A subclass that needs no --text-path sets this.

    def __init__(self, paths: ReplyPaths) -> None:
        super().__init__()
        self.paths = paths
        self._matched = False
        self._largest: Any = None  # The largest event is the best example for an error message.
        self._largest_size = -1
        self._last: Any = None
        self._is_stream = False
        self._awaits_end = False

    def find_text(self, document: Any) -> list[str]:
        return strings_in(self.paths.text.find(document)) if self.paths.text else []

    def read_event(self, data: bytes, now: float) -> None:
        self._is_stream = True
        if data == DONE:
            self.ended = True
            return
        if self._read(data):
            self.token_times.append(now)
        if self.paths.end is None:
            marks = _end_fields(self._last)
            self._awaits_end |= any(mark is None or mark is False for _, mark in marks)
            self.ended |= any(mark or (name == "generated_text" and mark == "") for name, mark in marks)

    def read_whole(self, data: bytes) -> None:
        self._read(data)
        self.end_stream()

    def _read(self, data: bytes) -> str:
        """Read one JSON document, and return the generated text that it held."""
        paths = self.paths
        document = parse_json(data)
        if paths.error is None and is_error(document):
            raise error_inside_reply(document)
        if paths.error and (error := paths.error.first_truthy(document)):
            raise error_inside_reply({"error": error})

        self._last = document
        if len(data) > self._largest_size:
            self._largest, self._largest_size = document, len(data)
        self.set_counts("path", _count_at(paths.tokens, document), _count_at(paths.input_tokens, document))
        if paths.end and (end_mark := paths.end.first_truthy(document)):
            self.set_finish_reason(end_mark)

        found = self.find_text(document)
        self._matched = self._matched or bool(found)
        text = "".join(found)
        if text:
            self.texts.append(text)
        return text

    def end_stream(self) -> None:
        paths = self.paths
        if self._largest_size < 0:
            raise ReplyError("truncated", "the stream ended without any event")
        if not self._matched and paths.text:
            raise paths.text.no_match(self._largest, str)
        if not self._matched:
            raise ReplyError("bad_reply", f"the reply was not recognised: {shape.describe(self._largest)}")
        if paths.end and not self.ended:
            setting = paths.end.origin.mention()
            raise ReplyError("truncated", f"the reply ended with no match for {setting}: {shape.outline(self._last)}")
        if self._is_stream and not self.ended and (self._awaits_end or paths.habits.marks_its_end):
            problem = "the stream stopped before its usual end mark; if it has another, give --end-path"
            raise ReplyError("truncated", f"{problem}: {shape.outline(self._last)}")
        paths.habits.marks_its_end |= self._is_stream and self.ended
        for chain, count in ((paths.tokens, self.output_tokens), (paths.input_tokens, self.input_tokens)):
            if chain and count is None:
                raise chain.no_match(self._last, int)
