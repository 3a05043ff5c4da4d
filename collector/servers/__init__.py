"""One file for each server kind: how to detect it, and what its timings and metrics mean. No I/O."""

from collector.data.status import Identity
from collector.servers import llamacpp, openai, sglang, tgi, triton, vllm
from collector.servers.profile import Server, text

PROFILES = {
    "tgi": tgi.PROFILE,
    "vllm": vllm.PROFILE,
    "llamacpp": llamacpp.PROFILE,
    "sglang": sglang.PROFILE,
    "triton": triton.PROFILE,
    "openai": openai.PROFILE,
}
"""In the order in which detection tries them. The last accepts anything."""


def identity(server: Server) -> Identity:
    return Identity(server.kind, PROFILES[server.kind].title, text(server.model), server.version)
