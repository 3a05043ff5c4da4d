"""An error that quotes its request loses the request's keys and texts, and nothing else."""

import html
import json
import re
from urllib.parse import quote, quote_plus

import pytest

from collector.config.address import parse_address
from collector.config.settings import RequestSettings
from collector.measure.recorder import Recorder
from collector.protocols.private_parts import without_keys, without_private_parts
from collector.servers.endpoint import Endpoint
from collector.servers.server_info import ServerInfo

PROMPTS = {
    "english": 'Patient Zorblatt said:\n"my quuxitis <hurts>", 50% of the time & C:\\new\\xyzzy too. Signed Frobnitz',
    "chinese": "患者张三说他的病很严重需要马上住院治疗请不要告诉任何人这件事情",
    "accents": "Zoë Müßig 😀 réclame déjà sa facture impayée à Ålesund, près du phare de Frobnitz",
    "short": "Zorblatt",
}
SPELLINGS = {
    "plain": lambda text: text,
    "json": json.dumps,
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "python": repr,
    "bytes": lambda text: repr(text.encode()),
    "html": html.escape,
    "url": quote,
    "form": quote_plus,
    "upper case": str.upper,
    "cut": lambda text: text[:30] + "...",
    "cut early": lambda text: text[:7] + "...",
    "without its middle": lambda text: f"'{text[:24]}...{text[-8:]}'",
}


def body(prompt, **fields):
    messages = [{"role": "user", "content": prompt}]
    return json.dumps({"model": "meta-llama/Llama-3.1-8B-Instruct", "messages": messages, **fields}).encode()


def recorded_error(sent, status, said="", **headers):
    endpoint = Endpoint(parse_address("localhost"), ServerInfo(kind="openai"), RequestSettings())
    recorder = Recorder(endpoint.reply_format("chat", "plain", sent))
    recorder.on_head(status, headers)
    recorder.on_body(said.encode())
    recorder.end(0.0)
    return str(recorder.failure)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("language", PROMPTS)
def test_a_prompt_is_masked_however_it_is_spelled(language, spelling):
    prompt = PROMPTS[language]
    shown = without_private_parts(f"HTTP 400: bad input: {SPELLINGS[spelling](prompt)} (over 512)", body(prompt))
    assert re.fullmatch(r"HTTP 400: bad input: b?\W*\[prompt\]\W* \(over 512\)", shown)


@pytest.mark.parametrize("start", range(1, 10))
def test_any_sixteen_letters_of_a_prompt_are_masked(start):
    prompt = "abcdefghijklmnopqrstuvwxyz"
    assert without_private_parts(f"400: {prompt[start : start + 16]}", body(prompt)) == "400: [prompt]"


@pytest.mark.parametrize("spelling", ["plain", "json", "python", "bytes", "url", "upper case"])
@pytest.mark.parametrize(
    ("language", "passage"),
    [
        *(("english", passage) for passage in ("Zorblatt", "quuxitis", "Zorblatt said", "rblatt", "xyzzy")),
        *(("chinese", passage) for passage in ("张三", "很严重")),
        *(("accents", passage) for passage in ("Müßig", "Ålesund", "déjà")),
    ],
)
def test_a_short_passage_from_the_middle_is_masked(language, passage, spelling):
    shown = without_private_parts(f"HTTP 400: {SPELLINGS[spelling](passage)} is not allowed", body(PROMPTS[language]))
    assert re.fullmatch(r"HTTP 400: b?\W*\[prompt\]\W* is not allowed", shown)


def test_a_short_number_is_masked_but_not_the_status_or_a_number_that_is_only_part_of_one():
    sent = body("Send 400 euros to Bob, whose PIN is 4711, and quote 95120 as the reference")
    shown = recorded_error(sent, 400, "4711 is not allowed for user Bob; the limit is 512")
    assert shown == "HTTP 400: [prompt] is not allowed for user [prompt]; the limit is 512"


def test_a_number_of_the_prompt_is_masked_though_the_server_writes_it_like_a_status():
    assert recorded_error(body("My PIN is 4711"), 400, "bad HTTP 4711") == "HTTP 400: bad HTTP [prompt]"


def test_our_own_advice_is_not_taken_for_a_quotation():
    sent = body("Whom do you trust? Please give a valid key with each answer")
    assert recorded_error(sent, 401) == "HTTP 401; give a valid key with --api-key-file or TOKENPULSE_API_KEY"
    assert recorded_error(sent, 302, location="/b") == "HTTP 302 redirects to /b; give that URL if you trust it"


def test_a_name_is_masked_inside_a_sentence_without_spaces():
    assert without_private_parts("输入含有张三等敏感词", body(PROMPTS["chinese"])) == "输入含有[prompt]等敏感词"


def test_the_cause_survives_behind_a_long_prompt():
    prompt = " ".join(f"word{number}" for number in range(1000))
    assert without_private_parts(f"'{prompt}' is too long", body(prompt)) == "'[prompt]' is too long"


@pytest.mark.parametrize(
    "message",
    [
        "The model `meta-llama/Llama-3.1-8B-Instruct` does not exist",
        "reasoning_effort: 'extreme' is not supported for role user",
        "This model's maximum context length is 4096 tokens",
    ],
)
def test_an_error_that_quotes_no_text_is_left_alone(message):
    sent = body("This is the context of a model that is long", reasoning_effort="extreme")
    assert without_private_parts(message, sent) == message


@pytest.mark.parametrize(
    "fields",
    [
        {"api_key": "markword"},
        {"auth": {"Authorization": "Bearer markword"}},
        {"payload": json.dumps({"access_token": "markword"})},
        {"user": "sk-markword"},
    ],
)
def test_a_key_in_the_body_is_masked_even_where_prompts_are_kept(fields):
    sent = body("Say hello", stop_token="hello", **fields)
    assert "markword" not in without_private_parts(sent.decode(), sent)
    kept = without_keys(sent.decode(), sent)
    assert "markword" not in kept
    assert "Say hello" in kept


def test_a_key_that_is_a_number_is_masked_and_a_count_of_tokens_is_not():
    sent = body("Say hello", password=80417265, max_tokens=8192)
    assert without_private_parts("80417265 may not ask for 8192", sent) == "[redacted] may not ask for 8192"


def test_a_prompt_of_token_ids_is_masked():
    sent = json.dumps({"prompt": list(range(9000, 9020))}).encode()
    assert without_private_parts(sent.decode(), sent) == '{"prompt": [[prompt]]}'


@pytest.mark.parametrize("spelling", ["plain", "json", "json twice", "bytes", "html", "url", "upper case"])
@pytest.mark.parametrize("language", ["english", "chinese", "accents"])
def test_the_words_around_a_very_long_quotation_survive_wherever_it_is_cut(language, spelling):
    prompt = " ".join(f"{PROMPTS[language]} {part}" for part in range(400))
    quotation, sent = SPELLINGS[spelling](prompt), body(prompt)
    for shift in range(12):
        before, after = "bad:" + " " * shift, " " * shift + " has 9000 tokens"
        shown = without_private_parts(f"{before} {quotation}{after}", sent)
        assert re.fullmatch(r"bad: +b?\W*\[prompt\].{0,80} has 9000 tokens", shown)
        assert not re.search("(?i)zorblatt|frobnitz|facture|张三", shown)
