"""Reading metrics endpoints, following them over time, and lining them up with our requests."""

from itertools import pairwise

import pytest
from pytest import approx

from collector.base import limits
from collector.data.lineup import ServerTiming, split, timing_between
from collector.data.snapshot import Booking, Histogram, Scrape, Snapshot
from collector.health.seen.load import LoadTracker
from collector.measure.history import History, token_rates
from collector.protocols.prometheus_text import ExpositionError
from collector.servers.kinds.triton import ModelDetails
from collector.servers.metrics_mapping import OTHER_MODELS
from collector.servers.registry import plausible_share, read_snapshot
from collector.servers.server_info import ServerInfo
from exporters.formatting import bucket_quantile

INSIDE = {"queue": 0.2, "inference": 0.5}


def read(kind, text, model=None):
    return read_snapshot(text, ServerInfo(kind=kind, model=model))


def follow(values, interval=5):
    """The history after these counter values, and the values that it showed. None is a failed scrape."""
    history, shown = History(interval), []
    for index, value in enumerate(values):
        snapshot = None if value is None else read("tgi", f"tgi_request_generated_tokens_sum {value}")
        history.add(Scrape(index * interval, 0.01, snapshot))
        view = history.view(index * interval).snapshot
        shown.append(view.counters.get("output_tokens") if view else None)
    return history, shown


