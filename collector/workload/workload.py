"""A repeatable supply of conversations, which is what the load driver takes from this package."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from collector.data.prompt import Prompt

UNIQUE = "{{unique}}"  # In a prompt that the user gives, this becomes fresh digits.

Conversation = Generator[Prompt, str, None]
"""Yields each turn's prompt and is sent the server's reply to it. A single request is a conversation of one turn."""


@dataclass(frozen=True)
class Workload:
    """An endless, repeatable supply of conversations.

    `conversation(batch, index)` depends on its arguments and the seed alone, so separate processes can share the work
    by index. Each step and each warm-up has its own batch number.
    """

    conversation: Callable[[int, int], Conversation]
    turns: int = 1
    slow: bool = False  # making a prompt runs a tokenizer, so it must happen off the thread that takes timestamps
    needs_chat: bool = False  # the prompts have `messages`
    rows: int | None = None  # a dataset's size; indexes past it start over
    due_seconds: Sequence[float] | None = None  # a timed trace: when each index is due, ascending from 0
    fingerprint: str | None = None  # a digest of a dataset's content
    expected_cache_hit_ratio: float | None = None
    notes: tuple[str, ...] = ()  # what the user should know, such as approximate lengths or dropped rows
