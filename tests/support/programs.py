"""Outside programs and files that some tests need, and processes that tests start."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path.home() / ".cache" / "tokenpulse-ci"  # where .ci/install puts things
TOKENPULSE = [sys.executable, "-m", "collector"]
are_allowed = True  # conftest.py clears this for each test that `make test` runs.


def missing(reason):
    """Skip, or fail under CI, where everything is meant to be installed."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(*names):
    """The path of the first of these programs that is installed."""
    assert are_allowed, f"a test that needs {names[0]} must have the marker `integration`"
    ours = (str(TOOLS / name / "bin") for name in ("llamacpp", "kube"))
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", *ours])
    for name in names:
        if path := shutil.which(name, path=search):
            return path
    return missing(f"{names[0]} is not installed; .ci/install shows how to get it")


def shared(relative):
    """A third-party file kept beside the checkout. Without it the test skips, under CI too."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not here")
    return path


def free_port():
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        return sock.getsockname()[1]


def wait_for(condition, timeout=60, interval=0.05):
    """Poll until `condition` returns something true, and return that. A refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := condition():
                return result
        except OSError as error:
            result = error
        if time.monotonic() > deadline:
            raise AssertionError(f"still not true after {timeout} s; last result: {result!r}")
        time.sleep(interval)


@contextmanager
def running(command, log, **options):
    """Run a process for the length of a `with` block, its output going to the file `log`."""
    with Path(log).open("ab") as output:
        options = {"stdout": output, "stderr": output, "stdin": subprocess.DEVNULL, **options}
        process = subprocess.Popen([str(part) for part in command], **options)
    try:
        yield process
    finally:
        stop(process)


@contextmanager
def serving(command, log, ready, timeout=60, interval=0.1, **options):
    """`running`, once `ready` holds. A process that ends first fails the test with its log."""
    with running(command, log, **options) as process:
        wait_for(lambda: process.poll() is not None or ready(), timeout, interval)
        assert process.poll() is None, log.read_text()
        yield


def stop(process):
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def tokenpulse(*arguments, timeout=120, env=None, **options):
    """Run the command to its end. Whatever else a test expects, it never expects a traceback."""
    result = subprocess.run(
        [*TOKENPULSE, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result
