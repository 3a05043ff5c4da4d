import itertools
import re
import statistics

import pytest

from collector.base.errors import ConfigError
from collector.workload import solver
from tests.workload.support import GPT2, SMOLLM, build, common_prefix, encode, encode_chat, first, play, refusal


def test_real_replies_become_the_history():
    workload = build(turns=3, user_tokens="10", system_prompt="Be brief.", output_tokens="7")
    prompts = play(workload, reply=lambda prompt: f"reply to {len(prompt.messages)}")
    assert [len(prompt.messages) for prompt in prompts] == [2, 4, 6]
    last = prompts[-1].messages
    assert [item["role"] for item in last] == ["system", "user", "assistant", "user", "assistant", "user"]
    assert [item["content"] for item in last[::2]] == ["Be brief.", "reply to 2", "reply to 4"]
    assert last[:4] == prompts[1].messages
    assert len({item["content"] for item in last[1::2]}) == 3
    assert [prompt.input_tokens for prompt in prompts] == [13, 30, 47]
    assert (workload.turns, workload.needs_chat) == (3, True)


@pytest.mark.parametrize(("ratio", "shared"), [(None, 200), (1, 200), (0.25, 50), (0, 0)])
def test_the_system_prompt_is_shared_up_to_the_ratio(ratio, shared):
    workload = build(tokenizer=GPT2, turns=2, system_tokens=200, shared_ratio=ratio, user_tokens="40")
    one, other = ([encode(GPT2, item["content"]) for item in first(workload, index).messages] for index in (0, 1))
    assert [len(tokens) for tokens in one + other] == [200, 40, 200, 40]
    assert (common_prefix(one[0], other[0]), common_prefix(one[1], other[1])) == (shared, 0)


def test_input_tokens_without_a_ratio_is_each_user_message():
    workload = build(turns=2, input_tokens="9")
    assert [len(prompt.messages[-1]["content"].split()) for prompt in play(workload)] == [9, 9]
    assert "each user message" in workload.notes[-1]


def test_a_given_prompt_is_repeated_each_turn():
    last = play(build(prompt="Go on", turns=2), reply=lambda prompt: "ok")[-1]
    assert [item["content"] for item in last.messages] == ["Go on", "ok", "Go on"]


@pytest.mark.parametrize("count_template", [False, True])
@pytest.mark.parametrize(("turns", "shared_ratio", "ratio"), [(1, 1, 0.6), (4, 1, 0.8), (4, 0.5, 0.8), (5, 0, 0.75)])
def test_an_ideal_cache_gets_the_solved_hit_ratio(turns, shared_ratio, ratio, count_template):
    workload = build(
        tokenizer=SMOLLM,
        count_template=count_template,
        turns=turns,
        shared_ratio=shared_ratio,
        cache_hit_ratio=ratio,
        input_tokens="600",
        output_tokens="20",
    )

    def tokens(messages):
        if count_template:
            return encode_chat(SMOLLM, messages)
        return [token for item in messages for token in encode(SMOLLM, item["content"])]

    answer = encode(SMOLLM, " ".join(["time"] * 20))
    cache, lengths, hits = [tokens(first(workload, batch=1).messages)], [], []
    for index in range(3):
        for prompt in play(workload, index, reply=lambda prompt: " ".join(["time"] * 20)):
            sent = tokens(prompt.messages)
            assert len(sent) == prompt.input_tokens
            lengths.append(len(sent))
            hits.append(max(common_prefix(sent, held) for held in cache))
            cache.append(sent + answer)
    assert statistics.fmean(lengths) == pytest.approx(600, abs=2)
    assert sum(hits) / sum(lengths) == pytest.approx(ratio, abs=0.01)  # the template's role header hits too
    assert workload.expected_cache_hit_ratio == pytest.approx(ratio, abs=0.005)


def test_the_solver_on_a_worked_example():
    # 400 + 100 * 5 / 2 + 100 * 3 / 2 = 800 tokens, of which 200 / 4 + 100 = 150 are new
    assert solver.solve(solver.Shape(turns=4, reply_tokens=100, shared_ratio=0.5), 800, 1 - 150 / 800) == (400, 100)


def test_every_offer_works_and_is_the_nearest():
    offers = 0
    for turns, shared, tokens, ratio in itertools.product([1, 2, 8], [0.1, 0.5, 1], [50, 400, 5000], [0, 0.5, 0.95]):
        shape = solver.Shape(turns, 64, shared)
        try:
            system, user = solver.solve(shape, tokens, ratio)
        except ConfigError as error:
            for flag, text in re.findall(r"--(\S+) ([\d.]+)", str(error).partition("nearest")[2]):
                offers += 1
                if flag == "input-tokens":
                    offered, nearer = (int(text), ratio), (int(text) + (1 if tokens > int(text) else -1), ratio)
                else:
                    offered, nearer = (
                        (tokens, float(text)),
                        (tokens, float(text) + (1e-3 if ratio > float(text) else -1e-3)),
                    )
                assert solver.solve(shape, *offered)[1] >= 1
                with pytest.raises(ConfigError):
                    solver.solve(shape, *nearer)
        else:
            assert solver.mean_input(shape, system, user) == pytest.approx(tokens, abs=turns / 4 + 1)
    assert offers > 30


def test_an_unreachable_ratio_offers_the_nearest_choices():
    message = refusal(turns=4, input_tokens="1000", output_tokens="100", cache_hit_ratio=0.62)
    assert message.endswith("the nearest that works is --cache-hit-ratio 0.66 or --input-tokens 3000")
    assert "--input-tokens of at least 582" in refusal(turns=10, input_tokens="100", cache_hit_ratio=0.1)
