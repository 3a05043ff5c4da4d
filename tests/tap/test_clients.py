"""The official clients, through the tap, against real llama-server and the simulator."""

import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import huggingface_hub
import openai
import pytest
from huggingface_hub.errors import GenerationError, HfHubHTTPError, OverloadedError, ValidationError
from prometheus_client.parser import text_string_to_metric_families

from tests.benchmarks.tapped import tapped
from tests.support.programs import wait_for
from tests.support.real import llama_server
from tests.support.sidecar import get
from tests.support.simulator import FAST, simulator

# openai calls its completions deprecated.
pytestmark = [pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning"), pytest.mark.integration]

PROMPT = "Count from one to twenty: one, two,"
MESSAGES = [{"role": "user", "content": PROMPT}]
TOKENS = 5
STREAM = {"stream": True}
STREAM_WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}


@dataclass
class Traffic:
    """These are all the bytes of one connection."""

    request: bytearray = field(default_factory=bytearray)
    reply: bytearray = field(default_factory=bytearray)


def copy(source, destination, kept):
    with suppress(OSError):
        while data := source.recv(65536):
            kept += data
            with suppress(OSError):
                destination.sendall(data)


class RecordingHandler(socketserver.BaseRequestHandler):
    def handle(self):
        traffic = Traffic()
        self.server.connections.append(traffic)
        with socket.create_connection(("127.0.0.1", self.server.onward_port)) as onward:
            threading.Thread(target=copy, args=(self.request, onward, traffic.request), daemon=True).start()
            copy(onward, self.request, traffic.reply)


class RecordingRelay(socketserver.ThreadingTCPServer):
    """It does not pass on a hang-up, so it records a reply's last bytes even if the client leaves at `[DONE]`."""

    daemon_threads = True

    def __init__(self, onward_port):
        super().__init__(("127.0.0.1", 0), RecordingHandler)
        self.onward_port, self.port, self.connections = onward_port, self.server_address[1], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


def openai_client(port):
    return openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="unused", max_retries=0)


@contextmanager
def hub_client(port):
    try:
        with huggingface_hub.InferenceClient(f"http://127.0.0.1:{port}", token="unused") as client:
            yield client
    finally:
        huggingface_hub.close_session()  # Its connections are global, and would outlive the test.


def openai_chat(port, **options):
    with openai_client(port) as client:
        options = {"messages": MESSAGES, "max_tokens": TOKENS, "temperature": 0, **options}
        answer = client.chat.completions.create(model="m", **options)
        if not options.get("stream"):
            return answer.choices[0].message.content
        return "".join(choice.delta.content or "" for chunk in answer for choice in chunk.choices)


def openai_completion(port, **options):
    with openai_client(port) as client:
        answer = client.completions.create(model="m", prompt=PROMPT, max_tokens=TOKENS, temperature=0, **options)
        chunks = answer if options.get("stream") else [answer]
        return "".join(choice.text for chunk in chunks for choice in chunk.choices)


def hub_chat(port, **options):
    with hub_client(port) as client:
        options = {"messages": MESSAGES, "max_tokens": TOKENS, "temperature": 0, **options}
        answer = client.chat_completion(**options)
        if not options.get("stream"):
            return answer.choices[0].message.content
        return "".join(choice.delta.content or "" for chunk in answer for choice in chunk.choices)


def hub_generation(port, prompt=PROMPT, **options):
    with hub_client(port) as client:
        answer = client.text_generation(prompt, max_new_tokens=TOKENS, **options)
        if options.get("stream"):
            return "".join(piece.token.text if options.get("details") else piece for piece in answer)
        return answer.generated_text if options.get("details") else answer


CALLS = {
    "openai chat": openai_chat,
    "openai chat stream": partial(openai_chat, **STREAM),
    "openai chat stream with usage": partial(openai_chat, **STREAM_WITH_USAGE),
    "openai completion": openai_completion,
    "openai completion stream": partial(openai_completion, **STREAM),
    "openai completion stream with usage": partial(openai_completion, **STREAM_WITH_USAGE),
    "hub chat": hub_chat,
    "hub chat stream": partial(hub_chat, **STREAM),
    "hub chat stream with usage": partial(hub_chat, **STREAM_WITH_USAGE),
}
NATIVE_CALLS = {
    "hub generation": hub_generation,
    "hub generation with details": partial(hub_generation, details=True),
    "hub generation stream": partial(hub_generation, **STREAM),
    "hub generation stream with details": partial(hub_generation, details=True, **STREAM),
}
# In these streams TGI does not say how long the prompt was, so the tap must not count it.
WITHOUT_INPUT_TOKENS = {("tgi", name) for name in ("openai chat stream", "hub chat stream", "hub generation stream")}
CASES = [("llama", name) for name in CALLS] + [("tgi", name) for name in CALLS | NATIVE_CALLS]


class Refusal(NamedTuple):
    server: str
    call: Callable
    error: type


LONG_PROMPT = "word " * 10_000
LONG_CHAT = {"messages": [{"role": "user", "content": LONG_PROMPT}]}
REFUSALS = {
    "llama openai": Refusal("llama", partial(openai_chat, **LONG_CHAT), openai.BadRequestError),
    "llama openai stream": Refusal("llama", partial(openai_chat, **LONG_CHAT, **STREAM), openai.BadRequestError),
    "llama hub": Refusal("llama", partial(hub_chat, **LONG_CHAT), HfHubHTTPError),
    "tgi openai": Refusal("tgi", partial(openai_chat, **LONG_CHAT), openai.UnprocessableEntityError),
    "tgi openai stream": Refusal("tgi", partial(openai_chat, **LONG_CHAT, **STREAM), openai.APIError),
    "tgi hub": Refusal("tgi", partial(hub_generation, prompt=LONG_PROMPT), ValidationError),
    "tgi hub stream": Refusal("tgi", partial(hub_generation, prompt=LONG_PROMPT, **STREAM), ValidationError),
}


