"""An error about a workload setting names the place where the user wrote it."""

import os

import pytest

from collector.base.errors import ConfigError
from collector.config.load_test import make_load_test
from collector.config.resolve import resolve
from collector.workload.build import build_workload
from tests.workload.support import GPT2, SMOLLM, reference

URL = "http://localhost:8080"

# Each row has the setting that the error must name, its value, and the flags that make it wrong.
CASES = [
    ("tokenizer", "/no/such/folder", {}),
    ("tokenizer", GPT2, {"count_template": True}),
    ("tokenizer", GPT2, {"count_template": True, "turns": 2}),
    ("input_tokens", "10", {"shared_prefix_tokens": 10}),
    ("shared_prefix_tokens", "200", {}),
    ("input_tokens", "5-9", {"cache_hit_ratio": 0.5}),
    ("cache_hit_ratio", "0.1", {"turns": 10}),
    ("turns", "10", {"cache_hit_ratio": 0.1}),
    ("shared_ratio", "0", {"cache_hit_ratio": 0.5}),
    ("user_tokens", "2", {"tokenizer": SMOLLM, "count_template": True}),
    ("system_tokens", "1", {"tokenizer": SMOLLM, "count_template": True}),
    ("dataset", "absent.txt", {}),
    ("turns", "2", {"dataset": ("prompts.txt",)}),
    ("dataset_format", "csv", {"dataset": (".",)}),
    ("dataset_field", "question", {"dataset": ("prompts.txt",), "dataset_format": "text"}),
    ("system_prompt", "Hi", {"dataset": ("prompts.txt",), "dataset_format": "bodies"}),
]


@pytest.fixture(autouse=True)
def folder_with_a_dataset(tmp_path, save, monkeypatch):
    save("prompts.txt", "Hello\n")
    monkeypatch.chdir(tmp_path)


def error_of(**flags):
    spec = make_load_test(resolve("bench", flags)).workload
    if spec.tokenizer in (GPT2, SMOLLM):
        reference(spec.tokenizer)
    with pytest.raises(ConfigError) as caught:
        build_workload(spec)
    return str(caught.value)


@pytest.mark.parametrize(("key", "value", "flags"), CASES)
def test_a_setting_from_a_file_is_named_with_its_line(save, key, value, flags):
    config = save("bench.yml", f"url: {URL}\n{key}: {value}\n")
    message = error_of(config=config, **flags)
    assert f"{config}:2" in message
    assert key in message


@pytest.mark.parametrize(("key", "value", "flags"), CASES)
def test_a_setting_from_a_variable_is_named_as_the_variable(monkeypatch, key, value, flags):
    variable = f"TOKENPULSE_{key.upper()}"
    monkeypatch.setenv(variable, value)
    assert variable in error_of(url=URL, **flags)


def test_a_shared_tokenizer_names_the_place_of_each_use(save):
    for name in ("first.yml", "second.yml"):
        config = save(name, f"url: {URL}\ntokenizer: {GPT2}\n")
        message = error_of(config=config, count_template=True)
        assert message.startswith(f"'tokenizer: {GPT2}' ({config}:2) has no chat template")


def test_an_unreadable_dataset_names_its_setting(monkeypatch):
    # The superuser can read a file of any mode, so the refusal has to be simulated.
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    monkeypatch.setenv("TOKENPULSE_DATASET", "prompts.txt")
    assert error_of(url=URL) == "TOKENPULSE_DATASET: prompts.txt: cannot be read: Permission denied"
