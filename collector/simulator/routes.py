"""TGI's routes."""

import asyncio
import hmac
import re
from collections.abc import Callable
from typing import TypeVar

import msgspec
from aiohttp import web

from collector.simulator import bodies, replies, tokens, validation
from collector.simulator.clock import now, pause
from collector.simulator.engine import Engine
from collector.simulator.exchange import answer, json_response
from collector.simulator.failures import Failure
from collector.simulator.job import Job

PAYLOAD_BYTES = 2_000_000
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
Body = TypeVar("Body")


def _jobs(
    request: web.Request, prompts: list[str], parameters: bodies.Parameters, stream: bool, network: float
) -> list[Job]:
    """This is TGI's handler entry: the upload, parsing and templating are over, and its clock starts."""
    trace = _TRACEPARENT.match(request.headers.get("traceparent", ""))
    trace_id = trace[1] if trace else None
    return [Job(prompt, parameters, request.path, stream, trace_id, network, now()) for prompt in prompts]


class Routes:
    """`engine` gives the current engine, which a restart replaces."""

    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine

    def table(self) -> list[web.RouteDef]:
        dialect = self._engine().dialect
        routes = [
            *(web.post(path, self.generate) for path in ("/", "/generate", "/generate_stream")),
            *(web.get(path, self.health) for path in ("/", "/health", "/ping")),
            web.post("/v1/chat/completions", self.chat),
            web.post("/tokenize", self.tokenize),
            web.get("/info", self.info),
            web.get("/metrics", self.metrics),
        ]
        if dialect.completions:
            routes.append(web.post("/v1/completions", self.completions))
        if dialect.since_2_3:
            routes += [web.post("/chat_tokenize", self.chat_tokenize), web.get("/v1/models", self.models)]
        return routes

    async def _cross_network(self) -> float:
        """Sit out the delay in front of the server, and return how long that took."""
        if not (delay := self._engine().faults.network_delay_seconds):
            return 0.0
        began = now()
        await pause(delay)
        return now() - began

    def _authorize(self, request: web.Request) -> None:
        if (key := self._engine().settings.api_key) is None:
            return
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {key}".encode()):
            raise web.HTTPUnauthorized(text="")

    async def _read(self, request: web.Request, shape: type[Body]) -> Body:
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Expected request with `Content-Type: application/json`")
        try:
            body = msgspec.json.decode(await request.read(), type=shape)
            problem = bodies.shape_error(body, self._engine().dialect)
        except msgspec.ValidationError as error:
            problem = str(error)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"Failed to parse the request body as JSON: {error}") from None
        if problem:
            raise web.HTTPUnprocessableEntity(
                text=f"Failed to deserialize the JSON body into the target type: {problem}"
            )
        return body

    async def _arrive(self, request: web.Request, shape: type[Body]) -> tuple[Engine, Body, float]:
        network = await self._cross_network()
        self._authorize(request)
        body = await self._read(request, shape)
        return self._engine(), body, network

    async def generate(self, request: web.Request) -> web.StreamResponse:
        engine, body, network = await self._arrive(request, bodies.Generate)
        engine.metrics.add("request_count")
        at_root = request.path == "/"
        stream = body.stream if at_root else request.path == "/generate_stream"
        jobs = _jobs(request, [body.inputs], body.parameters, stream, network)
        return await answer(request, engine, jobs, replies.Native(engine.dialect, at_root))

    async def chat(self, request: web.Request) -> web.StreamResponse:
        engine, body, network = await self._arrive(request, bodies.Chat)
        engine.metrics.add("request_count", amount=2)
        usage = isinstance(body.stream_options, bodies.StreamOptions) and body.stream_options.include_usage
        parameters = bodies.native_parameters(body, engine.dialect)
        jobs = _jobs(request, [bodies.chat_prompt(body)], parameters, body.stream, network)
        return await answer(request, engine, jobs, replies.Chat(engine.dialect, engine.settings, usage))

    async def completions(self, request: web.Request) -> web.StreamResponse:
        engine, body, network = await self._arrive(request, bodies.Completions)
        engine.metrics.add("request_count")
        prompts = [body.prompt] if isinstance(body.prompt, str) else body.prompt
        if len(prompts) > (most := validation.MAX_CLIENT_BATCH_SIZE):
            engine.metrics.add("request_failure", "validation")
            message = f"Number of prompts exceeds the maximum allowed batch size of {most}"
            return json_response(replies.error(Failure("validation", message=message)), 422)
        engine.metrics.add("request_count", amount=len(prompts))
        jobs = _jobs(request, prompts, bodies.native_parameters(body, engine.dialect), body.stream, network)
        return await answer(request, engine, jobs, replies.Completions(engine.dialect, engine.settings))

    async def tokenize(self, request: web.Request) -> web.Response:
        self._authorize(request)
        return json_response(tokens.pieces((await self._read(request, bodies.Generate)).inputs))

    async def chat_tokenize(self, request: web.Request) -> web.Response:
        text = bodies.chat_prompt(await self._read(request, bodies.Chat))
        self._engine().metrics.add("request_count")
        return json_response({"tokenize_response": tokens.pieces(text), "templated_text": text})

    async def health(self, request: web.Request) -> web.Response:
        return web.Response()

    async def info(self, request: web.Request) -> web.Response:
        return json_response(replies.info(self._engine().settings, self._engine().dialect))

    async def models(self, request: web.Request) -> web.Response:
        return json_response(replies.models(self._engine().settings))

    async def metrics(self, request: web.Request) -> web.Response:
        while (fault := self._engine().faults.metrics) == "hang":
            await asyncio.sleep(0.05)
        if fault == "error":
            return web.Response(status=500, text="simulated metrics failure")
        return web.Response(text="" if fault == "empty" else self._engine().metrics.page())
