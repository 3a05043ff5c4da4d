"""The messages that wait for one receiver, which is tried again within bounds while it is down."""

import hashlib
import threading
from collections.abc import Callable, Container

from msgspec import Struct, structs

from collector.base.logs import FaultLog, log
from collector.data.status import ReceiverStatus
from exporters.notify.message import Message
from exporters.notify.receivers import NotSent, Receiver

_FIRST_PAUSE = 2.0
_LONGEST_PAUSE = 300.0
_GIVE_UP_AFTER = 86_400.0
_MOST_WAITING = 100


class Letter(Struct):
    """This is saved, so a new field needs a default."""

    message: Message
    written_at: float
    due_at: float = 0.0
    pause: float = 0.0


class Outbox:
    """One thread at a time calls `deliver`, which blocks. Any thread may call the rest."""

    def __init__(self, receiver: Receiver, clock: Callable[[], float]) -> None:
        self.key = hashlib.sha256(receiver.url.encode()).hexdigest()[:8]  # Letters are saved under this.
        self._receiver = receiver
        self._clock = clock
        self._letters: dict[str, Letter] = {}
        self._lock = threading.Lock()
        self._status = ReceiverStatus(name=receiver.name)
        self._faults = FaultLog(receiver.name)

    def status(self) -> ReceiverStatus:
        return structs.replace(self._status, waiting=len(self._letters))

    def letters(self) -> list[Letter]:
        return list(self._letters.copy().values())

    def add(self, letter: Letter) -> None:
        """Each message stands by itself, so it replaces an older one about its fault. Nobody is paged for the past."""
        with self._lock:
            self._letters[letter.message.id] = structs.replace(letter, due_at=0.0)
            if len(self._letters) > _MOST_WAITING:
                self._drop(next(iter(self._letters.values())))

    def next_due(self, held: Container[str]) -> Letter | None:
        """What has never been tried goes first, so that a message which is always refused holds up no other."""
        now = self._clock()
        due = (each for each in self.letters() if each.due_at <= now and each.message.id not in held)
        return min(due, key=lambda each: (each.due_at, each.written_at), default=None)

    def deliver(self, letter: Letter) -> None:
        try:
            self._receiver.send(letter.message)
        except NotSent as error:
            self._faults.report("notifying", "failed", f"{error}; it will be tried again")
            letter.pause = min(max(2 * letter.pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            letter.due_at = self._clock() + letter.pause
            with self._lock:
                self._status = structs.replace(self._status, failed=self._status.failed + 1, problem=str(error))
                if letter.due_at - letter.written_at > _GIVE_UP_AFTER:
                    self._drop(letter)
        else:
            self._faults.clear("notifying")
            with self._lock:
                self._remove(letter)
                self._status = structs.replace(self._status, sent=self._status.sent + 1, problem=None)

    def _remove(self, letter: Letter) -> None:
        if self._letters.get(letter.message.id) is letter:
            del self._letters[letter.message.id]

    def _drop(self, letter: Letter) -> None:
        self._remove(letter)
        self._status = structs.replace(self._status, dropped=self._status.dropped + 1)
        log.warning("%s: gave up on the message '%s'", self._receiver.name, letter.message.title)
