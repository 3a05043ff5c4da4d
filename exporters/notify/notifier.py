"""Watch the history's incidents and send messages about them, from threads that measuring never waits for."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress

import msgspec
from msgspec import Struct

from collector.base.errors import describe_error
from collector.base.logs import FaultLog
from collector.base.threads import NoThread, Threads
from collector.data.status import ReceiverStatus, TargetStatus
from collector.history.incidents import Incident, find_incident
from collector.history.keeper import History
from collector.history.past import Period
from collector.history.store import Unreadable
from collector.history.usage import Usage, most_hurt_first, usage
from exporters.notify.faults import Fault, Faults, News
from exporters.notify.message import Message, message_of, who_is_hurt
from exporters.notify.outbox import Letter, Outbox
from exporters.notify.receivers import Receiver

_NOTE = "notifications"
_LOOKS_IN_A_MINUTE = 60
_LONGEST_READ = 3.0
_LONGEST_EXIT_WAIT = 2.0


class _Saved(Struct):
    faults: list[Fault] = []
    letters: dict[str, list[Letter]] = {}


class Notifier:
    """The constructor reads what an earlier process had told, and what it had left to send."""

    def __init__(
        self,
        receivers: Sequence[Receiver],
        history: History,
        statuses: Callable[[], Iterable[TargetStatus]],
        conditions: Sequence[str],
        outages: Collection[str],
        ui_url: str | None,
    ) -> None:
        self._ui_url = ui_url
        self._history = history
        self._statuses = statuses
        self._outboxes = [Outbox(receiver, history.clock) for receiver in receivers]
        self._threads = Threads("notifying", len(receivers) + 1)
        self._deliveries: dict[Outbox, Future[None]] = {}
        self._stop = threading.Event()
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._work, name="notifier", daemon=True)
        self._log = FaultLog("the notifier")
        self._last_saved: object = None

        saved, stored = _Saved(), list[Incident]()
        with suppress(Unreadable, msgspec.DecodeError), history.reading() as past:
            saved = msgspec.json.decode(past.note(_NOTE) or "{}", type=_Saved)
            stored = [
                found for fault in saved.faults for each in fault.incidents if (found := find_incident(past, each))
            ]
        self._faults = Faults(saved.faults, stored, conditions, outages, history.minute, history.clock())
        for outbox in self._outboxes:
            for letter in saved.letters.get(outbox.key, ()):
                outbox.add(letter)

    def receivers(self) -> list[ReceiverStatus]:
        return [outbox.status() for outbox in self._outboxes]

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """A message that is on its way gets a moment, so that the next process does not send it again."""
        self._stop.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(_LONGEST_READ + 1)
        wait(self._deliveries.values(), _LONGEST_EXIT_WAIT)
        self._save()

    def _work(self) -> None:
        while not self._stop.is_set():
            try:
                self.look()
                self._log.clear("looking")
            except Exception as error:
                self._log.report("looking", "failed", describe_error(error))
            self._wake.wait(max(self._history.minute / _LOOKS_IN_A_MINUTE, 0.1))
            self._wake.clear()

    def look(self) -> None:
        history = self._history
        now = history.clock()
        replicas = Counter(each.service for each in history.roll.present.copy().values())
        for news in self._faults.advance(history.incidents.current(), replicas, now):
            message = self._message_of(news, now)
            for outbox in self._outboxes:
                outbox.add(Letter(message, now))
        self._save()
        for outbox in self._outboxes:
            is_free = outbox not in self._deliveries or self._deliveries[outbox].done()
            if is_free and (letter := outbox.next_due(held=self._faults.ending())):
                self._deliveries[outbox] = self._threads.submit(outbox.deliver, letter, key=outbox)
                self._deliveries[outbox].add_done_callback(lambda _: self._wake.set())

    def _message_of(self, news: News, now: float) -> Message:
        targets = {each.target for each in news.incidents}
        has_ended = news.change == "ended"
        end = max(each.end or 0 for each in news.incidents) + self._history.steps[0] if has_ended else now
        period, tenants = Period(min(each.start for each in news.incidents), end), None
        with suppress(Unreadable, TimeoutError, NoThread):
            tenants = self._threads.wait_for(
                self._tenants, period, sorted(targets), key="history", timeout=_LONGEST_READ
            )
        statuses = [status for status in self._statuses() if status.name in targets]
        open_requests = 0 if has_ended else sum(status.tap.open_requests for status in statuses if status.tap)
        hurt = who_is_hurt(tenants, any(status.tap or status.spans for status in statuses), open_requests)
        return message_of(news, tenants or [], hurt, self._ui_url, now)

    def _tenants(self, period: Period, targets: list[str]) -> list[Usage]:
        with self._history.reading() as past:
            return most_hurt_first(usage(past, period, targets))

    def _save(self) -> None:
        """Times that move at every look are no reason to write."""
        faults, letters = self._faults.faults, {outbox.key: outbox.letters() for outbox in self._outboxes}
        gist = (
            [(fault.lead, fault.joined_at, sorted(fault.marks)) for fault in faults],
            [[(each.message.id, each.written_at) for each in waiting] for waiting in letters.values()],
        )
        if gist != self._last_saved:
            self._last_saved = gist
            self._history.keep_note(_NOTE, msgspec.json.encode(_Saved(faults, letters)).decode())
