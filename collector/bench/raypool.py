"""Workers as actors on an existing Ray cluster. Ray is an optional dependency."""

import contextlib
import logging
import os
import socket
from collections.abc import Callable, Iterator
from typing import Any

from collector.base.errors import ConfigError, TokenpulseError
from collector.bench.pool import Handle, WorkerLost, patience
from collector.bench.worker import Worker


class _Actor:
    def __init__(self, ray: Any, node: str) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._ray = ray
        where = NodeAffinitySchedulingStrategy(node, soft=False)
        self._actor = ray.remote(Worker).options(num_cpus=0, scheduling_strategy=where).remote()

    def call(self, method: str, *arguments: Any) -> Callable[[], Any]:
        pending = getattr(self._actor, method).remote(*arguments)
        return lambda: self._answer(pending, patience(method))

    def _answer(self, pending: Any, timeout: float) -> Any:
        try:
            return self._ray.get(pending, timeout=timeout)
        except self._ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), TokenpulseError):
                raise cause from None
            if "No module named" in str(error):
                raise ConfigError("--ray: install this version of tokenpulse on every node") from None
            raise WorkerLost(f"Ray reports {type(error).__name__}") from None


def _require_listening(address: str) -> None:
    """Ray itself would try a dead address for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdigit():
        raise ConfigError("--ray takes the address of a running cluster, such as 127.0.0.1:6379, or 'auto'")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise ConfigError(f"--ray: no cluster answers at {address}: {error}") from None


@contextlib.contextmanager
def ray_workers(address: str, count: int | None) -> Iterator[list[Handle]]:
    """Workers are dealt in turn to the nodes that offer a CPU."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise ConfigError("--ray needs Ray; install tokenpulse with its 'ray' extra") from None
    if address != "auto":
        _require_listening(address)
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise ConfigError(f"--ray: cannot join the cluster: {error}") from None
    try:
        cluster: Any = ray.nodes
        nodes = [node["NodeID"] for node in cluster() if node["Alive"] and node["Resources"].get("CPU")]
        if not nodes:
            raise ConfigError("--ray: no node of the cluster offers a CPU")
        yield [_Actor(ray, nodes[index % len(nodes)]) for index in range(count or len(nodes))]
    finally:
        ray.shutdown()
