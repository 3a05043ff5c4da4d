"""The batch limit is known only where the server publishes it."""

import pytest

from collector.servers.registry import PROFILES

RANK = {"effective_max_running_requests_per_dp": 48}


@pytest.mark.parametrize(
    ("kind", "path", "document", "limit"),
    [
        ("tgi", "/info", {"model_id": "m", "max_concurrent_requests": 128}, 128),
        ("tgi", "/info", {"model_id": "m", "max_concurrent_requests": 128, "max_batch_size": 4}, 4),
        ("tgi", "/info", {"model_id": "m", "max_concurrent_requests": 128, "max_batch_size": None}, 128),
        ("tgi", "/info", {"model_id": "m", "max_concurrent_requests": "many"}, None),
        ("llamacpp", "/props", {"total_slots": 4}, 4),
        ("llamacpp", "/props", {"total_slots": -1}, None),
        ("llamacpp", "/props", None, None),
        ("sglang", "/server_info", {"max_running_requests": 4096, "internal_states": [RANK, RANK]}, 96),
        ("sglang", "/server_info", {"internal_states": [RANK, {}]}, None),
        ("sglang", "/server_info", {"internal_states": []}, None),
        ("vllm", "/version", {"version": "0.32.0"}, None),
    ],
)
def test_the_limit_covers_all_engines(kind, path, document, limit):
    pages = {"/v1/models": {"data": [{"id": "m", "owned_by": kind}]}, path: document}
    assert PROFILES[kind].identify(lambda path, body=None: pages.get(path), None).batch_limit == limit
