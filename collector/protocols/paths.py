"""Read any JSON reply with the user's JSONPath expressions (RFC 9535)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from collector.base.errors import ConfigError
from collector.config.settings import RequestSettings
from collector.protocols import shape
from collector.protocols.decoder import DONE, Decoder, count, is_error, parse
from collector.protocols.failures import ReplyError, inside_reply


class Chain:
    """Paths applied in turn. Each later one looks inside the JSON string that the one before selected."""

    def __init__(self, flag: str, paths: Sequence[str]) -> None:
        import jsonpath_rfc9535

        self.flag = flag
        self._paths = paths
        self._failure = jsonpath_rfc9535.JSONPathError
        self._queries = []
        for path in paths:
            try:
                self._queries.append(jsonpath_rfc9535.compile(path))
            except self._failure as error:
                problem = f"{flag} {path}: is not a JSONPath ({error})"
                raise ConfigError(f"{problem}; write it like '$.choices[0].text', in quotes") from None

    def find(self, document: Any) -> list[Any]:
        """The selected values, nulls left out."""
        found = [document]
        for step, query in enumerate(self._queries):
            inside = [shape.inner_json(value) if step and isinstance(value, str) else value for value in found]
            try:
                found = [node.value for value in inside for node in query.find(value) if node.value is not None]
            except self._failure as error:
                raise ReplyError("bad_reply", f"{self.flag} cannot be applied to the reply: {error}") from None
        return found

    def missed(self, document: Any, kind: type) -> ReplyError:
        what = "text" if kind is str else "count"
        problem = f"{self.flag} {' then '.join(self._paths)} matches no {what} in the reply"
        return ReplyError("bad_reply", f"{problem}: {shape.describe(document, self.flag, kind)}")


class Paths(NamedTuple):
    text: Chain | None
    tokens: Chain | None
    input_tokens: Chain | None
    end: Chain | None
    error: Chain | None


def compile_paths(ask: RequestSettings) -> Paths:
    given = {name: getattr(ask, f"{name}_path") for name in Paths._fields}
    return Paths(
        *(Chain(f"--{name.replace('_', '-')}-path", chain) if chain else None for name, chain in given.items())
    )


def _strings(values: list[Any]) -> list[str]:
    flat = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in flat if isinstance(item, str)]


def _number(chain: Chain | None, document: Any) -> int | None:
    for value in chain.find(document) if chain else ():
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 10:
            return int(value)
        return count(int(value) if isinstance(value, float) and value.is_integer() else value)
    return None


class PathDecoder(Decoder):
    def __init__(self, paths: Paths) -> None:
        super().__init__()
        self._paths = paths
        self._matched = False
        self._largest: Any = None  # the best example for an error message
        self._largest_size = -1
        self._last: Any = None

    def find_text(self, document: Any) -> list[str]:
        return _strings(self._paths.text.find(document)) if self._paths.text else []

    def event(self, data: bytes, now: float) -> None:
        if data == DONE:
            self.ended = True
        elif self._read(data):
            self.times.append(now)

    def whole(self, data: bytes) -> None:
        self._read(data)
        self.finish()

    def _read(self, data: bytes) -> bool:
        """Whether this held generated text."""
        paths, document = self._paths, parse(data)
        if paths.error is None and is_error(document):
            raise inside_reply(document)
        if paths.error and (error := next(filter(None, paths.error.find(document)), None)):
            raise inside_reply({"error": error})
        self._last = document
        if len(data) > self._largest_size:
            self._largest, self._largest_size = document, len(data)
        self.counted("path", _number(paths.tokens, document), _number(paths.input_tokens, document))
        if paths.end and (mark := next(filter(None, paths.end.find(document)), None)):
            self.stopped(mark)
        found = self.find_text(document)
        self._matched = self._matched or bool(found)
        if text := "".join(found):
            self.texts.append(text)
        return bool(text)

    def finish(self) -> None:
        paths = self._paths
        if self._largest_size < 0:
            raise ReplyError("truncated", "the stream ended without any event")
        if not self._matched and paths.text:
            raise paths.text.missed(self._largest, str)
        if not self._matched:
            raise ReplyError("bad_reply", f"the reply was not recognised: {shape.describe(self._largest)}")
        if paths.end and not self.ended:
            raise ReplyError("truncated", f"the reply ended with no match for --end-path: {shape.shape(self._last)}")
        for chain, found in ((paths.tokens, self.output_tokens), (paths.input_tokens, self.input_tokens)):
            if chain and found is None:
                raise chain.missed(self._last, int)


class TritonDecoder(PathDecoder):
    """Without --text-path, the text is the model's first string output."""

    def find_text(self, document: Any) -> list[str]:
        if self._paths.text or not isinstance(document, dict):
            return super().find_text(document)
        if isinstance(tensors := document.get("outputs"), list) and all(isinstance(item, dict) for item in tensors):
            outputs = {str(item.get("name")): item.get("data") for item in tensors if item.get("datatype") == "BYTES"}
        else:
            outputs = {
                key: value for key, value in document.items() if key not in ("id", "model_name", "model_version")
            }
        found = next(filter(None, (_strings([value]) for value in (outputs.get("text_output"), *outputs.values()))), [])
        if any(shape.inner_json(text) for text in found):
            self.countable = False  # an envelope around the text: counting it would inflate the figure
            self.report["suggestions"] = shape.suggestions(document)
        return found
