"""--server overrides the kind, and costs nothing else that detection would have found."""

import pytest

from collector.servers.kinds import NAMES
from tests.support.cases import case_server
from tests.support.detected import observe
from tests.support.mock import Mock, reply, tgi_routes
from tests.support.sidecar import probe


def listing(owner, *names):
    return {"/v1/models": reply({"data": [{"id": name, "owned_by": owner} for name in names]})}


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize(
    "pages", [listing("openai", "m"), listing("vllm", "m", "adapter"), tgi_routes()], ids=["gateway", "vllm", "tgi"]
)
def test_the_model_is_still_found(kind, pages):
    with Mock(pages=pages) as server:
        found = observe(server.url, server=kind).server
    assert (found.kind, found.model) == (kind, "m")


def test_the_model_is_sent():
    with case_server("server-flag-loses-model") as server:
        probe(server.url, "--mode", "plain", "--server", "vllm")
    assert server.posts[0].json["model"] == "m"


@pytest.mark.parametrize(("kind", "offered"), [("vllm", ("a", "b")), ("tgi", ())])
def test_a_gateways_models_are_offered_where_requests_must_name_one(kind, offered):
    with Mock(pages=listing("openai", "a", "b")) as server:
        found = observe(server.url, server=kind).server
    assert (found.model, found.offered_models) == (None, offered)


@pytest.mark.parametrize(("status", "model"), [("unloaded", None), ("loaded", "m")])
def test_a_router_that_is_called_generic_is_not_made_to_load_its_only_model(status, model):
    models = {"data": [{"id": "m", "owned_by": "llamacpp", "status": {"value": status}}]}
    with Mock(pages={"/v1/models": reply(models)}) as server:
        found = observe(server.url, server="openai").server
    assert (found.model, found.loads_on_demand) == (model, True)


def test_ollama_behind_a_proxy_is_not_made_to_load_its_only_model():
    with Mock(pages=listing("library", "m")) as server:
        found = observe(f"{server.url}/v1").server
    assert (found.model, found.offered_models) == (None, ("m",))


def test_sglangs_name_for_its_base_model_is_no_adapter():
    with Mock(pages=listing("sglang", "m")) as server:
        probe(server.url, "--mode", "plain", "--model", "default")
    assert "lora_path" not in server.posts[0].json
