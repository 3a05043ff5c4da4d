"""Find out what a server is, by asking it."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from collector.base import limits
from collector.base.errors import TokenpulseError
from collector.measure.scraper import default_metrics_address, kind_of_page, read_page
from collector.net.auth import auth_scheme
from collector.net.fetch import Fetcher, FetchError
from collector.net.upstream import Upstream
from collector.protocols.decoder import field, parse
from collector.protocols.failures import ReplyError
from collector.servers import PROFILES
from collector.servers.profile import Server

_TIMEOUT = 5.0
_NOT_READY = (429, 502, 503, 504)


def _managed(upstream: Upstream) -> bool:
    """A hosted API has nothing to discover, and may charge for being asked."""
    address = upstream.address
    return address.paid or address.sagemaker or auth_scheme(upstream.target, address) == "sigv4"


def assumed(upstream: Upstream) -> Server:
    """What the settings and the URL say, for a server that cannot be asked."""
    address, kind = upstream.address, upstream.target.server
    if kind == "auto":
        kind = "triton" if address.model else "tgi" if (address.route or "").startswith("generate") else "openai"
    return Server(
        kind=kind, model=upstream.target.model or address.model, has_metrics=not _managed(upstream) and kind != "openai"
    )


def _get_json(fetcher: Fetcher, upstream: Upstream, path: str, body: Any) -> tuple[int, Any]:
    address, limit = upstream.address, limits.DISCOVERY_BYTES
    status, data = fetcher.fetch(
        address, address.root + path, accept="application/json", timeout=_TIMEOUT, limit=limit, body=body
    )
    try:
        return status, parse(data) if status == 200 else None
    except ReplyError:
        return status, None


def detect(upstream: Upstream) -> Server:
    """Raises FetchError if the server is not there, or not ready to say."""
    guess = assumed(upstream)
    if _managed(upstream):
        return guess
    with closing(Fetcher(upstream)) as fetcher:
        answers: dict[str, tuple[int, Any]] = {}

        def get(path: str, body: Any = None) -> Any:
            if path not in answers:
                answers[path] = _get_json(fetcher, upstream, path, body)
            return answers[path][1]

        chosen = upstream.target.server != "auto" or upstream.address.model is not None
        kinds = [guess.kind] if chosen else PROFILES
        server = next(filter(None, (PROFILES[kind].identify(get, guess.model) for kind in kinds)), guess)
        if server is not guess and (chosen or server.kind != "openai"):
            return server
        if not server.models and (status := next((s for s, _ in answers.values() if s in _NOT_READY), None)):
            raise FetchError(f"{upstream.address.label} is not ready: it answers HTTP {status}")
        if chosen:
            return server
        if kind := _kind_by_metrics(fetcher, upstream):
            return Server(kind=kind, model=server.model, models=server.models, behind_gateway=bool(get("/v1/models")))
        return guess if guess.kind != "openai" else server


def _kind_by_metrics(fetcher: Fetcher, upstream: Upstream) -> str | None:
    try:
        return (
            kind_of_page(read_page(fetcher, default_metrics_address(upstream), _TIMEOUT)) if upstream.scraping else None
        )
    except FetchError:
        return None


def detect_or_assume(upstream: Upstream) -> tuple[Server, str | None]:
    """With the reason, if detection failed. Requests are then sent all the same, and fail with their own cause."""
    try:
        return detect(upstream), None
    except FetchError as error:
        return assumed(upstream), str(error)


def token_counter(upstream: Upstream, server: Server) -> Callable[[str], int] | None:
    """Counts a text's tokens with the server's own route, where its kind has one."""
    route = PROFILES[server.kind].tokenize
    if route is None or _managed(upstream) or server.behind_gateway:
        return None

    def count(text: str) -> int:
        with closing(Fetcher(upstream)) as fetcher:
            status, reply = _get_json(fetcher, upstream, "/tokenize", route.body(text, server.model))
        tokens = field(reply, route.tokens_key) if route.tokens_key else reply
        if not isinstance(tokens, list):
            raise TokenpulseError(f"/tokenize answered HTTP {status} with no tokens")
        return len(tokens)

    return count
