"""Look at what a probe's reply says, and keep none of its text."""

import unicodedata
import zlib

from collector.config.settings import RequestSettings
from collector.data.probe_text import SEQUENCE_BITS, Flaw, ReplyCheck
from collector.data.prompt import Prompt
from collector.data.record import Record
from collector.data.replies import finish_label
from collector.measure.probe_fit import check_fit, problem_of_fit
from collector.protocols.decoder import REASONING_MARKERS, Decoder
from collector.workload.inputs import ANCHOR

_JUDGED_CHARACTERS = 300  # Further on, a sound model that is forced past its end may ramble or loop.
_FEWEST_SEQUENCES = 12  # A shorter text may well be one token, such as a rule of dashes.
_REPETITIVE = 0.25  # With a smaller share of distinct sequences, the text is one piece four times over.
_FEWEST_LETTERS = 0.6  # This is a share of all but the spaces. Prose has over 0.8.


def check_text(record: Record, decoder: Decoder, prompt: Prompt, settings: RequestSettings) -> ReplyCheck | None:
    """Return None for a request that failed, and for a reply that may rightly show nothing."""
    if record.outcome != "ok":
        return None
    if record.task:
        vector = decoder.first_vector() if prompt.text == ANCHOR and not record.bad_vector else []
        flaw_of_vectors: Flaw | None = "bad_vector" if record.bad_vector else None
        return ReplyCheck(asked=_digest(settings), flaw=flaw_of_vectors, vector=tuple(vector))
    if settings.is_structured:
        return check_fit(record, decoder, settings, _digest(settings))
    said = "".join(decoder.texts)
    answer = said.removeprefix(prompt.text)  # Some servers send the prompt back first.
    text = "".join(decoder.reasoning) + answer
    data = text[:_JUDGED_CHARACTERS].lower().encode(errors="replace")
    sequences = [zlib.crc32(data[start : start + 4]) % SEQUENCE_BITS for start in range(len(data) - 3)]
    is_prose = not (settings.prompt or settings.input_tokens or settings.system_prompt or settings.extra_body)
    is_prose = is_prose and not settings.images
    flaw: Flaw | None = None
    if len(sequences) >= _FEWEST_SEQUENCES and len(set(sequences)) < _REPETITIVE * len(sequences):
        flaw = "repetitive" if text.strip() else "textless"
    elif not text.strip():
        is_only_echo = decoder.countable and bool(said.strip()) and (prompt.output_tokens or 0) > REASONING_MARKERS
        if record.empty or is_only_echo:
            has_spent = finish_label(record.finish_reason) == "length" or (record.output_tokens or 0) > 1
            flaw = "textless" if has_spent else "empty"
        elif not settings.expect:
            return None
    elif is_prose and decoder.countable and len(sequences) >= _FEWEST_SEQUENCES and _is_mostly_symbols(text):
        flaw = "symbols"
    return ReplyCheck(
        asked=_digest(settings),
        is_prose=is_prose,
        flaw=flaw,
        is_expected=bool(settings.expect.search(answer)) if settings.expect else None,
        sequences=sum(1 << bit for bit in set(sequences)),
    )


def _is_mostly_symbols(text: str) -> bool:
    kinds = [unicodedata.category(character)[0] for character in "".join(text.split())[:_JUDGED_CHARACTERS]]
    return kinds.count("L") + kinds.count("M") < _FEWEST_LETTERS * len(kinds)


def _digest(settings: RequestSettings) -> int:
    prompts = (settings.prompt, settings.system_prompt, settings.input_tokens, settings.body and settings.body.text)
    sampling = (settings.output_tokens, settings.natural_stop, settings.temperature, settings.top_p)
    # These count only when set, so that the digests in saved state stay valid.
    later = filter(None, (settings.images, settings.image_size, settings.tool, settings.json_schema))
    return zlib.crc32(ascii((prompts, sampling, settings.api, settings.extra_body, settings.expect, *later)).encode())


def problem_of(check: ReplyCheck | None) -> str | None:
    """Say what is wrong with one reply. Whether it is garbled takes earlier ones to tell."""
    if check is None:
        return None
    if check.flaw == "bad_vector":
        return "a vector or a score is missing, not finite, all zeros, or not as long as the others"
    if problem := problem_of_fit(check):
        return problem
    if check.flaw == "empty":
        return "the reply is empty"
    if check.flaw == "textless":
        return "the reply is empty, though tokens were spent; if the model reasons unseen, raise --output-tokens"
    if check.is_expected is False:
        return "the answer does not match --expect; if it was cut short, raise --output-tokens"
    return None
