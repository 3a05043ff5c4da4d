"""Generated images: the files, their place in each API's body, and what is kept of them."""

import base64
import io
import json
import random
import threading

import pytest
from anthropic.types import MessageParam
from openai.types.chat import ChatCompletionUserMessageParam
from openai.types.responses import EasyInputMessageParam
from PIL import Image
from pydantic import TypeAdapter

from collector.base.errors import ConfigError
from collector.base.event_loop import run_loop
from collector.config.images import ImageSize
from collector.config.load_test import make_load_test
from collector.config.resolve import resolve
from collector.data.prompt import Prompt
from collector.measure.probe_once import probe_once
from collector.measure.token_counts import TokenCounts, complete_counts
from collector.protocols.decoder import Decoder
from collector.results.stored_config import stored_config
from collector.workload import images
from collector.workload.build import build_workload
from tests.support.bench import bench
from tests.support.mock import Mock, reply
from tests.support.probe_bodies import URL, probe_body


def decoded(data):
    image = Image.open(io.BytesIO(base64.b64decode(data.removeprefix("data:image/png;base64,"), validate=True)))
    image.load()
    return image


def load_test(**flags):
    return make_load_test(resolve("bench", {"url": URL, **flags}))


@pytest.mark.parametrize("size", [(32, 32), (50, 33), (1024, 768)])
def test_an_image_is_a_png_of_its_size_with_tiles_that_differ(size):
    (data,) = images.fresh_images(1, ImageSize(*size), random.Random(1))
    Image.open(io.BytesIO(base64.b64decode(data))).verify()
    image = decoded(data)
    assert (image.format, image.mode, image.size) == ("PNG", "RGB", size)
    tiles = -(-size[0] // 16) * -(-size[1] // 16)
    assert 0.99 * tiles <= len(image.getcolors(tiles)) and len(data) < 200 + 20 * tiles


@pytest.mark.parametrize(
    ("api", "key", "form", "data_of"),
    [
        ("auto", "messages", ChatCompletionUserMessageParam, lambda part: part["image_url"]["url"]),
        ("responses", "input", EasyInputMessageParam, lambda part: part["image_url"]),
        ("messages", "messages", MessageParam, lambda part: part["source"]["data"]),
    ],
)
@pytest.mark.parametrize("system_prompt", [None, "Be brief."])
def test_images_fit_the_types_of_the_official_clients(api, key, form, data_of, system_prompt):
    message = probe_body("tgi", api=api, images=2, image_size="64x48", prompt="Hi", system_prompt=system_prompt)[key][
        -1
    ]
    adapter = TypeAdapter(form)
    text, *parts = adapter.validate_python(message)["content"]
    assert [text, *parts] == message["content"] and text["text"] == "Hi"
    assert [decoded(data_of(part)).size for part in parts] == [(64, 48)] * 2 and parts[0] != parts[1]


def test_ollama_takes_images_beside_the_text():
    (message,) = probe_body("ollama", images=1, prompt="Hi")["messages"]
    assert message["content"] == "Hi" and message["images"][0].startswith("iVBOR")
    assert decoded(probe_body("ollama", api="generate", image_size=40)["images"][0]).size == (40, 40)


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ({"images": 1, "api": "completions"}, "--images cannot be sent on the completions API; use --api chat"),
        ({"image_size": 64, "api": "generate"}, "--image-size cannot be sent on the generate API"),
        ({"image_size": "big"}, "such as 1024x768"),
        ({"image_size": "5000x64"}, "from 32 to 4096"),
        ({"images": 5, "image_size": 4096}, "--images: a request has room for 4 images of 4096x4096"),
    ],
)
def test_what_cannot_be_sent_is_refused(flags, error):
    with pytest.raises(ConfigError, match=error):
        probe_body("tgi", **flags)


def test_whole_bodies_take_no_images(tmp_path):
    (path := tmp_path / "bodies.jsonl").write_text('{"model": "m", "prompt": "Hi", "max_tokens": 3}')
    with pytest.raises(ConfigError, match="--images cannot be used with whole bodies"):
        build_workload(load_test(images=1, dataset=(str(path),)).workload)


def test_a_probe_makes_fresh_images_off_the_loop_and_an_error_does_not_quote_them(monkeypatch):
    threads, png = set(), images._png
    monkeypatch.setattr(images, "_png", lambda *given: threads.add(threading.current_thread()) or png(*given))

    def quote(request):
        return reply({"error": f"image is bad: {request.json['messages'][0]['content'][1]['image_url']['url']}"}, 400)

    with Mock(quote) as server:
        config = resolve("probe", {"url": server.url, "model": "m", "image_size": 32, "prompt": "Hi", "seed": 1})
        results = [run_loop(probe_once(config.targets[0])) for _ in range(2)]
    assert len({json.dumps(post.json["messages"]) for post in server.posts}) == 4
    assert threads and threading.current_thread() not in threads
    error = results[0].requests[0].record.error
    assert "image is bad" in error and "iVBOR" not in error


def test_a_conversation_keeps_its_images_and_none_is_stored(tmp_path):
    with Mock() as server:
        run = bench(tmp_path, server.url, "--model", "m", "--images", 1, "--turns", 2, "--requests", 4, "--store-text")
    sent = [post.json["messages"][0]["content"][1]["image_url"]["url"] for post in server.posts]
    assert sent[0] == sent[1] != sent[2] == sent[3]
    assert all(record["prompt"] for record in run.records) and "iVBOR" not in run.all_text
    assert (run.summary["config"]["images"], run.summary["config"]["image_size"]) == (1, "512x512")


def test_a_load_tests_images_follow_its_seed_and_are_made_ahead():
    first, again, other = (build_workload(load_test(image_size=32, seed=seed).workload) for seed in (1, 1, 2))
    made = [
        next(each.conversation(batch, 0)).images for each, batch in ((first, 0), (again, 0), (other, 0), (first, 1))
    ]
    assert made[0] == made[1] and len(set(made)) == 3 and first.slow


@pytest.mark.parametrize("flags", [{}, {"images": "0", "image_size": 64}])
def test_a_run_without_images_stores_nulls(flags):
    config = stored_config(load_test(**flags))
    assert config["images"] is config["image_size"] is None


def test_a_tokenizer_does_not_count_a_prompt_with_images():
    counts = complete_counts(TokenCounts(None, 3, "usage"), None, Decoder(), Prompt("Hi", images=("x",)), True)
    assert counts.input_tokens is None
