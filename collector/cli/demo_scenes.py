"""The demo's scenes, and when it moves from one to the next. No scene knows which verdict it should get."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

from exporters.web.live.verdict import ShownVerdict

_USUAL_USERS = {"chat": 3, "search": 2}
_SECONDS_TO_READ_A_FAULT = 10.0
_SECONDS_TO_READ_OK = 4.0


@dataclass(frozen=True)
class Scene:
    """`faults` goes to the simulator's /sim/faults, and `users` gives the number of users of each tenant."""

    title: str
    faults: Mapping[str, Any] = field(default_factory=dict)
    users: Mapping[str, int] = field(default_factory=_USUAL_USERS.copy)
    longest_seconds: float = 45.0

    @property
    def is_healthy(self) -> bool:
        return not self.faults and self.users == _USUAL_USERS


LEARNING = Scene("Healthy: the detector learns the usual speed, and then the faults begin", longest_seconds=75.0)
RECOVERY = Scene("Recovery: the fault is removed, and the verdict needs a few seconds to clear")
FAULTS = (
    Scene("Fault: the GPU slows down, because it is too hot", {"gpu_clock_share": 810 / 1980}),
    Scene("Fault: the tenant 'search' goes from 2 users to 48", users={**_USUAL_USERS, "search": 48}),
    Scene("Fault: a proxy in front adds 600 ms", {"network_delay_seconds": 0.6}),
    Scene("Fault: long answers fail, while the short probes pass", {"error_after_tokens": 30}),
    Scene("Fault: replies are garbled, at the usual speed and with status 200", {"replies": "garbled"}),
    Scene("Fault: the engine hangs, while /health still says 200", {"hang": True}),
)


def scenes() -> Iterator[Scene]:
    """Go round the faults for ever, with a recovery after each."""
    yield LEARNING
    for fault in cycle(FAULTS):
        yield fault
        yield RECOVERY


class Cue:
    """A scene ends once its viewer has had time to read a settled verdict, or else when its time is up."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._headline: str | None = None
        self._shown_at = 0.0

    def is_over(self, verdict: ShownVerdict, elapsed: float) -> bool:
        """Take the verdict that is shown `elapsed` seconds into the scene."""
        if verdict.headline != self._headline:
            self._headline, self._shown_at = verdict.headline, elapsed
        if elapsed >= self._scene.longest_seconds:
            return True
        shown_for = elapsed - self._shown_at
        if self._scene.is_healthy:
            return verdict.level == "ok" and shown_for >= _SECONDS_TO_READ_OK
        return verdict.condition is not None and shown_for >= _SECONDS_TO_READ_A_FAULT
