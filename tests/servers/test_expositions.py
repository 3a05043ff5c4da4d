"""Pages whose figures are not a plain sum: totals beside parts, other units, other spellings and routers."""

import pytest
from pytest import approx

from collector.data.snapshot import Histogram
from collector.measure.advice import about_metrics
from collector.protocols.prometheus_text import ExpositionError
from collector.servers.registry import profile_of, read_snapshot
from collector.servers.server_info import ServerInfo
from tests.support.cases import CASES, case_server
from tests.support.detected import observe
from tests.support.mock import Mock, reply
from tests.support.programs import ROOT, tokenpulse, wait_for
from tests.support.sidecar import sidecar


def read(kind, text, model=None):
    return read_snapshot(text, ServerInfo(kind=kind, model=model))


def case_text(name):
    return (CASES / name / "metrics.txt").read_text()


def exposition(prefix, *lines):
    return "".join(f"{prefix}{line}\n" for line in lines)


def models(owner):
    return {"/v1/models": reply({"data": [{"id": "m", "owned_by": owner}]})}


def test_sglangs_models_are_never_added_up():
    text = exposition("sglang:", 'num_running_reqs{model_name="a"} 4', 'num_running_reqs{model_name="b"} 6')
    assert read("sglang", text, "b").gauges == {"requests_running": 6}
    for model in ("c", None):
        assert (read("sglang", text, model).gauges, "give --model" in read("sglang", text, model).caveat) == ({}, True)


@pytest.mark.parametrize(
    ("engines", "ratio"),
    [([[0, 0.96, 0, 0]], 0.96), ([[0, 0.8], [0.4, 0.4]], 0.6), ([[0, 0]], 0), ([[0.9, 0.1]], None)],
)
def test_kv_cache_use_is_averaged_over_engines_and_not_over_processes(engines, ratio):
    lines = [
        f'kv_cache_usage_perc{{engine="{engine}",pid="{pid}"}} {value}'
        for engine, values in enumerate(engines)
        for pid, value in enumerate(values)
    ]
    assert read("vllm", exposition("vllm:", *lines)).gauges.get("kv_cache_usage_ratio") == approx(ratio)


def test_trtllms_error_statuses_are_outcomes():
    errors = (f'request_error_total{{http_code="{code}"}} {n}' for code, n in ((400, 3), (429, 2), (500, 1)))
    text = exposition("trtllm_", 'request_success_total{finished_reason="timeout"} 4', *errors)
    assert read("trtllm", text).requests == {"invalid": 3, "overloaded": 2, "server_error": 5}


def test_a_total_beside_its_parts_counts_once():
    gauges = read("sglang", case_text("sglang-priority-counted-twice")).gauges
    assert gauges == {"requests_running": 10, "requests_waiting": 7}


@pytest.mark.parametrize(
    ("kind", "family", "series", "running"),
    [
        ("sglang", "num_running_reqs", {'priority="1"': 4, 'priority="2"': 6}, 10),
        ("sglang", "num_running_reqs", {'a="",b=""': 5, 'a="x",b="y"': 2, 'a="x",b="z"': 3}, 5),
        (
            "sglang",
            "num_running_reqs",
            {'dp_rank="0",lora=""': 5, 'dp_rank="0",lora="x"': 5, 'dp_rank="1",lora="x"': 2},
            7,
        ),
        ("vllm", "num_requests_running", {'model_name="m"': 5, 'model_name="m",engine="0"': 5}, 5),
        ("vllm", "num_requests_running", {'ReplicaId="",WorkerId="a"': 5, 'ReplicaId="r",WorkerId="b"': 2}, 7),
    ],
)
def test_parts_add_up_only_where_they_have_no_total(kind, family, series, running):
    text = exposition(f"{kind}:{family}", *(f"{{{labels}}} {value}" for labels, value in series.items()))
    assert read(kind, text).gauges == {"requests_running": running}


def test_priorities_on_every_rank():
    text = "".join(
        f'sglang:num_running_reqs{{dp_rank="{dp}",tp_rank="{tp}",priority="{priority}"}} {count}\n'
        for dp in "01"
        for tp in "01"
        for priority, count in (("", 5), ("1", 2), ("2", 3))
    )
    assert read("sglang", text).gauges == {"requests_running": 10}


def test_requests_without_a_priority_are_a_part_of_a_counter():
    text = exposition("sglang:generation_tokens_total", '{priority=""} 30', '{priority="1"} 12')
    assert read("sglang", text).counters["output_tokens"] == 42


@pytest.mark.parametrize(
    "queues", [("decode_prealloc", "decode_transfer"), ("prefill_bootstrap", "prefill_inflight")], ids="+".join
)
def test_a_disaggregated_workers_queues_are_waiting(queues):
    counts = {"num_queue_reqs": 1, f"num_{queues[0]}_queue_reqs": 40, f"num_{queues[1]}_queue_reqs": 6}
    lines = [f'{name}{{priority="{priority}"}} {count}' for name, count in counts.items() for priority in ("", "1")]
    assert read("sglang", exposition("sglang:", *lines)).gauges == {"requests_waiting": 47}


