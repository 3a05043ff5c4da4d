"""What is wrong with replies that succeed, however they are framed and cut."""

import json

import pytest

from collector.base import limits
from collector.measure.reply_checks import check_reply, is_repetitive
from collector.protocols.asks import Asks, asks_of
from collector.protocols.chat_completions import ChatCompletionsDecoder
from collector.protocols.decoder import TAIL_CHARS
from collector.protocols.messages import MessagesDecoder
from collector.protocols.responses import ResponsesDecoder
from tests.support.mock import delta

JSON = Asks(json=True)


def encoded(document):
    return json.dumps(document).encode()


def faults(decoder, asks=None):
    checks = check_reply(decoder, asks, decoder.output_tokens)
    return {name: found for name, found in checks.items() if found or (found is False and name.startswith("bad"))}


def streamed(events, decoder=None, keeps=limits.CHECKED_JSON_CHARS):
    decoder = decoder or ChatCompletionsDecoder()
    for each in events:
        decoder.read_event(encoded(each), 1.0)
        decoder.forget_text(keeps)
    decoder.end_stream()
    return decoder


def call(arguments, index=0, **more):
    return {"index": index, "function": {"arguments": arguments, **({"name": "f"} if more else {})}, **more}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("message", "finish", "asks", "expected"),
    [
        ({"content": "Hello there."}, "stop", None, {}),
        ({"content": ""}, "stop", None, {"empty": True}),
        ({"content": " \n"}, "length", Asks(output_limit=50), {"empty": True}),
        ({"content": ""}, "length", Asks(output_limit=1), {}),
        ({"content": ""}, "stop", Asks(stops=True), {}),
        ({"content": ""}, "content_filter", JSON, {}),
        ({"reasoning_content": "Let me see."}, "length", None, {}),
        ({"reasoning_content": "!" * 40}, "length", None, {"repetitive": True}),
        ({"content": "the end " * 12}, "length", None, {"repetitive": True}),
        ({"content": '{"a": [1, "é"]}\n'}, "stop", JSON, {"bad_json": False}),
        ({"content": '```json\n{"a": 1}\n```'}, "stop", JSON, {"bad_json": True}),
        ({"content": '{"a": NaN}'}, "stop", JSON, {"bad_json": True}),
        ({"content": '{"a": '}, "length", JSON, {}),
        ({"audio": "UklGRg"}, "stop", None, {}),
        ({"images": "iVBORw"}, "stop", None, {}),
        ({"refusal": "I cannot."}, "stop", JSON, {}),
        ({"tool_calls": '{"city": "Oslo"}'}, "tool_calls", JSON, {"bad_tool_call": False}),
        ({"tool_calls": '{"city": "Oslo"}}'}, "tool_calls", None, {"bad_tool_call": True}),
        ({"tool_calls": '{"city": "Os'}, "length", None, {}),
    ],
)
def test_a_chat_reply_is_judged_alike_whole_and_in_pieces(stream, message, finish, asks, expected):
    [(field, text)] = message.items()

    def part(piece):
        shapes = {"tool_calls": [call(piece)], "audio": {"data": piece}, "images": [{"image_url": {"url": piece}}]}
        return {field: shapes.get(field, piece)}

    if stream:
        decoder = streamed([*(delta(**part(piece)) for piece in text), delta(finish=finish)])
    else:
        decoder = ChatCompletionsDecoder()
        decoder.read_whole(encoded({"choices": [{"message": part(text), "finish_reason": finish}]}))
    assert faults(decoder, asks) == expected


@pytest.mark.parametrize(
    "events",
    [
        [delta(tool_calls=[call("{", 0)]), delta(tool_calls=[call("[", 1), call("}", 0), call("]", 1)])],
        [delta(tool_calls=[call("{}", id="a")]), delta(tool_calls=[call("{}", id="b")])],
        [delta("So: "), delta("now", tool_calls=[call("{", id="a")]), delta(tool_calls=[call("}", id="a")])],
        [delta(function_call={"name": "f", "arguments": "{"}), delta(function_call={"arguments": "}"})],
        [delta(tool_calls=[call({"already": "parsed"})])],
    ],
)
def test_sound_calls_are_put_together_rightly(events):
    assert faults(streamed([*events, delta(finish="tool_calls")])) == {"bad_tool_call": False}


@pytest.mark.parametrize(("arguments", "broken"), [('{"a": 1}', False), ('{"a": 1', True)])
def test_the_typed_apis_have_their_calls_checked(arguments, broken):
    pieces = [{"type": "content_block_delta", "index": 0, "delta": {"partial_json": each}} for each in arguments]
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "input": {}}}
    end = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}
    assert faults(streamed([start, *pieces, end], MessagesDecoder())) == {"bad_tool_call": broken}
    last = {"type": "response.completed", "response": {"output": [{"type": "function_call", "arguments": arguments}]}}
    assert faults(streamed([last], ResponsesDecoder())) == {"bad_tool_call": broken}


def test_what_is_too_long_to_hold_is_not_judged():
    pieces = [json.dumps(list(range(number, number + 3000))) for number in range(40)]
    decoder = streamed([*map(delta, pieces), delta(finish="stop")])
    assert faults(decoder, JSON) == {} and len(decoder.answer()[0]) == TAIL_CHARS
    assert faults(streamed([*(delta(tool_calls=[call(each)]) for each in pieces), delta(finish="stop")])) == {}
    assert faults(streamed([delta(" "), delta("Hi"), delta(" " * 5000), delta(finish="stop")], keeps=TAIL_CHARS)) == {}


def test_text_that_only_holds_repeats_is_not_repetitive():
    assert not any(map(is_repetitive, ["Title\n" + "=" * 60, "ha ha ha", str(list(range(500))), "1000000000000000"]))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"model": "org/m-7B", "max_tokens": 9, "tools": []}, Asks("org/m-7B", output_limit=9)),
        ({"model": "a sentence of mine", "tools": [{"type": "function"}]}, Asks(tools=True)),
        ({"messages": [{"content": '"format": "json"'}], "metadata": {"model": "x", "format": "json"}}, Asks()),
        ({"response_format": {"type": "text"}, "text": {"format": {"type": "text"}}}, Asks()),
        ({"prompt": "def f(", "stop": ["\n"]}, Asks(stops=True)),
        ({"response_format": {"type": "json_object"}}, Asks(schema=True, json=True)),
        ({"text": {"format": {"type": "json_schema"}}}, Asks(schema=True, json=True)),
        ({"format": "json", "options": {"num_predict": -1}}, Asks(schema=True, json=True)),
        ({"parameters": {"grammar": {"type": "json"}, "adapter_id": "sql"}}, Asks("sql", schema=True, json=True)),
        ({"text": "hi", "sampling_params": {"regex": "a+"}}, Asks(schema=True)),
        ({"structured_outputs": {"json": {"type": "object"}}, "echo": True}, Asks(schema=True)),
        ([1], None),
        ({"prompt": "x" * limits.ASKS_BODY_BYTES}, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_a_body_asks_for(body, expected):
    assert asks_of(encoded(body)) == expected
