"""Workloads whose prompts are given, not generated: `--prompt` and the rows of a dataset."""

import math
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from collector.config.workload import WorkloadSpec
from collector.data.prompt import Prompt
from collector.workload.messages import Message, message, opening
from collector.workload.tokenizer import Tokenizer
from collector.workload.workload import Conversation, Workload

_GOLDEN = (math.sqrt(5) - 1) / 2
SYSTEM_ROLES = ("system", "developer")


class Turn(Struct, frozen=True):
    """What one request adds to the history: bare text, or messages."""

    content: str | list[Message]
    output_tokens: int | None = None
    reference: str | None = None  # a recorded reply, whose length is the one to ask for


class Script(Struct, frozen=True):
    """A conversation's turns, or one whole request body."""

    turns: Sequence[Turn] = ()
    body: dict[str, Any] | None = None


def _first_row(batch: int, rows: int) -> int:
    """Golden-ratio steps keep the batches' starts far apart, however many batches there turn out to be."""
    return int(batch * _GOLDEN % 1 * rows)


def _new_messages(turn: Turn, system_prompt: str | None) -> list[Message]:
    if isinstance(turn.content, str):
        return [message("user", turn.content)]
    return [item for item in turn.content if not (system_prompt and item["role"] in SYSTEM_ROLES)]


def _has_messages(script: Script) -> bool:
    return len(script.turns) > 1 or any(isinstance(turn.content, list) for turn in script.turns)


def scripted_workload(spec: WorkloadSpec, scripts: Sequence[Script], tokenizer: Tokenizer | None) -> Workload:
    outputs = spec.output_lengths
    chat = bool(spec.system_prompt) or any(map(_has_messages, scripts))
    own_lengths = spec.output_tokens is None
    references = own_lengths and any(turn.reference for script in scripts for turn in script.turns)

    def output_tokens(turn: Turn, *key: int) -> int:
        if own_lengths and turn.output_tokens:
            return turn.output_tokens
        if own_lengths and turn.reference and tokenizer:
            return max(1, tokenizer.count(turn.reference))
        return outputs.draw_for(spec.seed, "output", *key)

    def conversation(batch: int, index: int) -> Conversation:
        script = scripts[(_first_row(batch, len(scripts)) + index) % len(scripts)]
        if script.body is not None:
            tokens = None if own_lengths else outputs.draw_for(spec.seed, "output", batch, index)
            yield Prompt(body=script.body, output_tokens=tokens)
        history = opening(spec.system_prompt)
        for number, turn in enumerate(script.turns):
            tokens = output_tokens(turn, batch, index, number)
            if isinstance(turn.content, str) and not chat:
                yield Prompt(text=turn.content, output_tokens=tokens)
            else:
                history = [*history, *_new_messages(turn, spec.system_prompt)]
                reply = yield Prompt(messages=history, output_tokens=tokens)
                history = [*history, message("assistant", reply or "")]

    notes = []
    if len(scripts) == 1:
        notes.append("Every request has the same prompt, so a server's prefix cache will hit and shorten prefill.")
    if references and not tokenizer:
        notes.append(f"Each request asks for {outputs.low} tokens; with --tokenizer it asks for its recorded reply's.")
    return Workload(
        conversation,
        turns=spec.turns,
        slow=references and tokenizer is not None,
        needs_chat=chat or all("messages" in (script.body or ()) for script in scripts),
        notes=tuple(notes),
    )