def test_an_empty_scrape_is_reachable_with_nothing_known():
    assert read("tgi", "") == Snapshot(prompts_counted_on_arrival=True, booking=Booking())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<html><body>Sign in</body></html>", "not in Prometheus's text format"),
        ("<html>\ntgi_queue_size 3\n", "not in Prometheus's text format"),
        ("node_load1 0.5\n", r"no tgi_\* series"),
        ("tgi_request_success 1\ntgi_queue_size many\n", "not a number"),
        ('tgi_request_failure{err="a} 1\n', "broken labels"),
        ("tgi_queue_size 1\n" * (limits.METRICS_SERIES + 1), "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_scrape_is_refused(text, words):
    with pytest.raises(ExpositionError, match=words):
        read("tgi", text)


@pytest.mark.parametrize("value", ["NaN", "+Inf", "-3"])
def test_an_impossible_value_is_unknown(value):
    assert read("tgi", f"tgi_queue_size {value}\ntgi_batch_current_size 2\n").gauges == {"requests_running": 2}


def test_a_server_cannot_invent_our_labels():
    exposition = "".join(f'tgi_request_failure{{err="kind{n}"}} 1\n' for n in range(1000))
    assert read("tgi", exposition).requests == {
        "ok": 0,
        "server_error": 1000,
        "invalid": 0,
        "overloaded": 0,
        "cancelled": 0,
    }


def test_buckets_that_are_not_cumulative_are_dropped():
    exposition = 'tgi_request_duration_bucket{le="1"} 5\ntgi_request_duration_bucket{le="2"} 3\n'
    snapshot = read("tgi", exposition + "tgi_request_duration_sum 4\ntgi_request_duration_count 5\n")
    assert snapshot.histograms == {"request_duration": Histogram(5, 4)}


def test_tgi_prefers_its_live_counter():
    finished = "tgi_request_generated_tokens_sum 100\n"
    live = read("tgi", finished + "tgi_request_skipped_tokens_count 120\ntgi_request_skipped_tokens_sum 30\n")
    assert (live.counters["output_tokens"], live.live) == (150, True)
    assert (read("tgi", finished).counters["output_tokens"], read("tgi", finished).live) == (100, False)


def test_replicas_behind_one_url_give_no_rate():
    history, shown = follow([1000, 20, 1010, 30, 1020, 1030, 1040])
    assert shown == [1000, None, 1010, *[None] * 4]
    assert (history.several_processes, history.restarts) == (True, 0)


@pytest.mark.parametrize("values", [[1000, 1010, 5, 25, 25], [1000, 1010, None, 5, 25]])
def test_one_restart(values):
    history, shown = follow(values)
    increase = sum(b - a if b >= a else b for a, b in pairwise(value for value in shown if value))
    assert (increase, history.restarts, history.several_processes) == (35, 1, False)


def test_figures_go_stale_instead_of_freezing():
    history, _ = follow([10, 20])
    assert history.view(19).snapshot is not None
    assert (history.view(21).snapshot, history.view(21).age) == (None, 16)


def test_running_requests_are_integrated_over_scrapes():
    history = History(5)
    for at, running in ((0, 2), (5, 4), (10, 4), (1000, 4)):
        history.add(Scrape(at, 0, Snapshot(gauges={"requests_running": running})))
    assert history.view(1000).running_seconds == 35


@pytest.mark.parametrize(("rank", "ranks", "running"), [("tp_rank", 8, 3), ("dp_rank", 2, 6)])
def test_sglang_ranks(rank, ranks, running):
    exposition = "".join(f'sglang:num_running_reqs{{model_name="m",{rank}="{n}"}} 3\n' for n in range(ranks))
    assert read("sglang", exposition).gauges == {"requests_running": running}


def test_sglang_live_tokens_are_the_decoded_ones():
    modes = {"decode": 70, "prefill_compute": 900}
    exposition = "".join(
        f'sglang:realtime_tokens_total{{mode="{m}",tp_rank="{r}"}} {n}\n' for m, n in modes.items() for r in "01"
    )
    snapshot = read("sglang", exposition + "sglang:generation_tokens_total 50\n")
    assert (snapshot.counters["output_tokens"], snapshot.live) == (70, True)
    assert snapshot.counters["prefill_tokens"] == 900


_VLLM_PROMPTS = "vllm:prompt_tokens_total {0}\nvllm:request_success_total {1}\n"
_VLLM_SOURCES = (
    'vllm:prompt_tokens_by_source_total{{source="local_compute"}} {1}\n'
    'vllm:prompt_tokens_by_source_total{{source="external_kv_transfer"}} {2}\n'
)
_SGLANG_PROMPTS = "sglang:prompt_tokens_total {0}\nsglang:num_requests_total {1}\n"


@pytest.mark.parametrize(
    ("kind", "exposition", "computed"),
    [
        ("vllm", _VLLM_PROMPTS + _VLLM_SOURCES, 10),
        ("vllm", _VLLM_PROMPTS, 60_000),
        ("sglang", _SGLANG_PROMPTS + 'sglang:realtime_tokens_total{{mode="decode"}} {1}\n', 0),
        ("sglang", _SGLANG_PROMPTS, 60_000),
    ],
    ids=["vLLM decodes", "older vLLM", "SGLang decodes", "older SGLang"],
)
def test_transferred_prompts_keep_their_size_and_are_no_work(kind, exposition, computed):
    tracker = LoadTracker()
    for requests in (10, 20):
        snapshot = read(kind, exposition.format(6000 * requests, requests, 5999 * requests))
        interval = tracker.add(Scrape(requests, 0, snapshot))
    assert snapshot.counters["input_tokens"] == 120_000
    assert (interval.prefill_tokens, interval.prompt_tokens) == (computed, 6000)


@pytest.mark.parametrize(
    ("kind", "family"), [("vllm", "spec_decode_num_drafts"), ("sglang", "realtime_spec_verify_calls")]
)
def test_speculative_steps(kind, family):
    assert read(kind, f"{kind}:{family}_total 7\n").counters["speculative_steps"] == 7


def test_a_frozen_throughput_gauge_is_ignored():
    idle = read("sglang", "sglang:gen_throughput 450\nsglang:generation_tokens_total 9\nsglang:num_running_reqs 0\n")
    assert list(token_rates([(0, idle), (10, idle)])) == [(0, 10, 0)]


def test_a_counter_that_moves_at_finish_is_spread_over_its_span():
    exposition = "llamacpp:tokens_predicted_total {}\nllamacpp:requests_processing {}\n".format
    scrapes = [
        (at, read("llamacpp", exposition(0, 1) if at < 100 else exposition(2000, 0))) for at in range(0, 101, 10)
    ]
    assert list(token_rates(scrapes)) == [(0, 100, 20)]


def test_vllm_engines_add_up_and_other_models_do_not():
    rows = [("a", 0, 2, 0.2), ("a", 1, 3, 0.6), ("b", 0, 50, 1)]
    exposition = "".join(
        f'vllm:num_requests_running{{model_name="{model}",engine="{engine}"}} {running}\n'
        f'vllm:kv_cache_usage_perc{{model_name="{model}",engine="{engine}"}} {cache}\n'
        for model, engine, running, cache in rows
    )
    assert read("vllm", exposition, "a").gauges == {"requests_running": 5, "kv_cache_usage_ratio": approx(0.4)}
    unlisted = read("vllm", exposition, "an-adapter")
    assert (unlisted.gauges, unlisted.caveat) == ({}, OTHER_MODELS)
    only_its_base = "".join(line for line in exposition.splitlines(keepends=True) if 'model_name="a"' in line)
    assert read("vllm", only_its_base, "an-adapter").gauges["requests_running"] == 5


def test_vllm_old_names():
    exposition = (
        "vllm:gpu_cache_usage_perc 0.5\nvllm:gpu_prefix_cache_queries_total 10\nvllm:gpu_prefix_cache_hits_total 4\n"
        "vllm:time_per_output_token_seconds_sum 2\nvllm:time_per_output_token_seconds_count 100\n"
    )
    snapshot = read("vllm", exposition)
    assert snapshot.gauges == {"kv_cache_usage_ratio": 0.5}
    assert snapshot.counters == {"cache_lookup_tokens": 10, "cache_hit_tokens": 4}
    assert snapshot.histograms == {"inter_token": Histogram(100, 2)}


def test_a_quantile_above_the_top_bucket_says_so():
    histogram = Histogram(100, 20000, ((30, 0), (60, 0)))
    assert (bucket_quantile(histogram, 0.99), histogram.sum / histogram.count) == ("over 60 s", 200)


@pytest.mark.parametrize("decoupled", [True, False, None])
def test_an_implausible_triton_total_is_not_blamed_on_the_network(decoupled):
    exposition = (
        'nv_inference_request_success{{model="m"}} {}\nnv_inference_request_duration_us{{model="m"}} {}\n'.format
    )
    timing = timing_between(read("triton", exposition(5, 100)), read("triton", exposition(1005, 280100)), 1000, None)
    assert timing.total == approx(0.00028)
    share = plausible_share(ServerInfo(kind="triton", details=ModelDetails(decoupled, {})))
    assert split(2.0, timing, share) == ({"unexplained": 2.0}, "implausible")


@pytest.mark.parametrize(("requests", "tokens", "ours"), [(1, 32, True), (2, 64, False), (1, 31, False), (0, 0, False)])
def test_scrapes_line_up_only_when_exactly_our_requests_finished(requests, tokens, ours):
    after = Snapshot(
        counters={"finished_output_tokens": tokens}, histograms={"request_duration": Histogram(requests, 1)}
    )
    assert timing_between(Snapshot(), after, 1, 32) == (ServerTiming(source="scrape", total=1) if ours else None)


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        # Unless the prompt is known to be short, the remainder may be the server's tokenizing.
        (INSIDE, (INSIDE | {"unexplained": approx(0.3)}, None)),
        (INSIDE | {"prompt_tokens": 257}, (INSIDE | {"unexplained": approx(0.3)}, None)),
        (INSIDE | {"prompt_tokens": 256}, (INSIDE | {"outside": approx(0.3)}, None)),
        ({"inference": 0.5}, ({"inference": 0.5, "unexplained": 0.5}, None)),
        ({"total": 0.75}, ({"outside": 0.25, "unexplained": 0.75}, None)),
        ({"total": 1.1, "inference": 1.1}, (None, "exceeds_client")),
        ({"total": 0.5, "inference": 0.9}, (None, "malformed")),
        ({"total": 0.5, "queue": -1}, (None, "malformed")),
    ],
)
def test_the_remainder_goes_where_the_server_allows(figures, expected):
    assert split(1.0, ServerTiming(source="body", **figures)) == expected


