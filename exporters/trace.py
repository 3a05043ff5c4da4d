"""Write recorded traffic as a trace, which has no text, tenant or date, and say what had to be estimated."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

from collector.base.errors import ConfigError
from collector.data.work import BYTES_PER_TOKEN
from collector.history.traffic import Arrival, Recorded
from exporters.formatting import counted, moment, span

_HEADER = "offset_ms,input_tokens,output_tokens,cached_tokens,streamed"
_STREAMED = {"stream": "1", "plain": "0"}
_NOTABLE_GAP = 60.0
_NOTABLE_SHARE = 0.1
_ESTIMATES = {
    "size": "had no count of the prompt, so that is estimated from the request's size",
    "chunks": "had no count of the reply, so each chunk is taken for one token, which may be too few",
    "like": "had no known length of the prompt or the reply, so another request's stands in",
}


class Trace(NamedTuple):
    csv: str
    notes: list[str]


def _tokens_a_byte(arrivals: list[Arrival]) -> float:
    both = [(each.input_tokens, each.prompt_bytes) for each in arrivals if each.input_tokens and each.prompt_bytes]
    return sum(tokens for tokens, _ in both) / sum(size for _, size in both) if both else 1 / BYTES_PER_TOKEN


def _stand_ins(arrivals: list[Arrival]) -> dict[str | None, Iterator[Arrival]]:
    """Each tenant's successes take turns."""
    successes = defaultdict(list)
    for each in arrivals:
        if each.outcome == "ok" and each.output_tokens:
            successes[each.tenant].append(each)
    return {tenant: cycle(own) for tenant, own in successes.items()}


def _rows(found: Recorded, estimated: Counter[str]) -> Iterator[str]:
    tokens_a_byte, stand_ins = _tokens_a_byte(found.arrivals), _stand_ins(found.arrivals)
    usual_input, usual_output = found.usual_lengths
    if not (usual_input and usual_output):
        lacking = "prompt" if usual_output else "reply"
        raise ConfigError(f"no recorded success has a known length of its {lacking}, so there is nothing to replay")
    for each in found.arrivals:
        prompt, reply = each.input_tokens or (each.prompt_bytes or 0) * tokens_a_byte, each.output_tokens
        estimated["size"] += bool(prompt and not each.input_tokens)
        estimated["chunks"] += bool(reply and not each.is_output_counted)
        estimated["like"] += not (prompt and reply)
        like = next(stand_ins[each.tenant]) if not (prompt and reply) and each.tenant in stand_ins else each
        input_tokens = max(round(prompt or like.input_tokens or usual_input), 1)
        output_tokens = max(round(reply or like.output_tokens or usual_output), 1)
        cached = each.cached_tokens
        if cached is None and like.cached_tokens and like.input_tokens:
            cached = input_tokens * like.cached_tokens // like.input_tokens
        offset = round(1000 * (each.at - found.arrivals[0].at))
        yield f"{offset},{input_tokens},{output_tokens},{min(cached or 0, input_tokens)},{_STREAMED.get(each.mode, '')}"


def _notes(found: Recorded, estimated: Counter[str]) -> Iterator[str]:
    whole, stretch, count = found.whole, found.stretch, len(found.arrivals)
    what = f"{counted(count, 'request')} from {moment(stretch.start)} to {moment(stretch.end)}"
    if stretch == whole:
        yield f"The traffic is {what}."
    else:
        busiest = f"the busiest {span(stretch.end - stretch.start)} of {span(whole.end - whole.start)}"
        yield f"The traffic is {busiest}: {what}. --duration, or --from with --to, chooses another part."
    if found.traffic.of_one_tenant:
        yield "It is the traffic of one tenant alone."
    if found.thinned_before:
        yield f"The history was thinned before {moment(found.thinned_before)}, so an earlier peak is missing."
    if found.unwatched_seconds >= _NOTABLE_GAP:
        yield f"No sidecar was running for {span(found.unwatched_seconds)} of the recording, which is left out."
    if found.unseen > _NOTABLE_SHARE * count + 10:
        yield f"The servers counted about {found.unseen:,} more requests than were recorded, and those are missing."
    if unserved := sum(each.outcome != "ok" for each in found.arrivals):
        yield f"{counted(unserved, 'request')} had been refused, given up or failed, and arrive anyway."
    if found.unauthorized:
        yield f"{counted(found.unauthorized, 'request')} had a key that the server refused. They are left out."
    yield from (
        f"{counted(estimated[kind], 'request')} {words}." for kind, words in _ESTIMATES.items() if estimated[kind]
    )
    if all(each.cached_tokens is None for each in found.arrivals):
        yield "The server did not say how much of a prompt was cached, so no prompt shares a prefix."


def as_trace(found: Recorded) -> Trace:
    estimated: Counter[str] = Counter()
    lines = [_HEADER, *_rows(found, estimated)]
    return Trace("\n".join(lines) + "\n", list(_notes(found, estimated)))
