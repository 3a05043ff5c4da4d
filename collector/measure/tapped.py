"""Make the Record of a request that the tap passed on. It holds no word of the server's, which may quote a prompt."""

from msgspec import structs

from collector.data.record import CancelReason, Outcome, Record
from collector.measure.patience import ALWAYS_TOO_LONG
from collector.measure.recorder import Recorder
from collector.measure.request_facts import RequestFacts
from collector.measure.token_counts import TokenCounts
from collector.protocols.failures import ReplyError, outcome_of_status

_UNREADABLE = "the reply was passed on, but tokenpulse could not read it"
_FAILURE_OF_ENDING: dict[str, tuple[Outcome, str]] = {
    "complete": ("unknown", _UNREADABLE),
    "unreadable": ("unknown", _UNREADABLE),
    "hang_up": ("cancelled", "the user hung up"),
    "gave_up": ("timeout", "the user gave up after waiting far longer than is usual"),
    "cut": ("truncated", "the server closed the connection in the middle of the reply"),
    "unreachable": ("unreachable", "the server closed the connection without a reply"),
    "after_last": ("unknown", "the request was sent behind one that closed the connection"),
    "turned_away": ("cancelled", "the tap could not open a connection"),
    "unfinished": ("unknown", "the server closed the connection before the user had sent the whole request"),
    "refused": ("invalid", "the tap refused the request, because its head was too large"),
    "stopped": ("cancelled", "the tap stopped before the reply had ended"),
    "lost": ("truncated", "the tap's process ended in the middle of the request"),
}
_CANCELLED_BY: dict[str, CancelReason] = {"stopped": "interruption", "turned_away": "descriptor_limit"}
_FAILURE_INSIDE_A_REPLY = {
    "truncated": "the stream ended with no finish reason",
    "overloaded": "the server said in its reply that it is overloaded",
    "invalid": "the server said in its reply that the request is not valid",
}


def has_waited_in_vain(recorder: Recorder, since: float, now: float, patience: float) -> bool:
    """Tell whether a user who hangs up now was failed by the server. `patience` is for the wait for a first token."""
    if not recorder.shows_its_tokens:
        return False
    times = recorder.decoder.token_times
    return now - times[-1] >= ALWAYS_TOO_LONG if times else now - since >= patience


def conclude(recorder: Recorder, ending: str, now: float, cause: str | None) -> None:
    """End a recording. Afterwards `recorder.failure` is None or is in our own words."""
    status = recorder.status
    # Many clients hang up as soon as they have the last event, before the HTTP message has ended.
    may_be_whole = ending in ("complete", "hang_up", "gave_up") and status is not None
    if may_be_whole:
        recorder.end(now)
        if recorder.failure is None:
            return
    else:
        recorder.fail(ReplyError("bad_reply", _UNREADABLE), now)

    outcome = recorder.failure.outcome if recorder.failure else "bad_reply"
    # A stream that ends in good order is to blame for its missing end only if we understood the rest of it.
    ended_early = ending == "complete" and bool(recorder.decoder.token_times)
    says_nothing = outcome == "bad_reply" or (outcome == "truncated" and not ended_early)
    if status is not None and status >= 400:
        outcome = outcome_of_status(status) if says_nothing else outcome
        message = f"HTTP {status}"
    elif says_nothing:
        outcome, message = _FAILURE_OF_ENDING[ending]
    else:
        message = _FAILURE_INSIDE_A_REPLY.get(outcome, "the server reported an error in its reply")
    recorder.failure = ReplyError(outcome, cause or message, _CANCELLED_BY.get(ending))


def delivered_counts(recorder: Recorder) -> TokenCounts:
    """Return the counts that a reply gave. One that broke off may hold a count from its start, which is out of date."""
    counts = recorder.reported_counts()
    if recorder.failure and (counts.output_tokens or 0) < len(recorder.decoder.token_times):
        return counts._replace(output_tokens=None, source=None)
    return counts


def tapped_record(recorder: Recorder, facts: RequestFacts, counts: TokenCounts) -> Record:
    """A stream that failed keeps its time to the first token, and the tokens that its user did get."""
    record = recorder.record(facts, counts)
    times = recorder.decoder.token_times
    if not recorder.failure:
        return record
    if not times:
        return structs.replace(record, mode=recorder.mode)
    return structs.replace(
        record,
        mode="stream",
        ttft_seconds=times[0] - facts.start,
        input_tokens=counts.input_tokens,
        output_tokens=counts.output_tokens or len(times),  # Each chunk held at least one.
        token_source=counts.source if counts.output_tokens else "chunks",
    )
