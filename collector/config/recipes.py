"""Read the `parameters.json` of Meta's llama-recipes Azure benchmark as tokenpulse settings."""

import json
import re
from pathlib import Path
from typing import Any

from collector.base.errors import ConfigError, suggest
from collector.config import options
from collector.config.layer import Layer, Section, Setting
from collector.config.origins import Origin

_OUR_KEYS = {
    "MAX_NEW_TOKEN": "output_tokens",
    "CONCURRENT_LEVELS": "concurrency",
    "THRESHOLD_TPS": "threshold_tps",
    "MODEL_PATH": "tokenizer",
    "TOKENIZER_PATH": "tokenizer",
    "RANDOM_PROMPT_LENGTH": "input_tokens",
    "TEMPERATURE": "temperature",
    "TOP_P": "top_p",
    "MODEL_ENDPOINTS": "url",
    "API_KEY": "api_key",
    "SYS_PROMPT": "system_prompt",
}
_TELLING_KEYS = {"MODEL_ENDPOINTS", "CONCURRENT_LEVELS", "MAX_NEW_TOKEN"}  # No config of ours has these.
_TELLING_KEY = re.compile(rf'"({"|".join(_TELLING_KEYS)})"\s*:')
_IMPLIED = {"api": "chat", "mode": "plain", "auth": "bare", "requests_per_client": 1}


def find_parameters(path: Path, text: str) -> dict[str, Any] | None:
    """Return the parsed file if it is a JSON object with one of that benchmark's keys at its top level."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if path.suffix.lower() == ".json" and _TELLING_KEY.search(text):
            raise ConfigError(f"{path}:{error.lineno}: is not valid JSON: {error.msg}") from None
        return None
    except (ValueError, RecursionError):
        return None
    if isinstance(document, dict) and _TELLING_KEYS.intersection(map(str.upper, document)):
        return document
    return None


def translate(path: Path, text: str, document: dict[str, Any]) -> Section:
    settings = {key: Setting(value, Origin("file", key, f"implied by {path}")) for key, value in _IMPLIED.items()}
    for written, value in document.items():
        place = _place_of(written, path, text)
        key = _OUR_KEYS.get(written.upper())
        if key is None:
            raise ConfigError(f"{place}: unknown key '{written[:40]}'; {suggest(written, map(str.lower, _OUR_KEYS))}")
        if value not in ("", None):
            settings[key] = _setting(path, key, value, Origin("file", written, place))

    prompts = path.parent / "input.jsonl"
    if prompts.is_file():
        settings["dataset"] = Setting(str(prompts), Origin("file", prompts.name, f"beside {path}"))
        settings.pop("input_tokens", None)
    return Section(Layer(settings), str(path))


def _place_of(key: str, path: Path, text: str) -> str:
    before = text.partition(json.dumps(key, ensure_ascii=False))[0]
    line = before.count("\n") + 1
    return f"{path}:{line}"


def _setting(path: Path, key: str, value: Any, origin: Origin) -> Setting:
    items = value if isinstance(value, list) else [value]
    if len(items) != 1 and key != "concurrency":
        raise origin.error("give one value; run once for each if you have several")
    try:
        parsed = options.ALL[key].parse(",".join(map(str, items)))
    except ValueError as error:
        raise origin.error(error) from None
    if key == "tokenizer" and (path.parent / parsed).is_dir():
        parsed = str(path.parent / parsed)
    return Setting(parsed, origin)
