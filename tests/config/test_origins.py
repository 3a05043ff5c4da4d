"""An error about a setting names the file and line, the variable or the flag that it really came from."""

import pytest

from collector.base.errors import ConfigError
from collector.config import options
from collector.config.load_test import make_load_test
from collector.config.resolve import resolve
from collector.sidecar.watcher import Watcher

URL = "localhost:1/v1/chat/completions"
MISTAKES = [
    ("server", "vlm", "did you mean 'vllm'"),
    ("api", "generate", "does not fit a URL"),
    ("api", "custom", "needs --body"),
    ("metrics_url", "ftp://a", "must start with http"),
    ("proxy", "https://a", "must start with http://"),
    ("ca_file", "absent.pem", "PEM bundle"),
    ("key_file", "key.pem", "needs --cert-file"),
    ("api_key_file", "absent", "cannot be found"),
    ("api_key_env", "NOT_A_VARIABLE", "is not set"),
    ("prompt_file", "absent.txt", "cannot be read"),
    ("body", "absent.json", "cannot be read"),
    ("text_path", "choices", "is not a JSONPath"),
    ("tokens_path", "$.n", "needs --text-path"),
    ("phase", "queue", "write it like"),
    ("output_tokens", "many", "expected a length"),
    ("slo", "ttft<1s", "say which statistic"),
    ("search", "true", "needs at least one --slo"),
    ("dataset_field", "text", "needs --dataset"),
    ("dataset_format", "sharegtp", "did you mean 'sharegpt'"),
]
pytestmark = pytest.mark.parametrize(("key", "value", "cause"), MISTAKES)


def refusal(**flags):
    with pytest.raises(ConfigError) as caught:
        config = resolve("bench", flags)
        make_load_test(config)
        Watcher(config.targets[0])
    return str(caught.value)


def test_from_a_file(tmp_path, key, value, cause):
    path = tmp_path / "config.yml"
    path.write_text(f"url: {URL}\n\n{key}: '{value}'\n")
    message = refusal(config=str(path))
    assert f"{path}:3" in message
    assert cause in message
    assert options.ALL[key].flag not in message.partition(";")[0]


def test_from_a_variable(monkeypatch, key, value, cause):
    monkeypatch.setenv(options.ALL[key].variable, value)
    message = refusal(url=URL)
    assert options.ALL[key].variable in message
    assert cause in message


def test_from_a_flag(key, value, cause):
    option = options.ALL[key]
    message = refusal(url=URL, **{key: (value,) if option.repeatable else value})
    assert option.flag in message
    assert cause in message