def test_tgis_failure_counters_start_at_zero_once_it_has_counted_anything():
    assert read_snapshot("tgi_request_success 3\n", ServerInfo(kind="tgi")).requests["server_error"] == 0


@pytest.mark.parametrize(
    ("kind", "exposition", "expected"),
    [
        ("vllm", "vllm:num_preemptions_total 7", {"preemptions": 7}),
        ("vllm", "vllm:nixl_num_failed_transfers_total 7", {"kv_transfer_failures": 7}),
        ("vllm", "vllm:spec_decode_num_accepted_tokens_total 7", {"speculative_accepted_tokens": 7}),
        ("llamacpp", "llamacpp:spec_decode_num_accepted_tokens_total 7", {"speculative_accepted_tokens": 7}),
        ("sglang", "sglang:num_retracted_requests_total 7", {"preemptions": 7}),
        ("sglang", "sglang:num_bootstrap_failed_reqs_total 7", {"kv_transfer_failures": 7}),
        ("sglang", "sglang:spec_accept_length 2.5", {"speculative_tokens_per_step": 2.5}),
        ("sglang", "sglang:spec_accept_length 0", {}),
        ("tgi", "tgi_request_skipped_tokens_count 7\ntgi_request_skipped_tokens_sum 0", {"output_tokens": 7}),
    ],
)
def test_the_figures_that_causes_read(kind, exposition, expected):
    snapshot = read(kind, f"{exposition}\n")
    assert snapshot.counters | snapshot.gauges == expected


def test_only_short_and_known_settings_are_kept():
    labels = 'num_gpu_blocks="364",cache_dtype="<b>auto</b>",hash_seed="1"'
    assert read("vllm", f"vllm:cache_config_info{{{labels}}} 1\n").settings == {"num_gpu_blocks": "364"}
