import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from collector.workload.tokenizer import load_tokenizer
from tests.support.programs import ROOT
from tests.workload.support import GPT2, SMOLLM, T5, encode, encode_chat, reference, refusal


def python(code, **environment):
    quieting = ("TRANSFORMERS_", "HF_HUB_VERBOSITY")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(quieting)}
    return subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=inherited | environment, capture_output=True, text=True, timeout=200
    )


def test_counts_match_transformers_from_many_threads():
    samples = ["", "Hello, wörld 👩‍🔧", "one two " * 600] * 10
    expected = [len(encode(T5, text)) for text in samples]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(load_tokenizer(T5).count, samples)) == expected
    assert load_tokenizer(T5) is load_tokenizer(T5)


def test_half_a_surrogate_pair_is_counted():
    reference(GPT2)
    assert load_tokenizer(GPT2).count("cut \ud83d") == 2


def test_chat_count_includes_the_template():
    messages = [{"role": "user", "content": "Hello"}]
    assert len(encode_chat(SMOLLM, messages)) == load_tokenizer(SMOLLM).count_chat(messages) > 10


def test_a_folder_loads_in_silence_and_leaves_an_installed_torch_alone(tmp_path, save):
    reference(T5).save_pretrained(tmp_path / "t5")
    save("torch/__init__.py", "raise SystemExit('torch was imported')")
    save("torch-2.9.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 2.9.0\n")
    result = python(
        f"from collector.workload.tokenizer import *; print(load_tokenizer({str(tmp_path / 't5')!r}).count('one two'))",
        PYTHONPATH=str(tmp_path),
    )
    assert (result.stdout, result.stderr) == ("2\n", "")


def test_building_without_a_tokenizer_imports_nothing_heavy():
    result = python(
        "import sys; from collector.workload.build import *; build_workload(WorkloadSpec());"
        "print({'numpy', 'transformers', 'tokenizers'} & set(sys.modules))"
    )
    assert result.stdout == "set()\n"


def test_a_tokenizers_own_code_is_not_run(tmp_path, save, capsys):
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    save("tokenizer_config.json", json.dumps(config))
    save("own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    message = refusal(tokenizer=str(tmp_path))
    assert "cannot be loaded" in message
    assert "custom code" in message
    assert not (tmp_path / "ran").exists()
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "no such folder"), ("config.json", "is a file"), ("", "tokenizer.json|loaded")]
)
def test_a_wrong_path_is_one_line(tmp_path, save, name, cause):
    save("config.json", '{"model_type": "gpt2"}')
    message = refusal(tokenizer=str(tmp_path / name))
    assert message.startswith("--tokenizer ")
    assert any(part in message for part in cause.split("|"))
