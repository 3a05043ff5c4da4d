"""Build workloads and play their conversations."""

import functools
import json

import pytest

from collector.base.errors import ConfigError
from collector.config.workload import WorkloadSpec
from collector.workload.build import build_workload
from collector.workload.tokenizer import load_tokenizer
from tests.support.programs import missing
from tests.support.settings import layer

GPT2 = "openai-community/gpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"


@functools.cache
def reference(name):
    """transformers' own tokenizer, to count without the code under test."""
    try:
        load_tokenizer(name)
    except ConfigError as error:
        missing(str(error))
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def encode(name, text):
    return reference(name).encode(text, add_special_tokens=False)


def encode_chat(name, messages):
    return encode(name, reference(name).apply_chat_template(messages, tokenize=False, add_generation_prompt=True))


def build(server_count=None, **settings):
    if settings.get("tokenizer") in (GPT2, SMOLLM, T5):
        reference(settings["tokenizer"])
    dataset = settings.get("dataset") and str(settings["dataset"])
    given = layer(**settings | {"dataset": dataset and (dataset,)})
    return build_workload(given.fill(WorkloadSpec, "bench", dataset=dataset), server_count)


def refusal(**settings):
    with pytest.raises(ConfigError) as caught:
        build(**settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def first(workload, index=0, batch=0):
    return next(workload.conversation(batch, index))


def texts(workload):
    return [first(workload, index).text for index in range(workload.rows)]


def play(workload, index=0, batch=0, reply=lambda prompt: "yes"):
    """Every prompt of one conversation."""
    conversation = workload.conversation(batch, index)
    prompts = [next(conversation)]
    while True:
        try:
            prompts.append(conversation.send(reply(prompts[-1])))
        except StopIteration:
            return prompts


def common_prefix(left, right):
    pairs = list(zip(left, right, strict=False))
    return next((place for place, (a, b) in enumerate(pairs) if a != b), len(pairs))


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
