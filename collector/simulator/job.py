"""One prompt on its way through the server."""

import asyncio
from dataclasses import dataclass, field

from collector.simulator.bodies import Parameters
from collector.simulator.failures import Failure
from collector.simulator.tokens import Token


@dataclass(slots=True, eq=False)
class Job:
    """Times are readings of `clock.now`. `progress` is set at the end, and for a stream at each token too."""

    prompt: str
    parameters: Parameters
    route: str
    stream: bool
    trace_id: str | None
    network_seconds: float
    entered: float
    queued: float | None = None
    started: float | None = None
    first_token: float | None = None
    ended: float | None = None
    words: list[str] = field(default_factory=list)
    cached_tokens: int | None = None
    limit: int = 0
    round_tokens: int = 0
    tokens: list[Token] = field(default_factory=list)
    text: str = ""
    finish_reason: str | None = None
    failure: Failure | None = None
    progress: asyncio.Event = field(default_factory=asyncio.Event)


def span(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else end - start
