"""Find out what a server is, by asking it."""

import time
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from collector.base import limits
from collector.base.errors import TokenpulseError
from collector.config.settings import Target
from collector.data.snapshot import Scrape
from collector.measure.scraper import failed_scrape, read_exposition
from collector.net.download import Download, FetchError
from collector.net.fetch import Fetch, Fetcher, parse_aside
from collector.net.upstream import Upstream
from collector.protocols.failures import ReplyError
from collector.protocols.json_values import dig, parse_json
from collector.protocols.prometheus_text import NoMetrics
from collector.servers import registry
from collector.servers.metrics_mapping import USUAL_PATH
from collector.servers.model_query import with_model_query
from collector.servers.registry import GENERIC_KIND, PROFILES
from collector.servers.server_info import Lookup, ServerInfo, Status, StatusOf

T = TypeVar("T")

_TIMEOUT = 5.0
_NOT_READY_STATUSES = (429, 502, 503, 504)


class Detection(NamedTuple):
    server: ServerInfo
    # If this is false, no route told us anything, and `server` is a guess. A server whose routes all fail for a while
    # looks just like one that has none.
    recognised: bool
    problem: str | None = None  # This says why the server could not be asked at all.
    refusal: int | None = None  # If no route answered 200, this is the status that says most about why.


def _is_managed(target: Target) -> bool:
    """A hosted API has nothing to detect, and may charge for being asked."""
    return target.url.paid or target.url.sagemaker or target.url.is_signed(target.auth)


def assumed_server(target: Target) -> ServerInfo:
    """Return what the settings and the URL say about a server that has not been asked."""
    route = registry.route_of(target.url)
    kind = registry.stated_kind(target) or registry.guessed_kind(route)
    has_metrics = registry.profile_of(kind).metrics is not None and not _is_managed(target)
    return ServerInfo(kind=kind, model=target.model or route.model, has_metrics=has_metrics)


class _Answer(NamedTuple):
    status: int | None
    document: Any


def _question(target: Target, path: str, body: Any, server: ServerInfo | None = None) -> Fetch:
    address, root = with_model_query(target.url, server), registry.route_of(target.url).root
    return Fetch(address, root + path, "application/json", _TIMEOUT, limits.DETECTION_BYTES, body)


def _read_status(download: Download) -> _Answer:
    return _Answer(None, Status(download.status, download.read().decode(errors="replace")))


def _read_answer(download: Download) -> _Answer:
    try:
        return _Answer(download.status, parse_json(download.read()) if download.status == 200 else None)
    except ReplyError:
        return _Answer(download.status, None)


def _read_text(download: Download) -> _Answer:
    return _Answer(download.status, download.read().decode(errors="replace") if download.status == 200 else None)


class _NotAskedYet(Exception):
    """The arguments are the path and the body of a question."""


class Questions:
    """Asks a server's routes for JSON, each at most once."""

    def __init__(self, fetcher: Fetcher, target: Target) -> None:
        self._fetcher = fetcher
        self._target = target
        self._answers: dict[tuple[str, str], _Answer] = {}

    @property
    def statuses(self) -> list[int | None]:
        return [answer.status for answer in self._answers.values()]

    @property
    def refusal(self) -> int | None:
        statuses = [status for status in self.statuses if status]
        return None if 200 in statuses else max(statuses, key=lambda status: status not in (404, 405), default=None)

    async def get(self, path: str, body: Any = None) -> Any:
        if (path, repr(body)) not in self._answers:
            self._answers[path, repr(body)] = await self._ask(path, body)
        return self._known(path, body)

    async def _ask(self, path: str, body: Any) -> _Answer:
        if isinstance(body, StatusOf):
            return await self._fetcher.fetch(_question(self._target, path, body.body), _read_status)
        if path != USUAL_PATH:
            return await self._fetcher.fetch(_question(self._target, path, body), _read_answer)
        if self._target.scraping:
            with suppress(FetchError):  # A server without its metrics endpoint is still that server.
                return await self._fetcher.fetch(_question(self._target, path, None), _read_text)
        return _Answer(None, None)

    def _known(self, path: str, body: Any = None) -> Any:
        if (path, repr(body)) not in self._answers:
            raise _NotAskedYet(path, body)
        return self._answers[path, repr(body)].document

    async def put(self, read: Callable[[Lookup], T]) -> T:
        """A profile cannot wait for an answer. So it is stopped at a new question, and starts again with the answer."""
        while True:
            try:
                return await parse_aside(read, self._known)
            except _NotAskedYet as question:
                path, body = question.args
            await self.get(path, body)

    async def identify(self, kinds: list[str], model: str | None) -> ServerInfo | None:
        for kind in kinds:
            if server := await self.put(partial(_identify, kind, model)):
                return server
        return None


def _identify(kind: str, model: str | None, get: Lookup) -> ServerInfo | None:
    return PROFILES[kind].identify(get, model)


