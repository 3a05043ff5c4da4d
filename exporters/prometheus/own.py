"""What the sidecar says of its own history, its notifications and the spans that it exports."""

from collections.abc import Iterable, Iterator

from collector.data.status import ExportStatus, HistoryStatus, ReceiverStatus
from exporters.prometheus.series import Series, counter, gauge


def history_series(history: HistoryStatus) -> Iterator[Series]:
    is_saved = None if history.folder is None else history.problem is None
    yield gauge("state_saved", "1 while the state folder can be written, and absent with --no-state.", is_saved, {})
    yield gauge("history_size_bytes", "What the history holds, on the disk or in memory.", history.size_bytes, {})
    yield counter("history_lost_rows", "Rows that could not be written in time.", history.lost_rows, {})


def export_series(export: ExportStatus) -> Iterator[Series]:
    for result, count in export.results.items():
        yield counter("exported_requests", "Tapped requests by what came of their export.", count, {"result": result})


def receiver_series(receivers: Iterable[ReceiverStatus]) -> Iterator[Series]:
    for receiver in receivers:
        labels = {"receiver": receiver.name}
        for result in ("sent", "failed", "dropped"):
            help_text = "Messages that were sent, attempts that failed, and messages that were given up."
            yield counter("notifications", help_text, getattr(receiver, result), {**labels, "result": result})
        yield gauge(
            "notifications_waiting", "Messages that have not reached the receiver yet.", receiver.waiting, labels
        )
