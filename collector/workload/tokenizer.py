"""Count tokens with a transformers tokenizer."""

import functools
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from collector.base import limits
from collector.base.errors import ConfigError
from collector.config.origins import NO_ORIGINS, Origins
from collector.data.prompt import Message

_QUIET_ENVIRONMENT = {
    "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_LOADING = threading.Lock()


class _UnusableError(Exception):
    """The tokenizer cannot be used. The argument says why, and the caller adds which setting named it."""


class Tokenizer:
    """All targets that name a tokenizer share one instance. Its methods are safe to call from any thread."""

    def __init__(self, name: str, inner: Any) -> None:
        self.name = name
        self._inner = inner
        self._lock = threading.Lock()
        self._backend = getattr(inner, "backend_tokenizer", None)
        if self._backend is not None:
            self._backend.no_truncation()
            self._backend.no_padding()

    def count(self, text: str) -> int:
        """Return the length of `text`, with no special tokens added."""
        if not text.isascii():
            text = text.encode(errors="replace").decode()  # A reply can end in half a surrogate pair.
        if self._backend is not None:
            # The batch call releases the GIL, which the call for one text does not.
            encodings = self._backend.encode_batch_fast([text], add_special_tokens=False)
            return len(encodings[0])
        with self._lock:
            return len(self._inner.encode(text, add_special_tokens=False))

    def count_chat(self, messages: Sequence[Message], origins: Origins = NO_ORIGINS) -> int:
        """Return the length of `messages` in the chat template, up to where the reply starts."""
        if not self._inner.chat_template:
            setting = origins.mention("tokenizer", self.name)
            raise ConfigError(f"{setting} has no chat template to count; leave out {origins.mention('count_template')}")
        try:
            with self._lock:
                text = self._inner.apply_chat_template(list(messages), tokenize=False, add_generation_prompt=True)
        except Exception as error:  # A template can raise whatever its author chose.
            setting = origins.mention("tokenizer", self.name)
            raise ConfigError(f"{setting}: its chat template failed: {_first_line(error)}") from None
        return self.count(text)


def _first_line(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    return lines[0][: limits.ERROR_CHARS] if lines else type(error).__name__


@contextmanager
def _torch_hidden() -> Iterator[None]:
    """transformers imports torch wherever it finds it, at a cost of seconds and hundreds of megabytes."""
    if "torch" in sys.modules:
        yield
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["torch"]


def _from_pretrained(source: str) -> Any:
    for variable, value in _QUIET_ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    with _LOADING, _torch_hidden():
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(source, trust_remote_code=False)


@functools.cache
def _load_once(name: str) -> Tokenizer:
    path = os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if Path(path).is_file():
        raise _UnusableError("is a file; give the folder that holds tokenizer.json")
    if name.startswith(("/", ".", "~")) and not Path(path).is_dir():
        raise _UnusableError("there is no such folder")
    try:
        tokenizer = Tokenizer(name, _from_pretrained(path))
        has_vocabulary = tokenizer.count("one two") > 0
    except Exception as error:  # The hub, the file readers and each tokenizer class have their own errors.
        raise _UnusableError(f"cannot be loaded: {_first_line(error)}") from None
    if not has_vocabulary:
        raise _UnusableError("has no vocabulary; is tokenizer.json missing?")
    return tokenizer


def load_tokenizer(name: str, origins: Origins = NO_ORIGINS) -> Tokenizer:
    """Return the tokenizer with this hub name, or in this folder. Code that comes with it is never run."""
    try:
        return _load_once(name)
    except _UnusableError as problem:
        raise ConfigError(f"{origins.mention('tokenizer', name)}: {problem}") from None