async def detect(upstream: Upstream, likely_kind: str | None = None) -> Detection:
    """If the server cannot be asked, a guess stands. Requests are sent all the same, and fail with their own cause.

    `likely_kind` is tried first, which spares the server the questions for all the others.
    """
    guess = assumed_server(upstream.target)
    if _is_managed(upstream.target):
        return Detection(guess, recognised=False)
    try:
        async with aclosing(Fetcher(upstream)) as fetcher:
            questions = Questions(fetcher, upstream.target)
            detection = await _ask_server(fetcher, questions, upstream.target, guess, likely_kind)
            return detection._replace(refusal=questions.refusal)
    except FetchError as error:
        return Detection(guess, recognised=False, problem=str(error))


async def _ask_server(
    fetcher: Fetcher, questions: Questions, target: Target, guess: ServerInfo, likely_kind: str | None
) -> Detection:
    stated_kind = registry.stated_kind(target)
    kinds = [stated_kind] if stated_kind else sorted(PROFILES, key=lambda kind: kind != likely_kind)
    found = await questions.identify(kinds, guess.model)
    if found and found.kind != GENERIC_KIND:
        return Detection(found, recognised=True)

    server = found or guess
    lists_models = bool(server.offered_models)
    not_ready = [status for status in questions.statuses if status in _NOT_READY_STATUSES]
    if not_ready and not lists_models and not (found and stated_kind):
        raise FetchError(f"{target.url.label} is not ready: it answers HTTP {not_ready[0]}")
    if stated_kind:
        with_model = await _with_detected_model(questions, server)
        return Detection(with_model, recognised=lists_models or with_model != server)

    if endpoint := await _find_metrics_endpoint(fetcher, target):
        kind, path = endpoint
        is_gateway = bool(await questions.get("/v1/models"))
        server = ServerInfo(
            kind=kind, model=server.model, offered_models=server.offered_models, behind_gateway=is_gateway
        )
        return Detection(structs.replace(server, metrics_path=path), recognised=server != guess)
    if guess.kind != GENERIC_KIND:
        return Detection(guess, recognised=False)
    return Detection(server, recognised=lists_models)


async def _with_detected_model(questions: Questions, server: ServerInfo) -> ServerInfo:
    """A server may not answer as the kind that the user stated, as behind a gateway. It may still name its model."""
    detected = None if server.model else await questions.identify(list(PROFILES), None)
    if detected is None:
        return server
    # A native API works without a model's name, so its user is not made to choose one.
    must_choose = detected.model is None and PROFILES[server.kind].default_api == "chat"
    offered = detected.offered_models if must_choose else server.offered_models
    return structs.replace(
        server, model=detected.model, offered_models=offered, loads_on_demand=detected.loads_on_demand
    )


async def _find_metrics_endpoint(fetcher: Fetcher, target: Target) -> tuple[str, str] | None:
    """Return the server kind that the metrics show, and their path."""
    if not target.scraping:
        return None
    for path in registry.METRICS_PATHS[:1] if target.metrics_url else registry.METRICS_PATHS:
        with suppress(FetchError, NoMetrics):
            address = registry.usual_metrics_address(target, path)
            kind, _ = await read_exposition(fetcher, address, _TIMEOUT, registry.kind_of_exposition)
            if kind:
                return kind, path
    return None


async def knock(fetcher: Fetcher, target: Target) -> Scrape | None:
    """Find out only whether the server answers at all, as a scrape without a snapshot. A hosted API is not asked.

    Any status will do. The list of models is cheap, and asking for it neither wakes a model nor keeps one loaded.
    """
    if _is_managed(target):
        return None
    start = time.perf_counter()
    try:
        await fetcher.fetch(_question(target, "/v1/models", None), lambda download: None)
    except FetchError as error:
        return failed_scrape(start, error)
    return failed_scrape(start, FetchError("no metrics endpoint is read"))


async def wrong_model(upstream: Upstream, server: ServerInfo) -> str | None:
    """Return the cause if the server silently answers with another model. This raises FetchError if it cannot tell."""
    check = registry.profile_of(server.kind).check_model
    if check is None or _is_managed(upstream.target):
        return None
    async with aclosing(Fetcher(upstream)) as fetcher:
        return await Questions(fetcher, upstream.target).put(lambda get: check(get, server))


def token_counter(upstream: Upstream, server: ServerInfo) -> Callable[[str], Coroutine[Any, Any, int]] | None:
    """Return a function that counts a text's tokens with the server's own route, if its kind has one."""
    api = registry.profile_of(server.kind).tokenize
    if api is None or _is_managed(upstream.target) or server.behind_gateway:
        return None

    async def count(text: str) -> int:
        question = _question(upstream.target, "/tokenize", api.body(text, server.model), server)
        async with aclosing(Fetcher(upstream)) as fetcher:
            status, reply = await fetcher.fetch(question, _read_answer)
        tokens = dig(reply, api.tokens_key) if api.tokens_key else reply
        if not isinstance(tokens, list):
            raise TokenpulseError(f"/tokenize answered HTTP {status} with no tokens")
        return len(tokens[0] if tokens and isinstance(tokens[0], list) else tokens)  # Some give a list for each input.

    return count