@dataclass
class Chain:
    """Requests go to `front`, then to the tap, then to `back`, and last to the server."""

    url: str
    front: RecordingRelay
    tap_port: int
    back: RecordingRelay
    watching: object
    simulator: object = None

    def server_total(self, name):
        families = text_string_to_metric_families(get(f"{self.url}/metrics"))
        names = (name, f"{name}_total")  # The parser gives every counter this suffix.
        return sum(sample.value for family in families for sample in family.samples if sample.name in names)

    @contextmanager
    def counting(self):
        """Yields a function that gives a counter's growth, for use once the block has made its one request."""

        def growth(name, **labels):
            return (after(name, **labels) or 0) - (before(name, **labels) or 0)

        before = self.watching.metrics()
        yield growth
        after = self.watching.until(lambda metrics: metrics("user_requests_total") != before("user_requests_total"))

    @contextmanager
    def expecting_the_same_bytes_on_both_sides(self):
        self.front.connections.clear()
        self.back.connections.clear()
        yield
        [user] = self.front.connections
        [server] = [traffic for traffic in self.back.connections if traffic.request.startswith(b"POST")]
        assert server.request == user.request
        assert user.reply.startswith(b"HTTP/1.1 ")
        with suppress(AssertionError):  # The assertion below shows the difference.
            wait_for(lambda: user.reply == server.reply, timeout=10)
        assert user.reply == server.reply


@contextmanager
def chain(folder, url, simulator=None):
    with (
        RecordingRelay(int(url.rpartition(":")[2])) as back,
        tapped(folder, f"http://127.0.0.1:{back.port}") as (watching, tap_port),
        RecordingRelay(tap_port) as front,
    ):
        watching.until(lambda metrics: metrics("target_info"))
        yield Chain(url, front, tap_port, back, watching, simulator)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    # Its counter leaves out cached tokens, which users' totals include.
    with llama_server(folder, "--metrics", "-np", 1, "--no-cache-prompt") as url, chain(folder, url) as built:
        yield built


@pytest.fixture(scope="module")
def tgi(tmp_path_factory):
    with simulator(*FAST) as sim, chain(tmp_path_factory.mktemp("tgi"), sim.url, sim) as built:
        yield built


@pytest.fixture(autouse=True)
def _hub_may_call_loopback(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)


# llama-server has no counter of requests.
SERVER_COUNTERS = {
    "llama": {"input": "llamacpp:prompt_tokens_total", "output": "llamacpp:tokens_predicted_total"},
    "tgi": {
        "input": "tgi_request_input_length_sum",
        "output": "tgi_request_generated_tokens_sum",
        "requests": "tgi_request_success",
    },
}


@pytest.mark.parametrize(("server", "name"), CASES)
def test_a_reply_is_byte_identical(server, name, request):
    path, call = request.getfixturevalue(server), (CALLS | NATIVE_CALLS)[name]
    with path.counting() as growth, path.expecting_the_same_bytes_on_both_sides():
        text = call(path.front.port)
    assert text.strip()
    assert growth("user_requests_total", outcome="ok") == 1


@pytest.mark.parametrize(("server", "name"), CASES)
def test_totals_equal_the_servers(server, name, request):
    """The client talks to the tap itself, so the tap sees when and how it hangs up."""
    path, call = request.getfixturevalue(server), (CALLS | NATIVE_CALLS)[name]
    counters = SERVER_COUNTERS[server]
    before = {what: path.server_total(counter) for what, counter in counters.items()}
    with path.counting() as growth:
        call(path.tap_port)
    wait_for(lambda: path.server_total(counters["output"]) > before["output"])
    theirs = {what: path.server_total(counter) - before[what] for what, counter in counters.items()}

    assert growth("user_requests_total") == 1
    assert growth("user_requests_total", outcome="ok") == theirs.get("requests", 1)
    assert growth("user_output_tokens_total") == theirs["output"]
    assert theirs["input"] > 0
    assert growth("user_input_tokens_total") == (0 if (server, name) in WITHOUT_INPUT_TOKENS else theirs["input"])


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_reaches_the_client_unchanged(refusal, request):
    path = request.getfixturevalue(refusal.server)
    with path.counting() as growth, path.expecting_the_same_bytes_on_both_sides(), pytest.raises(refusal.error):
        refusal.call(path.front.port)
    assert growth("user_requests_total") == 1
    assert growth("user_requests_total", outcome="invalid") == 1
    assert growth("user_output_tokens_total") == 0


@pytest.mark.parametrize(
    ("fault", "call", "error", "outcome"),
    [
        ({"overload": True}, openai_chat, openai.RateLimitError, "overloaded"),
        ({"overload": True}, partial(hub_generation, **STREAM), OverloadedError, "overloaded"),
        ({"error_after_tokens": 2}, partial(openai_chat, **STREAM), openai.APIError, "server_error"),
        ({"error_after_tokens": 2}, partial(hub_generation, **STREAM), GenerationError, "server_error"),
    ],
)
def test_a_failure_reaches_the_client_unchanged_and_is_counted_as_the_server_counts_it(
    tgi, fault, call, error, outcome
):
    failures = tgi.server_total("tgi_request_failure")
    tgi.simulator.faults(**fault)
    try:
        with tgi.counting() as growth, tgi.expecting_the_same_bytes_on_both_sides(), pytest.raises(error):
            call(tgi.front.port)
    finally:
        tgi.simulator.faults()
    assert growth("user_requests_total") == 1
    assert growth("user_requests_total", outcome=outcome) == tgi.server_total("tgi_request_failure") - failures == 1
