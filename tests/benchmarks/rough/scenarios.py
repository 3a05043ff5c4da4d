"""What can become of a request, and the outcome that the tap must count for it."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from tests.benchmarks.rough.ends import BODY, BODY_LENGTH
from tests.support.mock import END, chunk, completion, delta, event, head, reply, stream_head, usage

INPUT_TOKENS = 5
GUEST = "guest"  # A tenant whose name starts with this sends one request only.
LARGE_EVENTS = chunk(event(delta("word " * 400))) * 32
LARGE_UPLOAD = chunk(b" " * 65536)


class Scenario(NamedTuple):
    play: Callable
    outcome: str | None  # None means that the request must not be counted.
    # Each scenario is played once in a wave, and more often by its weight. Those with megabytes have none, because the
    # tap stops measuring if more than TAP_BACKLOG_BYTES wait for the sidecar.
    weight: float


MIX: dict[str, Scenario] = {}


def scenario(outcome, weight):
    def add(play):
        MIX[play.__name__] = Scenario(play, outcome, weight)
        return play

    return add


def token_events(exchange):
    """The text differs for each request, so a reply that reaches the wrong user is noticed."""
    return [event(delta(f" é{exchange.number}.{index}")) for index in range(exchange.random.randint(1, 12))]


def last_events(exchange, tokens):
    exchange.input_tokens, exchange.output_tokens = INPUT_TOKENS, tokens
    return [event(delta(finish="length")), event(usage(tokens, INPUT_TOKENS)), event("[DONE]")]


def chunks(events):
    return b"".join(map(chunk, events))


async def begin_stream(exchange):
    """Return how many tokens were sent."""
    events = token_events(exchange)
    await exchange.ask()
    await exchange.answer(stream_head() + chunks(events))
    exchange.output_tokens = len(events)  # These count even if the stream goes no further.
    return len(events)


async def end_stream(exchange, tokens):
    await exchange.answer(chunks(last_events(exchange, tokens)) + END)


def whole_reply(exchange, **headers):
    tokens = exchange.random.randint(1, 500)
    exchange.input_tokens, exchange.output_tokens = INPUT_TOKENS, tokens
    return reply(completion(f"{exchange.number} " * tokens, tokens), headers=headers)


@scenario("ok", 25)
async def stream(exchange):
    await end_stream(exchange, await begin_stream(exchange))


@scenario("ok", 15)
async def new_tenant(exchange):
    exchange.tenant = f"{GUEST}-{exchange.number}"
    await stream(exchange)


@scenario("ok", 10)
async def non_streaming(exchange):
    await exchange.ask()
    await exchange.answer(whole_reply(exchange))


@scenario("ok", 3)
async def reply_then_close(exchange):
    """The server closes without waiting for the user to have read anything."""
    await exchange.ask()
    data = whole_reply(exchange, Connection="close")
    exchange.server.writer.write(data)
    exchange.server.close()
    assert await exchange.user.rest() == data


@scenario("ok", 3)
async def stream_ended_by_close(exchange):
    events = token_events(exchange)
    await exchange.ask()
    body = b"".join(events + last_events(exchange, len(events)))
    await exchange.answer(head(200, {"Content-Type": "text/event-stream"}) + body)
    exchange.server.close()
    await exchange.expect_close()


@scenario("ok", 2)
async def continued_upload(exchange):
    await exchange.ask(exchange.head(f"{BODY_LENGTH}\r\nExpect: 100-continue"), b"")
    await exchange.answer(b"HTTP/1.1 100 Continue\r\n\r\n")
    exchange.user.writer.write(BODY)
    await exchange.server.expect(BODY)
    await exchange.answer(whole_reply(exchange))


async def stall_stream(exchange):
    """The user reads nothing until the server can write no more. Return what waits for the user."""
    await begin_stream(exchange)
    waiting = await exchange.server.write_until_stalled(LARGE_EVENTS)
    exchange.stalled_bytes = len(waiting)
    exchange.output_tokens += waiting.count(b"data:")
    return waiting


@scenario("ok", 0)
async def slow_reader(exchange):
    waiting = await stall_stream(exchange)
    for start in range(0, len(waiting), 2**18):
        await exchange.user.expect(waiting[start : start + 2**18])
        await asyncio.sleep(0.005)
    await end_stream(exchange, 1000)


@scenario("ok", 0)
async def slow_server(exchange):
    await exchange.ask(exchange.head("Transfer-Encoding: chunked"), chunk(BODY))
    waiting = await exchange.user.write_until_stalled(LARGE_UPLOAD)
    exchange.stalled_bytes = len(waiting)
    exchange.user.writer.write(END)
    await exchange.server.expect(waiting + END)
    await exchange.answer(whole_reply(exchange))


def add_refusal(status, outcome):
    async def refuse(exchange):
        await exchange.ask()
        await exchange.answer(reply({"error": {"message": f"no to {exchange.number}"}}, status))

    MIX[f"status_{status}"] = Scenario(refuse, outcome, 1.5)


add_refusal(400, "invalid")
add_refusal(401, "unauthorized")
add_refusal(429, "overloaded")
add_refusal(500, "server_error")


@scenario("invalid", 1)
async def refusal_in_upload(exchange):
    await exchange.ask(body=BODY[:20])
    data = reply({"error": {"message": "too large"}}, 413, {"Connection": "close"})
    exchange.server.writer.write(data)
    exchange.server.close()
    assert await exchange.user.rest() == data


@scenario("server_error", 2)
async def error_in_stream(exchange):
    await begin_stream(exchange)
    await exchange.answer(chunk(event({"error": {"message": "out of memory"}})) + END)


@scenario("unknown", 2)
async def unreadable_reply(exchange):
    await exchange.ask()
    await exchange.answer(reply(b"\xff" + exchange.random.randbytes(300), kind="application/octet-stream"))


@scenario(None, 3)
async def other_route(exchange):
    await exchange.ask(exchange.head("Accept: */*", "GET /health"), b"")
    await exchange.answer(reply(f"well {exchange.number}"))


@scenario("invalid", 0.3)
async def oversized_head(exchange):
    exchange.user.writer.write(exchange.head(f"X-Padding: {'a' * 70_000}"))
    await exchange.expect_own_reply(431)


@scenario(None, 1)
async def hang_up_in_head(exchange):
    exchange.user.writer.write(exchange.head()[:20])
    exchange.user.close()


@scenario("cancelled", 2)
async def hang_up_in_upload(exchange):
    await exchange.ask(body=BODY[:20])
    await exchange.hang_up()


@scenario("cancelled", 2)
async def hang_up_before_reply(exchange):
    await exchange.ask()
    await exchange.hang_up()


@scenario("cancelled", 2)
async def hang_up_before_token(exchange):
    await exchange.ask()
    await exchange.answer(stream_head())
    await exchange.hang_up()


@scenario("cancelled", 4)
async def hang_up_in_stream(exchange):
    await begin_stream(exchange)
    await exchange.hang_up()


@scenario("cancelled", 0)
async def hang_up_while_stalled(exchange):
    await stall_stream(exchange)
    await exchange.hang_up()


@scenario("ok", 3)
async def hang_up_at_done(exchange):
    """The openai client leaves at `[DONE]`, which can be before the last chunk. It has had its whole answer."""
    tokens = await begin_stream(exchange)
    await exchange.answer(chunks(last_events(exchange, tokens)))
    await exchange.hang_up()


@scenario("unreachable", 2)
async def cut_before_reply(exchange):
    """A kept-alive connection would get the server's close, and no 502."""
    await exchange.reconnect()
    await exchange.ask()
    exchange.cut()
    await exchange.expect_own_reply(502)


