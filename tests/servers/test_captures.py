"""Replies and scrapes recorded from real llama.cpp, vLLM and Triton."""

import re

import pytest
from pytest import approx

from collector.data.lineup import split, timing_between
from tests.support.mock import Mock
from tests.support.programs import tokenpulse
from tests.support.replay import captured, captured_body, captured_snapshot, replay_capture
from tests.support.sidecar import QUICK, sidecar

INFER = {"url": "localhost/v2/models/moon/infer"}
GENERATE = {"url": "localhost/v2/models/moon/generate"}


def five(kind, suffix="chat_stream", **options):
    records = [replay_capture(kind, f"five_requests/{n}_{suffix}", **options).record for n in range(1, 6)]
    assert [record.outcome for record in records] == ["ok"] * 5
    return records


def scrapes(kind, model=None):
    return [captured_snapshot(kind, f"five_requests/metrics_{when}", model) for when in ("before", "after")]


def growth(kind, name):
    """How much one series grew, read from the pages without our parser."""
    pages = (captured_body(kind, f"five_requests/metrics_{when}").decode() for when in ("before", "after"))
    before, after = (float(re.search(rf"^{name}(?:\{{.*\}})? (\S+)", metrics, re.MULTILINE)[1]) for metrics in pages)
    return after - before


def total(records, field):
    return sum(getattr(record, field) for record in records)


def test_llamacpp_figures_equal_the_servers_own():
    records = five("llamacpp")
    assert total(records, "prefill_seconds") == approx(growth("llamacpp", "llamacpp:prompt_seconds_total"), abs=0.005)
    assert total(records, "decode_seconds") == approx(
        growth("llamacpp", "llamacpp:tokens_predicted_seconds_total"), abs=0.005
    )
    before, after = scrapes("llamacpp")
    assert total(records, "output_tokens") == after.counters["output_tokens"] - before.counters["output_tokens"]
    assert total(records, "input_tokens") == 175
    assert 175 - total(records, "cached_tokens") == growth("llamacpp", "llamacpp:prompt_tokens_total")
    assert ("input_tokens" in after.counters, after.live) == (False, False)
    for record in records:
        assert record.tpot_seconds == approx(record.decode_seconds / (record.output_tokens - 1), rel=0.02)


def test_vllm_figures_equal_the_servers_own():
    records = five("vllm")
    for phase in ("queue", "inference"):
        assert sum(r.phases[phase] for r in records) == approx(growth("vllm", f"vllm:request_{phase}_time_seconds_sum"))
    assert total(records, "input_tokens") == growth("vllm", "vllm:prompt_tokens_total")
    assert total(records, "output_tokens") == growth("vllm", "vllm:generation_tokens_total")
    timing = timing_between(*scrapes("vllm"), 5, total(records, "output_tokens"))
    assert (5 * timing.total, 5 * timing.inference) == approx((1.2854, 1.2725), abs=1e-4)
    assert (5 * timing.prefill, 5 * timing.decode) == approx(
        (total(records, "prefill_seconds"), total(records, "decode_seconds"))
    )


def test_triton_figures_equal_the_servers_own():
    duration = total(five("triton", "infer", **INFER), "duration_seconds") / 5
    phases, inconsistency = split(duration, timing_between(*scrapes("triton", "moon"), 5, None), 0.5)
    compute = sum(
        growth("triton", f'nv_inference_compute_{p}_duration_us(?=.model="moon",)')
        for p in ("input", "infer", "output")
    )
    assert (5 * phases["inference"], inconsistency) == (approx(compute / 1e6), None)
    assert (5 * phases["queue"], 5 * phases["outside"]) == approx((0.0005, 0.5099 - 0.5071), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("llamacpp", "chat_stream_natural_stop"),
        ("vllm", "chat_stream_natural_stop"),
        ("vllm", "completions_stream_multibyte"),
    ],
)
def test_time_per_token_agrees_with_the_server_where_tokens_have_no_text(kind, name):
    record = replay_capture(kind, name).record
    assert record.tpot_seconds == approx(record.decode_seconds / (record.output_tokens - 1), rel=0.03)


def test_llamacpp_sends_nine_tokens_of_emoji_in_three_chunks():
    exchange = replay_capture("llamacpp", "completions_stream_multibyte")
    assert (exchange.text, exchange.record.output_tokens, len(exchange.record.chunk_gaps_us)) == ("🌙🌙🌙", 9, 2)


