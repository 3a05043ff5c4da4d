"""The settings of a load test in the form that a stored run keeps."""

import dataclasses
import hashlib
import re
from typing import Any

import msgspec

from collector.base.redact import MASK, redact
from collector.config.address import Address
from collector.config.images import ImageSize
from collector.config.lengths import Lengths
from collector.config.load_test import LoadTest
from collector.config.reply_mapping import JsonPath, PhaseRule
from collector.config.template import BodyTemplate
from collector.data.objective import Objective

# A load test uses none of these.
_UNUSED = (
    *("origins", "labels", "connect_to", "tool", "json_schema"),
    *("learn_for", "accept_after", "accepted_at", "group", "batch_limit", "tap", "spans", "tenant_header"),
)
_TEXTS = ("prompt", "system_prompt")
_DIGEST = re.compile("sha256:[0-9a-f]{16}")


def _digest(value: Any) -> str:
    return "sha256:" + hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]


def _as_written(value: Any) -> Any:
    if isinstance(value, Address):
        return value.shown
    if isinstance(value, ImageSize | Lengths | Objective | JsonPath | PhaseRule | BodyTemplate):
        return value.text
    return [_as_written(item) for item in value] if isinstance(value, tuple) else value


def stored_config(test: LoadTest) -> dict[str, Any]:
    """No secret and no text is kept. A digest still shows that a text has changed."""
    config: dict[str, Any] = {}
    for part in (test.target, test.request, test.workload, test.load):
        config |= {field.name: _as_written(getattr(part, field.name)) for field in dataclasses.fields(part)}
    for key in _UNUSED:
        del config[key]
    if not config.pop("scraping"):
        config["metrics_url"] = "none"
    config["gpu"] = config["gpu"] or None  # Runs from before this setting lack it, and must compare as the same.
    config["headers"] = [name for name, _ in test.target.headers]
    config["api_key"] = config["api_key"] and MASK
    for key in ("body", "extra_body", *_TEXTS):
        config[key] = config[key] and _digest(config[key])
    return {key: redact(value) if isinstance(value, str) else value for key, value in config.items()}


def without_text(config: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases stored the prompts themselves with --store-text. Nothing that is made from a run shows them."""
    texts = [key for key in _TEXTS if config.get(key) and not _DIGEST.fullmatch(str(config[key]))]
    return config | {key: _digest(config[key]) for key in texts}