def test_blocks_become_tokens():
    text = case_text("vllm-cache-counted-in-blocks") + 'vllm:cache_config_info{block_size="16"} 1\n'
    assert read("vllm", text).counters == {
        "input_tokens": 16000,
        "cache_lookup_tokens": 16000,
        "cache_hit_tokens": 8000,
    }


@pytest.mark.parametrize("sizes", [(), ("None",), ("16", "32"), ("1" * 3000,)], ids=len)
def test_blocks_of_an_unknown_size_are_unknown(sizes):
    settings = exposition("vllm:cache_config_info", *(f'{{block_size="{size}"}} 1' for size in sizes))
    snapshot = read("vllm", case_text("vllm-cache-counted-in-blocks") + settings)
    assert snapshot.counters == {"input_tokens": 16000}
    assert "no block size" in snapshot.caveat


def test_a_real_scrape_counts_tokens_and_needs_no_caveat():
    capture = (ROOT / "tests/captures/vllm/five_requests/metrics_after.response.http").read_text()
    snapshot = read("vllm", capture[capture.index("# HELP") :])
    assert (snapshot.counters["cache_lookup_tokens"], snapshot.caveat) == (1762, None)


def test_admission_rejections_are_overload():
    text = exposition(
        "vllm:",
        'request_success_total{finished_reason="stop"} 9',
        'admission_rejections_total{reason="max_num_queued_reqs"} 400',
        'admission_rejections_total{reason="max_num_queued_tokens"} 100',
    )
    assert read("vllm", text).requests == {"ok": 9, "overloaded": 500}


def test_llamacpp_input_tokens_need_the_cached_ones():
    computed = "llamacpp:prompt_tokens_total 70\n"
    assert read("llamacpp", computed).counters == {"prefill_tokens": 70}
    assert read("llamacpp", computed + "llamacpp:prompt_tokens_cached_total 30\n").counters == {
        "prefill_tokens": 70,
        "input_tokens": 100,
        "cache_lookup_tokens": 100,
        "cache_hit_tokens": 30,
    }


@pytest.mark.parametrize("kind", ["vllm", "openai"])
@pytest.mark.parametrize("prefix", ["ray_vllm_", "ray_vllm:"])
def test_rays_replicas_add_up_and_its_counters_count_once(kind, prefix):
    text = "ray_node_cpu_count 8\n"
    for model, replica in (("m", "a"), ("m", "b"), ("other", "c")):
        labels = f'{{model_name="{model}",ReplicaId="{replica}",WorkerId="{replica}"}}'
        counts = {"num_requests_running": 2, "generation_tokens": 50, "generation_tokens_total": 50}
        text += exposition(prefix, *(f"{name}{labels} {count}" for name, count in counts.items()))
    snapshot = read(kind, text, "m")
    assert (snapshot.gauges, snapshot.counters) == ({"requests_running": 4}, {"output_tokens": 100})
    of_neither = read(kind, text, "neither")
    assert (of_neither.gauges, of_neither.counters, "give --model" in of_neither.caveat) == ({}, {}, True)


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ({}, "nim"),
        ({"server": "nim"}, "nim"),
        ({"metrics_url": True}, "nim"),
        ({"metrics_url": True, "server": "vllm"}, "vllm"),
    ],
)
def test_vllms_names_without_a_prefix(flags, kind):
    with case_server("vllm-names-without-prefix", "/v1/metrics") as server:
        given = {key: f"{server.url}/v1/metrics" if value is True else value for key, value in flags.items()}
        target = observe(server.url, **given)
    snapshot = target.view().snapshot
    assert (target.server.kind, target.server.model, snapshot.caveat) == (kind, "m", None)
    assert snapshot.gauges == {"requests_running": 1, "requests_waiting": 0, "kv_cache_usage_ratio": 0.25}
    assert (snapshot.counters, snapshot.requests) == ({"output_tokens": 200, "input_tokens": 100}, {"ok": 5})


def test_a_scrape_is_scraped_where_detection_found_it():
    with case_server("vllm-names-without-prefix", "/metrics") as server:
        assert observe(server.url).view().snapshot.counters["output_tokens"] == 200


@pytest.mark.parametrize(("owner", "prefix", "kind"), [("system", "", "nim"), ("vllm", "vllm:", "vllm")])
def test_nim_is_known_by_its_version_route(owner, prefix, kind):
    pages = {
        "/v1/version": reply({"release": "1.8.0", "api": "3.1.0"}),
        "/v1/metrics": reply(f"{prefix}num_requests_running 3\n"),
    }
    with Mock(pages=models(owner) | pages) as server:
        target = observe(server.url)
    assert (target.server.kind, target.server.behind_gateway) == (kind, False)
    assert target.view().snapshot.gauges == {"requests_running": 3}


def test_nims_cancelled_requests_are_not_its_errors():
    text = exposition(
        "",
        "num_requests_running 0",
        "request_success_total 5",
        "request_failure_total 3",
        'request_finish_total{finished_reason="length"} 5',
        'request_finish_total{finished_reason="abort"} 2',
    )
    assert read("nim", text).requests == {"ok": 5, "cancelled": 2, "server_error": 1}


