"""Run workers as actors on an existing Ray cluster. Ray is an optional dependency."""

import contextlib
import importlib
import logging
import os
import socket
from collections.abc import Callable, Iterator
from typing import Any

from collector.base.errors import ConfigError, TokenpulseError
from collector.bench.pool import WorkerHandle, WorkerLost, call_timeout
from collector.bench.worker import Worker
from collector.config.origins import Origins


def _remote_on(ray: Any, node: str, code: Any) -> Any:
    """Wrap a class or a function so that Ray runs it on that node."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    placement = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(code).options(num_cpus=0, scheduling_strategy=placement)


def _result(ray: Any, pending: Any, timeout: float) -> Any:
    try:
        return ray.get(pending, timeout=timeout)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, TokenpulseError):
            raise cause from None
        raise WorkerLost(f"Ray reports {type(error).__name__}") from None


class _Actor:
    def __init__(self, ray: Any, node: str) -> None:
        self._ray = ray
        self._actor = _remote_on(ray, node, Worker).remote()

    def call(self, method: str, *arguments: Any) -> Callable[[], Any]:
        pending = getattr(self._actor, method).remote(*arguments)
        return lambda: _result(self._ray, pending, call_timeout(method))


def _require_installed(ray: Any, nodes: set[str], origins: Origins) -> None:
    """Ask each node to import the worker, because Ray reports an actor's failed import only as text."""

    def can_import(module: str) -> bool:
        """Ray sends a nested function's own code, so this one runs even where tokenpulse is missing."""
        try:
            importlib.import_module(module)
        except ImportError:
            return False
        return True

    pending = [_remote_on(ray, node, can_import).remote(Worker.__module__) for node in nodes]
    if not all(_result(ray, pending, call_timeout("set_up"))):
        raise origins.error("ray", "install this version of tokenpulse on every node")


def _require_listening(address: str, origins: Origins) -> None:
    """Ray itself would try a dead address for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdigit():
        expected = "the address of a running cluster, such as 127.0.0.1:6379, or 'auto'"
        raise ConfigError(f"{origins.mention('ray')} takes {expected}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise origins.error("ray", f"no cluster answers at {address}: {error}") from None


@contextlib.contextmanager
def ray_workers(address: str, count: int | None, origins: Origins) -> Iterator[list[WorkerHandle]]:
    """Workers are dealt in turn to the nodes that offer a CPU."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise ConfigError(f"{origins.mention('ray')} needs Ray; install tokenpulse with its 'ray' extra") from None
    if address != "auto":
        _require_listening(address, origins)
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise origins.error("ray", f"cannot join the cluster: {error}") from None
    try:
        list_nodes: Any = ray.nodes
        nodes = [node["NodeID"] for node in list_nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if not nodes:
            raise origins.error("ray", "no node of the cluster offers a CPU")
        worker_nodes = [nodes[index % len(nodes)] for index in range(count or len(nodes))]
        _require_installed(ray, set(worker_nodes), origins)
        yield [_Actor(ray, node) for node in worker_nodes]
    finally:
        ray.shutdown()
