"""The queue, the batch, their costs and the prefix cache."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from collector.simulator.cache import PrefixCache
from tests.simulator.fake_clock import true_timings
from tests.support.programs import wait_for
from tests.support.simulator import FAST, simulator

LONG = {"inputs": "Hi", "parameters": {"max_new_tokens": 1000}}
TIMER = 0.002  # A wait is rounded up to a millisecond, and a rounding error can add another.


def test_a_full_batch_queues_and_a_full_server_refuses():
    flags = ("--max-batch-size", 2, "--max-concurrent-requests", 3)
    with ThreadPoolExecutor() as pool, simulator(*FAST, *flags) as sim:
        sim.faults(decode_slowdown=50)
        replies = [pool.submit(sim.generate, max_new_tokens=1000) for _ in range(3)]
        wait_for(lambda: [sim.metrics().get(name) for name in ("tgi_batch_current_size", "tgi_queue_size")] == [2, 1])
        assert sim.generate().status_code == 429
        sim.faults(decode_slowdown=0.2)
        assert [reply.result().status_code for reply in replies] == [200] * 3
        assert sim.timings()[-1]["queue_seconds"] > 0.1
        assert sim.metrics()["tgi_batch_current_size"] == 0
        assert sim.generate().status_code == 200


def test_a_request_joins_a_running_batch_and_a_disconnect_drops_one():
    with simulator() as sim:
        with sim.http.stream("POST", "/generate_stream", json=LONG):
            wait_for(lambda: sim.metrics().get("tgi_request_skipped_tokens_count"))
            assert "tgi_request_generated_tokens_sum" not in sim.metrics()
            sim.generate()
            assert [true["output_tokens"] for true in sim.timings()] == [3]
        wait_for(lambda: sim.metrics().get('tgi_request_failure{err="dropped"}'))
        metrics, dropped = sim.metrics(), sim.timings()[-1]
    assert dropped["outcome"] == "dropped"
    assert metrics["tgi_request_skipped_tokens_count"] == 3 + dropped["output_tokens"]
    assert (metrics["tgi_request_generated_tokens_sum"], metrics["tgi_batch_current_size"]) == (3, 0)


def test_a_step_costs_more_in_a_larger_batch():
    """Four tokens take one prefill and three decode steps."""
    [alone] = true_timings([["a"]], tokens=4, decode_per_request=0.05)
    together = true_timings([["a", "b", "c", "d"]], tokens=4, decode_per_request=0.05)
    assert alone.inference_seconds == pytest.approx(3 * 0.05, abs=TIMER)
    assert [true.inference_seconds for true in together] == pytest.approx([3 * 4 * 0.05] * 4, abs=TIMER)


def test_timer_granularity_does_not_add_up():
    """A thousand sleeps of 0.2 ms on a millisecond timer would take a second or more."""
    [true] = true_timings([["a"]], tokens=1001, decode_base=0.0002)
    assert true.inference_seconds == pytest.approx(0.2, abs=TIMER)


def test_prefill_pays_only_for_uncached_tokens():
    prompt = "word " * 400
    log = true_timings([[prompt], [prompt], [prompt + "and more"]], tokens=1, prefill_per_token=0.01)
    assert [true.first_token_seconds for true in log] == pytest.approx([400 * 0.01, 0.01, 2 * 0.01], abs=TIMER)


def test_the_cost_flags_reach_the_engine():
    with simulator(*FAST, "--prefill-per-token", "100ms", "--decode-per-request", "100ms") as sim:
        sim.generate("Four tokens of prompt", max_new_tokens=4)
        [true] = sim.timings()
    assert true["first_token_seconds"] >= 0.39
    assert true["inference_seconds"] >= 0.69


def test_a_cached_prefix_is_used_unless_prefill_details_are_asked_for():
    prompt = "word " * 400
    with simulator(*FAST) as sim:
        for text in (prompt, prompt, prompt + "and more", "Unique " + "text " * 20):
            sim.generate(text)
        sim.generate("Unique " + "text " * 20, decoder_input_details=True)
        log = sim.timings()
    assert [true["input_tokens"] for true in log] == [400, 400, 402, 21, 21]
    assert [true["cached_tokens"] for true in log] == [0, 399, 400, 0, 0]


@pytest.mark.parametrize("phase", ["validation", "queue", "inference"])
def test_a_delay_adds_exactly_its_length_to_its_phase(phase):
    [true] = true_timings([["a"]], tokens=3, faults={f"{phase}_delay_seconds": 0.4})
    spans = {"validation": true.validation_seconds, "queue": true.queue_seconds, "inference": true.inference_seconds}
    assert spans == pytest.approx({"validation": 0, "queue": 0, "inference": 0, phase: 0.4}, abs=TIMER)


def test_the_cache_matches_starts_only_and_forgets_the_oldest():
    cache = PrefixCache(tokens=64)
    first, second, third = ([word] * 32 for word in "abc")
    assert [cache.use(words) for words in (first, second, first, third, first, second)] == [0, 0, 31, 0, 31, 0]
    assert cache.use(["other", *second[1:]]) == 0
    off = PrefixCache(tokens=0)
    assert [off.use(first), off.use(first)] == [0, 0]


@pytest.mark.parametrize(
    ("flags", "tokens", "rounds"),
    [((), 2048, 2), (("--max-total-tokens", 2000), 1024, 1), (("--tgi-version", "3.0.1"), 1500, 1)],
)
def test_long_answers_run_in_rounds(flags, tokens, rounds):
    with simulator(*FAST, "--decode-base", "0", *flags) as sim:
        details = sim.generate(max_new_tokens=1500, details=True).json()["details"]
        assert (details["generated_tokens"], details["finish_reason"]) == (tokens, "length")
        assert sim.metrics()["tgi_request_input_length_count"] == rounds
