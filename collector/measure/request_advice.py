"""Say why something about a successful request is unknown, and how to get it. None means that nothing is missing."""

from collector.data.lineup import INCONSISTENCIES
from collector.data.record import NO_TPOT_REASONS, Record
from collector.protocols.decoder import Decoder
from collector.servers.profile import Profile

PAUSED = "Probes: they load no model, and are paused until just one is loaded; choose among several with --model."
ASLEEP = "Probes: they are paused while the model is asleep or unloaded, so that they do not wake it."
IDLE = "Probes: they are paused until someone uses the model, so that they do not keep it loaded."
_NOTABLE_STALL = 0.1


def about_phases(record: Record, profile: Profile, has_phase_rules: bool) -> str | None:
    if record.inconsistency:
        return f"Phases: the server's timings are in doubt: {INCONSISTENCIES[record.inconsistency]}"
    if has_phase_rules:
        return _about_mapped_phases(record)
    if record.task and "inference" not in (record.phases or {}):
        return "Phases: this server does not time its queue and its inference for embeddings or reranking."
    if record.phases is None:
        scrapes_can_help = profile.metrics and profile.metrics.times_requests
        alternative = "; scrapes can stand in, but only on an idle server" if scrapes_can_help else ""
        return f"Phases: {profile.phases_advice}{alternative}."
    if "queue" not in record.phases:
        return "Queue time: this server does not report it apart, so any waiting is inside 'unexplained'."
    if "inference" not in record.phases and record.reported_time_per_token_seconds is not None:
        return "Inference time: the server mixes it with later waits on an answer this long; lower --output-tokens."
    if "inference" not in record.phases:
        return f"Inference time: it is inside 'unexplained'; {profile.phases_advice}."
    return None


def _about_mapped_phases(record: Record) -> str | None:
    if record.phases is None:
        return "Phases: the reply lacks a header or field that --phase names, or is a stream timed by headers."
    missing = [name for name in ("queue", "inference") if name not in record.phases]
    if missing:
        return f"Phases: {' and '.join(missing)} time is inside 'unexplained'; map it with --phase."
    return None


def about_tokens(record: Record, decoder: Decoder) -> str | None:
    if record.output_tokens is None:
        fix = "give --tokenizer NAME"
        if decoder.path_suggestions:
            fix = f"the text is wrapped in JSON; give {decoder.path_suggestions[0]} and --tokenizer"
        return f"Token counts: the server sent none; {fix}, or --tokens-path if the reply holds a count."
    if record.input_tokens is None:
        return "Input tokens: the server did not count them; give --tokenizer NAME."
    return None


def about_speed(record: Record) -> str | None:
    if record.no_tpot_reason and record.ttft_seconds is None and record.reasoning_tokens:
        return "First token and time per token: hidden reasoning used up all the tokens; raise --output-tokens."
    if record.no_tpot_reason:
        return f"Time per token: {NO_TPOT_REASONS[record.no_tpot_reason]}"
    if record.mode == "stream" and record.output_tokens is not None and record.output_tokens < 2:
        return "Time per token: it needs a reply of two tokens or more; see --prompt and --output-tokens."
    return None


def about_accuracy(record: Record) -> str | None:
    if record.client_stall_seconds > _NOTABLE_STALL:
        return f"Accuracy: tokenpulse itself stalled for {record.client_stall_seconds:.2f} s; probe again."
    return None
