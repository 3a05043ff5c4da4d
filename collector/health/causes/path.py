"""Time is lost outside the server. `path_slow` knows this itself."""

from collector.health.cause import Cause

CAUSE = Cause(
    "path",
    "the path to the server",
    "Check the gateway, the proxy and the network. Restarting the server will not help.",
)
