"""Add images, a tool or a schema to a probe's prompts."""

import random
from collections.abc import Callable
from dataclasses import replace

import msgspec
from msgspec import structs

from collector.config.lengths import parse_lengths
from collector.config.settings import RequestSettings
from collector.data.prompt import Prompt
from collector.workload.images import fresh_images
from collector.workload.probe import probe_prompts
from collector.workload.unique import UNIQUE

# Such a reply ends by itself, so this is only a limit. It leaves room for a model that reasons first.
_STRUCTURED_OUTPUT = parse_lengths("512")


def _own_prompt(request: RequestSettings) -> str:
    """Ask for the call or the JSON in words too, because many servers neither force a call nor show the schema."""
    if request.tool:
        return f"{UNIQUE} Call the tool {request.tool.name} once, now. Make up short values for its arguments."
    schema = msgspec.json.encode(request.json_schema).decode()
    return f"{UNIQUE} Make up a short example of JSON that fits this schema, and write nothing else: {schema}"


def full_probe_prompts(request: RequestSettings, tokenizer: str | None) -> Callable[[], Prompt]:
    """Return a function that makes the next prompt. With images it is slow."""
    if request.is_structured:
        output_tokens = request.output_tokens or _STRUCTURED_OUTPUT
        request = replace(request, prompt=request.prompt or _own_prompt(request), output_tokens=output_tokens)
    next_text = probe_prompts(request, tokenizer)
    rng = random.Random()  # A server's cache of images outlasts us, so a seed must not bring the same ones again.

    def next_prompt() -> Prompt:
        images = fresh_images(request.images, request.image_size, rng) if request.images and request.image_size else ()
        return structs.replace(next_text(), images=images, tool=request.tool, json_schema=request.json_schema)

    return next_prompt
