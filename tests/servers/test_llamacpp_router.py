"""llama.cpp's router, which loads any model that a request names."""

import json

import httpx
import pytest

from collector.base.errors import TokenpulseError
from collector.base.event_loop import run_loop
from collector.measure.detection import token_counter
from tests.support.cases import case_server
from tests.support.detected import observe
from tests.support.mock import Mock, reply
from tests.support.programs import tokenpulse
from tests.support.real import llama_router
from tests.support.sidecar import get, probe, sidecar


def listing(**statuses):
    entries = [
        {"id": name, "aliases": [f"{name}-alias"], "owned_by": "llamacpp", "status": {"value": status}}
        for name, status in statuses.items()
    ]
    return {"data": entries}


def scrapes(server):
    return [request.target for request in server.requests if request.path == "/metrics"]


def test_it_is_not_sent_a_model_that_nobody_chose():
    with case_server("llamacpp-router") as server:
        result = tokenpulse("probe", server.url, "--mode", "plain")
    assert "choose a model with --model; the server offers a-embed, b-chat" in result.stderr
    assert server.posts == scrapes(server) == []


@pytest.mark.parametrize(
    ("statuses", "model"),
    [
        ({"a": "unloaded", "b": "loaded"}, "b"),
        ({"a": "loaded", "b": "loaded"}, None),
        ({"a": "unloaded"}, None),
        ({"a": "sleeping", "b": "loading"}, None),
    ],
)
def test_only_the_only_loaded_model_is_taken(statuses, model):
    with Mock(pages={"/v1/models": reply(listing(**statuses))}) as server:
        found = observe(server.url).server
    assert (found.model, found.loads_on_demand) == (model, True)


def test_a_sleeping_model_is_not_woken_by_a_scrape():
    with Mock(pages={"/v1/models": reply(listing(a="sleeping"))}) as server:
        observe(server.url, model="a-alias")
    assert scrapes(server) == []


@pytest.mark.parametrize("given", [None, "/metrics", "/metrics?model=org%2Fb%3AQ4"])
def test_a_scrape_names_the_model_and_forbids_loading_it(given):
    with case_server("llamacpp-router") as server:
        target = observe(server.url, model="org/b:Q4", metrics_url=given and server.url + given)
    assert scrapes(server) == ["/metrics?model=org%2Fb%3AQ4&autoload=false"]
    assert target.view().snapshot.gauges == {"requests_running": 1, "requests_waiting": 3}


def test_a_query_that_names_a_model_loads_none_during_detection():
    with Mock() as server:
        observe(f"{server.url}?model=some-model")
    assert {request.target.partition("?")[2] for request in server.requests} == {"model=some-model&autoload=false"}


def test_the_hint_names_the_query():
    with case_server("llamacpp-router") as server:
        server.pages["/metrics"] = reply({}, 400)
        assert "/metrics?model=NAME" in tokenpulse("probe", server.url, "--mode", "plain", "--model", "b-chat").stdout


def test_probes_pause_while_no_model_is_loaded_and_follow_the_one_that_is(tmp_path):
    pages = {"/v1/models": reply(listing(a="loaded", b="unloaded"))}
    with (
        Mock(pages=pages) as server,
        sidecar(tmp_path, server.url, "--mode", "plain", "--interval", "100ms") as running,
    ):
        running.more("ok")
        server.pages["/v1/models"] = reply(listing(a="unloaded", b="unloaded"))
        running.until(lambda metrics: "are paused" in running.log)
        sent = len(server.posts)
        asked = len(server.requests)
        running.until(lambda metrics: len(server.requests) > asked + 10)
        assert len(server.posts) == sent

        server.pages["/v1/models"] = reply(listing(a="unloaded", b="loaded"))
        running.more("ok")
    assert {post.json["model"] for post in server.posts[sent:]} == {"b"}


@pytest.mark.integration
def test_a_real_router_loads_only_what_a_request_is_sent_to(tmp_path):
    with llama_router(tmp_path, "a", "b") as url:

        def loaded():
            models = json.loads(get(f"{url}/v1/models"))["data"]
            return tuple(model["id"] for model in models if model["status"]["value"] == "loaded")

        unloaded = observe(url, model="a")
        assert "HTTP 400" in unloaded.view().last.error
        with pytest.raises(TokenpulseError, match="HTTP 400"):
            run_loop(token_counter(unloaded.upstream, unloaded.server)("Hello world"))

        user = {"model": "b", "prompt": "Hello", "max_tokens": 1}
        httpx.post(f"{url}/v1/completions", json=user, timeout=120, trust_env=False).raise_for_status()
        [record] = probe(url, "--mode", "plain", "--output-tokens", "2")
        target = observe(url)
        assert (target.server.model, record["output_tokens"], loaded()) == ("b", 2, ("b",))
        assert target.view().snapshot.counters["output_tokens"] == 3
        assert run_loop(token_counter(target.upstream, target.server)("Hello world")) == 2
