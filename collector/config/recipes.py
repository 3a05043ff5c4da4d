"""Read the `parameters.json` of Meta's llama-recipes Azure benchmark as tokenpulse settings."""

import json
import re
from pathlib import Path
from typing import Any

from collector.base.errors import ConfigError, suggest
from collector.config import options

_KEYS = {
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
_MARK = re.compile(r'"(MODEL_ENDPOINTS|CONCURRENT_LEVELS|MAX_NEW_TOKEN)"\s*:', re.IGNORECASE)
_IMPLIED = {"api": "chat", "mode": "plain", "auth": "bare", "requests_per_client": 1}


def parameters(path: Path, text: str) -> dict[str, Any] | None:
    """The parsed file, if it is one of these."""
    if not _MARK.search(text):
        return None
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}:{error.lineno}: is not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def translate(path: Path, document: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {"where": str(path), **_IMPLIED}
    for written, value in document.items():
        key = _KEYS.get(written.upper())
        if key is None:
            raise ConfigError(f"{path}: unknown key '{written[:40]}'; {suggest(written, map(str.lower, _KEYS))}")
        items = value if isinstance(value, list) else [value]
        if len(items) != 1 and key != "concurrency":
            raise ConfigError(f"{path}: {written}: give one value; run once for each if you have several")
        try:
            if value not in ("", None):
                values[key] = options.ALL[key].parse(",".join(map(str, items)))
        except ValueError as error:
            raise ConfigError(f"{path}: {written}: {error}") from None
    if "tokenizer" in values and (path.parent / values["tokenizer"]).is_dir():
        values["tokenizer"] = str(path.parent / values["tokenizer"])
    if (prompts := path.parent / "input.jsonl").is_file():
        values["dataset"] = str(prompts)
        values.pop("input_tokens", None)
    return values
