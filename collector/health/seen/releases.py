"""When the server was restarted, or began to run another version or other settings."""

from msgspec import Struct

_KEPT_CHANGES = 6


class Release(Struct, frozen=True):
    at: float
    what: str


class Releases(Struct):
    changes: list[Release] = []

    def add(self, at: float, what: str) -> None:
        self.changes = [*self.changes, Release(at, what)][-_KEPT_CHANGES:]