@scenario("truncated", 1)
async def cut_in_head(exchange):
    await exchange.ask()
    await exchange.answer(stream_head()[:25])
    exchange.cut()
    await exchange.expect_close()


@scenario("truncated", 4)
async def cut_in_stream(exchange):
    await begin_stream(exchange)
    exchange.cut()
    await exchange.expect_close()


@scenario("truncated", 2)
async def cut_in_body(exchange):
    await exchange.ask()
    await exchange.answer(reply(completion())[:-20])
    exchange.cut()
    await exchange.expect_close()


@scenario("truncated", 0)
async def cut_while_stalled(exchange):
    """All that the server wrote before it closed must still arrive."""
    waiting = await stall_stream(exchange)
    exchange.server.close()
    assert await exchange.user.rest() == waiting


async def stream_across_reload(exchange, reload):
    tokens = await begin_stream(exchange)
    await reload()
    await end_stream(exchange, tokens)


async def stream_at_death(exchange, death):
    await begin_stream(exchange)
    await death()
    await exchange.expect_close()


async def waiting_at_death(exchange, death):
    await exchange.ask()
    await death()
    await exchange.expect_own_reply(502)


async def server_is_down(exchange):
    exchange.user.writer.write(exchange.head() + BODY)
    await exchange.expect_own_reply(502)


STAGED = (stream_across_reload, stream_at_death, waiting_at_death, server_is_down)
