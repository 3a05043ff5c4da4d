import re

import pytest

from collector.base.errors import TokenpulseError
from collector.workload import vocabulary
from collector.workload.words import INSTRUCTION, WORDS
from collector.workload.writer import Passage, Writer
from tests.workload.support import GPT2, SMOLLM, T5, build, common_prefix, encode, encode_chat, first, play, refusal

LENGTHS = [*range(1, 41), 63, 100, 128, 511, 512, 513, 2048]


@pytest.mark.parametrize("name", [GPT2, SMOLLM, T5])
def test_prompts_have_exactly_the_asked_tokens(name):
    for seed, length in enumerate(LENGTHS):
        workload = build(tokenizer=name, input_tokens=str(length), seed=seed)
        for index in range(6):
            prompt = first(workload, index, batch=index % 3)
            assert len(encode(name, prompt.text)) == prompt.input_tokens == length
        assert workload.slow
        assert workload.notes == ()


@pytest.mark.parametrize("name", [GPT2, SMOLLM, T5])
@pytest.mark.parametrize("seed", range(4))
def test_drawn_lengths_are_exact(name, seed):
    workload = build(tokenizer=name, input_tokens="lognormal:150,150", output_tokens="5-9", seed=seed)
    prompts = [first(workload, index) for index in range(60)]
    assert [len(encode(name, prompt.text)) for prompt in prompts] == [prompt.input_tokens for prompt in prompts]
    assert len({prompt.input_tokens for prompt in prompts}) > 30
    assert {prompt.output_tokens for prompt in prompts} == {5, 6, 7, 8, 9}


@pytest.mark.parametrize(
    "count",
    [
        pytest.param(lambda text: len(text.encode()), id="a token a byte"),
        pytest.param(lambda text: len(re.findall(r" ?\S{1,3}| ", text)), id="long words split"),
        pytest.param(lambda text: len(text.split()) + text.count("e s"), id="two words encode as three"),
        pytest.param(lambda text: len(text.split()) - text.count("e s"), id="two words merge"),
    ],
)
def test_text_is_exact_where_words_are_not_one_token_each(count):
    writer = Writer(vocabulary.from_tokenizer(count), 0, count)
    for length in [*range(1, 130), 1000]:
        assert count(writer.write([Passage("prompt", length, 0, length)], instruct=True)) == length


@pytest.mark.parametrize("system_prompt", [None, "Be brief."])
def test_the_template_can_count_towards_the_length(system_prompt):
    workload = build(tokenizer=SMOLLM, count_template=True, input_tokens="31-200", system_prompt=system_prompt)
    assert workload.needs_chat
    for index in range(50):
        prompt = first(workload, index)
        assert len(encode_chat(SMOLLM, prompt.messages)) == prompt.input_tokens


def test_a_template_that_is_missing_or_leaves_no_room_is_refused():
    assert "has no chat template" in refusal(tokenizer=GPT2, count_template=True)
    assert "--input-tokens must be at least 31" in refusal(tokenizer=SMOLLM, count_template=True, input_tokens="30")


def test_the_default_is_128_approximate_tokens_in_and_out():
    workload = build()
    (prompt,) = play(workload)
    assert (prompt.input_tokens, prompt.output_tokens, workload.slow, workload.needs_chat) == (128, 128, False, False)
    assert "approximate" in workload.notes[0]
    assert len(set(WORDS)) == 256
    assert [len(encode(name, prompt.text)) for name in (GPT2, SMOLLM, T5)] == [128, 128, 129]


def test_only_a_long_enough_prompt_ends_in_the_instruction():
    assert first(build(input_tokens="32")).text.endswith(INSTRUCTION)
    assert set(first(build(input_tokens="20")).text.split()) <= set(WORDS)


def test_two_sweeps_send_thirty_prompts_that_differ_from_their_first_tokens():
    sweeps = [build(seed=seed) for seed in (0, 1)]
    prompts = [first(sweep, index, step) for sweep in sweeps for step in range(3) for index in range(5)]
    assert len({tuple(encode(GPT2, prompt.text)[:2]) for prompt in prompts}) == 30


def test_openings_are_unique_over_a_long_run():
    workload = build(input_tokens="4")
    assert len({first(workload, index, batch).text for batch in range(10) for index in range(3000)}) == 30_000
    assert len({first(workload, index).text.split()[0] for index in range(256)}) == 256


def test_a_conversation_depends_only_on_its_place_and_the_seed():
    settings = {"input_tokens": "normal:100,30", "output_tokens": "10-99", "seed": 7}
    one, other = build(**settings), build(**settings)
    assert [first(one, index, 2) for index in range(9)] == [first(other, index, 2) for index in range(9)[::-1]][::-1]


def test_a_shared_prefix_is_exactly_as_long_as_asked():
    workload = build(tokenizer=GPT2, input_tokens="100", shared_prefix_tokens=60)
    one, other = (encode(GPT2, first(workload, 0, batch).text) for batch in (0, 1))
    assert (len(one), len(other), common_prefix(one, other)) == (100, 100, 60)
    assert workload.expected_cache_hit_ratio == 0.6


def test_draws_shorter_than_the_prefix_are_raised_with_a_note():
    workload = build(input_tokens="1-100", shared_prefix_tokens=40)
    assert min(first(workload, index).input_tokens for index in range(50)) == 41
    assert "under 41 are raised" in workload.notes[-1]


def test_a_given_prompt_is_sent_as_it_is():
    workload = build(prompt=" Hi {there}\n")
    assert (first(workload, 5, 3).text, first(workload).output_tokens) == (" Hi {there}\n", 128)
    assert "prefix cache" in workload.notes[0]
    assert first(build(prompt="Hi", system_prompt="Be brief.")).messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi"},
    ]


@pytest.mark.parametrize("bos", [0, 1])
def test_the_servers_count_is_used_during_set_up_only(bos):
    asked = []

    def tokens(text):
        words = text.split()
        split = sum(word.rstrip(".") in ("apple", "river", "wood") for word in words)
        return len(words) + text.count(".") + split + (words[0] < "d")

    def server_count(text):
        asked.append(text)
        return tokens(text) + bos

    workload = build(server_count, input_tokens="1-300")
    set_up_calls = len(asked)
    prompts = [first(workload, index) for index in range(200)]
    assert [tokens(prompt.text) for prompt in prompts] == [prompt.input_tokens for prompt in prompts]
    assert len(asked) == set_up_calls <= 45
    assert (workload.notes, workload.slow) == ((), False)


def test_a_server_that_splits_every_word_gets_scaled_prompts_and_a_note():
    workload = build(len, input_tokens="2000")
    assert len(first(workload).text) == pytest.approx(2000, rel=0.05)
    assert "approximate" in workload.notes[0]


def test_a_server_that_cannot_count_gives_approximate_prompts_and_the_reason():
    def failing(text):
        raise TokenpulseError("status 404")

    for server_count, reason in [(failing, "status 404"), (lambda text: 0, "implausible")]:
        workload = build(server_count)
        assert first(workload) == first(build())
        assert reason in workload.notes[0]
