"""These handlers serve TGI's own routes. The /sim routes are in `server`."""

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
from collector.simulator.failures import TgiFailure
from collector.simulator.generation import Generation
from collector.simulator.respond import json_response, respond
from collector.simulator.span_exporter import SpanExporter
from collector.simulator.spans import request_spans

PAYLOAD_BYTES = 2_000_000
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}")
_CHAT, _COMPLETIONS = "/v1/chat/completions", "/v1/completions"
Body = TypeVar("Body")


def _generations(
    request: web.Request,
    route: str,
    prompts: list[str],
    parameters: bodies.NativeParameters,
    stream: bool,
    network_seconds: float,
) -> list[Generation]:
    """Create a generation for each prompt. TGI's clock starts here, after the upload, parsing and templating."""
    trace = _TRACEPARENT.match(request.headers.get("traceparent", ""))
    trace_id = trace[1] if trace else None
    return [Generation(prompt, parameters, route, stream, trace_id, network_seconds, now()) for prompt in prompts]


class TgiRoutes:
    """The handlers get the engine through a function, because a restart replaces it."""

    def __init__(self, engine: Callable[[], Engine], exporter: SpanExporter | None) -> None:
        self._engine = engine
        self._exporter = exporter

    def definitions(self) -> list[web.RouteDef]:
        """Return the routes that the simulated version of TGI has."""
        dialect = self._engine().dialect
        routes = [
            *(web.post(path, self.generate) for path in ("/", "/generate", "/generate_stream")),
            *(web.get(path, self.health) for path in ("/", "/health", "/ping")),
            web.post(_CHAT, self.chat),
            web.post("/invocations", self.invocations),
            web.post("/tokenize", self.tokenize),
            web.get("/info", self.info),
            web.get("/metrics", self.metrics),
        ]
        if dialect.completions:
            routes.append(web.post(_COMPLETIONS, self.completions))
        if dialect.since_2_3:
            routes += [web.post("/chat_tokenize", self.chat_tokenize), web.get("/v1/models", self.models)]
        return routes

    async def _cross_network(self) -> float:
        """Wait for the injected network delay, and return how long that took."""
        delay = self._engine().faults.network_delay_seconds
        if not delay:
            return 0.0
        began = now()
        await pause(delay)
        return now() - began

    def _authorize(self, request: web.Request) -> None:
        key = self._engine().settings.api_key
        if key is None:
            return
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {key}".encode()):
            raise web.HTTPUnauthorized(text="")

    async def _read(self, request: web.Request, body_type: type[Body]) -> Body:
        """Parse the body, or raise the plain-text HTTP error that TGI would send."""
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Expected request with `Content-Type: application/json`")
        try:
            body = msgspec.json.decode(await request.read(), type=body_type)
            problem = bodies.parser_error(body, self._engine().dialect)
        except msgspec.ValidationError as error:
            problem = str(error)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"Failed to parse the request body as JSON: {error}") from None
        if problem:
            raise web.HTTPUnprocessableEntity(
                text=f"Failed to deserialize the JSON body into the target type: {problem}"
            )
        return body

    async def _arrive(self, request: web.Request, body_type: type[Body]) -> tuple[Engine, Body, float]:
        """Do what precedes TGI's handler, and return the engine, the body and the seconds of network delay."""
        network_seconds = await self._cross_network()
        self._authorize(request)
        body = await self._read(request, body_type)
        return self._engine(), body, network_seconds

    async def _respond(
        self, request: web.Request, generations: list[Generation], reply_format: replies.ReplyFormat
    ) -> web.StreamResponse:
        try:
            return await respond(request, self._engine(), generations, reply_format)
        finally:
            self._export_spans(request, generations[0].route, generations[0].stream, generations)

    def _export_spans(self, request: web.Request, route: str, stream: bool, generations: list[Generation]) -> None:
        if self._exporter is None:
            return
        trace = _TRACEPARENT.match(request.headers.get("traceparent", ""))
        follows = self._engine().dialect.follows_traceparent
        trace_id, parent_id = trace.groups() if trace and follows else (None, None)
        self._exporter.add(request_spans(route, stream, generations, trace_id, parent_id))

    async def invocations(self, request: web.Request) -> web.StreamResponse:
        """SageMaker's route stands for `/`, chat or completions, and the body's keys say which."""
        self._authorize(request)
        keys = await self._read(request, dict[str, msgspec.Raw])
        if self._engine().dialect.openai_invocations and "inputs" not in keys:
            return await (self.chat if "messages" in keys else self.completions)(request)
        return await self.generate(request)

    async def generate(self, request: web.Request) -> web.StreamResponse:
        engine, body, network_seconds = await self._arrive(request, bodies.GenerateBody)
        engine.metrics.add("request_count")
        at_root = request.path in ("/", "/invocations")
        stream = body.stream if at_root else request.path == "/generate_stream"
        generations = _generations(request, request.path, [body.inputs], body.parameters, stream, network_seconds)
        return await self._respond(request, generations, replies.NativeFormat(engine.dialect, at_root))

    async def chat(self, request: web.Request) -> web.StreamResponse:
        engine, body, network_seconds = await self._arrive(request, bodies.ChatBody)
        engine.metrics.add("request_count", amount=2)  # TGI counts a chat request twice.
        usage = isinstance(body.stream_options, bodies.StreamOptions) and body.stream_options.include_usage
        parameters = bodies.native_parameters(body, engine.dialect)
        generations = _generations(request, _CHAT, [bodies.chat_prompt(body)], parameters, body.stream, network_seconds)
        return await self._respond(request, generations, replies.ChatFormat(engine.dialect, engine.settings, usage))

    async def completions(self, request: web.Request) -> web.StreamResponse:
        engine, body, network_seconds = await self._arrive(request, bodies.CompletionsBody)
        engine.metrics.add("request_count")
        prompts = [body.prompt] if isinstance(body.prompt, str) else body.prompt
        limit = validation.MAX_CLIENT_BATCH_SIZE
        if len(prompts) > limit:
            engine.metrics.add("request_failure", "validation")
            self._export_spans(request, _COMPLETIONS, body.stream, [])
            message = f"Number of prompts exceeds the maximum allowed batch size of {limit}"
            return json_response(replies.error(TgiFailure("validation", message=message)), 422)
        engine.metrics.add("request_count", amount=len(prompts))
        parameters = bodies.native_parameters(body, engine.dialect)
        generations = _generations(request, _COMPLETIONS, prompts, parameters, body.stream, network_seconds)
        return await self._respond(request, generations, replies.CompletionsFormat(engine.dialect, engine.settings))

    async def tokenize(self, request: web.Request) -> web.Response:
        self._authorize(request)
        body = await self._read(request, bodies.GenerateBody)
        return json_response(tokens.prompt_tokens(body.inputs))

    async def chat_tokenize(self, request: web.Request) -> web.Response:
        body = await self._read(request, bodies.ChatBody)
        text = bodies.chat_prompt(body)
        self._engine().metrics.add("request_count")
        return json_response({"tokenize_response": tokens.prompt_tokens(text), "templated_text": text})

    async def health(self, request: web.Request) -> web.Response:
        return web.Response()

    async def info(self, request: web.Request) -> web.Response:
        return json_response(replies.info(self._engine().settings, self._engine().dialect))

    async def models(self, request: web.Request) -> web.Response:
        return json_response(replies.models(self._engine().settings))

    async def metrics(self, request: web.Request) -> web.Response:
        while self._engine().faults.metrics == "hang":
            await asyncio.sleep(0.05)
        fault = self._engine().faults.metrics
        if fault == "error":
            return web.Response(status=500, text="simulated metrics failure")
        return web.Response(text="" if fault == "empty" else self._engine().metrics.exposition())
