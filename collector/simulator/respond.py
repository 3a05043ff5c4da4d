"""Run a request's generations through the engine, and send the result whole or as a stream."""

import asyncio
from collections import deque
from contextlib import suppress

import msgspec
from aiohttp import web

from collector.simulator import failures, replies
from collector.simulator.clock import now, timer_delay
from collector.simulator.engine import Engine
from collector.simulator.generation import Generation


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, headers=headers, content_type="application/json")


async def respond(
    request: web.Request, engine: Engine, generations: list[Generation], reply_format: replies.ReplyFormat
) -> web.StreamResponse:
    """Answer the request. Any generation that is unfinished when the handler ends is dropped."""
    try:
        if generations[0].stream:
            return await _send_stream(request, engine, generations, reply_format)
        return await _send_whole(request, engine, generations, reply_format)
    finally:
        for generation in generations:
            engine.abandon(generation)


async def _submit(engine: Engine, generations: list[Generation]) -> None:
    if len(generations) == 1:
        await engine.submit(generations[0])
    else:
        await asyncio.gather(*map(engine.submit, generations))


def _cut(request: web.Request) -> None:
    """Close the connection in mid-reply. The bytes that were already written still go out."""
    if request.transport:
        request.transport.close()


async def _send_whole(
    request: web.Request, engine: Engine, generations: list[Generation], reply_format: replies.ReplyFormat
) -> web.StreamResponse:
    await _submit(engine, generations)
    # A refusal is sent at once, without waiting for the request's other prompts.
    refused_first = sorted(generations, key=lambda generation: generation.failure is None)
    for generation in refused_first:
        await generation.progress.wait()
        if generation.failure is failures.CUT:
            _cut(request)
            return web.Response()
        if generation.failure:
            return json_response(replies.error(generation.failure), generation.failure.status)
    body = reply_format.whole(generations)
    return json_response(body, headers=replies.timing_headers(generations, engine.dialect))


async def _send_stream(
    request: web.Request, engine: Engine, generations: list[Generation], reply_format: replies.ReplyFormat
) -> web.StreamResponse:
    """Send each token as it is generated. As in TGI, the status 200 goes out before admission."""
    response = web.StreamResponse(headers=replies.stream_headers(generations))
    last_write = now()

    async def keep_alive() -> None:
        """Send an SSE comment whenever the stream has been silent for the keep-alive interval."""
        nonlocal last_write
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(timer_delay(last_write + engine.settings.keep_alive - now()))
                if now() - last_write >= engine.settings.keep_alive:
                    last_write = now()
                    await response.write(b":\n\n")

    keep_alive_task = None
    try:
        await response.prepare(request)
        keep_alive_task = asyncio.create_task(keep_alive())
        await _submit(engine, generations)
        # The prompts take turns to send one token each. An entry holds the position of its next token.
        turns = deque((generation, 0, choice) for choice, generation in enumerate(generations))
        while turns:
            generation, position, choice = turns.popleft()
            while position == len(generation.tokens) and generation.ended is None:
                generation.progress.clear()
                await generation.progress.wait()
            if position < len(generation.tokens):
                last_write = now()
                await response.write(reply_format.token(generation, position, choice))
                turns.append((generation, position + 1, choice))
            elif generation.failure is failures.CUT:
                _cut(request)
                return response
            elif generation.failure:
                event = reply_format.failure(generation.failure)
                if event:
                    await response.write(event)
        keep_alive_task.cancel()
        await response.write_eof(reply_format.ending())
    except ConnectionError:
        pass  # The client has left, so `respond` drops its generations.
    finally:
        if keep_alive_task:
            keep_alive_task.cancel()
    return response
