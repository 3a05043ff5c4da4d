"""TGI's quirks on the wire, and how its versions differ."""

import pytest

from tests.support.simulator import FAST, events, simulator

USAGE = {"stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture(scope="module")
def process():
    with simulator(*FAST, "--max-input-tokens", 50, "--max-total-tokens", 60) as sim:
        yield sim


@pytest.fixture
def sim(process):
    return process.reset()


def test_headers_and_metrics_are_the_true_timings(sim):
    sim.faults(validation_delay_seconds=0.003, queue_delay_seconds=0.007)
    headers = sim.generate().headers
    true, metrics = sim.timings()[-1], sim.metrics()
    for span in ("validation", "queue", "inference", "total"):
        assert int(headers[f"x-{span}-time"]) == int(true[f"{span}_seconds"] * 1000)
        assert metrics[f"tgi_request_{span}_duration_sum".replace("_total", "")] == true[f"{span}_seconds"]
    assert float(headers["x-compute-time"]) == pytest.approx(true["total_seconds"], abs=1e-9)
    assert int(headers["x-time-per-token"]) == int(true["inference_seconds"] * 1000 / 3)
    assert (headers["x-prompt-tokens"], headers["x-generated-tokens"]) == ("4", "3")
    parts = true["validation_seconds"] + true["queue_seconds"] + true["inference_seconds"]
    assert parts == pytest.approx(true["total_seconds"])
    assert true["validation_seconds"] + true["queue_seconds"] < true["first_token_seconds"] < true["total_seconds"]


def test_streams_have_no_timing_headers(sim):
    reply = sim.generate(path="/generate_stream")
    names = {name for name in reply.headers if name.startswith("x-")}
    assert names == {"x-compute-type", "x-compute-characters", "x-accel-buffering"}
    assert [(event["index"], event["generated_text"]) for event in events(reply)] == [
        (1, None),
        (2, None),
        (3, " These words come"),
    ]


def test_root_wraps_and_echoes(sim):
    assert sim.generate("Hi", "/").json() == [{"generated_text": "Hi These words come"}]
    assert sim.generate("Hi", "/", return_full_text=False).json() == [{"generated_text": " These words come"}]


@pytest.mark.parametrize(
    ("inputs", "parameters", "reason"),
    [
        ("Hi", {"top_p": 1.0}, "`top_p`"),
        ("Hi", {"temperature": 0}, "`temperature`"),
        ("Hi", {"top_k": 0}, "`top_k`"),
        ("Hi", {"max_new_tokens": 0}, "`max_new_tokens`"),
        ("Hi", {"stop": list("abcde")}, "`stop`"),
        ("Hi", {"truncate": 0}, "`truncate`"),
        ("Hi", {"best_of": 2}, "`best_of`"),
        ("", {}, "cannot be empty"),
        ("word " * 51, {}, "less than 50 tokens. Given: 51"),
        ("Hi", {"max_new_tokens": 60}, "must be <= 60"),
    ],
)
def test_refusals_are_422_or_inside_a_200(sim, inputs, parameters, reason):
    plain, stream = (sim.generate(inputs, path, **parameters) for path in ("/generate", "/generate_stream"))
    assert (plain.status_code, stream.status_code) == (422, 200)
    for error in (plain.json(), *events(stream)):
        assert error["error_type"] == "validation"
        assert reason in error["error"]
    assert "x-total-time" not in plain.headers
    assert sim.metrics() == {"tgi_request_count": 2, 'tgi_request_failure{err="validation"}': 2}


def test_chat_takes_temperature_zero_but_not_top_p_one(sim):
    assert sim.chat(temperature=0).status_code == 200
    error, done = events(sim.chat(top_p=1.0, stream=True))
    assert (error["error"]["http_status_code"], done) == (422, "[DONE]")


def test_unparsable_bodies_get_plain_text_and_are_not_counted(sim):
    as_json = {"content-type": "application/json"}
    replies = [
        sim.http.post("/generate_stream", content=b"{", headers=as_json),
        sim.http.post("/generate", content=b'{"inputs": "\xff"}', headers=as_json),
        sim.http.post("/generate", content=b'{"inputs": "Hi"}'),
        sim.generate("x" * 2_000_001),
        sim.chat(stop="bare"),
        sim.chat(stream=True, stream_options=None),
        sim.chat(max_completion_tokens=3),
        sim.http.post("/v1/completions", json={"prompt": [1, 2]}),
    ]
    assert [reply.status_code for reply in replies] == [400, 400, 415, 413, 422, 422, 422, 422]
    assert all(reply.headers["content-type"].startswith("text/plain") for reply in replies)
    assert sim.http.get("/metrics").text == ""


def test_request_count_is_not_a_count_of_requests(sim):
    sim.chat()
    assert sim.metrics()["tgi_request_count"] == 2
    sim.http.post("/v1/completions", json={"prompt": ["a", "b"], "max_tokens": 1})
    assert (sim.metrics()["tgi_request_count"], sim.metrics()["tgi_request_success"]) == (5, 3)


def test_completions_sum_headers_and_rotate_prompts(sim):
    body = {"prompt": ["a", "b c"], "max_tokens": 2}
    headers = sim.http.post("/v1/completions", json=body).headers
    assert int(headers["x-total-time"]) == sum(int(true["total_seconds"] * 1000) for true in sim.timings()[-2:])
    assert (headers["x-prompt-tokens"], headers.get("x-compute-time")) == ("3", None)
    *chunks, _ = events(sim.http.post("/v1/completions", json={**body, "stream": True}))
    seen = [(chunk["choices"][0]["index"], chunk["choices"][0]["finish_reason"]) for chunk in chunks]
    assert seen == [(0, ""), (1, ""), (0, "length"), (1, "length")]
    assert sim.http.post("/v1/completions", json={"prompt": list("abcde"), "stream": True}).status_code == 422


def test_limits_truncation_and_stop_sequences(sim):
    assert sim.generate(max_new_tokens=None).headers["x-generated-tokens"] == "56"
    prefill = sim.generate("a b c", truncate=2, decoder_input_details=True).json()["details"]["prefill"]
    assert [token["text"] for token in prefill] == ["b", "c"]
    choice = sim.chat(max_tokens=20, stop=["come from"]).json()["choices"][0]
    assert (choice["message"]["content"], choice["finish_reason"]) == (" These words come from", "stop_sequence")


def test_tokenize_agrees_with_the_counts(sim):
    pieces = sim.http.post("/tokenize", json={"inputs": "Hi,  wörld 42!"}).json()
    assert [(piece["text"], piece["start"]) for piece in pieces] == [
        ("Hi", 0),
        (",", 2),
        ("wörld", 5),
        ("42", 11),
        ("!", 13),
    ]
    text = sim.generate(max_new_tokens=30).json()["generated_text"]
    assert len(sim.http.post("/tokenize", json={"inputs": text}).json()) == 30
    assert sim.generate("  ").headers["x-prompt-tokens"] == "1"


def test_output_length_cannot_be_forced():
    with simulator(*FAST, "--eos-after", 2) as sim:
        *_, last = events(sim.generate(path="/generate_stream", details=True, ignore_eos=True))
        assert (last["token"]["text"], last["generated_text"]) == ("</s>", " These")
        assert last["details"]["finish_reason"] == "eos_token"
        choice = events(sim.chat(stream=True, ignore_eos=True, min_tokens=3))[-2]["choices"][0]
        assert (choice["delta"]["content"], choice["finish_reason"]) == ("", "stop")


def test_api_key(tmp_path):
    (tmp_path / "key").write_text("sesame\n")
    with simulator(*FAST, "--api-key-file", tmp_path / "key") as sim:
        assert {sim.http.get(path).status_code for path in ("/info", "/health", "/metrics", "/v1/models")} == {200}
        sim.http.headers["Authorization"] = "Bearer wrong"
        for reply in (sim.generate(), sim.chat(stream=True), sim.generate(path="/tokenize")):
            assert (reply.status_code, reply.content) == (401, b"")
        sim.http.headers["Authorization"] = "Bearer sesame"
        assert sim.generate().status_code == 200
        assert sim.metrics()["tgi_request_count"] == 1


def test_backend_without_live_tokens():
    with simulator(*FAST, "--no-live-tokens") as sim:
        sim.generate()
        metrics = sim.metrics()
    assert metrics["tgi_request_generated_tokens_sum"] == 3
    assert [name for name in metrics if not name.startswith("tgi_request_") or "skipped" in name] == []


def test_version_1_4_3():
    with simulator(*FAST, "--tgi-version", "1.4.3") as sim:
        reply = sim.chat(**USAGE)
        *tokens, last = events(reply)
        assert reply.text.startswith("data:{")
        assert (len(tokens), last["object"], last["choices"][0]["delta"]) == (3, "text_completion", {})
        assert "usage" not in last
        assert sim.chat(temperature=0).status_code == 422
        assert sim.http.post("/v1/completions", json={"prompt": "Hi"}).status_code == 404
        assert sim.http.get("/v1/models").status_code == 404
        assert "max_input_length" in sim.http.get("/info").json()
        exposition = sim.http.get("/metrics").text
        assert "# TYPE tgi_request_skipped_tokens histogram" in exposition
        assert "# HELP" not in exposition


def test_version_2_0_4():
    with simulator(*FAST, "--tgi-version", "2.0.4") as sim:
        assert [event["choices"][0]["finish_reason"] for event in events(sim.chat(**USAGE))] == [None, None, "length"]
        assert [event["error_type"] for event in events(sim.chat(stream=True, top_p=1))] == ["validation"]
        assert sim.generate(max_new_tokens=None).headers["x-generated-tokens"] == "100"


def test_version_2_4_0():
    with simulator(*FAST, "--tgi-version", "2.4.0") as sim:
        *_, last, done = events(sim.chat(**USAGE))
        assert last["choices"][0]["finish_reason"] == "length"
        assert last["usage"]["completion_tokens"] == 3
        assert done == "[DONE]"
        assert events(sim.chat(stream=True, top_p=1)) == ["[DONE]"]
