"""The Recorder: it takes a reply's head and body with their arrival times, and gives one finished Record."""

from typing import Any

from msgspec import structs

from collector.base.redact import excerpt
from collector.data.lineup import with_phases
from collector.data.record import Record
from collector.measure.reply_checks import check_reply
from collector.measure.request_facts import RequestFacts
from collector.measure.stream_timing import StreamTiming, stream_timing
from collector.measure.token_counts import TokenCounts, reported_counts
from collector.protocols.asks import Asks, asks_of
from collector.protocols.failures import ReplyError, retry_after
from collector.protocols.private_parts import without_keys, without_private_parts
from collector.protocols.reply_reader import ReplyReader
from collector.servers.reply_format import ReplyFormat

_BATCH_PIECES = 32
_SMALL_PIECE_BYTES = 2048
_FINISH_REASON_CHARS = 40


class Recorder:
    """A transport calls `on_head` and `on_body`. The owner then calls `end` or `fail`, and last of all `record`.

    No method raises for anything that a reply holds. The first failure is kept in `failure`, and what follows it is
    ignored, so the transport may hang up or carry on as it likes.
    """

    def __init__(self, reply_format: ReplyFormat) -> None:
        self.arrived_at = 0.0  # The transport sets this before it hands over the bytes of a read.
        self.failure: ReplyError | None = None
        self.asks: Asks | None = None  # The tap sets this, since the format has no body of a user's.
        self.decoder = reply_format.decoder
        self._format = reply_format
        self._reader = ReplyReader(self.decoder, reply_format.mode == "stream", bool(reply_format.phase_rules))
        self._pieces: list[bytes] = []
        self._times: list[float] = []
        self._batch_size = 1
        self._ended_at = 0.0
        self._has_body = False

    @property
    def status(self) -> int | None:
        return self._reader.status

    @property
    def byte_limit(self) -> int:
        return self.decoder.byte_limit

    @property
    def awaits_first_token(self) -> bool:
        return not self.decoder.token_times

    @property
    def mode(self) -> str:
        """This is how the reply is framed, or else how it was asked for."""
        return "stream" if self._reader.streamed else self._format.mode

    @property
    def shows_its_tokens(self) -> bool:
        """After `on_pieces`, this is true if no token can have passed without the decoder's noting its time."""
        return not self.failure and (self._reader.streamed or not self._has_body)

    @property
    def text(self) -> str:
        """The generated text. JSON inside a JSON string can hold half of a surrogate pair, which becomes `?`."""
        return "".join(self.decoder.texts).encode(errors="replace").decode()

    def on_head(self, status: int, headers: dict[str, str]) -> None:
        """Header names are in lower case."""
        try:
            self._reader.read_head(status, headers)
        except Exception as error:
            self._keep_failure(error)

    def on_body(self, data: bytes) -> None:
        """After the first token, pieces wait with their times, because a batch costs far less to decode.

        A piece that is large, or that may hold an error, does not wait.
        """
        pieces = self._pieces
        pieces.append(data)
        self._times.append(self.arrived_at)
        if len(pieces) >= self._batch_size or len(data) > _SMALL_PIECE_BYTES or data.find(b"error") >= 0:
            self._decode_waiting_pieces()

    def on_pieces(self, pieces: list[bytes], times: list[float]) -> None:
        """Take a batch that another process has gathered, in place of `on_body`."""
        self._pieces, self._times = pieces, times
        self._has_body = self._has_body or any(map(bytes.strip, pieces))  # Blank lines only keep a connection alive.
        self.arrived_at = max(times, default=self.arrived_at)
        self._decode_waiting_pieces()

    def end(self, now: float) -> None:
        """The transport has nothing more to give. A reply that is whole ended when its last byte arrived."""
        self._decode_waiting_pieces()
        if not self.failure:
            try:
                self._reader.end(self.arrived_at)
            except Exception as error:
                self._keep_failure(error)
        self._reader.close()
        self._ended_at = now if self.failure else self.arrived_at

    def fail(self, error: ReplyError, now: float) -> None:
        """The exchange broke off. If the pieces that still wait hold a failure, that is the real cause."""
        self._decode_waiting_pieces()
        if not self.failure and error.outcome == "bad_reply":  # Its message may quote the reply.
            self._keep_failure(error)
        self.failure = self.failure or error
        self._reader.close()
        self._ended_at = now

    def _decode_waiting_pieces(self) -> None:
        pieces, times = self._pieces, self._times
        self._pieces, self._times = [], []
        if self.failure or not pieces:
            return
        try:
            self._reader.read_pieces(pieces, times)
        except Exception as error:
            self._keep_failure(error)
        if self.decoder.token_times:
            self._batch_size = _BATCH_PIECES

    def _keep_failure(self, error: Exception) -> None:
        if not isinstance(error, ReplyError):  # No reply, however strange, may take the monitor down.
            error = ReplyError("bad_reply", f"the reply could not be read: {error!r}")
        error.message = without_private_parts(error.message, self._format.request_body)
        self.failure = error.with_traceback(None)

    def count_chunks(self) -> int:
        """Return how many chunks with tokens have arrived so far."""
        self._decode_waiting_pieces()
        return len(self.decoder.token_times)

    def reported_counts(self) -> TokenCounts:
        return reported_counts(self.decoder, self._reader.headers, self._format.profile)

    def record(self, facts: RequestFacts, counts: TokenCounts | None = None) -> Record:
        """Make the request's Record. `counts` replaces the server's, where a tokenizer has completed them."""
        fields = self._failure_fields(self.failure) if self.failure else self._success_fields(facts, counts)
        record = Record(
            duration_seconds=self._ended_at - facts.start,
            status=self.status,
            trace_id=facts.trace_id,
            target=facts.target,
            asked_input_tokens=facts.asked_input_tokens,
            asked_output_tokens=facts.asked_output_tokens,
            task=self.decoder.task,
            inputs=self.decoder.task and (facts.inputs or self.decoder.inputs),
            reconnects=facts.reconnects,
            client_lag_seconds=facts.client_lag_seconds,
            client_stall_seconds=facts.client_stall_seconds,
            **self._placement_fields(facts),
            **fields,
        )
        if facts.inputs and self.decoder.inputs not in (None, facts.inputs):
            record = structs.replace(record, bad_vector=True)
        timing = None if self.failure else self._format.server_timing(self._reader)
        return with_phases(record, timing, self._format.plausible_share) if timing else record

    def _failure_fields(self, failure: ReplyError) -> dict[str, Any]:
        return {
            "mode": self._format.mode,
            "outcome": failure.outcome,
            "error": excerpt(str(failure)),
            "cancelled_by": failure.cancelled_by,
            "retry_after_seconds": retry_after(self._reader.headers),
        }

    def _success_fields(self, facts: RequestFacts, counts: TokenCounts | None) -> dict[str, Any]:
        decoder = self.decoder
        counts = counts or self.reported_counts()
        mode = self._format.mode
        if self._format.mode_is_a_guess:
            mode = "stream" if self._reader.streamed else "plain"
        stream = stream_timing(decoder, facts.start, counts.output_tokens) if mode == "stream" else StreamTiming()
        return {
            "mode": mode,
            "outcome": "ok",
            "finish_reason": decoder.finish_reason and excerpt(decoder.finish_reason, _FINISH_REASON_CHARS),
            "input_tokens": counts.input_tokens,
            "output_tokens": counts.output_tokens,
            "token_source": counts.source,
            "cached_tokens": decoder.cached_tokens,
            "reasoning_tokens": decoder.reasoning_tokens,
            "ttft_seconds": stream.ttft,
            "first_answer_seconds": stream.first_answer,
            "tpot_seconds": stream.tpot,
            "chunk_gaps_us": stream.chunk_gaps_us,
            "no_tpot_reason": stream.no_tpot_reason,
            "grouped_by_server": stream.grouped_by_server,
            **check_reply(decoder, self.asks or asks_of(self._format.request_body), counts.output_tokens),
        }

    def _placement_fields(self, facts: RequestFacts) -> dict[str, Any]:
        placement = facts.placement
        if placement is None:
            return {"started_at": facts.started_at}
        offset = facts.start - placement.step_start
        keeps_text, body = placement.stored_prompt is not None, self._format.request_body
        return {
            "started_at": placement.step_start_wall + offset,  # The workers' hosts need not agree on the time.
            "step": placement.step,
            "worker": placement.worker,
            "offset_seconds": offset,
            "schedule_lag_seconds": facts.start - placement.due,
            "slot_wait_seconds": placement.slot_wait,
            "conversation": placement.conversation,
            "turn": placement.turn,
            "prompt": without_keys(placement.stored_prompt or "", body) if keeps_text else None,
            "reply": without_keys(self.text, body) if keeps_text else None,
        }
