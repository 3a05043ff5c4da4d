"""What the path of a target's URL says: where the server's root is, and whether one endpoint is meant."""

import re
from typing import NamedTuple

_ENDPOINT = re.compile(
    r"(?P<base>.*?)/(?P<endpoint>chat/completions|completions|responses|messages|embeddings|embed|rerank"
    r"|generate|generate_stream|invocations(-response-stream)?)"
)

_UNSUPPORTED = re.compile(
    r".*?(/(?:audio/\w+|images/\w+|moderations|classify|score|pooling|predict|similarity|embed_all|embed_sparse"
    r"|embedding|reranking|ranking|videos|tokenize|detokenize|realtime|batches|files|models))"
)


class Route(NamedTuple):
    root: str  # The server's own routes, such as /metrics, hang under this path.
    base: str  # The endpoint hangs under this path. It is often the root's /v1.
    endpoint: str | None  # This is the endpoint that the URL names, such as "chat/completions".
    model: str | None = None  # Some kinds have the model in the path.
    kind: str | None = None  # This is set if only one server kind has such paths.


def parse_common_route(path: str) -> Route:
    """Read a path that is a server's root, its /v1 or a full endpoint. It has no trailing slash."""
    match = _ENDPOINT.fullmatch(path)
    base, endpoint = (match["base"], match["endpoint"]) if match else (path, None)
    return Route(base.removesuffix("/v1"), base, endpoint)


def unsupported_endpoint(path: str) -> str | None:
    """Return the end of a path that is a well-known route, which none of our APIs calls."""
    match = _UNSUPPORTED.fullmatch(path.rstrip("/"))
    return match[1] if match and ("/v1/" in path or path.count("/") == 1) and path.rstrip("/") != "/models" else None
