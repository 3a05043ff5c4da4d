"""Settings as people really write them."""

import json

import pytest

from collector.base import limits
from collector.base.errors import ConfigError
from collector.config.address import parse_address
from collector.config.lengths import fixed
from collector.config.resolve import resolve
from collector.config.settings import RequestSettings
from collector.servers.endpoint import Endpoint
from collector.servers.server_info import ServerInfo

CONFIG = """\
interval: 30s
headers: {X-Team: blue}
targets:
  - url: http://127.0.0.1:1
    name: a
    api_key_file: keys/a
    headers:
      X-Env: no
    probes:
      - name: short
      - {name: long, interval: 2m, output_tokens: 256}

  - localhost:2/
"""


def load(tmp_path, text, encoding="utf-8", **flags):
    path = tmp_path / "config.yml"
    path.write_bytes(text.encode(encoding))
    return resolve("run", {"config": str(path), **flags})


def test_targets_inherit_and_override(tmp_path):
    first, second = load(tmp_path, CONFIG).targets
    assert (first.target.headers, first.target.api_key_file) == (
        (("X-Team", "blue"), ("X-Env", "no")),
        str(tmp_path / "keys/a"),
    )
    assert [(p.name, p.interval, p.request.output_tokens) for p in first.probes] == [
        ("short", 30, None),
        ("long", 120, fixed(256)),
    ]
    assert (second.target.name, second.target.api_key_file, second.probes[0].name) == ("localhost:2", None, "default")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CONFIG, "utf-8-sig"),
        (CONFIG.replace("\n", "\r\n"), "utf-16"),
        (CONFIG, "utf-16-be"),
        (CONFIG.replace("interval: 30s", "Interval: 30 S").replace("api_key_file", "API-Key-File"), "utf-8"),
        ("# My servers\n---\n\n" + CONFIG.rstrip(), "utf-8"),
    ],
)
def test_other_ways_to_save_it(tmp_path, text, encoding):
    assert load(tmp_path, text, encoding).targets == load(tmp_path, CONFIG).targets


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENPULSE_INTERVAL", "5")
    assert load(tmp_path, CONFIG).targets[0].probes[1].interval == 5
    assert load(tmp_path, CONFIG, interval="500ms").targets[0].probes[1].interval == 0.5
    assert [watch.target.name for watch in load(tmp_path, CONFIG, url="b:3").targets] == ["b:3"]


def test_a_flag_sets_aside_its_alternative_in_the_file(tmp_path):
    ask = load(tmp_path, "url: a\ninput_tokens: 9\n", prompt="hi").targets[0].probes[0].request
    assert (ask.prompt, ask.input_tokens) == ("hi", None)


def test_anchors_and_merges(tmp_path):
    text = "targets:\n- &a {url: 'a:1', timeout: 3s}\n- {<<: *a, url: 'b:1'}\n"
    assert [(w.target.name, w.probes[0].request.timeout) for w in load(tmp_path, text).targets] == [
        ("a:1", 3),
        ("b:1", 3),
    ]


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("url: a\nintervall: 3\n", ":2: unknown key 'intervall'; did you mean 'interval'?"),
        ("url: a\n\ntimeout: soon\n", ":3: timeout: 'soon' is not a duration"),
        ("url: a\nurl: b\n", ":2: 'url' is given twice"),
        ("url: a\nmodel:\n", ":2: model: has no value"),
        ("targets:\n- url: a\n  listen: 80\n", ":3: 'listen' does not belong here"),
        ("targets:\n- a\n- name: x\n", ":3: no server was named"),
        ("targets:\n- a:1\n- a:1/v1\n", "two targets are named 'a:1'"),
        ("targets: a\n", ":1: 'targets' must be a list"),
        ("url: a\nprobes: [{name: bench}]\n", "kept for load tests"),
        ("url: a\n\tmodel: b\n", ":2: is not valid YAML"),
        ("My servers\nurl: a\n", ":2: is not valid YAML"),
        ("# nothing\n", "holds no settings"),
        ("a: " + "[" * 5000, "over the limit of 64 levels"),
        ("a: &a [*a]\n", "over the limit"),
        (BOMB, "over the limit"),
        ("# x\n" * limits.MIB, "over the limit of 1 MiB"),
    ],
    ids=lambda value: value[:25],
)
def test_a_mistake_names_the_file_line_and_cause(tmp_path, text, words):
    with pytest.raises(ConfigError) as caught:
        load(tmp_path, text)
    assert "config.yml" in str(caught.value)
    assert words in str(caught.value)


def test_llama_recipes_parameters_with_a_typo(tmp_path):
    with pytest.raises(ConfigError, match="did you mean 'top_p'"):
        load(tmp_path, json.dumps({"MODEL_ENDPOINTS": "a", "TOPP": 1}))


