"""The state folder: its lock, what each target has learned, and a rolling recording."""

import errno
import fcntl
import itertools
import os
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from msgspec import structs

from collector.base.logs import log
from collector.config.origins import Origin
from collector.data.observation import Observation, Recorded, ScrapeFinished, ServerDetected
from collector.data.status import Identity
from collector.health.detector import DetectorState
from collector.health.pace import Pace
from collector.history import learned
from collector.history.files import PRIVATE_FOLDER, private, set_aside
from collector.history.recording import without_buckets
from collector.history.rolling import RollingRecording
from collector.sidecar.disk_queue import DiskQueue, Job
from collector.sidecar.target_health import in_unix_time

_LONGEST_EXIT_WAIT = 3.0
_TIDY_EVERY = 600.0  # A target that is watched saves its state many times in this long.


def require_usable(folder: Path, origin: Origin, must_be_writable: bool) -> None:
    """Check that the path can be a folder. This changes nothing, so a sidecar may be using it."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    except OSError as error:
        raise origin.error(f"{folder} cannot be used: {error.strerror}") from None
    if not nearest.is_dir():
        raise origin.error(f"{nearest} is not a folder")
    if must_be_writable and not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        raise origin.error(f"{nearest} is not readable and writable by this user")


class InUse(OSError):
    pass


def first_free(folder: Path) -> "StateDir":
    """Sidecars on port 0 can have the same default folder, so each takes the first numbered one that is free."""
    for number in itertools.count(1):
        with suppress(InUse):
            return StateDir(folder if number == 1 else folder.with_name(f"{folder.name}-{number}"))
    raise AssertionError


def once_free(folder: Path) -> "StateDir":
    """A sidecar that is ending frees its port before its folder. This raises InUse if the folder stays taken."""
    deadline = time.monotonic() + 2 * _LONGEST_EXIT_WAIT
    while time.monotonic() < deadline:
        with suppress(InUse):
            return StateDir(folder)
        time.sleep(0.1)
    return StateDir(folder)


class StateDir:
    """The constructor creates the folder and locks it, or raises InUse. `record` and `save` never wait for the disk.

    A folder that cannot be written to is tried again at each write.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock: BinaryIO | None = None
        try:
            self._claim()
        except InUse:
            raise
        except OSError:
            pass
        self._disk = DiskQueue(str(folder))
        self.problem = self._disk.problem
        self._recording = RollingRecording(folder)
        self._identities: dict[str, Identity] = {}
        self._may_write: set[str] = set()  # The files of these targets have been read, set aside or found missing.
        self._unwritten: dict[str, bytes] = {}  # Only the latest state of each target waits for the disk.
        self._is_closing = False
        self._tidied_at = time.monotonic()
        self._active: set[str] = set()  # These targets have been loaded or saved since then.
        self._active_before: set[str] = set()

    def _claim(self) -> None:
        if self._lock:
            return
        self.folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        with ExitStack() as stack:
            lock = stack.enter_context(open(self.folder / "lock", "ab", opener=private))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InUse(errno.EBUSY, f"another sidecar is using {self.folder}") from None
            self._lock = lock
            stack.pop_all()

    def _submit(self, activity: str, job: Job) -> None:
        def with_the_lock() -> None:
            self._claim()
            job()

        self._disk.submit(activity, with_the_lock)

    def load(self, target: str, pace: Pace) -> DetectorState | None:
        """Read what a target has learned, which blocks. A file that cannot be used is set aside."""
        self._active.add(target)
        path = learned.learned_path(self.folder, target)
        try:
            state = learned.read_state(path, pace)
        except learned.UnusableState as problem:
            self._set_aside(target, path, problem)
            return None
        if state:
            log.info("%s: resuming from %s", target, path)
        self._may_write.add(target)
        return state

    def _set_aside(self, target: str, path: Path, problem: Exception) -> None:
        try:
            outcome = f"it was set aside as {set_aside(path).name}"
            self._may_write.add(target)
        except OSError as error:
            outcome = f"it cannot be set aside ({error.strerror}), so nothing will be saved"
        log.warning("%s: %s %s; %s, and learning starts over", target, path, problem, outcome)

    def save(self, target: str, state: DetectorState) -> None:
        self._active.add(target)
        if target in self._may_write:
            self._unwritten[target] = learned.encode_state(target, state)
            self._submit("saving", partial(self._write_state, target))
        if time.monotonic() - self._tidied_at >= _TIDY_EVERY:
            self._tidy()

    def _tidy(self) -> None:
        """Forget the targets that have left. Two periods count, because the process may have slept through one."""
        watched = self._active | self._active_before
        for target in (self._may_write | set(self._identities)) - watched:
            self._may_write.discard(target)
            self._identities.pop(target, None)
            self._unwritten.pop(target, None)
        self._active_before, self._active = self._active, set()
        self._tidied_at = time.monotonic()
        self._submit("tidying", partial(learned.delete_stale, self.folder, watched))

    def _write_state(self, target: str) -> None:
        data = self._unwritten.pop(target, None)
        if data:
            learned.write_state(learned.learned_path(self.folder, target), data, waits_for_disk=not self._is_closing)

    def record(self, observation: Observation) -> None:
        if not isinstance(observation, Recorded):
            return
        observation = in_unix_time(observation)
        if isinstance(observation, ScrapeFinished) and (snapshot := observation.scrape.snapshot):
            # Buckets are not recorded, and would be most of the memory of what waits for a slow disk.
            scrape = structs.replace(observation.scrape, snapshot=without_buckets(snapshot))
            observation = structs.replace(observation, scrape=scrape)
        elif isinstance(observation, ServerDetected):
            self._identities[observation.target] = observation.identity
        identity = self._identities.get(observation.target)
        self._submit("recording", partial(self._recording.append, observation, identity))

    def close(self) -> None:
        """Write what waits without fsync, because a fleet has too many files to wait for each."""
        self._is_closing = True
        if self._lock is None:
            return
        last_jobs = [("saving", partial(self._write_state, target)) for target in self._unwritten.copy()]
        if self._disk.drain(_LONGEST_EXIT_WAIT, [*last_jobs, ("recording", self._recording.close)]):
            self._lock.close()
        else:
            log.warning("%s: the disk does not answer, so the latest state may be lost", self.folder)
