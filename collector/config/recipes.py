"""Read the `parameters.json` of Meta's llama-recipes benchmarks (Azure and on-prem) as tokenpulse settings."""

import json
import re
from pathlib import Path
from typing import Any

from collector.base.errors import ConfigError, suggest
from collector.base.logs import log
from collector.config import options
from collector.config.layer import Layer, Section, Setting
from collector.config.origins import Origin

_OUR_KEYS = {
    "MAX_NEW_TOKEN": "output_tokens",
    "MAX_NEW_TOKENS": "output_tokens",
    "MODEL_HEADERS": "headers",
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
_ON_PREM_KEYS = {"MODEL_HEADERS", "SAFE_CHECK"}
_ON_PREM_LABEL = "1k"
_PLAIN_COMPLETIONS_URL = re.compile(r"(?<!/chat)/completions/?(\?|$)")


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


def _is_on_prem(document: dict[str, Any]) -> bool:
    return not _ON_PREM_KEYS.isdisjoint(map(str.upper, document))


def translate(path: Path, text: str, document: dict[str, Any]) -> Section:
    """Return the settings with which Meta's script for that endpoint would run."""
    settings = _written_settings(path, text, document)
    on_prem = _is_on_prem(document)
    pretrained = "url" in settings and _PLAIN_COMPLETIONS_URL.search(settings["url"].value) is not None

    def imply(key: str, value: object, goes_with: str = "") -> None:
        settings[key] = Setting(value, Origin("file", key, f"implied by {path}"), goes_with)

    imply("api", "completions" if pretrained else "chat")
    imply("mode", "plain")
    imply("requests_per_client", 1)
    if "api_key" in settings or not on_prem:
        imply("auth", "bare")
    prompts = path.parent / "input.jsonl"
    if pretrained:
        settings.pop("system_prompt", None)
    elif prompts.is_file():
        settings["dataset"] = Setting((str(prompts),), Origin("file", prompts.name, f"beside {path}"))
        settings.pop("input_tokens", None)
        if on_prem:
            imply("dataset_field", _ON_PREM_LABEL, goes_with="dataset")
    return Section(Layer(settings), str(path))


def _written_settings(path: Path, text: str, document: dict[str, Any]) -> dict[str, Setting]:
    settings = {}
    for written, value in document.items():
        origin = Origin("file", written, _place_of(written, path, text))
        name = written.upper()
        if name == "SAFE_CHECK":
            if value:
                log.warning("%s is ignored: no content safety service is called", origin.mention())
            continue
        key = _OUR_KEYS.get(name)
        if key is None:
            choices = suggest(written, map(str.lower, _OUR_KEYS))
            raise ConfigError(f"{origin.place}: unknown key '{written[:40]}'; {choices}")
        if value in ("", None):
            continue
        settings[key] = _headers(value, origin) if key == "headers" else _setting(path, key, value, origin)
        if name == "MODEL_PATH" and _is_on_prem(document):
            settings["model"] = _setting(path, "model", value, origin)  # The on-prem scripts ask for it by name.
    return settings


def _headers(value: Any, origin: Origin) -> Setting:
    if not isinstance(value, dict):
        raise origin.error('must be an object such as {"Content-Type": "application/json"}')
    try:
        return Setting(tuple(options.ALL["headers"].parse(f"{name}: {text}") for name, text in value.items()), origin)
    except ValueError as error:
        raise origin.error(error) from None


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