@pytest.mark.parametrize(
    ("url", "kind", "streamed", "plain"),
    [
        ("localhost:8080", "tgi", "/generate_stream", "/generate"),
        ("HTTP://Localhost:8080/llm/", "tgi", "/llm/generate_stream", "/llm/generate"),
        ("localhost:8080/generate", "tgi", "/generate_stream", "/generate"),
        ("localhost:8080/v1/", "tgi", "/v1/chat/completions", None),
        ("localhost:8080/v1/completions", "vllm", "/v1/completions", None),
        ("localhost:8080", "vllm", "/v1/chat/completions", None),
        ("localhost:8080/chat/completions", "openai", "/chat/completions", None),
        ("localhost:8080/v1beta/openai/", "openai", "/v1beta/openai/chat/completions", None),
        (
            "localhost:8080/v2/models/x/versions/2",
            "triton",
            "/v2/models/x/versions/2/generate_stream",
            "/v2/models/x/versions/2/generate",
        ),
    ],
)
def test_a_url_is_a_root_its_v1_or_an_endpoint(url, kind, streamed, plain):
    address = parse_address(url)
    endpoint = Endpoint(address, ServerInfo(kind=kind), RequestSettings())
    assert (address.origin, endpoint.path("stream"), endpoint.path("plain")) == (
        "http://localhost:8080",
        streamed,
        plain or streamed,
    )


@pytest.mark.parametrize(
    "url", ["ftp://a", "http://", "http:/a", "a:port", "a:99999", "http://a b", "http://[::1", "u:hunter22@"]
)
def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(ValueError, match="write it like http://localhost:8080") as caught:
        parse_address(url)
    assert "hunter22" not in str(caught.value)


def test_llama_recipes_parameters_that_are_not_json(tmp_path):
    (tmp_path / "parameters.json").write_text('{\n"MAX_NEW_TOKEN": 256,\n"TOP_P" 1}')
    with pytest.raises(ConfigError, match=r"parameters\.json:3: is not valid JSON"):
        resolve("bench", {"config": tmp_path / "parameters.json"})


@pytest.mark.parametrize(
    "text",
    [
        '# was "MAX_NEW_TOKEN": 256\nurl: a:1\n',
        'url: a:1\nextra_body: {"max_new_token": 5}\n',
        '{"url": "a:1", "extra_body": {"MAX_NEW_TOKEN": 5}}',
        "url: a:1\nprompt: 'Explain \"MODEL_ENDPOINTS\": to me'\n",
    ],
)
def test_a_llama_recipes_key_that_is_not_a_top_level_key_changes_nothing(tmp_path, text):
    [config] = load(tmp_path, text).targets
    assert config.target.name == "a:1"
    assert config.probes[0].request.api == "auto"


def test_a_mistake_in_llama_recipes_parameters_names_its_line_and_key(tmp_path):
    with pytest.raises(ConfigError, match=r"config\.yml:3: TOP_P: '7' is not a number"):
        load(tmp_path, '{\n"MODEL_ENDPOINTS": "a",\n"TOP_P": 7\n}')


@pytest.mark.parametrize(
    ("command", "timeout", "scrape_interval"), [("run", 30, 5), ("probe", 120, 5), ("bench", 300, 1)]
)
def test_each_command_has_its_own_defaults(command, timeout, scrape_interval):
    [config] = resolve(command, {"url": "a:1"}).targets
    assert config.probes[0].request.timeout == timeout
    assert config.target.scrape_interval == scrape_interval


def test_a_setting_that_moves_to_another_line_has_not_changed(tmp_path):
    assert load(tmp_path, "\n\n" + CONFIG).targets == load(tmp_path, CONFIG).targets


@pytest.mark.parametrize("line", ["rate: nonsense", "dataset_format: txt", "cache_hit_ratio: 1"])
def test_a_mistake_in_a_load_tests_key_does_not_stop_the_sidecar(tmp_path, line):
    config = load(tmp_path, f"url: a:1\n{line}\n")
    assert [origin.name for origin in config.unused] == [line.partition(":")[0]]
    with pytest.raises(ConfigError, match=r"config\.yml:2"):
        resolve("bench", {"config": tmp_path / "config.yml"})


def test_broken_llama_recipes_parameters_under_any_name(tmp_path):
    (tmp_path / "azure.json").write_text('{\n"MAX_NEW_TOKEN": 256,\n}')
    with pytest.raises(ConfigError, match=r"azure\.json:3: is not valid JSON"):
        resolve("bench", {"config": tmp_path / "azure.json"})


def test_each_target_has_its_own_batch_limit(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("targets:\n- {url: 'a:1', batch_limit: 1024}\n- b:1\n")
    assert [each.target.batch_limit for each in resolve("run", {"config": path}).targets] == [1024, None]
    with pytest.raises(ConfigError, match="--batch-limit"):
        resolve("run", {"url": "a:1", "batch_limit": "0"})


def test_a_probe_knows_whether_its_interval_was_chosen(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("targets:\n- {url: 'a:1', interval: 10s}\n- {url: 'b:1', probes: [{name: x, interval: 1s}, {}]}\n")

    def given(**flags):
        targets = resolve("run", {"config": path, **flags}).targets
        return [probe.interval_given for each in targets for probe in each.probes]

    assert given() == [True, True, False]
    assert given(interval="10s") == [True, True, True]
