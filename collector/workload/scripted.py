"""Make workloads whose prompts are given, by `--prompt` or by the rows of a dataset."""

import hashlib
import math
import random
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from collector.config.workload import WorkloadSpec
from collector.data.prompt import Message, Prompt, has_media
from collector.workload.messages import message, system_messages
from collector.workload.tokenizer import Tokenizer
from collector.workload.unique import UNIQUE, fill_unique
from collector.workload.workload import Conversation, Workload

_GOLDEN_FRACTION = (math.sqrt(5) - 1) / 2
_SAME_PROMPT_NOTE = "Every request has the same prompt, so a server's prefix cache will hit and shorten prefill."
_SAME_START_NOTE = f"All prompts are the same up to {UNIQUE}, so a server's prefix cache will hit on that part."
SYSTEM_ROLES = ("system", "developer")


class Turn(Struct, frozen=True):
    """A turn is what one request adds to the history: bare text, or messages."""

    content: str | list[Message]
    output_tokens: int | None = None
    reference: str | None = None  # This is a recorded reply, whose length is the one to ask for.


class Script(Struct, frozen=True):
    """A script holds a conversation's turns, or one whole request body."""

    turns: Sequence[Turn] = ()
    body: dict[str, Any] | None = None
    api: str | UnsetType = UNSET  # While this is unset, it is no part of the dataset's fingerprint.


def first_row(batch: int, rows: int) -> int:
    """Golden-ratio steps keep the batches' starts far apart, however many batches there turn out to be."""
    return int(batch * _GOLDEN_FRACTION % 1 * rows)


def _new_messages(turn: Turn, system_prompt: str | None) -> list[Message]:
    """Return what the turn adds to the history. A given system prompt replaces the turn's own."""
    if isinstance(turn.content, str):
        return [message("user", turn.content)]
    if system_prompt:
        return [item for item in turn.content if item["role"] not in SYSTEM_ROLES]
    return turn.content


class Survey:
    """A survey gathers what holds for a dataset as a whole, while its scripts pass by."""

    def __init__(self) -> None:
        self.needs_messages = False
        self.has_references = False
        self.has_media = False
        self.has_only_chat_bodies = True
        self.models: dict[str | None, None] = {}  # This is a set that keeps its order.
        self.digest = hashlib.sha256()  # This covers what was read, so saving the file another way does not change it.

    def add(self, script: Script) -> Script:
        self.digest.update(msgspec.json.encode(script, order="sorted"))
        for turn in script.turns:
            self.needs_messages |= len(script.turns) > 1 or isinstance(turn.content, list)
            self.has_references |= bool(turn.reference)
            self.has_media |= isinstance(turn.content, list) and any(map(has_media, turn.content))
        self.has_only_chat_bodies &= script.body is not None and "messages" in script.body
        if script.body is not None:
            model = script.body.get("model")
            self.models[model if isinstance(model, str) else None] = None
        return script


class _Player:
    """A player turns a script into a conversation. With `as_chat`, bare text is sent as a user message."""

    def __init__(self, spec: WorkloadSpec, tokenizer: Tokenizer | None, *, as_chat: bool) -> None:
        self._spec = spec
        self._tokenizer = tokenizer
        self._as_chat = as_chat

    def play(self, script: Script, batch: int, index: int) -> Conversation:
        spec = self._spec
        if script.body is not None:
            output_tokens = None
            if spec.output_tokens is not None:
                output_tokens = spec.output_tokens.draw_for(spec.seed, "output", batch, index)
            yield Prompt(body=script.body, api=script.api or None, output_tokens=output_tokens)
            return

        history = system_messages(spec.system_prompt)
        for number, turn in enumerate(script.turns):
            output_tokens = self._own_output_tokens(turn)
            if output_tokens is None:
                output_tokens = spec.output_lengths.draw_for(spec.seed, "output", batch, index, number)
            if isinstance(turn.content, str) and not self._as_chat:
                yield Prompt(text=turn.content, output_tokens=output_tokens)
            else:
                history = [*history, *_new_messages(turn, spec.system_prompt)]
                reply = yield Prompt(messages=history, output_tokens=output_tokens)
                history = [*history, message("assistant", reply or "")]

    def _own_output_tokens(self, turn: Turn) -> int | None:
        """Return the length that the turn itself asks for, unless the user has set one for all turns."""
        if self._spec.output_tokens is not None:
            return None
        if turn.output_tokens:
            return turn.output_tokens
        if turn.reference and self._tokenizer:
            return max(1, self._tokenizer.count(turn.reference))
        return None


def prompt_workload(spec: WorkloadSpec, prompt: str) -> Workload:
    """Send one prompt in every turn. Each conversation has its own digits for the placeholder."""
    as_chat = bool(spec.system_prompt) or spec.turns > 1
    player = _Player(spec, tokenizer=None, as_chat=as_chat)
    has_placeholder = UNIQUE in prompt

    def conversation(batch: int, index: int) -> Conversation:
        text = prompt
        if has_placeholder:
            rng = random.Random(repr((spec.seed, "unique", batch, index)))
            text = fill_unique(prompt, rng)
        return player.play(Script([Turn(text)] * spec.turns), batch, index)

    note = _SAME_START_NOTE if has_placeholder else _SAME_PROMPT_NOTE
    notes = () if prompt.lstrip().startswith(UNIQUE) else (note,)
    return Workload(conversation, turns=spec.turns, needs_chat=as_chat, same_prompt=not has_placeholder, notes=notes)


def scripted_workload(
    spec: WorkloadSpec, scripts: Sequence[Script], survey: Survey, tokenizer: Tokenizer | None
) -> Workload:
    """Send the scripts in order, and start over at the end."""
    as_chat = bool(spec.system_prompt) or survey.needs_messages
    player = _Player(spec, tokenizer, as_chat=as_chat)
    uses_references = spec.output_tokens is None and survey.has_references

    def conversation(batch: int, index: int) -> Conversation:
        row = (first_row(batch, len(scripts)) + index) % len(scripts)
        return player.play(scripts[row], batch, index)

    notes = []
    if len(scripts) == 1:
        notes.append(_SAME_PROMPT_NOTE)
    if uses_references and not tokenizer:
        tokens = spec.output_lengths.low
        notes.append(f"Each request asks for {tokens} tokens; with --tokenizer it asks for its recorded reply's.")
    return Workload(
        conversation,
        turns=spec.turns,
        slow=uses_references and tokenizer is not None,
        needs_chat=as_chat or survey.has_only_chat_bodies,
        has_media=survey.has_media,
        rows=len(scripts),
        models=tuple(survey.models),
        fingerprint=survey.digest.hexdigest()[:16],
        same_prompt=len(scripts) == 1,
        notes=tuple(notes),
    )
