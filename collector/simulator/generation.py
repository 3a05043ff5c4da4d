"""A generation is one prompt on its way through the server."""

import asyncio
from dataclasses import dataclass, field

from collector.simulator.bodies import NativeParameters
from collector.simulator.failures import TgiFailure
from collector.simulator.tokens import GeneratedToken


@dataclass(slots=True, eq=False)
class Generation:
    """A request has one generation for each of its prompts. All times are readings of `clock.now`."""

    prompt: str
    parameters: NativeParameters
    route: str
    stream: bool
    trace_id: str | None
    network_seconds: float

    # These times bound the phases: validation, then the queue, then inference.
    entered: float
    queued: float | None = None
    started: float | None = None
    first_token: float | None = None
    ended: float | None = None

    # Validation sets these three.
    words: list[str] = field(default_factory=list)  # These are the prompt's tokens.
    limit: int = 0  # The answer ends with the first round that reaches this many tokens.
    round_tokens: int = 0  # After each round of this many tokens, the generation goes back to the queue.

    # The engine sets the rest.
    cached_tokens: int | None = None
    tokens: list[GeneratedToken] = field(default_factory=list)
    text: str = ""
    finish_reason: str | None = None
    failure: TgiFailure | None = None
    progress: asyncio.Event = field(default_factory=asyncio.Event)  # It is set at the end, and at each streamed token.


def span(start: float | None, end: float | None) -> float | None:
    """Return the seconds between two times, or None if either was never reached."""
    return None if start is None or end is None else end - start
