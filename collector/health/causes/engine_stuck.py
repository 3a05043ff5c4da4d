"""One rank or engine has stopped while the others work. `stalled` knows this itself."""

from collector.health.cause import Cause

CAUSE = Cause(
    "engine_stuck",
    "a stuck engine",
    "Save that engine's log and a stack dump, and then restart the server. It seldom recovers by itself.",
)
