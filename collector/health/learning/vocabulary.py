"""What a server usually says to one probe, as the hashed sequences of its last 30 to 60 sound replies."""

from statistics import median
from typing import Annotated

from msgspec import Meta, Struct, structs

from collector.data.probe_text import SEQUENCE_BITS, ReplyCheck

_REPLIES_IN_A_SET = 30
_FEWEST_REPLIES = 10
_FEWEST_SCORES = 20
_KEPT_SCORES = 60
_FEWEST_SEQUENCES = 40  # Where replies are usually shorter, at about ten tokens, their share is mostly chance.
_OF_THE_USUAL = 0.6  # Sound replies were seldom below two thirds of their median, and damaged ones were below half.
_INCOHERENT = 0.15  # Replies that usually have less in common are no measure of the next one.
# New sound prose can count on this much familiarity for each known sequence. A server that has always said the same
# is held to no more.
_FOR_EACH_KNOWN = 1 / 3700
_NARROW = 500  # So few sequences come from a server that repeats a reply or two, as one that does not sample may.
_Set = Annotated[bytes, Meta(max_length=SEQUENCE_BITS // 8)]


class Vocabulary(Struct):
    older: _Set = b""
    newer: _Set = b""
    replies: int = 0
    length: float = 0.0  # This is the mean number of sequences in those of late.
    scores: list[float] = []  # These are the familiarities of the latest replies.


class Reader:
    """Rates each reply of one probe against its vocabulary, which it keeps up to date."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._previous = 0

    def rated(self, reply: ReplyCheck, may_learn: bool) -> ReplyCheck:
        vocabulary, sequences = self.vocabulary, reply.sequences
        if reply.flaw or not sequences:
            return reply
        known = int.from_bytes(vocabulary.older) | int.from_bytes(vocabulary.newer)
        # Such a server may settle on another reply after any restart, and nothing shows which of the two is sound.
        has_settled = known.bit_count() < _NARROW and _share_in(self._previous, sequences) > 0.5
        self._previous = sequences
        if vocabulary.replies >= _FEWEST_REPLIES and vocabulary.length >= _FEWEST_SEQUENCES:
            score = round(_share_in(known, sequences), 3)
            least = _least_familiarity(vocabulary.scores, 0 if has_settled else known.bit_count())
            reply = structs.replace(reply, familiarity=score, least_familiarity=least)
            if len(vocabulary.scores) >= _FEWEST_SCORES and median(vocabulary.scores) < _INCOHERENT:
                flaw = "incoherent" if reply.is_prose and score < _INCOHERENT else None
                reply, may_learn = structs.replace(reply, flaw=flaw, least_familiarity=None), True
            if may_learn:
                vocabulary.scores = [*vocabulary.scores, score][-_KEPT_SCORES:]
        if may_learn and not reply.is_garbled:
            if vocabulary.replies % _REPLIES_IN_A_SET == 0:
                vocabulary.older, vocabulary.newer = vocabulary.newer, b""
            vocabulary.newer = (int.from_bytes(vocabulary.newer) | sequences).to_bytes(SEQUENCE_BITS // 8)
            vocabulary.replies += 1
            vocabulary.length += (sequences.bit_count() - vocabulary.length) / min(vocabulary.replies, _KEPT_SCORES)
        return reply


def _share_in(known: int, sequences: int) -> float:
    """What would be found only because two sequences share a bit is taken off."""
    found, filled = (known & sequences).bit_count() / sequences.bit_count(), known.bit_count() / SEQUENCE_BITS
    return (found - filled) / (1 - filled) if found > filled else 0.0


def _least_familiarity(scores: list[float], known: int) -> float | None:
    """Where replies scatter, as after random prompts, nine in ten of the usual ones are still above the limit."""
    if len(scores) < _FEWEST_SCORES:
        return None
    usual = min(median(scores), _FOR_EACH_KNOWN * known)
    return round(min(_OF_THE_USUAL * usual, sorted(scores)[len(scores) // 10]), 3)