@pytest.mark.parametrize(
    ("kind", "name", "tokens", "phases"),
    [
        ("llamacpp", "chat_nonstream", (35, 8), {"inference", "unexplained"}),
        ("llamacpp", "chat_stream_no_usage", (35, 8), {"inference", "unexplained"}),
        ("llamacpp", "chat_stream_one_token", (35, 1), {"inference", "unexplained"}),
        ("llamacpp", "completions_nonstream", (6, 8), {"inference", "unexplained"}),
        ("vllm", "chat_nonstream", (35, 8), {"queue", "inference", "outside"}),
        ("vllm", "chat_stream_one_token", (35, 1), {"queue", "inference", "outside"}),
        ("vllm", "chat_stream_continuous_usage", (35, 8), {"queue", "inference", "outside"}),
        ("vllm", "chat_stream_no_usage", (None, None), set()),
        ("vllm", "completions_n2", (6, 16), set()),
        ("vllm", "default_flags/chat_nonstream", (35, 8), set()),
        ("vllm", "default_flags/chat_stream_include_usage", (35, 8), set()),
    ],
)
def test_replies(kind, name, tokens, phases):
    record = replay_capture(kind, name).record
    assert (record.outcome, (record.input_tokens, record.output_tokens), set(record.phases or ())) == (
        "ok",
        tokens,
        phases,
    )


@pytest.mark.parametrize(("kind", "phase"), [("vllm", "queue"), ("llamacpp", "unexplained")])
def test_waiting_for_a_slot_is_never_blamed_on_the_network(kind, phase):
    record = replay_capture(kind, "queueing_4_on_2_slots/4_completions_stream").record
    assert record.phases[phase] > 1
    assert record.phases.get("outside", 0) < 0.1


@pytest.mark.parametrize(
    ("kind", "name", "outcome", "words"),
    [
        ("llamacpp", "error_prompt_too_long_stream", "invalid", "exceeds the available context size"),
        ("llamacpp", "error_bad_json", "server_error", "parse error"),
        ("vllm", "error_prompt_too_long_stream", "invalid", "maximum context length"),
        ("vllm", "unknown_model", "invalid", "--model"),
        ("triton", "error_generate_on_decoupled", "server_error", "exactly 1 response"),
        ("triton", "error_infer_on_decoupled", "server_error", "decoupled"),
        ("triton", "error_model_generate_stream_first", "invalid", "HTTP 400: asked to fail"),
        ("triton", "error_model_generate_stream_midway", "server_error", "asked to fail"),
        ("triton", "error_model_infer", "server_error", "HTTP 500: asked to fail"),
        ("triton", "error_unknown_model_infer", "invalid", "unknown model"),
    ],
)
def test_failures(kind, name, outcome, words):
    record = replay_capture(kind, name, **(GENERATE if kind == "triton" else {})).record
    assert record.outcome == outcome
    assert words in record.error


def vllm_pages():
    return {"/v1/models": captured("vllm", "models"), "/version": captured("vllm", "version")}


def test_vllm_without_its_flag_is_lined_up_by_scrapes_and_told_the_flag():
    pages = vllm_pages() | {"/metrics": captured("vllm", "five_requests/metrics_after")}
    with Mock(captured("vllm", "default_flags/chat_nonstream"), pages) as server:
        shown = tokenpulse("probe", server.url, "--mode", "plain").stdout
    assert "vLLM 0.32.0, model smollm2" in shown
    assert "--enable-per-request-metrics" in shown
    assert server.posts[0].json["ignore_eos"] is True
    assert [request.path for request in server.requests].count("/metrics") >= 3


def test_the_sidecar_exports_a_vllm_page(tmp_path):
    pages = vllm_pages() | {"/metrics": captured("vllm", "five_requests/metrics_after")}
    with Mock(pages=pages) as server, sidecar(tmp_path, server.url, "--interval", "0") as watching:
        metrics = watching.until(lambda metrics: metrics("server_scrape_success"))
    assert metrics("target_info", server="vllm", model="smollm2", version="0.32.0") == 1
    assert (metrics("server_output_tokens_total"), metrics("server_input_tokens_total")) == (331, 1762)
    assert (metrics("server_requests_total", outcome="ok"), metrics("server_kv_cache_usage_ratio")) == (27, 0)
    assert (metrics("server_cache_lookup_tokens_total"), metrics("server_inference_seconds_sum")) == (
        1762,
        approx(9.842277885),
    )
    assert (server.posts, metrics("requests_total")) == ([], None)


def test_llamacpp_is_not_detected_until_its_model_has_loaded(tmp_path):
    loading = captured("llamacpp", "health_while_loading")
    paths = ("/info", "/v1/models", "/props", "/metrics")
    with Mock(loading, dict.fromkeys(paths, loading)) as server, sidecar(tmp_path, server.url, *QUICK) as watching:
        assert watching.more("server_error")("target_info") is None
        server.pages = {"/v1/models": captured("llamacpp", "models"), "/props": captured("llamacpp", "props")}
        watching.until(lambda metrics: metrics("target_info", server="llamacpp", version="b1-3c585b3"))
