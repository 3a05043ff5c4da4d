"""One engine among eight, from the server's page through a recording to the verdict."""

import pytest

from collector.data.observation import ProbeFinished, ScrapeFinished, ServerDetected
from collector.data.record import Record
from collector.data.snapshot import Engine, Scrape
from collector.data.status import Identity
from collector.history.recording import read_recording
from collector.servers.registry import profile_of
from tests.health.watch import watch
from tests.support.recordings import recording

BREAKS = 120
both = pytest.mark.parametrize("kind", ["vllm", "sglang"])


def vllm_lines(number, running, waiting, tokens, cache=0.1, awake=1):
    own = f'engine="{number}",model_name="m"'
    series = {"num_requests_running": running, "num_requests_waiting": waiting, "kv_cache_usage_perc": cache}
    series |= {"generation_tokens_total": tokens, "prompt_tokens_total": 0}
    yield from (f"vllm:{name}{{{own}}} {value}" for name, value in series.items())
    yield f'vllm:engine_sleep_state{{{own},sleep_state="awake"}} {awake}'


def sglang_lines(number, running, waiting, tokens, cache=0.1, prefilled=0, handover=0):
    """Two tensor and two pipeline ranks repeat each figure."""
    for tp, pp in ((0, 0), (0, 1), (1, 0), (1, 1)):
        own = f'dp_rank="{number}",model_name="m",pp_rank="{pp}",tp_rank="{2 * number + tp}"'
        series = {"num_running_reqs": running, "num_queue_reqs": waiting, "token_usage": cache}
        series["num_decode_prealloc_queue_reqs"] = handover
        yield from (f"sglang:{name}{{{own}}} {value}" for name, value in series.items())
        yield f'sglang:realtime_tokens_total{{{own},mode="decode"}} {tokens}'
        yield f'sglang:realtime_tokens_total{{{own},mode="prefill_compute"}} {prefilled}'


def read(kind, engines):
    lines = {"vllm": vllm_lines, "sglang": sglang_lines}[kind]
    page = "".join(f"{line}\n" for number, each in enumerate(engines) for line in lines(number, **each))
    return profile_of(kind).metrics.read(page, "m")


def working(at):
    return {"running": 2, "waiting": 0, "tokens": 100 * at}


def frozen(**figures):
    return working(BREAKS) | figures


def queueing(at):
    return frozen(waiting=(at - BREAKS) // 5)


def server(kind, fifth, others=working, timeouts=True, until=480):
    """From BREAKS on, these functions of the time give the engines' figures. One probe in three may time out."""
    yield ServerDetected("t", 0, Identity(kind, kind, "m", "1"))
    for at in range(5, until, 5):
        engines = [(working if at < BREAKS else fifth if number == 5 else others)(at) for number in range(8)]
        yield ScrapeFinished("t", Scrape(at, 0.0, read(kind, engines)))
        if timeouts is not None and at % 15 == 0:
            outcome, seconds = ("timeout", 30) if timeouts and at > BREAKS + 30 and at % 45 == 0 else ("ok", 0.5)
            record = Record(started_at=at - seconds, mode="plain", outcome=outcome, duration_seconds=seconds)
            yield ProbeFinished("t", at + 1, "default", record)


def test_repeating_ranks_count_once_and_a_lone_engine_is_not_kept():
    ranks = read("sglang", [frozen(waiting=3, prefilled=7), working(1)]).engines
    assert ranks == {"rank 0": Engine(2, 3, 12007, 0.1), "rank 1": Engine(2, 0, 100, 0.1)}
    assert read("vllm", [working(1)]).engines == {}


def test_only_a_number_names_an_engine():
    page = "".join(f"{line}\n" for label in ("0", "1", "<b>") for line in vllm_lines(label, **working(1)))
    assert set(profile_of("vllm").metrics.read(page, "m").engines) == {"engine 0", "engine 1"}


@pytest.mark.parametrize(("kind", "name"), [("vllm", "engine 5"), ("sglang", "rank 5")])
@pytest.mark.parametrize(("fifth", "timeouts"), [(queueing, True), (queueing, None), (lambda at: frozen(), True)])
def test_a_stuck_engine_is_named_and_nothing_else_opens(kind, name, fifth, timeouts, tmp_path):
    path = tmp_path / "recorded.jsonl"
    path.write_bytes(recording(server(kind, fifth, timeouts=timeouts)))
    watched = watch(entry.observation for entry in read_recording([path], []))
    assert watched.opened == {"stalled"}, watched.story
    assert watched.paged_at("stalled") == BREAKS + 90
    assert f"Of 8 engines, {name} has generated nothing" in watched.summary("stalled")
    assert watched.verdict.conditions["stalled"].cause == "engine_stuck"
    assert (watched.verdict.serving.fault, watched.verdict.serving.objection) == ("stalled", None)


def test_gauges_that_may_be_stale_only_warn_until_another_engine_grows_past_them():
    def others(at):
        return working(at) | {"running": 2 if at < 400 else 3}

    watched = watch(server("vllm", lambda at: frozen(), others, timeouts=False))
    assert [(each.at, each.severity) for each in watched.changes] == [(BREAKS + 90, "warning"), (400, "page")]
    warned = next(verdict for at, verdict in watched.history if at > 300)
    assert (warned.conditions["stalled"].alert, warned.serving.fault) == (None, None)


@pytest.mark.parametrize(
    ("kind", "fifth"),
    [
        pytest.param("vllm", lambda at: frozen(running=0), id="idle"),
        pytest.param("sglang", lambda at: frozen(running=3 * (at < BREAKS + 30)), id="idle with a late gauge"),
        pytest.param("vllm", lambda at: queueing(at) | {"cache": at / 1000}, id="prefill seen in the cache"),
        pytest.param("sglang", lambda at: queueing(at) | {"prefilled": at}, id="prefill that is counted"),
        pytest.param("vllm", lambda at: queueing(at) | {"awake": 0}, id="asleep"),
        pytest.param("sglang", lambda at: frozen(running=0, handover=at), id="waiting for another worker"),
        pytest.param("vllm", lambda at: frozen() if at < 200 else frozen(tokens=max(at - 270, 0)), id="restarted"),
    ],
)
def test_a_quiet_engine_is_not_stuck(kind, fifth):
    watched = watch(server(kind, fifth))
    assert "stalled" not in watched.opened, watched.story


def test_a_long_prefill_beside_idle_engines_is_no_hang_of_the_server():
    prefill = server("vllm", lambda at: frozen(cache=at / 1000), lambda at: frozen(running=0), timeouts=None)
    assert watch(prefill).opened == set()


def test_a_cache_that_goes_up_and_down_is_no_progress():
    circling = server("vllm", lambda at: queueing(at) | {"cache": 0.5 + at % 10 / 100})
    assert watch(circling).paged == {"stalled"}


@both
def test_when_all_engines_stop_none_is_blamed(kind):
    watched = watch(server(kind, queueing, queueing, timeouts=None))
    assert watched.summary("stalled").startswith("Nothing has been generated")
    assert watched.verdict.conditions["stalled"].cause is None


@both
def test_a_queue_on_engines_that_work_is_overload(kind):
    def crowded(at):
        return working(at) | {"waiting": 20}

    watched = watch(server(kind, crowded, crowded))
    assert watched.holding == {"overloaded"}, watched.story
    assert all(verdict.serving.fault is None for _, verdict in watched.history)


def test_it_ends_when_the_engine_works_again():
    watched = watch(server("sglang", lambda at: queueing(at) if at < 400 else working(at)))
    assert watched.closings("stalled") == [400]
