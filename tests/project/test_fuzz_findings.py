"""Inputs that tests/benchmarks/fuzz.py found, and their near relations."""

import json

import pytest

from collector.config.template import parse_template
from collector.config.values import json_object
from tests.support.mock import Mock, reply
from tests.support.replay import replay_plain
from tests.support.sidecar import probe


def test_a_model_name_with_half_a_surrogate_pair_does_not_stop_probes():
    with Mock(pages={"/v1/models": reply(rb'{"data": [{"id": "m\ud800", "owned_by": "vllm"}]}')}) as server:
        assert [record["outcome"] for record in probe(server.url)] == ["ok", "ok"]


@pytest.mark.parametrize("value", [r'"\ud800"', "NaN", "1e999"])
def test_a_body_that_cannot_be_sent_is_refused_at_the_start(value):
    with pytest.raises(ValueError, match="JSON cannot carry"):
        parse_template(f'{{"a": "{{{{prompt}}}}", "b": {value}}}')
    with pytest.raises(ValueError, match="JSON cannot carry"):
        json_object(f'{{"b": {value}}}')


def test_half_a_surrogate_pair_in_nested_json_can_be_stored():
    custom = {"body": '"{{prompt}}"', "text_path": ("$.outer", "$.inner")}
    assert replay_plain({"outer": json.dumps({"inner": "a\ud800"})}, **custom).text == "a?"
