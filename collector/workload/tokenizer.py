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

_QUIET = {
    "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_LOADING = threading.Lock()


class Tokenizer:
    """A loaded tokenizer. Its methods are safe to call from any thread."""

    def __init__(self, name: str, inner: Any) -> None:
        self.name = name
        self._inner = inner
        self._lock = threading.Lock()
        self._backend = getattr(inner, "backend_tokenizer", None)
        if self._backend is not None:
            self._backend.no_truncation()
            self._backend.no_padding()

    def count(self, text: str) -> int:
        """The length of `text`, with no special tokens added."""
        if not text.isascii():
            text = text.encode(errors="replace").decode()  # a reply can end in half a surrogate pair
        if self._backend is not None:
            return len(self._backend.encode_batch_fast([text], add_special_tokens=False)[0])  # releases the GIL
        with self._lock:
            return len(self._inner.encode(text, add_special_tokens=False))

    def count_chat(self, messages: Sequence[dict[str, Any]]) -> int:
        """The length of `messages` in the chat template, up to where the reply starts."""
        if not self._inner.chat_template:
            raise ConfigError(f"--tokenizer {self.name} has no chat template to count; leave out --count-template")
        try:
            with self._lock:
                text = self._inner.apply_chat_template(list(messages), tokenize=False, add_generation_prompt=True)
        except Exception as error:  # a template can raise whatever its author chose
            raise ConfigError(f"--tokenizer {self.name}: its chat template failed: {_first_line(error)}") from None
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


def _load(source: str) -> Any:
    for variable, value in _QUIET.items():
        os.environ.setdefault(variable, value)
    with _LOADING, _torch_hidden():
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(source, trust_remote_code=False)


@functools.cache
def load_tokenizer(name: str, origins: Origins = NO_ORIGINS) -> Tokenizer:
    """The tokenizer with this hub name, or in this folder. Code that comes with it is never run."""
    path = os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if Path(path).is_file():
        raise ConfigError(f"--tokenizer {name}: is a file; give the folder that holds tokenizer.json")
    if name.startswith(("/", ".", "~")) and not Path(path).is_dir():
        raise ConfigError(f"--tokenizer {name}: there is no such folder")
    try:
        tokenizer = Tokenizer(name, _load(path))
        usable = tokenizer.count("one two") > 0
    except Exception as error:  # the hub, the file readers and each tokenizer class have their own errors
        if "trust_remote_code" in str(error):
            raise ConfigError(f"--tokenizer {name}: needs its own code, which tokenpulse never runs") from None
        raise ConfigError(f"--tokenizer {name}: cannot be loaded: {_first_line(error)}") from None
    if not usable:
        raise ConfigError(f"--tokenizer {name}: has no vocabulary; is tokenizer.json missing?")
    return tokenizer