@pytest.mark.parametrize("kind", ["nim", "vllm", "openai"])
def test_another_programs_bare_names_are_not_taken(kind):
    with pytest.raises(ExpositionError, match="check --metrics-url"):
        read(kind, "request_success_total 5\nprompt_tokens_total 9\n")


def test_lmdeploy():
    counts = {
        "num_requests_running": 4,
        "num_requests_waiting": 1,
        "num_api_requests_waiting": 9,
        "gpu_cache_usage_perc": 0.5,
        "prompt_tokens_total": 120,
        "request_prompt_tokens_sum": 100,
        "cached_tokens_total": 25,
        "generation_tokens_total": 60,
        "iteration_tokens_total_count": 55,
        "iter_token_latency_count": 50,
        "iter_token_latency_sum": 2,
        "time_per_output_token_seconds_count": 50,
        "time_per_output_token_seconds_sum": 1,
        'request_success_total{finished_reason="ResponseType.FINISH"}': 3,
        'request_success_total{finished_reason="ResponseType.CANCEL"}': 0,
    }
    text = exposition("lmdeploy:", *(f"{series} {count}" for series, count in counts.items()))
    with Mock(pages=models("lmdeploy") | {"/metrics": reply(text)}) as server:
        target = observe(server.url)
    snapshot = target.view().snapshot
    assert (target.server.kind, target.server.model, snapshot.requests) == ("lmdeploy", "m", {"ok": 3})
    assert snapshot.gauges == {"requests_running": 4, "requests_waiting": 10, "kv_cache_usage_ratio": approx(0.5)}
    assert snapshot.counters == {
        "output_tokens": 60,
        "input_tokens": 120,
        "cache_lookup_tokens": 100,
        "cache_hit_tokens": 25,
    }
    assert snapshot.histograms == {"inter_token": Histogram(50, 2)}


@pytest.mark.parametrize(
    ("model", "more", "running"),
    [
        ("small", "", 2),
        ("large", "", 7),
        ("unlisted", "", None),
        (None, "", None),
        ("small", 'vllm:output_tokens_total{server="http://a:8000",model="large"} 1\n', None),
        ("small", 'vllm:num_requests_running{server="http://c:8000"} 1\n', None),
    ],
)
def test_a_routers_requests_count_only_if_they_are_this_models(model, more, running):
    snapshot = read("vllm", case_text("vllm-router-page") + more, model)
    assert (snapshot.gauges.get("requests_running"), snapshot.counters) == (running, {})
    assert "router" in snapshot.caveat


def test_probe_and_the_log_say_once_what_a_routers_metrics_lack(tmp_path):
    with case_server("vllm-router-page") as server:
        shown = tokenpulse("probe", server.url, "--model", "small", "--mode", "plain").stdout
        server.requests.clear()
        with sidecar(tmp_path, server.url, "--model", "small", "--interval", "0", "--scrape-interval", "100ms") as run:
            wait_for(lambda: sum(request.path == "/metrics" for request in server.requests) > 3 and "router" in run.log)
            assert run.metrics()("server_requests_running") == 2
    for text in (shown, run.log):
        assert text.count("router's metrics") == text.count("lacks the queue and the output token counter") == 1


@pytest.mark.parametrize(
    ("kind", "text", "lacking"),
    [
        ("sglang", "sglang:something_else 1\n", "the queue and the running requests and the output token counter"),
        ("sglang", "sglang:num_running_reqs 0\nsglang:num_queue_reqs 0\n", None),
        (
            "sglang",
            "sglang:num_requests_total 4\nsglang:num_running_reqs 0\nsglang:num_queue_reqs 0\n",
            "the output token counter",
        ),
        ("llamacpp", "llamacpp:tokens_predicted_total 0\nllamacpp:requests_processing 0\n", "the queue"),
        ("triton", "nv_inference_request_success 1\nnv_inference_pending_request_count 0\n", None),
        ("vllm", "", None),
    ],
)
def test_a_lack_is_said_unless_the_first_request_may_end_it(kind, text, lacking):
    assert read(kind, text).caveat == (lacking and f"the metrics endpoint lacks {lacking}")


@pytest.mark.parametrize(
    ("answer", "names_the_flag"),
    [
        (lambda: reply("Not found", 404), True),
        (lambda: reply("python_gc_objects 1\n"), True),
        (lambda: reply("vllm:x 1\n" * 2_000_000), False),
        (lambda: reply("vllm:num_requests_running oops\n"), False),
        (lambda: reply("Who?", 401), False),
    ],
)
def test_the_servers_flag_is_the_remedy_only_for_a_missing_scrape(answer, names_the_flag):
    with Mock(pages={**models("vllm"), "/metrics": answer()}) as server:
        view = observe(server.url).view()
    said = about_metrics(view, profile_of("vllm"))
    assert (view.last.error in said, "--disable-log-stats" in said) == (True, names_the_flag)
