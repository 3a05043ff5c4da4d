"""Run a request's jobs through the engine and send what comes out, whole or as a stream."""

import asyncio
from collections import deque
from contextlib import suppress

import msgspec
from aiohttp import web

from collector.simulator import failures, replies
from collector.simulator.clock import now, timer_delay
from collector.simulator.engine import Engine
from collector.simulator.job import Job


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, headers=headers, content_type="application/json")


async def answer(request: web.Request, engine: Engine, jobs: list[Job], shape: replies.Shape) -> web.StreamResponse:
    try:
        return await (_stream if jobs[0].stream else _plain)(request, engine, jobs, shape)
    finally:
        for job in jobs:
            engine.abandon(job)


async def _submit(engine: Engine, jobs: list[Job]) -> None:
    if len(jobs) == 1:
        await engine.submit(jobs[0])
    else:
        await asyncio.gather(*map(engine.submit, jobs))


def _cut(request: web.Request) -> None:
    """What is written still goes out; the end of the reply does not."""
    if request.transport:
        request.transport.close()


async def _plain(request: web.Request, engine: Engine, jobs: list[Job], shape: replies.Shape) -> web.StreamResponse:
    await _submit(engine, jobs)
    for job in sorted(jobs, key=lambda job: job.failure is None):  # a refusal does not wait for the other prompts
        await job.progress.wait()
        if job.failure is failures.CUT:
            _cut(request)
            return web.Response()
        if job.failure:
            return json_response(replies.error(job.failure), job.failure.status)
    return json_response(shape.whole(jobs), headers=replies.timing_headers(jobs, engine.dialect))


async def _stream(request: web.Request, engine: Engine, jobs: list[Job], shape: replies.Shape) -> web.StreamResponse:
    response = web.StreamResponse(headers=replies.stream_headers(jobs))
    written = now()

    async def keep_alive() -> None:
        nonlocal written
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(timer_delay(written + engine.settings.keep_alive - now()))
                if now() - written >= engine.settings.keep_alive:
                    written = now()
                    await response.write(b":\n\n")

    comments = None
    try:
        await response.prepare(request)
        comments = asyncio.create_task(keep_alive())
        await _submit(engine, jobs)
        turns = deque((job, 0, choice) for choice, job in enumerate(jobs))
        while turns:
            job, position, choice = turns.popleft()
            while position == len(job.tokens) and job.ended is None:
                job.progress.clear()
                await job.progress.wait()
            if position < len(job.tokens):
                written = now()
                await response.write(shape.token(job, position, choice))
                turns.append((job, position + 1, choice))
            elif job.failure is failures.CUT:
                _cut(request)
                return response
            elif job.failure and (event := shape.failure(job.failure)):
                await response.write(event)
        comments.cancel()
        await response.write_eof(shape.ending())
    except ConnectionError:
        pass
    finally:
        if comments:
            comments.cancel()
    return response
